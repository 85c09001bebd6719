// Limits the work of constant folding. Loading computes whatever derives from constants alone, and
// a few bytes of program can ask for any amount of that. So the work is counted from the shapes,
// before any of it is done, and what is over the budget is left to the run.
#pragma once

#include "formats/program.h"
#include "ir/graph.h"

namespace skiff::import {

class FoldingBudget {
 public:
  explicit FoldingBudget(const formats::Program& program);

  // Computes a constant that building the graph depends on, such as a shape. Throws if this and the
  // earlier ones together are past the limit.
  Tensor Evaluate(const ir::Value* constant);
  // Changes the finished graph, and those in it, so that their constants fit the budget.
  void Fit(ir::Graph& graph) const;

 private:
  double weights_ = 0;  // This counts their elements.
  double spent_ = 0;
};

}  // namespace skiff::import
