// The vector kernels. The files of this folder are compiled once for each instruction set, and a
// Table is picked at run time. They may use no template or inline function of the standard library:
// the linker could keep the AVX-512 copy for everyone.
//
// A pitch is the distance between rows, in elements. No kernel reads or writes past the end of a
// row, except in packed weights and biases, which are padded to whole vectors.
#pragma once

#include <cstdint>

#include "ir/function.h"

namespace skiff::cpu::kernels {

inline constexpr int kMaxLanes = 16;

// What a CPU may have beyond its instruction set's least.
struct Features {
  bool dot_product = false;
  bool separate_adders = false;  // Additions do not take the multipliers' turns.
};

// A row for Table::gemm_paired lies in three thirds, at fixed distances.
inline constexpr int kPairedThird = 176;
inline constexpr int kPairedPitch = 3 * kPairedThird;

// The byte that stands for zero in the left operand of an int8 product. On x86 that is unsigned.
#ifdef __x86_64__
inline constexpr int kByteZero = 128;
#else
inline constexpr int kByteZero = 0;
#endif

// A quantised model's clamp(round(x * scale), low, high) * step.
struct Rounding {
  float scale = 1;
  float low = 0;
  float high = 0;
  float step = 1;
  int byte_zero = kByteZero;  // Is added to a multiple that is stored as a byte.
};

// The part of an epilogue that is applied in registers:
// rounding(activation(sum + residual) * scale + shift).
struct Head {
  enum class Activation { kNone, kClamp, kHardSwish };
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
  Activation activation = Activation::kNone;
  float alpha = 0;  // As in ir::Function.
  float beta = 0;
  bool is_scaled = false;
  float scale = 1;
  float shift = 0;
  const Rounding* rounding = nullptr;
};

// Rows of results, and what to apply as they are stored.
struct Target {
  float* data = nullptr;
  int64_t pitch = 0;
  Head head;
  // If set, the results are rounded and stored as bytes, in whole vectors. `pitch` counts words.
  // Only the int8 products and the depthwise kernel can do that.
  const Rounding* to_bytes = nullptr;
};

inline constexpr int64_t kOneRun[] = {0};

// out = a * b + bias for one panel of columns. Both operands are made of 32-bit words: a float, or
// integers that are neighbours in depth.
struct GemmArgs {
  const void* a = nullptr;
  int64_t a_pitch = 0;
  // A row of a is `runs` runs of `depth` steps, which start at these offsets.
  const int64_t* a_offsets = kOneRun;
  int64_t runs = 1;
  const void* b = nullptr;  // [run][depth][columns, padded to whole vectors]
  int64_t depth = 0;
  int64_t rows = 0;
  int64_t columns = 0;  // Up to a whole panel.
  const float* bias = nullptr;
  bool accumulate = false;  // Adds what `out` holds.
  Target out;
  const float* gain = nullptr;  // For each column; it multiplies the sum before the head.
  bool is_target_cold = false;  // It and the residual are worth fetching early.
  // Of operands that ScaleArgs made.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
  const float* row_offsets = nullptr;
  const float* column_offsets = nullptr;
  // Memory that the next call will read, to be fetched little by little during this one.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

// One or two output rows of a depthwise convolution.
struct DepthwiseArgs {
  const float* const* rows =
      nullptr;  // The input row under each row of the kernel; null for padding.
  // If not zero, a second output row has its input rows this much further on. Below kernel_height.
  int64_t row_shift = 0;
  bool is_input_cold = false;
  // The input is int8 in whole vectors, and `in_pitch` counts words. It needs int8 products, and a
  // window that is 3 or 5 wide, with a stride of 1 or 2 and no dilation.
  bool reads_bytes = false;
  const float* weights = nullptr;  // [channel vector][tap][lane]
  int64_t kernel_height = 0;
  const float* bias = nullptr;
  int64_t in_width = 0;
  int64_t in_pitch = 0;
  int64_t out_width = 0;
  int64_t channels = 0;
  int64_t kernel_width = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_left = 0;
  Target out[2];
};

// Winograd's transforms work on tiles of 4, 6 or 8 input cells a side. They interpolate at zero, at
// infinity and at plus and minus these points, which are exact in binary and keep the error low.
inline constexpr int kMaxTile = 8;
template <int Tile>
inline constexpr float kWinogradPoints[3] = {Tile == 6 ? 0.625F : 1, Tile == 6 ? 1.5F : 0.5F, 2};

// Transforms `count` tiles side by side into out[position][tile][channel].
struct WinogradInputArgs {
  const float* rows[kMaxTile] = {};  // Null outside the image.
  const float* zeros = nullptr;      // As many as there are channels.
  int64_t first_x = 0;
  int64_t step = 0;  // From one tile to the next.
  int64_t count = 0;
  int64_t width = 0;
  int64_t pitch = 0;
  int64_t channels = 0;
  float* out = nullptr;
  int64_t tile_pitch = 0;
  int64_t position_pitch = 0;
};

// Transforms tiles side by side back into `height` rows of `width` cells. The channels of `in` are
// padded to whole vectors.
struct WinogradOutputArgs {
  const float* in = nullptr;
  int64_t tile_pitch = 0;
  int64_t position_pitch = 0;
  const float* bias = nullptr;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  Target rows[kMaxTile];
};

struct Block {
  const float* data = nullptr;
  int64_t pitch = 0;
  bool is_scalar = false;  // One number for each row, not one for each column.
};

// out = function(x, operand). `out` may be `x`.
struct ApplyArgs {
  const ir::Function* function = nullptr;
  Block x;
  Block operand;
  float* out = nullptr;
  int64_t out_pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  const Rounding* rounding = nullptr;  // In place of the function.
  Block addend;  // If there is one, the function takes x * operand + addend, and is a clamp.
};

// For each of `rows` rows, with the pitches as steps: out = the weighted sum or the maximum of the
// `count` sources.
struct BlendArgs {
  const float* const* sources = nullptr;
  const float* weights = nullptr;  // Null for the maximum.
  int64_t count = 0;
  int64_t source_pitch = 0;
  float* out = nullptr;
  int64_t out_pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

struct MoveArgs {
  const float* in = nullptr;
  int64_t in_pitch = 0;
  float* out = nullptr;
  int64_t out_pitch = 0;
  int64_t rows = 0;  // Of the input.
  int64_t columns = 0;
};

struct Tap {
  int32_t row;
  float weight;
};

// Multiplies each row by `factors`, and then brings it to a standard Euclidean length.
struct ScaleArgs {
  MoveArgs move;
  const float* factors = nullptr;  // One for each column, padded with zeros to whole vectors.
  float* scales = nullptr;         // Gets what undoes that, for each row.
  float* offsets = nullptr;
};

struct Table {
  const char* name;
  int lanes;
  int panel_vectors;

