// The field numbers are those of Paddle's framework.proto.
#include <array>

#include "formats/checked_protozero.h"
#include "formats/writers.h"

namespace skiff::formats {
namespace {

using protozero::pbf_writer;

template <typename T>
void Put(pbf_writer& message, int field, const T& value) {
  if constexpr (std::is_integral_v<T>) {
    message.add_int64(field, value);
  } else if constexpr (std::is_same_v<T, float>) {
    message.add_float(field, value);
  } else if constexpr (std::is_same_v<T, double>) {
    message.add_double(field, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    message.add_string(field, value);
  } else {
    for (const auto& item : value) Put(message, field, item);
  }
}

std::string TensorMessage(DType dtype, const Ints& shape) {
  std::string bytes;
  pbf_writer message(bytes);
  Put(message, 1, CodeOf(dtype));
  Put(message, 2, shape);
  return bytes;
}

void Write(const Description::Variable& variable, pbf_writer message) {
  Put(message, 1, variable.name);
  Put(message, 3, variable.persistable());
  pbf_writer type(message, 2);
  Put(type, 1, static_cast<int>(variable.kind));
  if (!variable.has_elements()) return;
  pbf_writer sequences(type, variable.kind == VariableKind::kArray ? 4 : 3);
  Put(sequences, 1, TensorMessage(variable.dtype, variable.shape));
  Put(sequences, 2, variable.has_sequences);
}

void Write(const Description::Slot& slot, pbf_writer message) {
  Put(message, 1, slot.name);
  Put(message, 2, slot.variables);
}

void Write(const Description::Attribute& attribute, pbf_writer message) {
  Put(message, 1, attribute.name);
  Put(message, 2, attribute.type);
  std::visit([&](const auto& value) { Put(message, attribute.protobuf_field, value); },
             attribute.value);
}

void Write(const Description::Operator& op, pbf_writer message) {
  for (const auto& slot : op.inputs) Write(slot, {message, 1});
  for (const auto& slot : op.outputs) Write(slot, {message, 2});
  Put(message, 3, op.type);
  for (const auto& attribute : op.attributes) Write(attribute, {message, 4});
}

}  // namespace

std::string ProtobufProgramOf(const Description& description) {
  std::string bytes;
  pbf_writer program(bytes);
  int index = 0;
  for (const Description::Block& block : description.blocks) {
    pbf_writer message(program, 1);
    Put(message, 1, index++);
    Put(message, 2, block.parent);
    for (const auto& variable : block.variables) Write(variable, {message, 3});
    for (const auto& op : block.operators) Write(op, {message, 4});
  }
  return bytes;
}

void WriteRecord(const Tensor& tensor, DraftFile& file) {
  const std::string type = TensorMessage(tensor.dtype(), tensor.shape());
  // A version, 64 bits that count levels of LoD, another version, and the type's length.
  file.AppendValue(std::array<uint32_t, 5>{0, 0, 0, 0, static_cast<uint32_t>(type.size())});
  file.Append(type);
  file.Append(tensor.raw(), tensor.bytes());
}

}  // namespace skiff::formats
