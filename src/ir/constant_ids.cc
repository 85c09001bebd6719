#include "ir/constant_ids.h"

#include <bit>
#include <vector>

namespace skiff::ir {
namespace {

// A literal up to this size is known by its bytes.
constexpr int64_t kLongestLiteral = 1024;

// Returns the attributes that the result's type does not show, for the primitives that weights
// commonly pass through.
std::optional<Ints> AttributesOf(const Node& node) {
  if (const auto* op = node.As<Constant>()) {
    if (op->weight < 0 && skiff::Volume(op->shape) > kLongestLiteral) return {};
    return Ints{op->weight};
  }
  if (const auto* op = node.As<Extents>()) return ToInts(op->elements);
  if (const auto* op = node.As<Elementwise>()) {
    return Ints{static_cast<int64_t>(op->function.fn), std::bit_cast<int32_t>(op->function.alpha),
                std::bit_cast<int32_t>(op->function.beta)};
  }
  if (const auto* op = node.As<Transpose>()) return Ints(op->order.begin(), op->order.end());
  if (const auto* op = node.As<Slice>()) return Ints{op->axis, op->start.value(), op->step};
  if (const auto* op = node.As<Concat>()) return Ints{op->axis};
  if (const auto* op = node.As<Dequantize>()) return Ints{op->axis};
  if (const auto* op = node.As<Gather>()) return Ints{op->axis};
  if (const auto* op = node.As<Reduce>()) {
    Ints attributes(op->axes.begin(), op->axes.end());
    attributes.push_back(static_cast<int64_t>(op->kind));
    return attributes;
  }
  if (const auto* op = node.As<Pad>()) {
    Ints attributes = ToInts(op->before);
    attributes.push_back(static_cast<int64_t>(op->mode));
    attributes.push_back(std::bit_cast<int64_t>(op->value));
    return attributes;
  }
  if (node.As<Cast>() != nullptr || node.As<Reshape>() != nullptr || node.As<Expand>() != nullptr ||
      node.As<Iota>() != nullptr || node.As<MatMul>() != nullptr)
    return Ints{};
  return {};
}

}  // namespace

std::optional<std::string> ConstantIds::KeyOf(const Value& value) const {
  const Node& node = *value.producer;
  const std::optional<Ints> attributes = AttributesOf(node);
  if (!attributes || !node.epilogue.empty()) return {};
  Ints numbers = {static_cast<int64_t>(node.op.index()), static_cast<int64_t>(value.dtype),
                  value.rank(), std::ssize(node.inputs)};
  for (const Dim& extent : value.shape) numbers.push_back(extent.value());
  for (const Value* input : node.inputs) numbers.push_back(by_value_.at(input));
  numbers.insert(numbers.end(), attributes->begin(), attributes->end());
  std::string key(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
  if (const auto* literal = node.As<Constant>(); literal != nullptr && literal->weight < 0) {
    const Tensor elements = literal->load();
    key.append(static_cast<const char*>(elements.raw()), elements.bytes());
  }
  return key;
}

int ConstantIds::Of(const Value* constant) {
  // The stack is explicit, since a model can chain any number of operators.
  for (std::vector<const Value*> pending = {constant}; !pending.empty();) {
    const Value* value = pending.back();
    const size_t depth = pending.size();
    for (const Value* input : value->producer->inputs) {
      if (!by_value_.contains(input)) pending.push_back(input);
    }
    if (pending.size() > depth) continue;
    pending.pop_back();
    if (by_value_.contains(value)) continue;
    const int fresh = static_cast<int>(by_value_.size());
    const std::optional<std::string> key = KeyOf(*value);
    by_value_[value] = key ? by_key_.try_emplace(*key, fresh).first->second : fresh;
  }
  return by_value_.at(constant);
}

}  // namespace skiff::ir
