// Plans the int8 layers of a partition (ir/quantization.h).
//
// An int8 GEMM that is given floats quantises them as it reads them. So if only such GEMMs read a
// value, its producer defers the quantisation to them, unless it can store int8
// (exec/int8_storage.h).
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "backends/cpu/kernels/table.h"
#include "ir/graph.h"
#include "runtime/backend.h"

namespace skiff::cpu {

// If `ops` start with a fake quantisation, which is a kQuantize with or without a kClamp before it,
// removes it and returns its parameters.
std::optional<kernels::QuantizationParams> TakeFakeQuantize(std::span<const ir::EpilogueOp>& ops);
// Does the same for a fake quantisation at the end of `ops`.
std::optional<kernels::QuantizationParams> TakeFinalFakeQuantize(
    std::span<const ir::EpilogueOp>& ops);

// Returns the parameters of the node's final fake quantisation, if its range includes
// zero, which padding needs.
std::optional<kernels::QuantizationParams> Int8ParamsOf(const ir::Node* node);

struct QuantizedLayer {
  kernels::QuantizationParams input;
  std::vector<float> filter_scales;
  // Whether the layer runs on an int8 GEMM. If not, it may still use int16 at any precision.
  bool is_int8 = false;
};

class QuantizationPlan {
 public:
  using Test = std::function<bool(const ir::Node&)>;

  // `is_layer` tells which nodes are GEMMs with packed weights, and `can_defer` which have a kernel
  // that can leave out its final fake quantisation.
  QuantizationPlan(const runtime::Partition& partition, const Test& is_layer,
                   const Test& can_defer);

  // Returns null unless the node is a quantised layer.
  const QuantizedLayer* LayerOf(const ir::Node& node) const;
  // Whether the node leaves its final fake quantisation to its readers.
  bool DefersQuantization(const ir::Node& node) const { return deferring_.contains(&node); }
  // Whether the node does nothing else, and so need not run at all.
  bool SkipsNode(const ir::Node& node) const;

 private:
  std::unordered_map<const ir::Node*, QuantizedLayer> layers_;
  std::unordered_set<const ir::Node*> deferring_;
};

}  // namespace skiff::cpu
