#include "formats/protobuf_writer.h"

#include <array>
#include <type_traits>

#include "formats/checked_protozero.h"

namespace skiff::formats {
namespace {

using protozero::pbf_writer;

// A list is written as a repeated field that is not packed, as Paddle writes it.
template <typename T>
void Put(pbf_writer& message, int field, const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    message.add_int64(field, static_cast<int64_t>(value));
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

std::string TensorMessage(VarType data_type, std::span<const int64_t> shape) {
  std::string bytes;
  pbf_writer message(bytes);
  Put(message, proto::TensorDesc::kDataType, data_type);
  Put(message, proto::TensorDesc::kDims, shape);
  return bytes;
}

void WriteType(const Description::Variable& variable, bool omits_zero_lod, pbf_writer message) {
  Put(message, proto::VarType::kType, variable.kind);
  if (!variable.has_elements()) return;
  pbf_writer tensor(message, variable.kind == VarType::kLodTensorArray
                                 ? proto::VarType::kTensorArray
                                 : proto::VarType::kLodTensor);
  Put(tensor, proto::LodTensorDesc::kTensor, TensorMessage(variable.data_type, variable.shape));
  if (variable.has_sequences || !omits_zero_lod)
    Put(tensor, proto::LodTensorDesc::kLodLevel, variable.has_sequences);
}

void Write(const Description::Variable& variable, VariableEncoding encoding, pbf_writer message) {
  const bool is_canonical = encoding == VariableEncoding::kCanonical;
  Put(message, proto::VarDesc::kName, variable.name);
  if (!is_canonical) Put(message, proto::VarDesc::kPersistable, variable.persistable);
  WriteType(variable, is_canonical, {message, proto::VarDesc::kType});
  if (is_canonical) Put(message, proto::VarDesc::kPersistable, variable.persistable);
}

void Write(const Description::Slot& slot, pbf_writer message) {
  Put(message, proto::OpVar::kParameter, slot.name);
  Put(message, proto::OpVar::kArguments, slot.variables);
}

void Write(const Description::Attribute& attribute, pbf_writer message) {
  Put(message, proto::OpAttr::kName, attribute.name);
  Put(message, proto::OpAttr::kType, attribute.type);
  const int field = ValueFieldOf<proto::OpAttr>(attribute.type).value();
  std::visit([&](const auto& value) { Put(message, field, value); }, attribute.value);
}

void Write(const Description::Operator& op, pbf_writer message) {
  for (const auto& slot : op.inputs) Write(slot, {message, proto::OpDesc::kInputs});
  for (const auto& slot : op.outputs) Write(slot, {message, proto::OpDesc::kOutputs});
  Put(message, proto::OpDesc::kType, op.type);
  for (const auto& attribute : op.attributes) Write(attribute, {message, proto::OpDesc::kAttrs});
}

}  // namespace

std::string ProtobufVariableOf(const Description::Variable& variable) {
  std::string bytes;
  Write(variable, VariableEncoding::kCanonical, pbf_writer(bytes));
  return bytes;
}

std::string ProtobufOperatorOf(const Description::Operator& op) {
  std::string bytes;
  Write(op, pbf_writer(bytes));
  return bytes;
}

std::string ProtobufBlockOf(const Description::Block& block, VariableEncoding encoding) {
  std::string bytes;
  pbf_writer message(bytes);
  Put(message, proto::BlockDesc::kIndex, block.index);
  Put(message, proto::BlockDesc::kParentIndex, block.parent);
  for (const auto& variable : block.variables)
    Write(variable, encoding, {message, proto::BlockDesc::kVars});
  for (const auto& op : block.operators) Write(op, {message, proto::BlockDesc::kOps});
  return bytes;
}

std::string ProtobufProgramOf(const Description& description, VariableEncoding encoding) {
  std::string bytes;
  pbf_writer message(bytes);
  for (const Description::Block& block : description.blocks)
    Put(message, proto::ProgramDesc::kBlocks, ProtobufBlockOf(block, encoding));
  if (description.release != 0) {
    pbf_writer version(message, proto::ProgramDesc::kVersion);
    Put(version, proto::Version::kVersion, description.release);
  }
  return bytes;
}

std::string RecordHeaderOf(DType dtype, std::span<const int64_t> shape) {
  const std::string type = TensorMessage(VarTypeOf(dtype), shape);
  // The words are a version, a 64-bit count of LoD levels, another version, and the length of the
  // TensorDesc that follows.
  const std::array<uint32_t, 5> words = {0, 0, 0, 0, static_cast<uint32_t>(type.size())};
  return std::string(reinterpret_cast<const char*>(words.data()), sizeof(words)) + type;
}

}  // namespace skiff::formats
