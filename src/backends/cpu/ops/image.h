// Channels-last images, and the windows that slide over them. An image with one or two spatial axes
// is treated as having three. A cell is one position, with all its channels.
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
      : ImageShape(operand.shape), words(operand.row_words()), cells_(operand) {}

  // The distance between the cells of a row, in 32-bit words.
  int64_t pitch() const { return width == 1 ? words : std::max(words, cells_.pitch()); }
  bool IsRing(const ThreadContext& context) const { return cells_.IsRing(context); }
  // Rows are numbered through the whole batch.
  float* Row(const ThreadContext& context, int64_t row) const {
    return cells_.At(context, row * width).data;
  }

  int64_t words;  // The size of a cell, in 32-bit words.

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
  // The input cells under the windows of these output cells, in an input of `extent` cells.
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

// Returns a name such as "3x3", or "3x3/2" with a stride.
std::string WindowName(const ir::Window& window);

// Reorders Conv weights to [filter][tap][channel], the order in which a window lies in an image. A
// tap is one position of the window.
Tensor TapsBeforeChannels(const Tensor& weights);

}  // namespace skiff::cpu
