// Gathers windows in the longest stretches that are contiguous in the input.
#include "backends/cpu/gemm/im2col.h"

#include <algorithm>

#include "backends/cpu/host.h"

namespace skiff::cpu {

Im2col::Im2col(const Operand& input, const ImageShape& output, const Slides& slides,
               int64_t channels)
    : in_(input),
      out_(output),
      slides_(slides),
      channels_(channels),
      stretch_(in_.pitch() == channels && slides.x.dilation == 1 ? slides.x.size * channels
                                                                 : channels) {}

void Im2col::Gather(const ThreadContext& context, Range cells, int64_t group, Range depths,
                    float* to, int64_t pitch) const {
  for (int64_t cell = cells.begin; cell < cells.end;) {
    const int64_t row = cell / out_.width;
    const int64_t x = cell % out_.width;
    const Range run{x, std::min(out_.width, x + cells.end - cell)};
    const int64_t plane = row / out_.height;
    for (int64_t depth = depths.begin; depth < depths.end;) {
      const int64_t count = std::min(depths.end, RoundUp(depth + 1, stretch_)) - depth;
      const int64_t tap = depth / channels_;
      const int64_t tap_row = tap / slides_.x.size;
      const int64_t z = slides_.z.InputIndex(plane % out_.depth, tap_row / slides_.y.size);
      const int64_t y = slides_.y.InputIndex(row % out_.height, tap_row % slides_.y.size);
      const bool is_inside = z >= 0 && z < in_.depth && y >= 0 && y < in_.height;
      const float* in =
          is_inside ? in_.Row(context, (plane / out_.depth * in_.depth + z) * in_.height + y) +
                          group * channels_
                    : nullptr;
      const int64_t start =
          slides_.x.InputIndex(0, tap % slides_.x.size) * in_.pitch() + depth % channels_;
      GatherStretch(in, run, start, count, to + (cell - cells.begin) * pitch + depth - depths.begin,
                    pitch);
      depth += count;
    }
    cell += run.size();
  }
}

void Im2col::GatherStretch(const float* row, Range cells, int64_t start, int64_t count, float* to,
                           int64_t pitch) const {
  const int64_t stride = slides_.x.stride * in_.pitch();
  const int64_t length = row == nullptr ? 0 : (in_.width - 1) * in_.pitch() + channels_;
  // The cells from `first` to `end` touch no padding, and are copied in one call.
  const int64_t first = std::clamp(-FloorDiv(start, stride), cells.begin, cells.end);
  const int64_t end = std::clamp(FloorDiv(length - count - start, stride) + 1, first, cells.end);
  if (first < end)
    Kernels().copy({row + start + first * stride, stride, to + (first - cells.begin) * pitch, pitch,
                    end - first, count});
  for (const Range& edge : {Range{cells.begin, first}, Range{end, cells.end}}) {
    for (int64_t cell = edge.begin; cell < edge.end; ++cell) {
      float* out = to + (cell - cells.begin) * pitch;
      std::fill_n(out, count, 0);
      const int64_t at = start + cell * stride;
      const Range inside{std::max<int64_t>(at, 0), std::min(at + count, length)};
      if (inside.size() > 0)
        std::copy_n(row + inside.begin, inside.size(), out + inside.begin - at);
    }
  }
}

}  // namespace skiff::cpu
