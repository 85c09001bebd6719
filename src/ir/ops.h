// The primitives: what every Paddle operator is composed of, and all that a back end must know.
//
// Each has a shape rule (shape_rules.cc) and a naive implementation (src/reference). Images are
// channels-last, axes are non-negative, and only Elementwise and the batch axes of MatMul
// broadcast, between operands of one rank. ir::Builder gets values into that form.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/dim.h"
#include "ir/function.h"
#include "skiff/tensor.h"

namespace skiff {
struct CustomCall;
struct CustomOp;
}  // namespace skiff

namespace skiff::ir {

using Axes = std::vector<int>;

// ---- Sources

// `load` is called whenever the elements are needed, so a weight stays in its file until a back end
// packs it.
struct Constant {
  static constexpr std::string_view kName = "constant";
  DType dtype;
  Ints shape;
  std::function<Tensor()> load;
  int weight = -1;  // Constants with the same number, unless it is -1, are one stored weight.
};

// A small integer tensor that is computed from shapes.
struct Extents {
  static constexpr std::string_view kName = "extents";
  DType dtype;
  Ints shape;
  std::vector<Dim> elements;
};

// (integers) -> nothing. Binds one symbol to each element, from `first_symbol` on. This is the only
// way for data to decide a shape: a primitive with a result of varying size returns it padded to a
// bound, with a count, and a Slice follows.
struct ReadExtents {
  static constexpr std::string_view kName = "read_extents";
  int first_symbol = 0;
  bool non_negative = true;
};

// () -> 0, 1, ..., count - 1
struct Iota {
  static constexpr std::string_view kName = "iota";
  DType dtype;
  Dim count;
};

// (the distribution's parameters, each of `shape`) -> independent draws. It is never constant. The
// runtime runs it itself, with the session's generator.
struct Random {
  static constexpr std::string_view kName = "random";
  enum class Distribution {
    kUniform,   // () -> from [0, 1)
    kNormal,    // () -> with mean 0 and deviation 1
    kPoisson,   // (rate)
    kGamma,     // (shape parameter) -> with scale 1
    kBinomial,  // (count, probability)
  };
  Distribution distribution;
  DType dtype;  // It is float32 or float64, and the type of the parameters too.
  Shape shape;
  uint64_t seed = 0;  // Any other than 0 gives the same numbers each time that the node runs.
};

// ---- Elementwise

inline std::string_view NameOf(Fn fn) { return TraitsOf(fn).name; }
using skiff::NameOf;

struct Elementwise {
  static constexpr std::string_view kName = "elementwise";
  Function function;
};

struct Cast {
  static constexpr std::string_view kName = "cast";
  DType to;
};

// (int8 integers, float32 scales [the axis's extent]) -> their products. It gives the constant
// weights of an int8 layer (quantization.h).
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  int axis = 0;
};

// ---- Moving elements

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Shape shape;
};

// Axis i of the result is axis order[i] of the input.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Axes order;
};

// Elements start, start + step, ... of one axis, all of which must exist. The step may be negative.
struct Slice {
  static constexpr std::string_view kName = "slice";
  int axis = 0;
  Dim start;
  Dim count;
  int64_t step = 1;
};

// Repeats the axes of extent 1 to fill `shape`, which has the input's rank.
struct Expand {
  static constexpr std::string_view kName = "expand";
  Shape shape;
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  int axis = 0;
};

struct Pad {
  static constexpr std::string_view kName = "pad";
  enum class Mode { kConstant, kReflect, kReplicate, kCircular };
  Shape before;  // One for each axis.
  Shape after;
  Mode mode = Mode::kConstant;
  double value = 0;
};

// [N, H, W, block[0] * block[1] * C] -> [N, H * block[0], W * block[1], C], in any spatial rank.
struct DepthToSpace {
  static constexpr std::string_view kName = "depth_to_space";
  Ints block;
};

// (x, indices): the axis is replaced by the axes of the indices. A negative index counts from the
// end, and one out of range is an error.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis = 0;
};

// (x, indices [n], updates) -> x, with each update combined in turn into the place along the axis
// that its index names, as in Gather. The updates have x's shape, but n along the axis.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  enum class Combine { kAssign, kAdd, kMul, kMax, kMin };
  int axis = 0;
  Combine combine = Combine::kAssign;
};

// ---- Images: [N, spatial axes..., C]

// How a window slides, with one entry for each spatial axis. Output cell i reads the input cells
// i * stride - pad_before + k * dilation. The padding at the far end is implied by `output`.
struct Window {
  Ints size;
  Ints stride;
  Ints dilation;
  Shape pad_before;
  Shape output;
  friend bool operator==(const Window&, const Window&) = default;
};

