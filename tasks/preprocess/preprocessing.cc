#include "preprocess/preprocessing.h"

#include <algorithm>

#include "preprocess/resize.h"
#include "preprocess/steps.h"

namespace skiff::tasks {
namespace {

Sampling::Filter NearestOnDevice(Filter filter) {
  switch (filter) {
    case Filter::kNearest:
    case Filter::kPillowNearest:
      return Sampling::Filter::kNearest;
    case Filter::kCubic:
    case Filter::kLanczos:
    case Filter::kPillowCubic:
    case Filter::kPillowLanczos:
      return Sampling::Filter::kCubic;
    default:
      return Sampling::Filter::kLinear;
  }
}

bool IsOnDevice(Filter filter) { return filter <= Filter::kCubic; }

Placement PlacementOf(const Canvas& canvas, Sampling::Filter filter) {
  CheckImageSize(canvas.across.extent, canvas.down.extent);
  return {canvas.across.extent, canvas.down.extent, canvas.ToRegion(filter)};
}

Image Render(const Image& picture, Placement placement, Sampling::Filter filter,
             const Colour& fill) {
  Sampling sampling;
  sampling.filter = filter;
  for (size_t c = 0; c < 3; ++c)
    sampling.padding[c] = static_cast<float>(std::clamp(fill[c], 0.0, 255.0) + 0.5);
  placement.region.picture = picture.tensor();
  Tensor planes(DType::kFloat32, {1, 3, placement.height, placement.width});
  SampleRegions({placement.region}, sampling, planes);

  Image image(placement.width, placement.height);
  const int64_t pixels = planes.size() / 3;
  const float* levels = planes.data<float>();
  uint8_t* bytes = image.data();
  for (int64_t i = 0; i < pixels; ++i) {
    for (int c = 0; c < 3; ++c) *bytes++ = static_cast<uint8_t>(levels[c * pixels + i]);
  }
  return image;
}

}  // namespace

Preprocessing::Preprocessing(const Setting& config) : Preprocessing(ReadRecipe(config)) {}

Preprocessing::Preprocessing(const Recipe& recipe) : passes_(1), sampling_(recipe.Arithmetic()) {
  for (const Move& move : recipe.moves()) {
    const Pass& last = passes_.back();
    if (move.filter ? !last.moves.empty() : move.fill && last.fill && move.fill != last.fill)
      passes_.emplace_back();
    Pass& pass = passes_.back();
    pass.moves.push_back(move);
    if (move.filter) pass.filter = *move.filter;
    if (move.fill) pass.fill = move.fill;
  }
  for (const Pass& pass : passes_) {
    // A last pass that only pads copies pixels with any filter, and Place needs the one before.
    if (&pass == passes_.data() || pass.moves.front().filter)
      sampling_.filter = NearestOnDevice(pass.filter);
    if (pass.fill) sampling_.padding = recipe.Normalized(*pass.fill);
  }
}

Canvas Preprocessing::Trace(int picture_width, int picture_height) const {
  Check(picture_width > 0 && picture_height > 0, "the picture is empty");
  Canvas canvas(picture_width, picture_height);
  for (const Pass& pass : passes_) {
    for (const Move& move : pass.moves) move.apply(canvas);
  }
  return canvas;
}

Placement Preprocessing::Place(int picture_width, int picture_height) const {
  return PlacementOf(Trace(picture_width, picture_height), sampling_.filter);
}

Placement Preprocessing::Prepare(Image& picture) const {
  Check(picture.width() > 0 && picture.height() > 0, "the picture is empty");
  Placement placement;
  for (const Pass& pass : passes_) {
    Canvas canvas(picture.width(), picture.height());
    for (const Move& move : pass.moves) move.apply(canvas);
    const Sampling::Filter filter = NearestOnDevice(pass.filter);
    placement = PlacementOf(canvas, filter);
    Region& region = placement.region;
    if (!IsOnDevice(pass.filter) && region.width > 0 && region.height > 0) {
      picture = ResizeOnHost(picture, canvas, pass.filter);
      region.to_picture = {1, 0, -1.0 * region.left, 0, 1, -1.0 * region.top};
    }
    if (&pass != &passes_.back())
      picture = Render(picture, placement, filter, pass.fill.value_or(Colour{}));
  }
  return placement;
}

}  // namespace skiff::tasks
