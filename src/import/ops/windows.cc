// Imports the operators that need each cell of a sliding window by itself: unfold (im2col), fold
// (col2im) and pooling with indices. They gather by tables of indices.
#include "import/ops/image.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// A tap is one position within a window. This holds the cell of the flattened image that each tap
// reads, as [windows..., taps], and whether the tap is inside the image. Taps in the padding read
// the nearest cell.
struct Taps {
  Expr cells;
  Expr inside;
};

// `places` has, for each axis, the coordinates as [windows, taps].
Taps Combined(const std::vector<Expr>& places, const Shape& input) {
  const int count = static_cast<int>(places.size());
  Taps taps{places[0].Like(0), places[0].Like(1).Cast(DType::kBool)};
  for (int axis = 0; axis < count; ++axis) {
    Shape shape(size_t{2} * count, 1);
    shape[axis] = places[axis].extent(0);
    shape[count + axis] = places[axis].extent(1);
    const Expr place = places[axis].Reshape(shape);
    taps.cells = taps.cells * input[axis] + Min(Max(place, 0), input[axis] - 1);
    taps.inside = taps.inside & (place >= 0) & (place < input[axis]);
  }
  return {taps.cells.Merge(count, 2 * count), taps.inside.Merge(count, 2 * count)};
}

Taps SlidingTaps(const Expr& x, const ir::Window& window, const Shape& input) {
  std::vector<Expr> places;
  for (size_t i = 0; i < input.size(); ++i) {
    x.builder().RequireAtLeast(window.output[i], 1,
                               "the input is too small: the number of windows");
    places.push_back(
        (x.Iota(window.output[i]) * Dim(window.stride[i]) - window.pad_before[i]).Unsqueeze(1) +
        x.Iota(window.size[i]) * Dim(window.dilation[i]));
  }
  return Combined(places, input);
}

// Windows of unequal size repeat their last cell.
Taps AdaptiveTaps(const Expr& x, const Shape& output, const Shape& input) {
  std::vector<Expr> places;
  for (size_t i = 0; i < input.size(); ++i) {
    const Expr scaled = x.Iota(output[i]).Unsqueeze(1) * input[i];
    const Expr last = (scaled + (input[i] - 1)) / output[i];
    places.push_back(Min(scaled / output[i] + x.Iota(ir::CeilDiv(input[i], output[i]) + 1), last));
  }
  return Combined(places, input);
}

// Turns [N, C, image...] into [N, C, windows..., taps].
Expr Im2Col(const Expr& x, const Taps& taps, double padding) {
  return Select(taps.inside, x.Merge(2, x.rank()).Gather(taps.cells, 2), padding);
}

// unfold and its kin list their paddings as top, left, bottom, right.
ir::Window PatchWindow(Op& op, Op::Name size, const Shape& input) {
  const Shape paddings = op.Dims("paddings");
  Check(paddings.size() == 4 && input.size() == 2, "there must be 4 paddings, for 2 spatial axes");
  return Slide({{PerAxis(op, size, 2),
                 PerAxis(op, "strides", 2),
                 PerAxis(op, "dilations", 2),
                 {paddings[0], paddings[1]}},
                {paddings[2], paddings[3]}},
               input);
}

Expr PatchesOfInput(Op& op, Op::Name size) {
  const Expr x = op.Input().ExpectRank(4);
  const Shape input = x.Extents(2, 4);
  return Im2Col(x, SlidingTaps(x, PatchWindow(op, size, input), input), 0).Merge(2, 4);
}

Expr ImageToSequence(Op& op) {
  Check(!op.Has("Y"), "images of differing real sizes are not supported");
  const Expr patches = PatchesOfInput(op, "kernels");
  op.Set("Out", patches.MoveAxis(1, 2).Merge(2, 4).Merge(0, 2),
         patches.Iota(patches.extent(0) + 1) * patches.extent(2));
  return {};
}

Expr Fold(Op& op) {
  const Expr x = op.Input().ExpectRank(3);
  const Shape output = op.Dims("output_sizes");
  const Taps taps = SlidingTaps(x, PatchWindow(op, "kernel_sizes", output), output);
  const Dim size = taps.cells.extent(-1);
  const Expr patches = x.Unmerge(1, {ir::FloorDiv(x.extent(1), size), size})
                           .SwapLastAxes()
                           .Unmerge(2, taps.cells.Extents(0, 2));
  const Expr zeros = op.Fill({x.extent(0), patches.extent(1), ir::Volume(output)}, 0, x.dtype());
  return Scatter(zeros, taps.cells, Select(taps.inside, patches, 0), Combine::kAdd, 2)
      .Unmerge(2, output);
}

// Finds the place of each window's maximum by pooling the cells' ranks, so that no window is
// copied.
Expr PlacesOfMaxima(const Op& op, const Expr& planar) {
  const Expr order = Sort(planar.Merge(2, planar.rank()), 2, true).indices;
  const Expr ranks = Sort(order, 2).indices.Cast(DType::kFloat64).Reshape(planar.shape());
  const Expr best = -Pool(op, (-ranks).MoveAxis(1, -1), true).MoveAxis(-1, 1);
  return TakeAlong(order, best.Merge(2, best.rank()).Cast(DType::kInt64), 2).Reshape(best.shape());
}

