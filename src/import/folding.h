// Limits the work of constant folding. Loading computes whatever derives from constants alone, and
// a few bytes of program can ask for any amount of that. So the work is counted from the shapes,
// before any of it is done.
#pragma once

#include <memory>
#include <span>

#include "formats/program.h"
#include "ir/graph.h"

namespace skiff::import {

class FoldingBudget {
 public:
  explicit FoldingBudget(const formats::Program& program);

  // Throws if these nodes and the earlier ones together are past the limit.
  void Spend(std::span<const std::unique_ptr<ir::Node>> nodes);

 private:
  double limit_;
  double spent_ = 0;
};

}  // namespace skiff::import
