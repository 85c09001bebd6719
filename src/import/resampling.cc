#include <algorithm>

#include "import/image.h"

namespace skiff::import {
namespace {

using Filter = ir::Resize::Filter;

// Sets `output`, and `scale` if that decides the positions.
void ReadOutputSize(Op& op, const Expr& x, ir::Resize& resize) {
  const Shape input = SpatialExtents(x);
  resize.output = op.Dims("SizeTensor");
  if (!resize.output.empty()) return;

  std::vector<double> scale;
  if (op.IsKnown("Scale")) scale = op.FloatList("Scale|scale");
  if (scale.size() == 1) scale.assign(input.size(), double{scale[0]});
  if (std::ranges::any_of(scale, [](double factor) { return factor <= 0; })) scale.clear();
  Check(scale.empty() || scale.size() == input.size(), "there must be a scale for each axis");
  if (op.is_pir() || op.type().ends_with("_v2")) resize.scale.assign(scale.begin(), scale.end());

  resize.output = op.Dims("OutSize");
  if (!resize.output.empty()) return;
  Check(op.IsKnown("Scale"), "a scale that is computed while the model runs is not supported");
  constexpr std::array kSizes = {"out_d", "out_h", "out_w"};
  Check(input.size() <= kSizes.size(), "the input has {} axes", x.rank());
  for (size_t i = 0; i < input.size(); ++i) {
    resize.output.push_back(scale.empty()
                                ? op.Int(kSizes[kSizes.size() - input.size() + i])
                                : ir::ScaleExtent(input[i], static_cast<float>(scale[i])));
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
  return ImageResult(op, resize.output == SpatialExtents(x) ? x : x.Apply(resize));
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
};

}  // namespace

Family Resampling() { return {"Resampling", kRules}; }

}  // namespace skiff::import
