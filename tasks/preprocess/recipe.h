// What a model's file asks to be done to a picture, in terms that no suite has a say in.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "preprocess/canvas.h"

namespace skiff::tasks {

using Colour = std::array<double, 3>;

struct Size {
  int width = 0;
  int height = 0;
};

// A step that moves pixels. A resize has a filter, padding has a fill, and a crop has neither.
struct Move {
  std::function<void(Canvas&)> apply;
  std::optional<Filter> filter = {};
  // The red, green and blue of a pixel of the picture that would end up as the padding.
  std::optional<Colour> fill = {};
};

// Steps are added in their order. Their colours are those of the image at that point.
class Recipe {
 public:
  const std::vector<Move>& moves() const { return moves_; }
  // Its filter and padding are left at their defaults.
  Sampling Arithmetic() const;
  // Returns the channels that a pixel of the picture ends up with.
  std::array<float, 3> Normalized(const Colour& pixel) const;
  bool is_bgr() const { return is_bgr_; }

  void Resize(Filter filter, std::function<void(Canvas&)> apply);
  void ResizeTo(Filter filter, Size size);
  void CropCentre(Size size);
  // `size` is that of the result, if all pictures give the same.
  void Pad(const Colour& fill, std::function<void(Canvas&)> apply, std::optional<Size> size = {});
  void PadTo(const Colour& fill, Size size);
  // Pads with zeros to a multiple of the stride.
  void PadToStride(int stride);
  // Gives (level * scale - mean) / deviation.
  void Normalize(double scale, const Colour& mean, const Colour& deviation);
  void SwapRedAndBlue() { is_bgr_ = !is_bgr_; }
  // From here on, resizing does not round to bytes.
  void ToFloats() { is_float_ = true; }

  // Returns the same arithmetic with no moves, or the same moves with no arithmetic.
  Recipe WithoutMoves() const;
  Recipe WithoutArithmetic() const;
  // If there are no moves, adds a resize to the extents that a model declares. An unknown one is
  // -1.
  Recipe FittedTo(int64_t width, int64_t height) const;

 private:
  // Which of the picture's colours a channel holds.
  size_t ColourOf(size_t channel) const { return is_bgr_ ? 2 - channel : channel; }

  std::vector<Move> moves_;
  std::optional<Size> size_;
  Colour scale_ = {1, 1, 1};
  Colour shift_ = {0, 0, 0};
  bool is_bgr_ = false;
  bool is_float_ = false;
  bool rounds_ = true;
};

}  // namespace skiff::tasks
