// Builds the inner graph of a branch or a loop.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "import/expr.h"

namespace skiff::import {

class Subgraph {
 public:
  explicit Subgraph(ir::Builder& outer);
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;

  ir::Builder& builder() { return builder_; }

  // Inputs must be added before anything is captured.
  Expr AddInput(DType dtype, Shape shape);
  // Makes an outer value available inside. A constant or a shape is copied, and anything else
  // becomes an input.
  Expr Capture(const Expr& outer);
  // Returns the outer values that became inputs, in order.
  const std::vector<Expr>& captured() const { return captured_; }
  // Returns the outer value that `inner` was captured from, or else an undefined one.
  Expr SourceOf(const Expr& inner) const;

  std::shared_ptr<ir::Graph> Finish(const std::vector<Expr>& outputs);

 private:
  std::shared_ptr<ir::Graph> graph_ = std::make_shared<ir::Graph>();
  ir::Builder builder_{*graph_};
  std::unordered_map<const ir::Value*, Expr> inner_values_;
  std::vector<Expr> captured_;
};

// A cell returns the next states, and then this time step's item of each resulting sequence.
using RecurrenceCell = std::function<std::vector<Expr>(
    Subgraph& body, const std::vector<Expr>& states, const std::vector<Expr>& items)>;

// Runs the cell along the first axis of the sequences. Returns the last states, and then the
// resulting sequences.
std::vector<Expr> Recur(const std::vector<Expr>& states, const std::vector<Expr>& sequences,
                        bool reverse, const RecurrenceCell& cell);

}  // namespace skiff::import
