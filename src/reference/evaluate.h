// Runs whole nodes, with their epilogues, on the reference kernels.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "skiff/tensor.h"

namespace skiff::reference {

// This keeps what is needed to run a node after its graph is gone.
class Computation {
 public:
  explicit Computation(const ir::Node& node);

  const std::vector<ir::Type>& results() const { return results_; }
  // The caller allocates `outputs`, with the types of results().
  void Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
           const ir::Bindings& bind) const;
  std::vector<Tensor> Run(std::span<const Tensor> inputs, const ir::Bindings& bind) const;

 private:
  ir::Op op_;
  int arity_;
  ir::Epilogue epilogue_;
  ir::Shape shape_before_epilogue_;
  std::vector<ir::Type> results_;
  std::string origin_;
};

// Returns the elements of a constant value, which must not be modified. A large result is cached
// only if the value has other uses, so evaluating each weight in turn never holds two copies of the
// model.
Tensor Evaluate(const ir::Value* value);
// Returns the elements in memory that nothing else refers to.
Tensor EvaluateOwnCopy(const ir::Value* value);
// Drops the large results that were cached on the way to a value, for a caller that keeps its own
// form of it. What the value is only a part of stays, since other parts will be wanted.
void Forget(const ir::Value* value);

}  // namespace skiff::reference