// (x, weights [O, C / groups, window size...]). A bias is an addition that follows.
struct Conv {
  static constexpr std::string_view kName = "conv";
  Window window;
  int64_t groups = 1;
  float input_scale = 0;  // Any other than 0 marks an int8 layer (quantization.h).
};

struct Pool {
  static constexpr std::string_view kName = "pool";
  enum class Kind {
    kMax,      // A window that is wholly padding gives the lowest finite value.
    kAverage,  // The mean of the cells that lie inside the input.
    // Padding counts as zeros, but at the far end only as much of it as there is at the near end.
    kAverageWithPadding,
  };
  Kind kind;
  Window window;
};

// Output cell i covers the input from floor(i * in / out) to ceil((i + 1) * in / out).
struct AdaptivePool {
  static constexpr std::string_view kName = "adaptive_pool";
  bool max = false;
  Shape output;
};

struct Resize {
  static constexpr std::string_view kName = "resize";
  enum class Filter { kNearest, kLinear, kCubic };
  // Where output cell i lies in the input. `ratio` is 1 / scale if there is a scale, else in / out.
  enum class Grid {
    kAsymmetric,  // ratio * i
    kHalfPixel,   // ratio * (i + 0.5) - 0.5
    kCorners,     // i * (in - 1) / (out - 1). Nearest rounds here, and floors otherwise.
  };
  Filter filter;
  Grid grid;
  Shape output;
  std::vector<double> scale;  // For each spatial axis, or empty.
  // Zero if every axis keeps its extent, and then the result is a copy. Otherwise an axis that
  // keeps its extent is still sampled at its scale.
  Dim change;
  bool samples_lone_cell = false;  // If not, the ratio is 0 where out is 1.
};

// For each of several levels (images [N, G, H, W, C], then y, x and weights, each [N, G, Q, P]) ->
// [N, Q, G, C]: the weighted sum of the bilinear samples at all the levels' P points. Coordinates
// count cells, and the images are zero outside. This is grid sampling and deformable attention.
struct SamplePoints {
  static constexpr std::string_view kName = "sample_points";
  static constexpr int kOperandsOfLevel = 4;
  static constexpr int kMostLevels = 6;
};

// ---- Matrix multiplication and reductions

// [batch..., M, K] x [batch..., K, N], of one rank; or [any..., K] x [K, N].
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  float input_scale = 0;  // As in Conv.
};

// (q [B, H, S, D], k [B, H, T, D], v [B, H, T, E], optional bias that broadcasts to [B, H, S, T])
// -> softmax(scale * q k' + bias) v, as [B, S, H, E].
struct Attention {
  static constexpr std::string_view kName = "attention";
  float scale = 1;
};

// Inverts each matrix in [batch..., N, N]. A singular one is an error.
struct Inverse {
  static constexpr std::string_view kName = "inverse";
};

// Works on each matrix in [batch..., M, N]. K is the smaller of M and N.
struct LinearAlgebra {
  static constexpr std::string_view kName = "linear_algebra";
  enum class Kind {
    kSolveUpper,  // (a, b [batch..., N, C]) -> x with a x = b. It reads a's upper triangle.
    kCholesky,  // -> L with L L' = a. It reads the lower triangle, and a must be positive definite.
    // -> (L and U in one matrix, int32 [batch..., K]: the row that each step swapped its own with)
    kLu,
    kQr,    // -> (Q [M, K], R [K, N])
    kSvd,   // -> (U [M, K], descending singular values [K], V' [K, N])
    kEigh,  // -> (ascending eigenvalues, eigenvectors as columns). It reads the lower triangle.
  };
  Kind kind;
  bool full = false;  // Q, U and V' are square, and R has M rows.
};

// The discrete Fourier transform of `size` points, without any scaling. A line of real numbers is
// the last axis; one of complex numbers is the last two, [..., points, 2].
struct Fourier {
  static constexpr std::string_view kName = "fourier";
  enum class Kind {
    kForward,   // Complex to complex, with exp(-i...).
    kFromReal,  // The first size / 2 + 1 points of kForward.
    kToReal,    // From those points back to `size` real numbers, with exp(+i...).
  };
  Kind kind;
  Dim size;
};

// The axes are ascending, and stay in the result with extent 1.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  enum class Kind { kSum, kMean, kProduct, kMax, kMin };
  Kind kind;
  Axes axes;
};

// Running results along an axis, each including its own element. The kind is never kMean.
struct Scan {
  static constexpr std::string_view kName = "scan";
  Reduce::Kind kind;
  int axis = 0;
};

struct Softmax {
  static constexpr std::string_view kName = "softmax";
  int axis = 0;
};

// (float32 logits) -> (the largest probability of the softmax over the last axis, its int64 index).
// That axis stays, with extent 1. Ties give the first index, and so does a softmax that is NaN.
struct BestClass {
  static constexpr std::string_view kName = "best_class";
};

