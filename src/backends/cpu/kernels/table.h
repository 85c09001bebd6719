// The table of vector kernels, and their arguments. The files of this folder are compiled once for
// each instruction set, and a Table is picked at run time. They may use no template or inline
// function of the standard library, because the linker could keep the AVX-512 copy for every
// caller.
//
// A pitch is the distance between rows, in elements. No kernel reads or writes past the end of a
// row, except in packed weights and biases, which are padded to whole vectors.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/int8/table.h"
#include "ir/function.h"

namespace skiff::cpu::kernels {

inline constexpr int kMaxLanes = 16;
inline constexpr int kMaxPanelColumns = 4 * kMaxLanes;

// Optional features, in which CPUs of one instruction set differ.
struct Features {
  // The CPU has integer dot products: VNNI on x86, or SDOT on ARM.
  bool dot_product = false;
  bool int8_matrix_product = false;  // ARM's I8MM.
  bool separate_adders = false;      // Additions have their own pipes, as on AMD's Zen cores.
  // The CPU has bf16 dot products that are faster than floats. Intel's are not.
  bool bf16_dot_product = false;
  enum class Tiles { kNone, kHardware, kEmulated };
  Tiles tiles = Tiles::kNone;  // AMX.
};

// The rows of an AMX tile, and the words in each.
inline constexpr int64_t kTileSide = 16;
inline constexpr int64_t kTileWords = kTileSide * kTileSide;

// A row of the left operand of Table::gemm_paired is stored as three thirds, this many floats
// apart.
inline constexpr int kPairedThird = 176;
inline constexpr int kPairedPitch = 3 * kPairedThird;

// The part of an epilogue that is applied in registers: fake_quantize(activation(sum + residual) *
// scale + shift).
struct RegisterEpilogue {
  // Only the GEMMs on AMX have the last two, which then overlap with the products of tiles.
  enum class Activation { kNone, kClamp, kHardSwish, kSwish, kGelu };
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
  bool is_residual_bf16 = false;  // As Target::is_bf16.
  Activation activation = Activation::kNone;
  float alpha = 0;  // alpha and beta are the activation's, as in ir::Function.
  float beta = 0;
  bool is_scaled = false;
  float scale = 1;
  float shift = 0;
  const QuantizationParams* quantization = nullptr;
};

// Rows of results, and what to apply as they are stored.
struct Target {
  float* data = nullptr;
  int64_t pitch = 0;
  RegisterEpilogue epilogue;
  // If set, the results are rounded to bf16, and `pitch` counts 32-bit words. That needs a table
  // with Bf16Kernels. The depthwise kernel can do it, and any GEMM that has no scales and does not
  // accumulate.
  bool is_bf16 = false;
};

inline constexpr int64_t kOneRun[] = {0};

// The arguments of a GEMM, out = a * b + bias, for one panel of columns. Both operands are made of
// 32-bit words. A word is a float, or several integers that are neighbours in depth.
struct GemmArgs {
  const void* a = nullptr;
  int64_t a_pitch = 0;
  // A row of a consists of `runs` runs, which start at these offsets. The microkernel's loop takes
  // `depth` iterations for each.
  const int64_t* a_offsets = kOneRun;
  int64_t runs = 1;
  const void* b = nullptr;  // [run][depth][columns, padded to whole vectors]
  int64_t depth = 0;
  int64_t rows = 0;
  int64_t columns = 0;  // Up to a whole panel.
  const float* bias = nullptr;
  bool accumulate = false;  // Adds what `out` holds.
  Target out;
  // This has a factor for each column, which multiplies the sum before out.epilogue.
  const float* gain = nullptr;
  bool is_target_cold = false;  // Whether `out` and the residual are worth prefetching.
  // The scaled formats need these to turn their sums back into true values.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
  const float* row_offsets = nullptr;
  const float* column_offsets = nullptr;
  // The next call will read this memory, so this one prefetches it little by little.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;