  void (*gemm)(const GemmArgs&);

  // For up to a vector and a half of columns. A vector holds half as many columns at two
  // neighbouring depths, so fewer lanes idle and half the broadcasts go. `depth` counts pairs. Null
  // without vectors.
  void (*gemm_narrow)(const GemmArgs&);

  // Null where pairs of int16 are no faster than floats.
  void (*gemm_int16)(const GemmArgs&);
  // Rounds to int16, at the greatest length whose products cannot overflow 32 bits. `out_pitch`
  // counts words, and allows for whole vectors.
  void (*scale_int16)(const ScaleArgs&);

  // b is int8, and a sum starts at its column's offset, an int32. Only columns have scales. Null
  // without Features::dot_product.
  void (*gemm_int8)(const GemmArgs&);
  void (*gemm_narrow_int8)(const GemmArgs&);
  // To the bytes of a: the rounded multiples. `out_pitch` counts words, and up to `lanes` bytes
  // after a row are overwritten.
  void (*quantize)(const MoveArgs&, const Rounding&);
  // The same for up to four rows, with each column becoming a word.
  void (*quantize_planes)(const MoveArgs&, const Rounding&);

  // Winograd's inner product, a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1, in which the
  // last two terms are summed once for each row and column. Two thirds of the depth go that way and
  // one third the plain way, which keeps adders and multipliers equally busy: half as many terms
  // again in each cycle. `depth` is one third, and b is [depth][third][columns]. Null without
  // Features::separate_adders.
  void (*gemm_paired)(const GemmArgs&);
  int paired_vectors;  // Of its tile.
  int paired_rows;
  // To length 1, so that neither a nor b drowns the other in those sums.
  void (*scale_paired)(const ScaleArgs&);
  // Adds the squares of each row, brought to length 1, to the one row of `out`.
  void (*add_unit_squares)(const MoveArgs&);

  void (*depthwise)(const DepthwiseArgs&);
  void (*winograd_input)(int tile, const WinogradInputArgs&);
  void (*winograd_output)(int tile, int outputs, const WinogradOutputArgs&);
  void (*apply)(const ApplyArgs&);
  void (*blend)(const BlendArgs&);
  // `rows` are the result's. Row i is the weighted sum of the taps from starts[i] to starts[i + 1].
  void (*resample)(const MoveArgs&, const int32_t* starts, const Tap* taps);
  void (*copy)(const MoveArgs&);
  void (*transpose)(const MoveArgs&);
  void (*softmax)(const MoveArgs&);
  void (*normalize)(const MoveArgs&, float epsilon);
  // out[row] = the sum or the maximum of the row
  void (*reduce_rows)(const MoveArgs&, bool max);
  // out[column] = the sum or the maximum of the column
  void (*reduce_columns)(const MoveArgs&, bool max);
  // out[column] = its largest or smallest element, as ir::TopK orders them. `rows`, which has room
  // for whole vectors, gets where that is.
  void (*best_of_columns)(const MoveArgs&, bool largest, int32_t* rows);
};

// Each is defined only on its own architecture.
namespace baseline {
Table MakeTable(Features features);
}
namespace neon {
Table MakeTable(Features features);
}
namespace sse4 {
Table MakeTable(Features features);
}
namespace avx2 {
Table MakeTable(Features features);
}
namespace avx512 {
Table MakeTable(Features features);
}

}  // namespace skiff::cpu::kernels
