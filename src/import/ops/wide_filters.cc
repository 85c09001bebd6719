#include "import/ops/wide_filters.h"

#include <cmath>

#include "base/dtype.h"

namespace skiff::import {
namespace {

// Tells whether the windows overlap so much that each cell would be read very often.
bool IsWide(const ir::Window& window, size_t axis) {
  constexpr int64_t kMostReads = 64;
  // A window of this size is worth splitting even if most requests give it one place.
  constexpr int64_t kAlwaysWide = 512;
  const int64_t reads = window.size[axis] / window.stride[axis];
  const Dim& places = window.output[axis];
  return reads > kMostReads && window.dilation[axis] == 1 &&
         (places.Typical() > kMostReads || (!places.is_constant() && reads > kAlwaysWide));
}

// Combines runs of 1, 2, 4, ... cells, and then those runs that make up the window. Unlike a
// difference of running sums, that keeps each result apart from the cells outside its window.
Expr PoolAlong(const Expr& x, const ir::Pool& pool, int index) {
  const int axis = index + 1;
  const bool is_max = pool.kind == ir::Pool::Kind::kMax;
  const Fn combine = is_max ? Fn::kMax : Fn::kAdd;
  const int64_t size = pool.window.size[index];
  const int64_t stride = pool.window.stride[index];
  const Dim& before = pool.window.pad_before[index];
  const Dim& places = pool.window.output[index];
  const Dim& extent = x.extent(axis);
  const double lowest = x.dtype() == DType::kFloat32 ? std::numeric_limits<float>::lowest()
                                                     : std::numeric_limits<double>::lowest();
  Expr runs = x.Pad(axis, before, ir::Max((places - 1) * stride + size - before - extent, 0),
                    is_max ? lowest : 0);
  Expr result;
  for (int64_t run = 1; run <= size; run *= 2) {
    if (run > 1) {
      const Dim count = runs.extent(axis) - run / 2;
      runs = Binary(combine, runs.Slice(axis, 0, count), runs.Slice(axis, run / 2, count));
    }
    if ((size & run) == 0) continue;
    const Expr part = runs.Slice(axis, size % run, places, stride);
    result = result.defined() ? Binary(combine, result, part) : part;
  }
  if (is_max) return result;
  const Expr start = result.Positions(axis) * Dim(stride) - before;
  const Expr end = start + Dim(size);
  const Expr counted = pool.kind == ir::Pool::Kind::kAverage
                           ? Max(Min(end, extent) - Max(start, 0), 0)
                           : Min(end, extent + before) - start;
  return result / counted.Cast(x.dtype());
}

// This is Keys' cubic kernel with a = -1/2, up to a distance of 2.
Expr CubicWeight(const Expr& d) {
  return Select(d < 1, (d * 1.5 - 2.5) * d * d + 1,
                Select(d < 2, (((d - 5) * d + 8) * d - 4) * -0.5, 0));
}

Expr ResizeAlong(const Expr& x, const ir::Resize& resize, int index) {
  const int axis = index + 1;
  const Dim& in = x.extent(axis);
  const Dim& out = resize.output[index];
  const bool has_corners = resize.grid == ir::Resize::Grid::kCorners;
  const Dim spanned_in = has_corners ? in - 1 : in;
  const Dim spanned_out = has_corners ? ir::Max(out - 1, 1) : out;
  Expr ratio = x.Like(has_corners ? ir::IfNegative(out - 2, 0, spanned_in) : in) / spanned_out;
  Dim most_ratio = ir::Max(ir::CeilDiv(spanned_in, spanned_out), 1);
  if (!has_corners && !resize.scale.empty()) {
    ratio = x.Like(1 / resize.scale[index]);
    most_ratio = ConvertElement<int64_t>(std::ceil(1 / resize.scale[index]));
  }
  const bool is_cubic = resize.filter == ir::Resize::Filter::kCubic;
  const int radius = is_cubic ? 2 : 1;
  const Expr stretch = Max(ratio, 1);
  const Expr centre = (x.Iota(out, x.dtype()).Unsqueeze(1) + 0.5) * ratio;
  const Expr cells = Max(Floor(centre - stretch * radius + 0.5), 0) +
                     x.Iota(most_ratio * 2 * radius + 1, x.dtype());
  const Expr inside = cells < Min(Floor(centre + stretch * radius + 0.5), in);
  const Expr distance = Abs(cells - centre + 0.5) / stretch;
  const Expr weights = Select(inside, is_cubic ? CubicWeight(distance) : Relu(1 - distance), 0);
  const Expr taps = x.Gather(Select(inside, cells, 0).Cast(DType::kInt64), axis);
  const Expr terms = taps * (weights / weights.Sum(1)).AlignedAt(axis, taps.rank());
  return Select(inside.AlignedAt(axis, taps.rank()), terms, 0).Sum(axis + 1, false);
}

}  // namespace

Expr SlidePool(Expr x, ir::Pool pool) {
  // Making the plain pool first has its shape rule check the window.
  const Expr plain = x.Apply(pool);
  bool was_split = false;
  for (int axis = 0; axis + 2 < x.rank(); ++axis) {
    ir::Window& window = pool.window;
    if (!IsFloat(x.dtype()) || !IsWide(window, axis)) continue;
    x = PoolAlong(x, pool, axis);
    window.size[axis] = window.stride[axis] = 1;
    window.pad_before[axis] = 0;
    was_split = true;
  }
  return was_split ? x.Apply(pool) : plain;
}

Expr ResizeWithAntialiasing(Expr x, const ir::Resize& resize) {
  // Making the plain resize has its shape rule check the sizes and scales.
  x.Apply(resize);
  for (int index = x.rank() - 3; index >= 0; --index) x = ResizeAlong(x, resize, index);
  return x;
}

}  // namespace skiff::import
