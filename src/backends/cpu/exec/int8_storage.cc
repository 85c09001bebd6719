// Finds the tensors whose readers all want int8, and rewrites their views.
#include "backends/cpu/exec/int8_storage.h"

#include <algorithm>

#include "backends/cpu/exec/operand.h"

namespace skiff::cpu {

Int8Storages::Int8Storages(runtime::Layout& layout,
                           const std::function<DType(const ir::Node&)>& preferred_by)
    : layout_(layout),
      preferred_by_(preferred_by),
      uses_(layout.storages.size()),
      writers_(layout.storages.size()) {
  for (runtime::Operation& operation : layout.operations) {
    for (size_t i = 0; i < operation.inputs.size(); ++i)
      uses_[operation.inputs[i].storage].push_back({&operation, i});
    for (const runtime::View& output : operation.outputs) ++writers_[output.storage];
  }
}

DType Int8Storages::WantedOf(const runtime::Operation& operation) const {
  if (operation.is_copy || operation.outputs.size() != 1) return DType::kFloat32;
  const runtime::View& result = operation.outputs[0];
  const runtime::Storage& storage = layout_.storages[result.storage];
  if (storage.kind != runtime::Storage::Kind::kArena || writers_[result.storage] != 1 ||
      uses_[result.storage].empty() || storage.shape != result.shape || result.rank() == 0 ||
      !result.shape.back().is_constant())
    return DType::kFloat32;
  const auto preferred = [&](const Use& use) {
    const runtime::Operation& reader = *use.operation;
    const bool reads_it_whole = !reader.is_copy && use.input == 0 && reader.inputs[0] == result &&
                                reader.node->inputs[0] == operation.node->output();
    return reads_it_whole ? preferred_by_(*reader.node) : DType::kFloat32;
  };
  const std::vector<Use>& uses = uses_[result.storage];
  const DType first = preferred(uses[0]);
  return std::ranges::count(uses, first, preferred) == std::ssize(uses) ? first : DType::kFloat32;
}

void Int8Storages::Convert(runtime::Operation& operation, DType type) {
  runtime::View& result = operation.outputs[0];
  ir::Shape& words = layout_.storages[result.storage].shape;
  words.back() = Int8RowWords(words.back().value());
  result.dtype = type;
  result.strides = DenseStrides(words);
  for (const Use& use : uses_[result.storage]) use.operation->inputs[0] = result;
}

}  // namespace skiff::cpu