Expr MaxPoolWithIndex(Op& op) {
  const Expr x = ImageInput(op, "X");
  const Expr largest = ImageResult(op, Pool(op, x, true));
  if (!op.Wants("Mask")) return largest;
  const Shape input = SpatialExtents(x);
  if (!op.Flag("adaptive") && !op.Flag("global_pooling")) {
    // Sorting costs about as much as copying each cell this often.
    constexpr int64_t kMostCopies = 64;
    const ir::Window window = PoolWindow(op, input);
    if (Volume(window.size) / Volume(window.stride) > kMostCopies) {
      op.Set("Mask", PlacesOfMaxima(op, op.Input()).Cast(DType::kInt32));
      return largest;
    }
  }
  const Taps taps = op.Flag("adaptive") || op.Flag("global_pooling")
                        ? AdaptiveTaps(x, largest.Extents(2, x.rank()), input)
                        : SlidingTaps(x, PoolWindow(op, input), input);
  const Expr patches = Im2Col(op.Input(), taps, -kInfinity);
  op.Set("Mask",
         TakeAlong(taps.cells.AlignedAt(2, patches.rank()), TopK(patches, -1, 1).indices, -1)
             .Squeeze(-1)
             .Cast(DType::kInt32));
  return largest;
}

// Returns the cells of each window along one axis. They start at multiples of a fractional stride,
// shifted by `u`, and each reaches to the next unless `size` is positive.
Expr FractionalPlaces(Expr u, const Dim& input, const Dim& output, const Dim& size) {
  u.builder().RequireAtLeast(input, output - 1 + ir::Max(size, 1), "the input's extent");
  const bool has_size = size != 0;
  const Expr stride = u.Like(input - size) / ir::Max(has_size ? output - 1 : output, 1);
  if (!has_size) {
    const Dim whole = ir::FloorDiv(input, output);
    u = u * Min(u.Like(whole + 2) / stride - 1, u.Like(input + 1 - whole) / stride - (output - 1));
  }
  const Expr starts =
      ((u.Iota(output + 1, u.dtype()) + u) * stride).Cast(DType::kInt64).Unsqueeze(1) -
      (u * stride).Cast(DType::kInt64);
  const Expr first = starts.Slice(0, 0, output);
  if (has_size) return first + u.Iota(size);
  return Min(first + u.Iota(ir::CeilDiv(input, output) + 1), starts.Slice(0, 1, output) - 1);
}

Expr FractionalMaxPool(Op& op) {
  const Expr x = op.Input();
  const Shape input = x.Extents(x.Axis(2), x.rank());
  const Shape output = op.Dims("output_size");
  const Shape size = op.Dims("kernel_size");
  Check(output.size() == input.size() && size.size() == input.size(),
        "output_size and kernel_size must have {} values", input.size());
  const ir::Random draw{ir::Random::Distribution::kUniform, DType::kFloat32, {}};
  const Expr u = op.Float("random_u", 0) == 0 ? op.Wrap(op.builder().Add(draw, {}))
                                              : op.Scalar("random_u", DType::kFloat32);
  std::vector<Expr> places;
  places.reserve(input.size());
  for (size_t i = 0; i < input.size(); ++i)
    places.push_back(FractionalPlaces(u, input[i], output[i], size[i]));
  const Taps taps = Combined(places, input);
  const Expr patches = Im2Col(x, taps, -kInfinity);
  const Ranked best = TopK(patches, -1, 1);
  if (op.Flag("return_mask", true)) {
    op.Set("Mask", TakeAlong(taps.cells.AlignedAt(2, patches.rank()), best.indices, -1)
                       .Squeeze(-1)
                       .Cast(DType::kInt32));
  }
  return best.values.Squeeze(-1);
}

Expr Unpool(Op& op) {
  const Expr x = op.Input();
  Check(!op.ChannelsLast(), "it takes its channels first");
  Shape output = op.Dims("output_size");
  if (output.empty()) {
    const Shape input = x.Extents(2, x.rank());
    const PaddedWindow window = ReadWindow(op, input, PerAxis(op, "ksize", input.size()));
    for (size_t i = 0; i < input.size(); ++i)
      output.push_back((input[i] - 1) * window.stride[i] - window.pad_before[i] * 2 +
                       window.size[i]);
  }
  const Expr zeros = op.Fill(Join({x.Extents(0, 2), {ir::Volume(output)}}), 0, x.dtype());
  return Scatter(zeros.Flat(), FlatPlaces(zeros, op.Input("Indices").Merge(2, x.rank()), 2),
                 x.Merge(2, x.rank()))
      .Reshape(Join({x.Extents(0, 2), output}));
}

constexpr Rule kRules[] = {
    {"unfold", "unfold", "X > Y",
     [](Op& op) { return PatchesOfInput(op, "kernel_sizes").SwapLastAxes().Merge(1, 3); }},
    {"fold", "fold", "X > Y", Fold},
    {"im2sequence", "", "X", ImageToSequence},
    {"max_pool2d_with_index max_pool3d_with_index", "max_pool2d_with_index max_pool3d_with_index",
     "X > Out Mask", MaxPoolWithIndex},
    {"", "fractional_max_pool2d fractional_max_pool3d", "X > Out Mask", FractionalMaxPool},
    {"unpool unpool3d", "unpool unpool3d", "X Indices output_size", Unpool},
};

}  // namespace

Family Windows() { return {"Patches and pooling with indices", kRules}; }

}  // namespace skiff::import
