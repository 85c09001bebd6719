// Decides which nodes run on int8 kernels, and where their inputs are rounded.
//
// An int8 layer that is given floats quantises them as it reads them. So if only such layers read a
// value, a float kernel that makes it defers the quantisation to them.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>

#include "backends/cpu/kernels/table.h"
#include "ir/graph.h"
#include "runtime/backend.h"

namespace skiff::cpu {

// If `ops` start with a kQuantize, perhaps after a kClamp, removes that and returns its parameters.
std::optional<kernels::QuantizationParams> TakeFakeQuantize(std::span<const ir::EpilogueOp>& ops);
// Does the same at the end of `ops`.
std::optional<kernels::QuantizationParams> TakeFinalFakeQuantize(
    std::span<const ir::EpilogueOp>& ops);

// Whether the node is an int8 layer (ir/quantization.h) for which this CPU has a kernel.
bool RunsInInt8(const ir::Node& node);
// Whether the node is an Elementwise that an int8 kernel can run, with all its epilogue.
bool CanMapInInt8(const ir::Node& node);

class QuantizationPlan {
 public:
  // `can_defer` tells which nodes have a float kernel that can leave out a final quantisation.
  QuantizationPlan(const runtime::Partition& partition,
                   const std::function<bool(const ir::Node&)>& can_defer);

  // How a node that RunsInInt8 quantises a float input.
  kernels::QuantizationParams InputOf(const ir::Node& layer) const;
  // Whether the node leaves its final quantisation to its readers.
  bool DefersQuantization(const ir::Node& node) const { return deferred_.contains(&node); }
  // Whether the node does nothing else, and so need not run at all.
  bool SkipsNode(const ir::Node& node) const;

 private:
  std::unordered_map<const ir::Node*, kernels::QuantizationParams> deferred_;
};

}  // namespace skiff::cpu
