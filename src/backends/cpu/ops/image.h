// Channels-last images of one to three spatial axes, all seen as having three.
#pragma once

#include <string>

#include "backends/cpu/exec/operand.h"
#include "backends/cpu/kernels/table.h"
#include "ir/ops.h"

namespace skiff::cpu {

struct ImageShape {
  explicit ImageShape(const Ints& shape);

  int64_t rows() const { return batch * depth * height; }

  int64_t batch;
  int64_t depth;
  int64_t height;
  int64_t width;
  int64_t channels;
};

class Image : public ImageShape {
 public:
  explicit Image(const Operand& operand)
      : ImageShape(operand.shape),
        words(operand.holds_bytes() ? RoundUp(channels, kernels::kMaxLanes) / 4 : channels),
        cells_(operand) {}

  // Between the cells of a row.
  int64_t pitch() const { return width == 1 ? words : std::max(words, cells_.pitch()); }
  bool IsRing(const Lane& lane) const { return cells_.IsRing(lane); }
  // Rows count through the whole batch.
  float* Row(const Lane& lane, int64_t row) const { return cells_.At(lane, row * width).data; }

  int64_t words;  // In a cell.

 private:
  Rows cells_;
};

// A window along one axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  int64_t InputIndex(int64_t cell, int64_t tap) const {
    return cell * stride - pad + tap * dilation;
  }
  // How many input cells the windows of so many output cells cover, padding included.
  int64_t Span(int64_t cells) const { return InputIndex(cells - 1, size - 1) + pad + 1; }
  // The input cells, of `extent`, under the windows of these output cells.
  Range Reach(Range cells, int64_t extent) const {
    return {std::clamp<int64_t>(InputIndex(cells.begin, 0), 0, extent),
            std::clamp<int64_t>(InputIndex(cells.end - 1, size - 1) + 1, 0, extent)};
  }
};

struct Slides {
  Slides(const ir::Window& window, const ir::Bindings& bind);

  Slide z;
  Slide y;
  Slide x;
};

// "3x3", or "3x3/2" with a stride.
std::string WindowName(const ir::Window& window);

// Conv weights as [filter][tap][channel], the order in which a window lies in an image.
Tensor TapsBeforeChannels(const Tensor& weights);

}  // namespace skiff::cpu
