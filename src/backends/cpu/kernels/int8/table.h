// The int8 part of the table of kernels. A kernel first makes a block of exact 32-bit sums, and
// then turns them into results while they are in the L1 cache.
//
// An int8 tensor is addressed in 32-bit words of four channels, as a float tensor is in floats. Its
// bytes are the integers plus kInt8ZeroPoint. A kernel may read up to kInt8Overread bytes beyond a
// row of them, and multiplies those by zero or drops them. It writes no word beyond a row.
#pragma once

#include <cstdint>

namespace skiff::cpu::kernels {

// The dot products of x86 take one operand unsigned.
#ifdef __x86_64__
inline constexpr int kInt8ZeroPoint = 128;
#else
inline constexpr int kInt8ZeroPoint = 0;
#endif
inline constexpr int64_t kInt8Overread = 64;
// Results are made in panels of this many vectors of columns, which pack into one vector of bytes.
inline constexpr int kInt8PanelVectors = 4;

// q = clamp(round(x * inverse_scale), low, high). Fake quantisation gives q * scale, as a float.
struct QuantizationParams {
  float inverse_scale = 1;
  float low = 0;
  float high = 0;
  float scale = 1;
};

// Rows of floats or of int8. The pitch counts words.
struct TypedRows {
  float* data = nullptr;
  int64_t pitch = 0;
  bool holds_int8 = false;
};

// How a sum becomes a result, in units of the result's scale if it has one. Each column has its own
// constants.
//
//   x = (sum * scale + bias) * gain + residual * residual_scale
//   result = activation(x) + shift
struct Requantization {
  enum Constant { kScale, kBias, kResidualScale, kAlpha, kBeta, kShift, kConstants };
  enum class Activation {
    kNone,       // This one has no shift.
    kClamp,      // clamp(x, alpha, beta)
    kHardSwish,  // x * clamp(x * alpha + beta, 0, 1)
    kSwish,      // x * sigmoid(x * alpha)
    kGelu,       // gelu(x * alpha) * beta
  };
  Activation activation = Activation::kNone;
  int64_t constants_pitch = 0;
  bool adds_residual_last = false;  // The residual is added to the result, and not to x.
  // Whether the result is rounded, as it must be for int8. inverse_scale is not used.
  bool rounds = false;
  QuantizationParams quantization;
};

// Where rows of results go.
struct Int8Target {
  const Requantization* requantization = nullptr;
  const float* constants = nullptr;  // [constant][column], padded by a vector.
  const float* gain = nullptr;
  TypedRows residual;
  TypedRows out;
  int64_t columns = 0;
};

// A GEMM for one panel of columns. Offsets and pitches count words.
struct Int8GemmArgs {
  const float* a = nullptr;
  int64_t a_pitch = 0;
  int64_t rows = 0;
  // The rows come in lines of `line_rows`, which start `line_period` pitches apart.
  int64_t line_rows = 0;
  int64_t line_period = 0;
  // A row consists of `runs` runs of `run_words`, which start at these offsets.
  const int64_t* run_offsets = nullptr;
  int64_t runs = 1;
  int64_t run_words = 0;
  const float* b = nullptr;
  // Each column's sum starts at this, which cancels the zero point.
  const int32_t* starts = nullptr;
  Int8Target out;
  bool is_target_cold = false;  // Whether the result and the residual are worth prefetching.
  // The next call will read this memory, so this one prefetches it little by little.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

// A GEMM and the layout that it wants. The right operand is
// [sweep][word / column_words][column of the sweep][word % column_words].
struct Int8Gemm {
  void (*run)(const Int8GemmArgs&) = nullptr;
  int64_t column_unit = 0;    // The columns are padded to a multiple of this.
  int64_t sweep_columns = 0;  // Only the last sweep has fewer.
  int64_t column_words = 1;
  // A run is padded to a multiple of this. AMX takes shorter runs as they are.
  int64_t step_words = 1;
};

inline constexpr int kMostInt8DepthwiseRows = 4;

// A few rows of a depthwise convolution. Each Int8Kernels::word_terms input rows, a stack, are
// interleaved so that a word has one channel of them all, and a dot product takes a column of them.
struct Int8DepthwiseArgs {
  const float* const* rows = nullptr;  // Those of each stack. They are null for padding.
  int64_t stacks = 0;
  int64_t in_pitch = 0;
  int64_t in_width = 0;
  int64_t out_width = 0;
  int64_t kernel_width = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_left = 0;
  // [channel vector][row of the result, up to weight_rows][stack][tap across][lane]
  const float* weights = nullptr;
  int64_t weight_rows = 0;
  const int32_t* starts = nullptr;  // As in Int8GemmArgs.
  int64_t out_rows = 0;
  Int8Target out[kMostInt8DepthwiseRows];
  float* scratch = nullptr;  // It has Int8Kernels::depthwise_scratch floats.
};

// All the functions are null before AVX2, and on ARM without Features::dot_product.
struct Int8Kernels {
  // How many terms of a dot product a word has. It is two on x86 without VNNI, whose products of
  // bytes would saturate: the weights are then int16, and so is the left operand of the GEMM.
  int64_t word_terms = 4;
  // Copies rows of int8 as int16, each into twice as many adjacent words.
  void (*widen)(const TypedRows& in, float* out, int64_t rows, int64_t words) = nullptr;
  Int8Gemm gemm;
  // This takes one or three half vectors of columns, each at two neighbouring words. Only VNNI
  // has it.
  Int8Gemm narrow_gemm;
  // This runs on AMX. It reads up to two tiles of rows beyond the last.
  Int8Gemm tile_gemm;
  void (*depthwise)(const Int8DepthwiseArgs&) = nullptr;
  int64_t (*depthwise_scratch)(const Int8DepthwiseArgs&) = nullptr;
  // Takes the elements of `in` for sums, in rows of any length.
  void (*requantize)(const TypedRows& in, int64_t rows, const Int8Target&) = nullptr;
  // Quantises rows of floats into rows of int8.
  void (*quantize)(const TypedRows& in, const TypedRows& out, int64_t rows, int64_t columns,
                   const QuantizationParams&) = nullptr;
  // Quantises up to four planes, given as rows, so that each column becomes a word of `out`.
  void (*quantize_planes)(const TypedRows& in, float* out, int64_t planes, int64_t columns,
                          const QuantizationParams&) = nullptr;
  // out[column] = scale * the sum of a column of int8
  void (*sum_columns)(const TypedRows& in, float* out, int64_t rows, int64_t columns,
                      float scale) = nullptr;
  // Each row of `out` becomes the maximum of that row of the `count` sources, all of int8.
  void (*maximum)(const float* const* sources, int64_t count, int64_t source_pitch,
                  const TypedRows& out, int64_t rows, int64_t words) = nullptr;
};

}  // namespace skiff::cpu::kernels
