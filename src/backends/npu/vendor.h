// The interface to an NPU vendor's compiler. A module holds one vendor, and backend.cc does all
// that does not depend on it. Every failure is an Error.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace skiff::npu {

// A copy of a partition that outlives its graph. Nodes refer to values by their index in `values`.
struct Subgraph {
  struct Value : ir::Type {
    Tensor constant;  // It is undefined unless the value is a constant.
  };
  struct Node {
    ir::Op op;
    std::vector<int> inputs;  // The primitive's `arity` operands, and then the epilogue's.
    int arity = 0;
    ir::Epilogue epilogue;
    ir::Shape shape_before_epilogue;
    int output = 0;
  };

  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// One session's use of a compiled subgraph.
class Invocation {
 public:
  virtual ~Invocation() = default;
  // The caller has allocated the outputs.
  virtual void Run(std::span<const Tensor* const> inputs, std::span<Tensor* const> outputs) = 0;
};

// A subgraph compiled for one shape. Any thread may start an invocation, which may outlive it.
class Compiled {
 public:
  virtual ~Compiled() = default;
  virtual std::unique_ptr<Invocation> Start() = 0;
};

class Vendor {
 public:
  virtual ~Vendor() = default;

  // Whether it can compile the node at any shape. It is asked only about nodes with one result,
  // whose values are all float32.
  virtual bool Takes(const ir::Node& node) const = 0;
  // `bind` gives the extents, none of which is zero. The subgraph outlives the result.
  virtual std::unique_ptr<Compiled> Compile(const Subgraph& subgraph, const ir::Bindings& bind) = 0;
};

// Throws, saying what is missing, if there is no such device.
std::unique_ptr<Vendor> OpenVendor();

}  // namespace skiff::npu
