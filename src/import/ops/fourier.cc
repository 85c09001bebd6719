// Imports Fourier transforms, and the operators that cut a signal into frames and join them again.
#include "import/ops/complex_numbers.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

using enum ir::Fourier::Kind;

// Applies the primitive along one axis of complex numbers.
Expr Transform(const Complex& z, int axis, ir::Fourier::Kind kind, const Dim& size) {
  return z.Pairs().MoveAxis(axis, -2).Apply(ir::Fourier{kind, size});
}

Complex Forward(Complex z, const Axes& axes) {
  for (int axis : axes) {
    z = Complex::FromPairs(Transform(z, axis, kForward, z.real.extent(axis)).MoveAxis(-2, axis));
  }
  return z;
}

// The backward transform is the forward one between two conjugations.
Complex Backward(const Complex& z, const Axes& axes) {
  return axes.empty() ? z : Forward(z.Conjugate(), axes).Conjugate();
}

Complex FromReal(const Expr& x, int axis, bool one_sided) {
  if (!one_sided) return Forward({x, x.Like(0).Expand(x.shape())}, {axis});
  return Complex::FromPairs(
      x.MoveAxis(axis, -1).Apply(ir::Fourier{kFromReal, x.extent(axis)}).MoveAxis(-2, axis));
}

Axes TransformedAxes(const Op& op, const Expr& x) {
  Axes axes = op.AxisList("axes");
  Check(!axes.empty(), "there is no axis to transform");
  for (int& axis : axes) axis = x.Axis(axis);
  return axes;
}

// Scales a result as the operator says. The signal has `shape`.
Expr Normalized(const Op& op, const Expr& x, const Shape& shape) {
  enum { kBackward, kForward, kOrthonormal };
  const int mode = op.Choice("normalization", {"backward", "forward", "ortho", ""}) % 3;
  Dim count = 1;
  for (int axis : TransformedAxes(op, x)) count = count * shape[axis];
  if (mode == kOrthonormal) return x / Sqrt(x.Like(count));
  return op.Flag("forward") == (mode == kForward) ? x / count : x;
}

Expr SetNormalized(const Op& op, const Complex& z, const Shape& shape) {
  return SetComplex(op, z.Map([&](const Expr& x) { return Normalized(op, x, shape); }));
}

Expr ComplexToComplex(Op& op) {
  const Complex z = ComplexInput(op);
  const Axes axes = TransformedAxes(op, z.real);
  return SetNormalized(op, op.Flag("forward") ? Forward(z, axes) : Backward(z, axes),
                       z.real.shape());
}

Expr RealToComplex(Op& op) {
  const Expr x = op.Input();
  const Axes axes = TransformedAxes(op, x);
  const Complex z =
      Forward(FromReal(x, axes.back(), op.Flag("onesided")), {axes.begin(), axes.end() - 1});
  return SetNormalized(op, op.Flag("forward") ? z : z.Conjugate(), x.shape());
}

Expr ComplexToReal(Op& op) {
  Complex z = ComplexInput(op);
  const Axes axes = TransformedAxes(op, z.real);
  const int last = axes.back();
  const int64_t given = op.Int("last_dim_size", 0);
  const Dim size = given > 0 ? given : (z.real.extent(last) - 1) * 2;
  z = Backward(op.Flag("forward") ? z.Conjugate() : z, {axes.begin(), axes.end() - 1});
  z = z.Map([&](const Expr& x) { return x.Slice(last, 0, ir::FloorDiv(size, 2) + 1); });
  const Expr signal = Transform(z, last, kToReal, size).MoveAxis(-1, last);
  return Normalized(op, signal, signal.shape());
}

// Returns the place in the signal of each sample, as [frames, length].
Expr PlacesOfFrames(const Expr& x, const Dim& frames, const Dim& length, int64_t hop) {
  return (x.Iota(frames) * Dim(hop)).Unsqueeze(1) + x.Iota(length);
}

int64_t Hop(const Op& op) {
  const int64_t hop = op.Int("hop_length");
  Check(hop > 0, "hop_length is {}, but must be positive", hop);
  return hop;
}

// Returns the places of all the whole frames along an axis.
Expr CutFrames(const Op& op, const Expr& x, int64_t axis, int64_t length) {
  op.builder().RequireAtLeast(x.extent(axis), length, "the length of the signal");
  return PlacesOfFrames(x, ir::FloorDiv(x.extent(axis) - length, Hop(op)) + 1, length, Hop(op));
}

// Frames are [frames, length, ...] if the axis is 0, and otherwise [..., length, frames].
Expr Frame(Op& op) {
  const Expr x = op.Input();
  const int64_t axis = op.Int("axis", -1);
  const Expr places = CutFrames(op, x, axis, op.Int("frame_length"));
  return axis == 0 ? x.Gather(places) : x.Gather(places, axis).SwapLastAxes();
}

Expr OverlapAdd(Op& op) {
  const bool is_first = op.Int("axis", -1) == 0;
  const Expr x = is_first ? op.Input() : op.Input().SwapLastAxes();
  const int axis = x.Axis(is_first ? 0 : -2);
  const Dim& frames = x.extent(axis);
  const Dim& length = x.extent(axis + 1);
  const Shape shape = x.Merge(axis, axis + 2).ShapeWith(axis, (frames - 1) * Hop(op) + length);
  return Scatter(op.Fill(shape, 0, x.dtype()), PlacesOfFrames(x, frames, length, Hop(op)), x,
                 Combine::kAdd, axis);
}

Expr ShortTimeTransform(Op& op) {
  const Expr x = op.Input().ExpectRank(2);
  const int64_t size = op.Int("n_fft");
  Expr frames = x.Gather(CutFrames(op, x, 1, size), 1) * op.Input("Window");
  if (op.Flag("normalized")) frames = frames / Sqrt(x.Like(Dim(size)));
  return SetComplex(op, FromReal(frames, 2, op.Flag("onesided")).Map([](const Expr& part) {
    return part.SwapLastAxes();
  }));
}

constexpr Rule kRules[] = {
    {"fft_c2c", "fft_c2c", "X", ComplexToComplex},
    {"fft_r2c", "fft_r2c", "X", RealToComplex},
    {"fft_c2r", "fft_c2r", "X", ComplexToReal},
    {"frame", "frame", "X", Frame},
    {"overlap_add", "overlap_add", "X", OverlapAdd},
    {"stft", "stft", "X Window", ShortTimeTransform},
};

}  // namespace

Family FourierTransforms() { return {"Fourier transforms and frames", kRules}; }

}  // namespace skiff::import
