#include "serialize.h"

#include <array>
#include <type_traits>

#include "formats/protobuf_writer.h"

namespace paddle::framework {
namespace {

using skiff::formats::AttrType;
using skiff::formats::Description;
using skiff::formats::VarType;

constexpr auto kEncoding = skiff::formats::VariableEncoding::kCanonical;

Description::Attribute Describe(const std::string& name, const Attribute& attribute) {
  using enum AttrType;
  // These are in the order of Attribute's alternatives.
  constexpr std::array<AttrType, std::variant_size_v<Attribute>> kTypes = {
      kInt, kFloat, kString, kInts, kFloats, kStrings, kBool, kBlock, kLong, kLongs};
  const auto convert = []<typename T>(const T& value) -> Description::Attribute::Value {
    if constexpr (std::is_same_v<T, BlockIndex>) {
      return value.value;
    } else if constexpr (std::is_same_v<T, bool>) {
      return uint8_t{value};
    } else {
      return value;
    }
  };
  return {name, kTypes.at(attribute.index()), std::visit(convert, attribute)};
}

Description::Operator Describe(const proto::OpDesc& op) {
  Description::Operator described{op.type};
  for (const auto& [name, variables] : op.inputs) described.inputs.push_back({name, variables});
  for (const auto& [name, variables] : op.outputs) described.outputs.push_back({name, variables});
  for (const auto& [name, value] : op.attrs) described.attributes.push_back(Describe(name, value));
  return described;
}

// The public proto::VarType has Paddle's numbers, as the schema's VarType has.
Description::Block Describe(const proto::BlockDesc& block) {
  Description::Block described{block.idx(), block.parent_idx()};
  for (const proto::VarDesc& var : block.vars()) {
    described.variables.push_back({var.name, static_cast<VarType>(var.type),
                                   static_cast<VarType>(var.data_type), var.shape,
                                   var.persistable});
  }
  for (const proto::OpDesc& op : block.ops()) described.operators.push_back(Describe(op));
  return described;
}

}  // namespace

std::string proto::BlockDesc::SerializeAsString() const {
  return ProtobufBlockOf(Describe(*this), kEncoding);
}

std::string proto::ProgramDesc::SerializeAsString() const {
  Description description;
  for (const BlockDesc& block : blocks_) description.blocks.push_back(Describe(block));
  return ProtobufProgramOf(description, kEncoding);
}

proto::VarType::Type TypeCodeOf(skiff::DType dtype) {
  return static_cast<proto::VarType::Type>(skiff::formats::VarTypeOf(dtype));
}

void AppendRecord(const skiff::Tensor& tensor, std::string& file) {
  file += skiff::formats::RecordHeaderOf(tensor.dtype(), tensor.shape());
  const size_t start = file.size();
  file.resize(start + tensor.bytes());
  tensor.CopyTo(file.data() + start);
}

}  // namespace paddle::framework
