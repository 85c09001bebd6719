// Expr pairs a value with the builder of its graph, so that an operator's code reads like its
// formula.
#pragma once

#include <limits>
#include <variant>
#include <vector>

#include "ir/builder.h"

namespace skiff::import {

using ir::Axes;
using ir::Dim;
using ir::Fn;
using ir::Shape;
using Reduction = ir::Reduce::Kind;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Operand;

// A negative axis counts from the end, in every method.
class Expr {
 public:
  Expr() = default;
  Expr(ir::Builder& builder, ir::Value* value) : builder_(&builder), value_(value) {}

  // This is false for an optional operand that is absent.
  bool defined() const { return value_ != nullptr; }
  ir::Builder& builder() const { return *builder_; }
  ir::Value* value() const { return value_; }
  DType dtype() const { return value_->dtype; }
  const Shape& shape() const { return value_->shape; }
  int rank() const { return value_->rank(); }
  // Maps an axis from [-rank, rank) to [0, rank). Throws if it is out of range.
  int Axis(int64_t axis) const { return ir::NormalizeAxis(axis, rank()); }
  const Dim& extent(int64_t axis) const { return shape()[Axis(axis)]; }
  Dim size() const { return ir::Volume(shape()); }
  // Returns the extents of the axes from `begin` up to `end`.
  Shape Extents(int begin, int end) const;
  Shape ShapeWith(int64_t axis, Dim extent) const;
  // Returns this value. Throws if it has another rank.
  Expr ExpectRank(int rank) const;

  // Wraps another value of the same graph.
  Expr Sibling(ir::Value* value) const { return {*builder_, value}; }
  // Turns the operand into a value. A number or an extent takes this value's type.
  Expr Like(const Operand& operand) const;
  // Returns the vector 0, 1, ..., count - 1.
  Expr Iota(Dim count, DType dtype = DType::kInt64) const;
  // Returns the indices along one axis, in a shape that broadcasts to this value's.
  Expr Positions(int64_t axis, DType dtype = DType::kInt64) const;

  // These apply a primitive to this value and `others`, and return its first result or all of them.
  Expr Apply(ir::Op op, const std::vector<Expr>& others = {}) const;
  std::vector<Expr> ApplyAll(ir::Op op, const std::vector<Expr>& others = {}) const;
  Expr Apply(Fn fn, double alpha = 0, double beta = 0) const;
  Expr Cast(DType to) const;

  Expr Reshape(Shape shape) const;
  Expr Flat() const { return Reshape({size()}); }
  // Merges the axes from `begin` up to `end` into one.
  Expr Merge(int begin, int end) const;
  // Splits one axis into several with these extents.
  Expr Unmerge(int64_t axis, const Shape& extents) const;
  Expr Unsqueeze(int64_t axis) const;
  Expr Squeeze(int64_t axis) const;
  // Pads the shape with ones on both sides, so that the first axis becomes `axis` of `rank`.
  Expr AlignedAt(int64_t axis, int rank) const;
  Expr Transpose(Axes order) const;
  Expr MoveAxis(int64_t from, int64_t to) const;
  Expr SwapLastAxes() const { return MoveAxis(-1, -2); }
  Expr Slice(int64_t axis, Dim start, Dim count, int64_t step = 1) const;
  // Takes one index of an axis, and drops that axis.
  Expr At(int64_t axis, Dim index) const { return Slice(axis, std::move(index), 1).Squeeze(axis); }
  Expr Reverse(int64_t axis) const;
  Expr Expand(Shape shape) const;
  Expr Gather(const Expr& indices, int64_t axis = 0) const;
  Expr Pad(int64_t axis, const Dim& before, const Dim& after, double value = 0) const;

  Expr Reduce(Reduction kind, Axes axes, bool keep_axes = true) const;
  Expr Sum(int axis, bool keep_axis = true) const {
    return Reduce(Reduction::kSum, {axis}, keep_axis);
  }
  Axes AllAxes() const;

