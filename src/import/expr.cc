#include "import/expr.h"

#include <numeric>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"

namespace skiff::import {
namespace {

std::vector<ir::Value*> ValuesOf(const std::vector<Expr>& exprs) {
  std::vector<ir::Value*> values;
  values.reserve(exprs.size());
  for (const Expr& expr : exprs) values.push_back(expr.value());
  return values;
}

}  // namespace

Shape Expr::Extents(int begin, int end) const {
  Check(0 <= begin && begin <= end && end <= rank(),
        "the axes from {} to {} are out of range for a tensor of {} axes", begin, end, rank());
  return {shape().begin() + begin, shape().begin() + end};
}

Shape Expr::ShapeWith(int64_t axis, Dim extent) const {
  Shape result = shape();
  result[Axis(axis)] = std::move(extent);
  return result;
}

Expr Expr::ExpectRank(int expected) const {
  Check(rank() == expected, "an operand has {} axes, but must have {}", rank(), expected);
  return *this;
}

Expr Expr::Like(const Operand& operand) const {
  if (const auto* expr = std::get_if<Expr>(&operand.value_)) return *expr;
  if (const auto* number = std::get_if<double>(&operand.value_))
    return Sibling(builder_->Scalar(*number, dtype()));
  return Sibling(builder_->Add(ir::Extents{DType::kInt64, {}, {std::get<Dim>(operand.value_)}}, {}))
      .Cast(dtype());
}

Expr Expr::Iota(Dim count, DType dtype) const {
  return Sibling(builder_->Add(ir::Iota{dtype, std::move(count)}, {}));
}

Expr Expr::Positions(int64_t axis, DType dtype) const {
  return Iota(extent(axis), dtype).AlignedAt(Axis(axis), rank());
}

Expr Expr::Apply(ir::Op op, const std::vector<Expr>& others) const {
  return ApplyAll(std::move(op), others)[0];
}

std::vector<Expr> Expr::ApplyAll(ir::Op op, const std::vector<Expr>& others) const {
  std::vector<ir::Value*> inputs = ValuesOf(others);
  inputs.insert(inputs.begin(), value_);
  std::vector<Expr> results;
  for (const auto& result : builder_->AddNode(std::move(op), std::move(inputs))->outputs)
    results.push_back(Sibling(result.get()));
  return results;
}

Expr Expr::Apply(Fn fn, double alpha, double beta) const {
  return Sibling(builder_->Unary(fn, value_, static_cast<float>(alpha), static_cast<float>(beta)));
}

Expr Expr::Cast(DType to) const { return Sibling(builder_->Cast(value_, to)); }

Expr Expr::Reshape(Shape shape) const {
  return Sibling(builder_->Reshape(value_, std::move(shape)));
}

Expr Expr::Merge(int begin, int end) const {
  return Reshape(
      Join({Extents(0, begin), {ir::Volume(Extents(begin, end))}, Extents(end, rank())}));
}

Expr Expr::Unmerge(int64_t axis, const Shape& extents) const {
  return Reshape(Join({Extents(0, Axis(axis)), extents, Extents(Axis(axis) + 1, rank())}));
}

Expr Expr::Unsqueeze(int64_t axis) const {
  return Sibling(builder_->Unsqueeze(value_, ir::NormalizeAxis(axis, rank() + 1)));
}

Expr Expr::Squeeze(int64_t axis) const { return Sibling(builder_->Squeeze(value_, Axis(axis))); }

Expr Expr::AlignedAt(int64_t axis, int total) const {
  Check(axis >= 0 && axis <= total - rank(), "{} axes do not fit at axis {} of {}", rank(), axis,
        total);
  return Reshape(Join({Shape(axis, 1), shape(), Shape(total - rank() - axis, 1)}));
}

Expr Expr::Transpose(Axes order) const {
  return Sibling(builder_->Transpose(value_, std::move(order)));
}

Expr Expr::MoveAxis(int64_t from, int64_t to) const {
  return Sibling(builder_->MoveAxis(value_, Axis(from), Axis(to)));
}

Expr Expr::Slice(int64_t axis, Dim start, Dim count, int64_t step) const {
  return Sibling(builder_->Slice(value_, Axis(axis), std::move(start), std::move(count), step));
}

Expr Expr::Reverse(int64_t axis) const { return Slice(axis, extent(axis) - 1, extent(axis), -1); }

Expr Expr::Expand(Shape shape) const { return Sibling(builder_->Expand(value_, std::move(shape))); }

Expr Expr::Gather(const Expr& indices, int64_t axis) const {
  return Sibling(builder_->Gather(value_, indices.value_, Axis(axis)));
}

Expr Expr::Pad(int64_t axis, const Dim& before, const Dim& after, double value) const {
  if (before == 0 && after == 0) return *this;
  ir::Pad pad{Shape(rank(), 0), Shape(rank(), 0), ir::Pad::Mode::kConstant, value};
  pad.before[Axis(axis)] = before;
  pad.after[Axis(axis)] = after;
  return Apply(std::move(pad));
}

Expr Expr::Reduce(Reduction kind, Axes axes, bool keep_axes) const {
  return Sibling(builder_->Reduce(kind, value_, std::move(axes), keep_axes));
}

Axes Expr::AllAxes() const {
  Axes axes(rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Expr Binary(Fn fn, const Expr& x, const Operand& y) {
  return x.Sibling(x.builder().Binary(fn, x.value(), x.Like(y).value()));
}

Expr Select(const Expr& condition, const Expr& then, const Operand& otherwise) {
  return then.Sibling(
      then.builder().Select(condition.value(), then.value(), then.Like(otherwise).value()));
}

Expr MatMul(const Expr& a, const Expr& b) {
  return a.Sibling(a.builder().MatMul(a.value(), b.value()));
}

Expr Concat(const std::vector<Expr>& parts, int64_t axis) {
  Check(!parts.empty(), "there is nothing to concatenate");
  DType dtype = parts[0].dtype();
  for (const Expr& part : parts) dtype = CommonType(dtype, part.dtype());
  std::vector<ir::Value*> values;
  for (const Expr& part : parts) {
    // Paddle lets an empty part have any shape.
    if (part.size() != 0) values.push_back(part.Cast(dtype).value());
  }
  if (values.empty()) values = ValuesOf(parts);
  return parts[0].Sibling(
      parts[0].builder().Concat(values, ir::NormalizeAxis(axis, values[0]->rank())));
}

Expr Stack(std::vector<Expr> parts, int64_t axis) {
  for (Expr& part : parts) part = part.Unsqueeze(axis);
  return Concat(parts, axis);
}

Expr RoundHalfAway(const Expr& x) {
  const Expr even = x.Apply(Fn::kRoundEven);
  return Select(Equal(Abs(x - even), 0.5), Select(x < 0, x - 0.5, x + 0.5), even);
}

Expr Affine(Expr x, double factor, double shift) {
  if (factor != 1) x = x * factor;
  return shift != 0 ? x + shift : x;
}

DType CommonType(DType a, DType b) {
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  return a == DType::kBool || SizeOf(b) > SizeOf(a) ? b : a;
}

Shape Join(std::initializer_list<Shape> shapes) {
  Shape joined;
  for (const Shape& shape : shapes) joined.insert(joined.end(), shape.begin(), shape.end());
  return joined;
}

}  // namespace skiff::import
