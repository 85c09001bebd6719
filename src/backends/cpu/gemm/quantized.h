// Recognising the layers of a quantised model. The graph holds only floats, but such a layer's
// input and weights are multiples of a step, and the multiples fit 8 bits.
//
// An int8 product that gets floats turns them into bytes as it reads them, and rounding costs
// nothing there. So a value that only such products read is left unrounded by its producer, unless
// that can store it as bytes (byte_storages.h).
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

// Takes [clamp,] [multiply,] round, clamp [, multiply] off the front of `steps`, if they are there.
std::optional<kernels::Rounding> TakeRounding(const ir::Node& node,
                                              std::span<const ir::EpilogueOp>& steps);
// The same, off their end.
std::optional<kernels::Rounding> TakeFinalRounding(const ir::Node& node,
                                                   std::span<const ir::EpilogueOp>& steps);

// The node's final rounding, if it gives int8 multiples and keeps zero, which padding is.
std::optional<kernels::Rounding> Int8RoundingOf(const ir::Node* node);

struct QuantizedLayer {
  kernels::Rounding input;
  std::vector<float> filter_steps;
  bool is_int8 = false;  // If not, it only need not fear the error of int16.
};

class Quantization {
 public:
  using Test = std::function<bool(const ir::Node&)>;

  // `is_layer` tells the nodes that are products with packed weights, and `can_skip_rounding` those
  // whose kernel takes its steps from an Epilogue.
  Quantization(const runtime::Partition& partition, const Test& is_layer,
               const Test& can_skip_rounding);

  // Null unless the node is a quantised layer.
  const QuantizedLayer* LayerOf(const ir::Node& node) const;
  // Whether the node leaves its final rounding to its readers.
  bool SkipsRounding(const ir::Node& node) const { return unrounded_.contains(&node); }
  // Whether that leaves nothing of it.
  bool SkipsWhole(const ir::Node& node) const;

 private:
  std::unordered_map<const ir::Node*, QuantizedLayer> layers_;
  std::unordered_set<const ir::Node*> unrounded_;
};

}  // namespace skiff::cpu
