// Paddle's OpRegistry, which turns an OpDesc into an operator that can run.
#pragma once

#include <memory>

#include "paddle/fluid/framework/op_desc.h"
#include "paddle/fluid/framework/scope.h"

// Every operator is always linked.
#define USE_OP(type) static_assert(true)
#define USE_OP_ITSELF(type) static_assert(true)
#define USE_NO_KERNEL_OP(type) static_assert(true)

namespace paddle::framework {

class SKIFF_API OperatorBase {
 public:
  virtual ~OperatorBase() = default;
  // Reads its inputs from the scope, and leaves its results there, in `place`.
  virtual void Run(const Scope& scope, const platform::Place& place) = 0;
};

class SKIFF_API OpRegistry {
 public:
  // Creates any operator that Skiff supports. A tensorrt_engine compiles its sub-block once, and
  // reads the weights then. Its inputs are the Xs that are not among `parameters`, and whatever
  // else the block reads is a weight.
  static std::unique_ptr<OperatorBase> CreateOp(const OpDesc& desc);
};

}  // namespace paddle::framework
