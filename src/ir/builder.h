// Appends primitives to a graph: checks their operands, infers their types, and drops what does
// nothing. Arithmetic on shapes never reaches the graph, but stays symbolic (tracked_extents.h).
//
// Axes may be negative here. A mistake throws Error; the caller adds which operator it was in.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace skiff::ir {

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() { return graph_; }
  // Names the Paddle operator that the next nodes and requirements stem from.
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  const std::string& origin() const { return origin_; }

  // These append any primitive, with its operands as ops.h describes them.
  Node* AddNode(Op op, std::vector<Value*> inputs);
  Value* Add(Op op, std::vector<Value*> inputs);
  // Appends a copy of the producer of x, with `function` at the end of its epilogue.
  Value* AddToEpilogue(Value* x, Function function, Value* operand, bool operand_first);

  // Throws now if the relation cannot hold; otherwise it is checked when the model runs.
  void Require(const Dim& actual, Requirement::Relation relation, const Dim& expected,
               std::string_view subject);
  void RequireEqual(const Dim& actual, const Dim& expected, std::string_view subject);
  void RequireAtLeast(const Dim& actual, const Dim& least, std::string_view subject);

  Value* Constant(Tensor tensor);
  // A scalar has rank 0.
  Value* Scalar(double value, DType dtype = DType::kFloat32);
  Value* Fill(const Shape& shape, double value, DType dtype);
  // The result is a vector.
  Value* Extents(std::vector<Dim> elements, DType dtype = DType::kInt64);
  // The elements of an integer tensor of constant shape. If they depend on data, they are new
  // symbols.
  std::vector<Dim> ReadExtents(Value* x, bool non_negative = true);

  // Operands of lower rank get leading axes, as in NumPy.
  Value* Apply(Function function, std::vector<Value*> operands);
  Value* Unary(Fn fn, Value* x, float alpha = 0, float beta = 0) {
    return Apply({fn, alpha, beta}, {x});
  }
  Value* Binary(Fn fn, Value* x, Value* y) { return Apply({fn}, {x, y}); }
  Value* Binary(Fn fn, Value* x, double y) { return Binary(fn, x, Scalar(y, x->dtype)); }
  Value* Select(Value* condition, Value* x, Value* y) {
    return Apply({Fn::kSelect}, {condition, x, y});
  }
  Value* Cast(Value* x, DType to);

  Value* Reshape(Value* x, Shape shape);
  Value* Unsqueeze(Value* x, int axis);
  // Requires the extent to be 1.
  Value* Squeeze(Value* x, int axis);
  Value* WithRank(Value* x, int rank);
  Value* Transpose(Value* x, Axes order);
  Value* MoveAxis(Value* x, int from, int to);
  Value* ChannelsLast(Value* x) { return MoveAxis(x, 1, -1); }
  Value* ChannelsFirst(Value* x) { return MoveAxis(x, -1, 1); }
  Value* Slice(Value* x, int axis, Dim start, Dim count, int64_t step = 1);
  Value* Expand(Value* x, Shape shape);
  Value* Concat(std::vector<Value*> parts, int axis);
  Value* Gather(Value* x, Value* indices, int axis);
  // Pads one axis with zeros.
  Value* PadAxis(Value* x, int axis, const Dim& before, const Dim& after);

  // Multiplies as NumPy's matmul does, with its rules for vectors and broadcasting.
  Value* MatMul(Value* a, Value* b);
  Value* Reduce(ir::Reduce::Kind kind, Value* x, Axes axes, bool keep_axes = true);
  // x is channels-last and the weights are [C, O / groups, window size...]. Input cell i adds to
  // the output cells i * stride - pad_before + k * dilation. It becomes a Conv and a DepthToSpace.
  Value* ConvTranspose(Value* x, Value* weights, const Window& window, int64_t groups);

 private:
  Node* Append(Op op, std::vector<Value*> inputs, std::vector<Type> results);

  Graph& graph_;
  std::string origin_;
};

// Maps an axis from [-rank, rank) to [0, rank), and throws for any other.
int NormalizeAxis(int64_t axis, int rank);
Axes InversePermutation(const Axes& order);

template <typename T>
std::vector<T> Permute(const std::vector<T>& items, const Axes& order) {
  std::vector<T> permuted;
  permuted.reserve(order.size());
  for (int axis : order) permuted.push_back(items[axis]);
  return permuted;
}

}  // namespace skiff::ir
