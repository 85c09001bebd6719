// What the formats that scale their operands share: the paired one, int16 and AMX's digits. They
// scale each row and column to a standard size, and their error is relative to that size. A channel
// with large values and small weights would then drown the others, so the magnitude of each
// channel's weights is first moved over to the left operand, as a factor.
//
// A result is still wrong if all of its row's large elements meet weights that are zero or tiny. So
// a row must have more large elements than any column of the panel has such weights. Any other row,
// such as a one-hot one or one with NaN or a huge element, is multiplied plainly.
#pragma once

#include <functional>

#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu {

// How a format scales the rows of a left operand, and likewise the columns of the weights.
struct Scaler {
  void (*kernel)(const kernels::ScaleArgs&);
  int64_t pitch;  // The words of a scaled row.
  // Whether the kernel takes a row's size to be its largest element, and not its Euclidean length.
  bool is_by_largest = false;
};

// These two serve as GemmFormat::prepare_size and GemmFormat::prepare.
int64_t ScaledSize(const Scaler& scaler, int64_t rows);
LeftBlock ScaleLeft(const Scaler& scaler, const PackedMatrix& matrix, const float* left,
                    int64_t pitch, int64_t rows, int64_t block, float* scratch);

// The scaled columns of one panel, as rows. `remainders` has the same pitch.
struct ScaledPanel {
  int64_t panel;
  LeftBlock columns;
  const float* remainders;
};
// Packs all of a block but the scaled weights themselves, which `store` lays out.
void PackScaled(const Scaler& scaler, const PackJob& job,
                const std::function<void(const ScaledPanel&)>& store);

// Returns the arguments of the format's kernel for GemmFormat::unpack.
kernels::UnpackArgs UnpackArgsOf(const PanelRef& at, int64_t first, int64_t count, float* out);

}  // namespace skiff::cpu