  // The rest is only for AMX. An iteration takes this many words of a, and a whole tile of b.
  int64_t step_words = kTileSide;
  // If this is not zero, a has lines of so many rows, which start `line_pitch` words apart.
  int64_t line_rows = 0;
  int64_t line_pitch = 0;
  // How far on the target of the next call is. Tiles are too quick to prefetch their own.
  int64_t rows_to_next = 0;
  int64_t columns_to_next = 0;
};

// One or two output rows of a depthwise convolution.
struct DepthwiseArgs {
  // The input row under each row of the window, or null for padding.
  const float* const* rows = nullptr;
  // If this is not zero, there is a second output row, whose input rows start this much further on.
  // It must be less than kernel_height.
  int64_t row_shift = 0;
  bool is_input_cold = false;
  bool reads_bf16 = false;         // If set, `in_pitch` counts 32-bit words.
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
  const float* zeros = nullptr;      // A zero for each channel.
  int64_t first_x = 0;
  int64_t stride = 0;  // The cells from one tile to the next.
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
  // If this is set, fake quantisation replaces the function.
  const QuantizationParams* quantization = nullptr;
  // If this is set, the function must be a clamp, and it is applied to x * operand + addend.
  Block addend;
};

// Each row of `out` becomes the weighted sum, or the maximum, of that row of the `count` sources.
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
  int64_t rows = 0;  // `rows` and `columns` are those of the input.
  int64_t columns = 0;
};

struct Tap {
  int32_t row;
  float weight;
};

// Multiplies each row by `factors`, and then brings it to a standard length.
struct ScaleArgs {
  MoveArgs move;
  const float* factors = nullptr;  // One for each column, padded with zeros to whole vectors.
  float* scales = nullptr;         // This receives each row's factor back to its true length.
  // For the paired format, this receives each row's sum of -a0 a1. For digits with `remainders`, it
  // receives how many of those are kNoRemainder.
  float* offsets = nullptr;
  // This receives how many elements of each row are at least `large` times its length, though the
  // count may stop at `enough`. It is `enough` for a row of zeros, and -1 for one that is not
  // finite, or so long that its sums might overflow.
  int32_t* large_counts = nullptr;
  float large = 0;
  int32_t enough = 0;
  // If this is set, it receives what rounding took away, in 16 bits for each element. Its pitch is
  // that of the result.
  float* remainders = nullptr;
};

// Stands for a remainder of digits that does not fit 16 bits.
inline constexpr int16_t kNoRemainder = INT16_MIN;

// Turns some depths of a scaled panel back into a plain panel.
struct UnpackArgs {
  const float* panel = nullptr;
  const float* remainders = nullptr;  // Null for the paired format.
  int64_t iterations = 0;             // Those of the microkernel's loop over the whole panel.
  int64_t width = 0;                  // The columns, padded to whole vectors.
  const float* factors = nullptr;     // One for each depth.
  const float* scales = nullptr;      // One for each column.
  int64_t first = 0;
  int64_t count = 0;
  float* out = nullptr;
};

// Table::add_unit_squares brings rows to this length, so that no square of interest underflows.
inline constexpr float kUnitLength = 0x1p50F;

// A GEMM on AMX, whose operands are integers of two or three signed 8-bit digits. It leaves out the
// products of digits that are worth less than the last digit times the first, which leaves three or
// six. An iteration covers 64 depths. A row of a is [iteration][digit][16 words], and b is
// [16 columns][iteration][digit][tile]. The leading digit comes first.
struct DigitKernels {
  // A row's length is here its largest element, which becomes 127 in the leading digit.
  void (*scale)(const ScaleArgs&);
  void (*gemm)(const GemmArgs&);
  void (*unpack)(const UnpackArgs&);
};

// Kernels for tensors that are stored in bf16. Their pitches count 32-bit words, and their rows
// have an even number of columns. They are null on a CPU that keeps floats between layers.
struct Bf16Kernels {
  void (*widen)(const MoveArgs&);
  void (*narrow)(const MoveArgs&);
  // Copies rows, and pads them as Table::round_to_bf16 does.
  void (*pad)(const MoveArgs&);
  // These are Table::blend and the sums of Table::reduce_columns, from bf16 to floats.
  void (*blend)(const BlendArgs&);
  void (*sum_columns)(const MoveArgs&);
};

struct Table {
  const char* name;
  int lanes;
  // The width of the widest panel.
  int panel_vectors;

  void (*gemm)(const GemmArgs&);

