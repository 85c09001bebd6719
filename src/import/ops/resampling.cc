// Imports interpolation, grid sampling and deformable convolution.
#include <algorithm>
#include <array>

#include "import/ops/image.h"
#include "import/ops/releases.h"
#include "import/ops/wide_filters.h"

namespace skiff::import {
namespace {

using Filter = ir::Resize::Filter;

// Sets `resize.output`. Also sets `resize.scale` if that, and not the ratio of the extents, decides
// the sampling positions.
void ReadOutputSize(Op& op, const Expr& x, ir::Resize& resize) {
  const Shape input = SpatialExtents(x);
  resize.output = op.Dims("SizeTensor");
  if (!resize.output.empty()) return;

  // A scale from an input is not worth a variant of the model if the size is given too.
  std::vector<double> scale;
  if (op.IsKnown("Scale") || !op.Has("OutSize")) scale = op.FloatList("Scale|scale");
  if (scale.size() == 1) scale.assign(input.size(), double{scale[0]});
  if (std::ranges::any_of(scale, [](double factor) { return factor <= 0; })) scale.clear();
  Check(scale.empty() || scale.size() == input.size(), "there must be a scale for each axis");
  if (op.is_pir() || op.type().ends_with("_v2")) resize.scale.assign(scale.begin(), scale.end());

  resize.output = op.Dims("OutSize");
  if (!resize.output.empty()) return;
  constexpr std::array kSizes = {"out_d", "out_h", "out_w"};
  Check(input.size() <= kSizes.size(), "the input has {} axes", x.rank());
  for (size_t i = 0; i < input.size(); ++i) {
    resize.output.push_back(scale.empty()
                                ? op.Int(kSizes[kSizes.size() - input.size() + i])
                                : ir::ScaleExtent(input[i], scale[i], ScalesInDouble(op)));
  }
}

template <Filter kFilter>
Expr Interpolate(Op& op) {
  using enum ir::Resize::Grid;
  const Expr x = ImageInput(op, "X");
  const bool half_pixel =
      kFilter == Filter::kCubic || (kFilter == Filter::kLinear && op.Int("align_mode", 1) == 0);
  ir::Resize resize{kFilter, op.Flag("align_corners", true) ? kCorners
                             : half_pixel                   ? kHalfPixel
                                                            : kAsymmetric};
  ReadOutputSize(op, x, resize);
  const Shape input = SpatialExtents(x);
  Check(resize.output.size() == input.size(), "there must be a size for each axis");
  for (size_t i = 0; i < resize.scale.size(); ++i)
    resize.change =
        resize.change + ir::Max(resize.output[i] - input[i], input[i] - resize.output[i]);
  resize.samples_lone_cell = SamplesLoneCell(op, input.size());
  return ImageResult(op, resize.output == input ? x : x.Apply(resize));
}

Expr InterpolateWithAntialiasing(Op& op) {
  const Expr x = ImageInput(op, "X");
  ir::Resize resize{
      op.Choice("interp_method", {"bilinear", "bicubic"}) == 0 ? Filter::kLinear : Filter::kCubic,
      op.Flag("align_corners", true) ? ir::Resize::Grid::kCorners : ir::Resize::Grid::kHalfPixel};
  ReadOutputSize(op, x, resize);
  return ImageResult(op, ResizeWithAntialiasing(x, resize));
}

// The two bilinear kinds differ only at position -1, where a grid reads cell 0 with a weight of
// zero and a deformable convolution reads nothing.
enum class Sampling { kNearest, kGrid, kDeformable };

// Reads images [N, axes..., C] at points whose coordinates, in cells, are [N, P] for each axis.
// Gives [N, P, C]. Outside, the images are zero. A corner there reads a real cell of zeros, since
// any other cell might hold NaN, which a weight of zero would let through.
Expr Sample(const Expr& images, const std::vector<Expr>& coordinates, Sampling sampling) {
  const bool nearest = sampling == Sampling::kNearest;
  struct Corner {
    Expr row;
    Expr weight;
  };
  std::vector<Corner> corners = {{images.Iota(images.extent(0)).Unsqueeze(1), images.Like(1)}};
  for (int axis = 1; axis + 1 < images.rank(); ++axis) {
    const Expr& position = coordinates[axis - 1];
    const Dim& extent = images.extent(axis);
    const Expr low = nearest ? position : Floor(position);
    std::vector<Corner> next;
    for (int side = 0; side < (nearest ? 1 : 2); ++side) {
      const Expr cell = Affine(low, 1, side);
      const Expr inside =
          (side == 1 && sampling == Sampling::kDeformable ? position > -1 : cell >= 0) &
          (cell < extent);
      const Expr weight = Select(inside, side == 0 ? 1 - (position - low) : position - low, 0);
      const Expr index = Select(inside, cell, cell.Like(extent)).Cast(DType::kInt64);
      for (const Corner& corner : corners)
        next.push_back({corner.row * (extent + 1) + index, corner.weight * weight});
    }
    corners = std::move(next);
  }
  ir::Pad margin{Shape(images.rank(), 0), Shape(images.rank(), 1)};
  margin.after.front() = margin.after.back() = 0;
  const Expr rows = images.Apply(margin).Merge(0, images.rank() - 1);
  Expr sum;
  for (const Corner& corner : corners) {
    const Expr term = rows.Gather(corner.row) * corner.weight.Unsqueeze(-1);
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

// Does the same for the commonest kind of grid, which has a primitive.
Expr SamplePlanes(const Expr& images, const Expr& y, const Expr& x) {
  const Shape points = {y.extent(0), 1, y.extent(1), 1};
  return images.Unsqueeze(1)
      .Apply(ir::SamplePoints{}, {y.Reshape(points), x.Reshape(points), y.Like(1).Expand(points)})
      .Merge(1, 3);
}

// Maps grid coordinates from [-1, 1] to cells, and brings those outside back as the padding mode
// says.
Expr GridPosition(Op& op, const Expr& grid, const Dim& extent) {
  enum { kZeros, kBorder, kReflection };
  const int padding = op.Choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = op.Flag("align_corners", true) ? 0 : 0.5;
  const Expr span = grid.Like(margin == 0 ? extent - 1 : extent);
  Expr position = (grid + 1) * (span / 2);
  if (padding == kReflection) {
    const Expr phase = Binary(Fn::kMod, Abs(position), Max(span * 2, 1));
    position = Min(phase, span * 2 - phase);
  }
  position = Affine(position, 1, -margin);
  return padding == kZeros ? position : Min(Max(position, 0), extent - 1);
}

Expr GridSample(Op& op) {
  const Expr x = ImageInput(op, "X");
  const int count = x.rank() - 2;
  Check(count <= 3, "the input has {} axes", x.rank());
  const Expr grid = op.Input("Grid").ExpectRank(x.rank());
  op.builder().RequireEqual(grid.extent(-1), count, "the number of coordinates");
  const bool nearest = op.Choice("mode", {"bilinear", "nearest"}) == 1;
  std::vector<Expr> coordinates;
  for (int axis = 1; axis <= count; ++axis) {
    const Expr position =
        GridPosition(op, grid.Merge(1, count + 1).At(-1, count - axis), x.extent(axis));
    coordinates.push_back(nearest ? RoundAsGridSampleDoes(op, position) : position);
  }
  const Expr samples = !nearest && count == 2 && x.dtype() == DType::kFloat32
                           ? SamplePlanes(x, coordinates[0], coordinates[1])
                           : Sample(x, coordinates, nearest ? Sampling::kNearest : Sampling::kGrid);
  return ImageResult(op, samples.Unmerge(1, SpatialExtents(grid)));
}

Expr AffineGrid(Op& op) {
  const Expr theta = op.Input("Theta").ExpectRank(3);
  const Shape shape = op.Dims("OutputShape|output_shape");
  Check(shape.size() == 4 || shape.size() == 5, "the output must have 2 or 3 spatial axes");
  const Shape image(shape.begin() + 2, shape.end());
  const Expr ones = op.Fill(image, 1, theta.dtype());
  std::vector<Expr> basis;
  for (int axis = ones.rank(); axis-- > 0;) {
    const Expr twice = ones.Positions(axis, theta.dtype()) * 2;
    const Expr place = op.Flag("align_corners", true) ? twice / ir::Max(image[axis] - 1, 1)
                                                      : (twice + 1) / image[axis];
    basis.push_back((place - 1).Expand(image));
  }
  basis.push_back(ones);
  return MatMul(Stack(basis, -1).Merge(0, ones.rank()), theta.SwapLastAxes()).Unmerge(1, image);
}

// Samples each tap of each window where its offset says, and multiplies as a 1 x 1 convolution.
Expr DeformableConv(Op& op) {
  const Expr x = ImageInput(op, "Input").ExpectRank(4);
  const Expr filter = op.StaticInput("Filter").ExpectRank(4);
  const Shape input = SpatialExtents(x);
  const ir::Window window = Slide(ReadWindow(op, input, ir::ToInts(filter.Extents(2, 4))), input);
  const int64_t sets = op.Int("deformable_groups", 1);
  const int64_t groups = op.Int("groups", 1);
  const Dim images = x.extent(0) * sets;
  const auto by_tap = [&](Op::Name name, int64_t values) {
    return op.Input(name)
        .Reshape(Join({{images}, filter.Extents(2, 4), {values}, window.output}))
        .Transpose({0, 4, 5, 1, 2, 3});
  };
  std::vector<Expr> coordinates;
  for (int i = 0; i < 2; ++i) {
    const Expr offset = by_tap("Offset", 2).At(-1, i);
    const Expr place = offset.Positions(1 + i) * Dim(window.stride[i]) - window.pad_before[i] +
                       offset.Positions(3 + i) * Dim(window.dilation[i]);
    coordinates.push_back((offset + place.Cast(x.dtype())).Merge(1, 5));
  }
  const Dim channels = filter.extent(1) * groups;
  Expr samples =
      Sample(x.Unmerge(-1, {sets, ir::FloorDiv(channels, sets)}).MoveAxis(3, 1).Merge(0, 2),
             coordinates, Sampling::kDeformable);
  if (op.Has("Mask")) samples = samples * by_tap("Mask", 1).Merge(1, 5);
  const Shape cells = Join({{x.extent(0)}, window.output});
  const Expr columns = samples.Unmerge(0, {x.extent(0), sets})
                           .MoveAxis(1, 2)
                           .Reshape(Join({cells, {Volume(window.size), groups, filter.extent(1)}}))
                           .MoveAxis(4, 3)
                           .Merge(3, 6);
  const ir::Conv pointwise{{{1, 1}, {1, 1}, {1, 1}, {0, 0}, window.output}, groups};
  return ImageResult(
      op, columns.Apply(pointwise, {filter.MoveAxis(1, -1).Merge(1, 4).AlignedAt(0, 4)}));
}

constexpr std::string_view kInterpolateSlots = "X OutSize SizeTensor Scale";

constexpr Rule kRules[] = {
    {"nearest_interp nearest_interp_v2", "nearest_interp", kInterpolateSlots,
     Interpolate<Filter::kNearest>},
    {"linear_interp linear_interp_v2 bilinear_interp bilinear_interp_v2 trilinear_interp "
     "trilinear_interp_v2",
     "linear_interp bilinear_interp trilinear_interp", kInterpolateSlots,
     Interpolate<Filter::kLinear>},
    {"bicubic_interp bicubic_interp_v2", "bicubic_interp", kInterpolateSlots,
     Interpolate<Filter::kCubic>},
    {"", "interp_antialias", "X OutSize SizeTensor Scale", InterpolateWithAntialiasing},
    {"grid_sampler", "grid_sample", "X Grid > Output", GridSample},
    {"affine_grid", "affine_grid", "Theta OutputShape > Output", AffineGrid},
    {"deformable_conv deformable_conv_v1", "deformable_conv", "Input Offset Filter Mask > Output",
     DeformableConv},
};

}  // namespace

Family Resampling() { return {"Resampling", kRules}; }

}  // namespace skiff::import
