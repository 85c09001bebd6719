#include "backends/cpu/exec/bf16_storage.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using runtime::Operation;
using runtime::View;
using KernelList = std::span<const std::unique_ptr<Kernel>>;

bool IsEven(const ir::Dim& dim) { return FloorDiv(dim, 2) * 2 == dim; }

// Whether each of the view's rows would be whole words, in memory that no caller sees.
bool FitsWords(const View& view, const runtime::Storage& whole) {
  if (whole.kind != runtime::Storage::Kind::kArena || whole.rank() == 0 ||
      view.dtype != DType::kFloat32 || view.rank() == 0 || !view.shape.back().is_constant() ||
      view.strides.back() != 1)
    return false;
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] != 1 && !IsEven(view.strides[axis])) return false;
  }
  return IsEven(view.offset) && IsEven(view.shape.back()) && IsEven(whole.shape.back());
}

// Storages between which words are moved must have one type. Returns a leader for each such group.
std::vector<int> Leaders(const runtime::Layout& layout, KernelList kernels) {
  std::vector<int> leaders(layout.storages.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader = [&](int storage) {
    while (leaders[storage] != storage) storage = leaders[storage] = leaders[leaders[storage]];
    return storage;
  };
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Operation& operation = layout.operations[i];
    if (kernels[i]->bf16.moves_words)
      leaders[leader(operation.inputs[0].storage)] = leader(operation.outputs[0].storage);
  }
  for (int& each : leaders) each = leader(each);
  return leaders;
}

std::vector<bool> ChooseStorages(const runtime::Layout& layout, KernelList kernels) {
  const std::vector<int> leaders = Leaders(layout, kernels);
  std::vector<bool> wanted(leaders.size());
  std::vector<bool> refused(leaders.size());
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Operation& operation = layout.operations[i];
    const Bf16Use& use = kernels[i]->bf16;
    const auto consult = [&](const View& view, bool can, bool wants) {
      if (!(can || use.moves_words) || !FitsWords(view, layout.storages[view.storage]))
        refused[leaders[view.storage]] = true;
      if (wants) wanted[leaders[view.storage]] = true;
    };
    for (int k = 0; k < std::ssize(operation.inputs); ++k)
      consult(operation.inputs[k], std::ranges::count(use.inputs, k) > 0, use.multiplies && k == 0);
    for (const View& view : operation.outputs) consult(view, use.result, use.multiplies);
  }
  std::vector<bool> chosen(leaders.size());
  for (size_t i = 0; i < leaders.size(); ++i)
    chosen[i] = wanted[leaders[i]] && !refused[leaders[i]];
  return chosen;
}

void CountInWords(View& view, bool moves_words) {
  view.offset = FloorDiv(view.offset, 2);
  for (int axis = 0; axis + 1 < view.rank(); ++axis)
    view.strides[axis] = FloorDiv(view.strides[axis], 2);
  if (moves_words)
    view.shape.back() = FloorDiv(view.shape.back(), 2);
  else
    view.dtype = DType::kBFloat16;
}

}  // namespace

void StoreInBf16(runtime::Layout& layout, KernelList kernels) {
  if (Kernels().bf16.widen == nullptr ||
      std::ranges::none_of(kernels, [](const auto& kernel) { return kernel->bf16.multiplies; }))
    return;
  const std::vector<bool> is_bf16 = ChooseStorages(layout, kernels);
  for (size_t i = 0; i < is_bf16.size(); ++i) {
    if (is_bf16[i]) layout.storages[i].shape.back() = FloorDiv(layout.storages[i].shape.back(), 2);
  }
  for (size_t i = 0; i < kernels.size(); ++i) {
    Operation& operation = layout.operations[i];
    const bool moves_words = kernels[i]->bf16.moves_words;
    for (auto* views : {&operation.inputs, &operation.outputs}) {
      for (View& view : *views) {
        if (is_bf16[view.storage]) CountInWords(view, moves_words);
      }
    }
  }
}

}  // namespace skiff::cpu
