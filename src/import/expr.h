// A value together with the builder of its graph, so that an operator reads like its formula.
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

// Axes may be negative.
class Expr {
 public:
  Expr() = default;
  Expr(ir::Builder& builder, ir::Value* value) : builder_(&builder), value_(value) {}

  // False for an optional operand that is absent.
  bool defined() const { return value_ != nullptr; }
  ir::Builder& builder() const { return *builder_; }
  ir::Value* value() const { return value_; }
  DType dtype() const { return value_->dtype; }
  const Shape& shape() const { return value_->shape; }
  int rank() const { return value_->rank(); }
  // From [-rank, rank) to [0, rank), or throws.
  int Axis(int64_t axis) const { return ir::NormalizeAxis(axis, rank()); }
  const Dim& extent(int64_t axis) const { return shape()[Axis(axis)]; }
  Dim size() const { return ir::Volume(shape()); }
  // The extents of the axes from `begin` up to `end`.
  Shape Extents(int begin, int end) const;
  Shape ShapeWith(int64_t axis, Dim extent) const;
  // Itself, or throws.
  Expr ExpectRank(int rank) const;

  // Another value of the same graph.
  Expr Sibling(ir::Value* value) const { return {*builder_, value}; }
  // The operand as a value, in this one's type if it is a number.
  Expr Like(const Operand& operand) const;
  // 0, 1, ..., count - 1
  Expr Iota(Dim count, DType dtype = DType::kInt64) const;
  // The indices along one axis, in a shape that broadcasts to this one's.
  Expr Positions(int64_t axis, DType dtype = DType::kInt64) const;

  // A primitive of this value and `others`: its first result, or all of them.
  Expr Apply(ir::Op op, const std::vector<Expr>& others = {}) const;
  std::vector<Expr> ApplyAll(ir::Op op, const std::vector<Expr>& others = {}) const;
  Expr Apply(Fn fn, double alpha = 0, double beta = 0) const;
  Expr Cast(DType to) const;

  Expr Reshape(Shape shape) const;
  Expr Flat() const { return Reshape({size()}); }
  // Makes one axis of those from `begin` up to `end`.
  Expr Merge(int begin, int end) const;
  // Makes several axes of one.
  Expr Unmerge(int64_t axis, const Shape& extents) const;
  Expr Unsqueeze(int64_t axis) const;
  Expr Squeeze(int64_t axis) const;
  // Pads the shape with ones on both sides, so that the first axis becomes `axis` of `rank`.
  Expr AlignedAt(int64_t axis, int rank) const;
  Expr Transpose(Axes order) const;
  Expr MoveAxis(int64_t from, int64_t to) const;
  Expr SwapLastAxes() const { return MoveAxis(-1, -2); }
  Expr Slice(int64_t axis, Dim start, Dim count, int64_t step = 1) const;
  // One index of an axis, which is dropped.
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

// A value, or a number or extent that takes the type of the value that it is combined with.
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

// The parts take their common type.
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

// x * factor + shift, without the steps that do nothing.
Expr Affine(Expr x, double factor, double shift = 0);

// The type that holds the values of both.
DType CommonType(DType a, DType b);

// Shapes side by side.
Shape Join(std::initializer_list<Shape> shapes);

}  // namespace skiff::import