 private:
  ir::Builder* builder_ = nullptr;
  ir::Value* value_ = nullptr;
};

// An operand is a value, or a number or extent that takes the type of the value it is combined
// with.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Expr value) : value_(value) {}
  Operand(double number) : value_(number) {}
  Operand(Dim extent) : value_(std::move(extent)) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Expr;
  std::variant<Expr, double, Dim> value_;
};

// These broadcast as NumPy does.
Expr Binary(Fn fn, const Expr& x, const Operand& y);
Expr Select(const Expr& condition, const Expr& then, const Operand& otherwise);
Expr MatMul(const Expr& a, const Expr& b);

// These cast the parts to their common type first.
Expr Concat(const std::vector<Expr>& parts, int64_t axis);
Expr Stack(std::vector<Expr> parts, int64_t axis);

inline Expr operator+(const Expr& x, const Operand& y) { return Binary(Fn::kAdd, x, y); }
inline Expr operator-(const Expr& x, const Operand& y) { return Binary(Fn::kSub, x, y); }
inline Expr operator*(const Expr& x, const Operand& y) { return Binary(Fn::kMul, x, y); }
inline Expr operator/(const Expr& x, const Operand& y) { return Binary(Fn::kDiv, x, y); }
inline Expr operator-(double x, const Expr& y) { return y.Like(x) - y; }
inline Expr operator/(double x, const Expr& y) { return y.Like(x) / y; }
inline Expr operator-(const Expr& x) { return x * -1; }
inline Expr operator<(const Expr& x, const Operand& y) { return Binary(Fn::kLess, x, y); }
inline Expr operator<=(const Expr& x, const Operand& y) { return Binary(Fn::kLessEqual, x, y); }
inline Expr operator>(const Expr& x, const Operand& y) { return x.Like(y) < x; }
inline Expr operator>=(const Expr& x, const Operand& y) { return x.Like(y) <= x; }
inline Expr operator&(const Expr& x, const Expr& y) { return Binary(Fn::kAnd, x, y); }
inline Expr operator|(const Expr& x, const Expr& y) { return Binary(Fn::kOr, x, y); }
inline Expr Equal(const Expr& x, const Operand& y) { return Binary(Fn::kEqual, x, y); }
inline Expr Not(const Expr& x) { return Equal(x, 0); }
inline Expr IsNan(const Expr& x) { return Not(Equal(x, x)); }
inline Expr Max(const Expr& x, const Operand& y) { return Binary(Fn::kMax, x, y); }
inline Expr Min(const Expr& x, const Operand& y) { return Binary(Fn::kMin, x, y); }
inline Expr Pow(const Expr& x, const Operand& y) { return Binary(Fn::kPow, x, y); }
inline Expr Abs(const Expr& x) { return x.Apply(Fn::kAbs); }
inline Expr Exp(const Expr& x) { return x.Apply(Fn::kExp); }
inline Expr Log(const Expr& x) { return x.Apply(Fn::kLog); }
inline Expr Sqrt(const Expr& x) { return x.Apply(Fn::kSqrt); }
inline Expr Floor(const Expr& x) { return x.Apply(Fn::kFloor); }
inline Expr Tanh(const Expr& x) { return x.Apply(Fn::kTanh); }
inline Expr Sigmoid(const Expr& x) { return x.Apply(Fn::kSigmoid); }
inline Expr Relu(const Expr& x) { return x.Apply(Fn::kClamp, 0, kInfinity); }

Expr RoundHalfAway(const Expr& x);

// Returns x * factor + shift, leaving out a factor of 1 and a shift of 0.
Expr Affine(Expr x, double factor, double shift = 0);

// Returns the type that two operands are promoted to.
DType CommonType(DType a, DType b);

// Concatenates shapes.
Shape Join(std::initializer_list<Shape> shapes);

}  // namespace skiff::import
