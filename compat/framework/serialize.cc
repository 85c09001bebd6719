// The field numbers are those of Paddle's framework.proto.
#include "serialize.h"

#include <array>
#include <protozero/pbf_writer.hpp>

namespace paddle::framework {
namespace {

using protozero::pbf_writer;

template <typename Write>
std::string Message(Write write) {
  std::string bytes;
  pbf_writer writer(bytes);
  write(writer);
  return bytes;
}

std::string TensorMessage(proto::VarType::Type type, const std::vector<int64_t>& shape) {
  return Message([&](pbf_writer& tensor) {
    tensor.add_enum(1, type);
    for (int64_t extent : shape) tensor.add_int64(2, extent);
  });
}

void Write(const proto::VarDesc& var, pbf_writer message) {
  message.add_string(1, var.name);
  {
    pbf_writer type(message, 2);
    type.add_enum(1, var.type);
    if (var.type == proto::VarType::LOD_TENSOR)
      pbf_writer(type, 3).add_message(1, TensorMessage(var.data_type, var.shape));
  }
  message.add_bool(3, var.persistable);
}

struct AttributeForm {
  int type;
  int field;
};
// In the order of Attribute's alternatives.
constexpr std::array<AttributeForm, std::variant_size_v<Attribute>> kForms = {
    {{0, 3}, {1, 4}, {2, 5}, {3, 6}, {4, 7}, {5, 8}, {6, 10}, {8, 12}, {9, 13}, {11, 15}}};

template <typename T>
void WriteValue(pbf_writer& message, int field, const T& value) {
  if constexpr (std::is_same_v<T, float>) {
    message.add_float(field, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    message.add_string(field, value);
  } else if constexpr (std::is_same_v<T, BlockIndex>) {
    message.add_int32(field, value.value);
  } else if constexpr (std::is_integral_v<T>) {
    message.add_int64(field, value);
  } else {
    for (const auto& item : value) WriteValue(message, field, item);
  }
}

void Write(const proto::OpDesc& op, pbf_writer message) {
  const auto write_slots = [&](int field, const VariableNameMap& slots) {
    for (const auto& [name, variables] : slots) {
      pbf_writer slot(message, field);
      slot.add_string(1, name);
      WriteValue(slot, 2, variables);
    }
  };
  write_slots(1, op.inputs);
  write_slots(2, op.outputs);
  message.add_string(3, op.type);
  for (const auto& [name, value] : op.attrs) {
    const AttributeForm form = kForms.at(value.index());
    pbf_writer attribute(message, 4);
    attribute.add_string(1, name);
    attribute.add_enum(2, form.type);
    std::visit([&](const auto& held) { WriteValue(attribute, form.field, held); }, value);
  }
}

}  // namespace

std::string proto::BlockDesc::SerializeAsString() const {
  return Message([&](pbf_writer& block) {
    block.add_int32(1, idx_);
    block.add_int32(2, parent_idx_);
    for (const VarDesc& var : vars_) Write(var, pbf_writer(block, 3));
    for (const OpDesc& op : ops_) Write(op, pbf_writer(block, 4));
  });
}

std::string proto::ProgramDesc::SerializeAsString() const {
  return Message([&](pbf_writer& program) {
    for (const BlockDesc& block : blocks_) program.add_message(1, block.SerializeAsString());
  });
}

proto::VarType::Type TypeCodeOf(skiff::DType dtype) {
  using enum proto::VarType::Type;
  // In the order of DType.
  constexpr std::array kCodes = {FP32, FP64, FP16, BF16, INT64, INT32, INT16, INT8, UINT8, BOOL};
  return kCodes.at(static_cast<size_t>(dtype));
}

void AppendRecord(const skiff::Tensor& tensor, std::string& file) {
  const std::string description = TensorMessage(TypeCodeOf(tensor.dtype()), tensor.shape());
  // A version, 64 bits that count levels of LoD, another version, and the description's length.
  const std::array<uint32_t, 5> header = {0, 0, 0, 0, static_cast<uint32_t>(description.size())};
  file.append(reinterpret_cast<const char*>(header.data()), sizeof(header)).append(description);
  const size_t start = file.size();
  file.resize(start + tensor.bytes());
  tensor.CopyTo(file.data() + start);
}

}  // namespace paddle::framework