  // A GEMM for up to a vector and a half of columns. A vector holds half as many columns as usual,
  // each at two neighbouring depths. So fewer lanes are idle, and half as many broadcasts are
  // needed. `depth` counts pairs. It is null on a CPU without vectors.
  void (*gemm_narrow)(const GemmArgs&);
  // The same for up to half a vector of columns, where a weight of -0 stands for no term at all:
  // not even NaN passes it.
  void (*gemm_grouped)(const GemmArgs&);

  // A GEMM on int16 operands. It is null where that is no faster than floats.
  void (*gemm_int16)(const GemmArgs&);
  // Scales each row to a length at which a dot product cannot overflow 32 bits, and rounds it to
  // int16. `out_pitch` counts words, and must leave room for whole vectors.
  void (*scale_int16)(const ScaleArgs&);

  // GEMMs on bf16 operands. They are null without Features::bf16_dot_product and Features::tiles.
  void (*gemm_bf16)(const GemmArgs&);
  // An iteration of its loop takes this many words of each column, which lie together: two for
  // ARM's BFMMLA, and otherwise one.
  int bf16_iteration_words;
  void (*gemm_bf16_tiles)(const GemmArgs&);
  // Rounds rows to bf16, and pads each with zeros to a whole vector, as far as `out_pitch` allows.
  // That counts words. Up to a vector after the last row is overwritten.
  void (*round_to_bf16)(const MoveArgs&);
  // Rounds each two rows into one, which has a word for each column, in whole vectors.
  void (*round_row_pairs)(const MoveArgs&);

  Bf16Kernels bf16;

  // These are null without Features::tiles.
  DigitKernels two_digits;
  DigitKernels three_digits;

  Int8Kernels int8;

  // A GEMM by Winograd's inner product (1968): a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1.
  // The last two terms are summed only once for each row and each column. Two thirds of the depth
  // are multiplied that way and one third plainly, which keeps adders and multipliers equally busy,
  // and gives three terms for two multiplications. `depth` is a third of the true depth, and b is
  // [depth][third][columns]. It is null without Features::separate_adders.
  void (*gemm_paired)(const GemmArgs&);
  int paired_vectors;  // These two are the size of its microkernel's tile.
  int paired_rows;
  // Scales each row to about length 1, so that neither a nor b drowns the other in those sums. The
  // scale is a power of two, and so loses nothing.
  void (*scale_paired)(const ScaleArgs&);
  // Adds the squares of each row, brought to kUnitLength, to the one row of `out`.
  void (*add_unit_squares)(const MoveArgs&);
  // Returns the Euclidean length, which is finite only if all the elements are.
  float (*length)(const float* elements, int64_t count);
  void (*unpack)(const UnpackArgs&);

  void (*depthwise)(const DepthwiseArgs&);
  void (*winograd_input)(int tile, const WinogradInputArgs&);
  void (*winograd_output)(int tile, int outputs, const WinogradOutputArgs&);
  // Finds the squared length of each of `rows` cells, with each channel times its factor, and
  // widens the range from out[cell] to out[out_pitch + cell] to hold it. NaN counts as infinity.
  // `factors` and both rows of `out` are padded to whole vectors, and that padding of `out` is
  // overwritten.
  void (*widen_energy_ranges)(const MoveArgs&, const float* factors);
  void (*apply)(const ApplyArgs&);
  void (*blend)(const BlendArgs&);
  // Row i of the result is the weighted sum of the taps from starts[i] to starts[i + 1]. Here
  // `rows` counts the rows of the result.
  void (*resample)(const MoveArgs&, const int32_t* starts, const Tap* taps);
  void (*copy)(const MoveArgs&);
  void (*transpose)(const MoveArgs&);
  void (*softmax)(const MoveArgs&);
  void (*layer_norm)(const MoveArgs&, float epsilon);
  // out[row] = the sum or the maximum of the row
  void (*reduce_rows)(const MoveArgs&, bool max);
  // out[column] = the sum or the maximum of the column
  void (*reduce_columns)(const MoveArgs&, bool max);
  // Sets out[column] to the column's largest or smallest element, as ir::TopK orders them, and
  // rows[column] to its index. `rows` must have room for whole vectors.
  void (*argmax_columns)(const MoveArgs&, bool largest, int32_t* rows);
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