// (x - mean) / sqrt(variance + epsilon) over the last axis. Scale and shift follow as elementwise.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  float epsilon = 0;
};

// -> (values, int64 indices), best first. Ties keep their order, and NaN is the largest value.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  int axis = 0;
  Dim k;
  bool largest = true;
};

// (ascending [lines, N], values [lines, M]) -> int64 [lines, M]: for each value, how many elements
// of its line are less than it, or with `right` not greater. NaN is the largest value.
struct Search {
  static constexpr std::string_view kName = "search";
  bool right = false;
};

// ---- Detection

// (boxes [N, M, 4], scores [N, C, M]) -> (rows [bound, 6], int32 indices [bound, 1], int32 counts
// [N]). A row is label, score and box, and its index is image * M + box. Rows are ordered by image,
// class and score; those past the sum of the counts are zeros. A box of 8, 16, 24 or 32 coordinates
// is a polygon, and makes the rows that much longer.
struct Nms {
  static constexpr std::string_view kName = "nms";
  int64_t background = -1;
  float score_threshold = 0;
  int64_t candidates = -1;  // For each class; negative is no limit.
  float overlap_threshold = 0;
  float eta = 1;           // Multiplies an overlap threshold above 0.5 after each kept box.
  int64_t keep = -1;       // For each image; negative is no limit.
  bool normalized = true;  // If not, widths and heights count one more pixel.
};

// With the operands and results of Nms, but scores decay with overlap instead of boxes being
// dropped. Rows are ordered by image and decayed score. Of `limits`, eta and the overlap threshold
// are not used.
struct MatrixNms {
  static constexpr std::string_view kName = "matrix_nms";
  Nms limits;
  float decayed_threshold = 0;
  bool gaussian = false;
  float sigma = 2;
};

// (images [N, H, W, C], boxes [R, 4], int64 image of each box [R]) -> [R, height, width, C]
struct RegionPool {
  static constexpr std::string_view kName = "region_pool";
  enum class Kind {
    kMax,           // The maximum over whole cells.
    kAlign,         // The mean of bilinear samples.
    kAlignCentred,  // The same, with cells centred on their coordinates plus a half.
  };
  Kind kind;
  int64_t height = 1;
  int64_t width = 1;
  float scale = 1;      // From the boxes' coordinates to the images'.
  int64_t samples = 0;  // Along each side of a bin. Zero is one for each cell that it covers.
};

// ---- Control flow and the caller's operators, which the runtime runs itself

struct Graph;

// The inner graphs are closed: all that they read is among their inputs. They share the Symbols of
// the outer graph, and running the node binds those from `first_symbol` up to `end_symbol`.
struct Nested {
  std::vector<std::shared_ptr<Graph>> graphs;
  int first_symbol = 0;
  int end_symbol = 0;
  // The shapes of the results of If, While and Custom. An extent that only running can tell is one
  // of those symbols.
  std::vector<Shape> shapes;
};

// (bool, the first graph's inputs..., the second's...) -> the outputs of the first if true, else of
// the second.
struct If : Nested {
  static constexpr std::string_view kName = "if";
};

// (bool, states..., invariants...) -> the last states. While the condition holds, the graph maps
// (states..., invariants...) to (condition, states...). Its inputs have `shapes` too.
struct While : Nested {
  static constexpr std::string_view kName = "while";
};

// (states..., sequences..., invariants...) -> (the last states..., sequences...). For each index of
// the sequences' first axis, the graph maps (states..., items..., invariants...) to (states...,
// items...). No shape changes from step to step.
struct Recur : Nested {
  static constexpr std::string_view kName = "recur";
  int states = 0;
  int sequences = 0;
  bool reverse = false;
};

// (the tensors of its slots...) -> its results. It has no inner graph, but is as opaque as one, and
// each extent of each result is a symbol that it binds.
struct Custom : Nested {
  static constexpr std::string_view kName = "custom";
  std::shared_ptr<const CustomOp> op;
  std::shared_ptr<const CustomCall> call;  // It has all but the tensors and the stream.
  std::vector<DType> dtypes;
};

using Op =
    std::variant<Constant, Extents, ReadExtents, Iota, Random, Elementwise, Cast, Dequantize,
                 Reshape, Transpose, Slice, Expand, Concat, Pad, DepthToSpace, Gather, Scatter,
                 Conv, Pool, AdaptivePool, Resize, SamplePoints, MatMul, Attention, Inverse,
                 LinearAlgebra, Fourier, Reduce, Scan, Softmax, BestClass, LayerNorm, TopK, Search,
                 Nms, MatrixNms, RegionPool, If, While, Recur, Custom>;

// Null for any primitive but control flow and Custom.
const Nested* NestedOf(const Op& op);

// The primitive's name, or an elementwise one's function.
std::string_view NameOf(const Op& op);

}  // namespace skiff::ir
