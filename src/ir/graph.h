// The graph: primitives in SSA form, in the order in which they run.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/ops.h"
#include "skiff/tensor.h"

namespace skiff::ir {

inline constexpr int kMaxRank = 12;

struct Type {
  DType dtype = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  friend bool operator==(const Type&, const Type&) = default;
};

struct Node;

struct Value : Type {
  Node* producer = nullptr;  // Null for an input of the graph.
  int uses = 0;              // How often it is a node's input or the graph's output.
  // Whether it derives from constants alone. Such values are not folded as they are built: whoever
  // needs the elements calls reference::Evaluate, so that weights pass through memory one at a
  // time.
  bool is_constant = false;
  mutable Tensor evaluated;  // reference::Evaluate caches the elements here.

  // The primitive that gives this value, if it is a T and has no epilogue.
  template <typename T>
  const T* From() const;
  Value* Operand(int index) const;
};

// One elementwise float32 function that a kernel applies to its result before storing it.
struct EpilogueOp {
  Function function;
  int operand = -1;            // A binary function's other operand, in Node::inputs.
  bool operand_first = false;  // If set, it computes function(operand, result).
};
using Epilogue = std::vector<EpilogueOp>;

struct Node {
  Op op;
  std::vector<Value*> inputs;  // The primitive's `arity` operands, then the epilogue's.
  int arity = 0;
  std::vector<std::unique_ptr<Value>> outputs;
  Epilogue epilogue;
  // The primitive's own result. An epilogue's operand can broadcast it further, to output()->shape:
  // rarely, and only along symbolic axes that turn out to be 1.
  Shape shape_before_epilogue;
  std::string origin;  // The Paddle operator, for messages.

  Value* output(int index = 0) const { return outputs[index].get(); }
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&op);
  }
  bool is_constant() const { return !outputs.empty() && output()->is_constant; }
  bool IsNeeded() const;
  // Returns text such as "conv +add +clamp", with `kernel` in place of the primitive's name if
  // given.
  std::string Describe(std::string_view kernel = {}) const;
};

template <typename T>
const T* Value::From() const {
  return producer != nullptr && producer->epilogue.empty() ? producer->As<T>() : nullptr;
}

inline Value* Value::Operand(int index) const { return producer->inputs[index]; }

// The node's own function, if it is an Elementwise, and then its epilogue.
Epilogue ElementwiseOpsOf(const Node& node);

// A condition on extents that could not be settled at load. It is checked as soon as its symbols
// are bound, so kernels can rely on it.
struct Requirement {
  enum class Relation { kEqual, kAtLeast, kEqualOrOne };
  Dim actual;
  Relation relation;
  Dim expected;
  std::string subject;  // "conv2d: the number of input channels"

  // Throws unless it holds.
  void Verify(const Bindings& bindings) const;
};

// A set of requirements that keeps the order in which they were added.
class Requirements {
 public:
  void Add(Requirement requirement);
  // The constant that an extent is required to equal, or else the extent.
  const Dim& Settled(const Dim& extent) const;
  const std::vector<Requirement>& all() const { return all_; }

 private:
  using Expected = std::map<Requirement::Relation, std::set<Dim, Dim::Order>>;

  std::vector<Requirement> all_;
  std::map<Dim, Expected, Dim::Order> by_actual_;
  std::map<Dim, Dim, Dim::Order> constants_;
};

struct Graph {
  std::shared_ptr<Symbols> symbols = std::make_shared<Symbols>();
  std::vector<std::unique_ptr<Value>> inputs;
  std::vector<std::unique_ptr<Node>> nodes;
  std::vector<Value*> outputs;
  Requirements requirements;

  Value* AddInput(Type type);
  // An input whose extents are all new symbols. `declared` (-1 for unknown) only makes them
  // typical.
  Value* AddInput(const std::string& name, DType dtype, const Ints& declared);
  void AddOutput(Value* value);
  void RemoveUnusedNodes();
  // Replaces each extent that a requirement pins to a constant with that constant.
  void Settle(Shape& shape) const;
};

// The graph, and then all those that are nested in it at any depth.
std::vector<Graph*> AllGraphs(Graph& graph);

// Whether each output cell is computed from the input cell in its place, and from all its channels.
bool IsPointwise(const Node& conv);

// Counts the floating-point operations of a GEMM-like node, with a multiply-add as two.
Dim CountFlops(const Node& node);

}  // namespace skiff::ir
