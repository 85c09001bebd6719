#include "preprocess/recipe.h"

#include <cmath>
#include <utility>

#include "errors.h"

namespace skiff::tasks {

Sampling Recipe::Arithmetic() const {
  Sampling sampling;
  for (size_t c = 0; c < 3; ++c) {
    sampling.channels[c] = static_cast<int>(ColourOf(c));
    sampling.scale[c] = static_cast<float>(scale_[ColourOf(c)]);
  }
  sampling.shift = Normalized({0, 0, 0});
  sampling.round = rounds_;
  return sampling;
}

std::array<float, 3> Recipe::Normalized(const Colour& pixel) const {
  std::array<float, 3> channels{};
  for (size_t c = 0; c < 3; ++c)
    channels[ColourOf(c)] = static_cast<float>(pixel[c] * scale_[c] + shift_[c]);
  return channels;
}

void Recipe::Resize(Filter filter, std::function<void(Canvas&)> apply) {
  moves_.push_back({.apply = std::move(apply), .filter = filter});
  size_.reset();
  rounds_ = !is_float_;
}

void Recipe::ResizeTo(Filter filter, Size size) {
  Resize(filter, [=](Canvas& canvas) {
    canvas.across.Resize(size.width);
    canvas.down.Resize(size.height);
  });
  size_ = size;
}

void Recipe::CropCentre(Size size) {
  moves_.push_back({[=](Canvas& canvas) {
    Check(canvas.across.extent >= size.width && canvas.down.extent >= size.height,
          "the model's file crops {} by {} pixels, but the image has only {} by {}", size.width,
          size.height, canvas.across.extent, canvas.down.extent);
    canvas.across.Window((canvas.across.extent - size.width) / 2, size.width);
    canvas.down.Window((canvas.down.extent - size.height) / 2, size.height);
  }});
  size_ = size;
}

void Recipe::Pad(const Colour& fill, std::function<void(Canvas&)> apply, std::optional<Size> size) {
  Colour pixel{};
  for (size_t c = 0; c < 3; ++c) pixel[c] = (fill[ColourOf(c)] - shift_[c]) / scale_[c];
  moves_.push_back({.apply = std::move(apply), .fill = pixel});
  size_ = size;
}

void Recipe::PadTo(const Colour& fill, Size size) {
  Pad(fill, [=](Canvas& canvas) { canvas.PadTo(size.width, size.height); }, size);
}

void Recipe::PadToStride(int stride) {
  // Padding of a second colour would cost a pass on the host, so one that is idle is left out.
  if (size_ && size_->width % stride == 0 && size_->height % stride == 0) return;
  Pad({0, 0, 0}, [=](Canvas& canvas) {
    const auto raised = [&](const Axis& axis) {
      return (axis.extent + stride - 1) / stride * stride;
    };
    canvas.PadTo(raised(canvas.across), raised(canvas.down));
  });
}

void Recipe::Normalize(double scale, const Colour& mean, const Colour& deviation) {
  for (size_t c = 0; c < 3; ++c) {
    scale_[c] *= scale / deviation[ColourOf(c)];
    shift_[c] = (shift_[c] * scale - mean[ColourOf(c)]) / deviation[ColourOf(c)];
    Check(std::abs(scale_[c]) > 1e-30 && std::abs(scale_[c]) < 1e30 && std::abs(shift_[c]) < 1e30,
          "a scale of {}, a mean of {} and a deviation of {} are out of range", scale,
          mean[ColourOf(c)], deviation[ColourOf(c)]);
  }
  ToFloats();
}

Recipe Recipe::WithoutMoves() const {
  Recipe recipe = *this;
  recipe.moves_.clear();
  recipe.size_.reset();
  return recipe;
}

Recipe Recipe::WithoutArithmetic() const {
  Recipe recipe;
  recipe.moves_ = moves_;
  recipe.size_ = size_;
  recipe.rounds_ = rounds_;
  return recipe;
}

Recipe Recipe::FittedTo(int64_t width, int64_t height) const {
  Recipe recipe = *this;
  if (!moves_.empty() || (width < 0 && height < 0)) return recipe;
  recipe.Resize(Filter::kLinear, [=](Canvas& canvas) {
    if (width >= 0) canvas.across.Resize(static_cast<double>(width));
    if (height >= 0) canvas.down.Resize(static_cast<double>(height));
  });
  return recipe;
}

}  // namespace skiff::tasks
