// The kernels' arguments and launchers. Offsets and strides count elements and fit 32 bits.
//
// Each kernel may start while the previous one still runs (programmatic dependent launch). Until it
// has waited for that one, it reads only constants.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "backends/cuda/kernels/queue.h"
#include "ir/function.h"
#include "skiff/tensor.h"

namespace skiff::cuda {

// Divides numbers below 2^31 by a multiplication and a shift.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t divisor)
      : value(std::max(static_cast<int>(divisor), 1)),
        shift(std::bit_width(static_cast<uint32_t>(value - 1))),
        multiplier((((uint64_t{1} << shift) - value) << 32) / value + 1) {}

  int value = 1;
  uint32_t shift = 0;
  uint32_t multiplier = 1;
};

// A thread of the float kernels handles this many adjacent columns: 16 bytes of halves.
inline constexpr int kVectorSize = 8;

// A matrix of floats or halves. Row r starts at
//
//   r / inner * outer_stride + r % inner * inner_stride
//
// Two strides are enough for a slice of a concatenation, and for an operand with a row for each
// image.
struct Matrix {
  void* data = nullptr;
  Divisor inner;
  int outer_stride = 0;
  int inner_stride = 0;
  int column_stride = 0;
  bool half = false;
  bool aligned = false;  // Whole groups of kVectorSize columns can move as vectors.
};

// What a float kernel does with its results: x * scale + bias, then `ops`, then the store to `out`.
struct EpilogueArgs {
  enum class Kind : uint8_t {
    kAffine,  // a * x + b
    kClamp,
    kHardSigmoid,
    kHardSwish,
    kLeakyRelu,
    kSigmoid,
    kSwish,
    kGelu,
    kAddResidual,
    kAdd,  // a * x + b * operand
    kMultiply,
  };
  struct Op {
    Kind kind = Kind::kAffine;
    uint8_t operand = 0;
    float a = 0;
    float b = 0;
  };
  static constexpr int kMaxOps = 6;
  static constexpr int kMaxOperands = 3;

  // These two are constants with an element for each column, aligned and padded to kVectorSize.
  const float* scale = nullptr;
  const float* bias = nullptr;
  Matrix out;
  // An addend that is aligned, so that it can be fetched early. Only GEMMs take one, of their
  // weights' type, and they take no `scale`.
  Matrix residual;
  int op_count = 0;
  Op ops[kMaxOps];
  Matrix operands[kMaxOperands];
};

// [N, height, width, channels] of floats or halves.
struct Image {
  const void* data = nullptr;
  int height = 1;
  int width = 1;
  int image_stride = 0;
  int y_stride = 0;
  int x_stride = 0;
  int channel_stride = 0;
  bool half = false;
  bool aligned = false;  // Each cell's channels are whole vectors of 16 bytes.
  // Each cell's channels start such a vector, but they may fill only a part of their last one.
  bool cells_aligned = false;
};

struct WindowAxis {
  Divisor size;
  Divisor output;
  int stride = 1;
  int dilation = 1;
  int pad = 0;
};

// ---- gemm.cu: convolutions and matrix products, as one implicit GEMM

// The K axis ("depth") is consumed in chunks, each of which is one 128-byte row of shared memory.
inline constexpr int kChunkBytes = 128;

// A subtile is the columns of a tile whose sums, in each row, four adjacent threads hold.
inline constexpr int kSubtileColumns = 4 * kVectorSize;

// Weights as the GEMM kernels read them: [group][chunk][plane][column][128 swizzled bytes]. Halves
// have one plane; floats have two, of the high and the low TF32 parts. On Turing the first holds
// whole floats, and the second is unused.
struct PackedShape {
  int groups = 1;
  int columns = 0;
  int depth = 0;
  bool half = false;

  constexpr int chunks() const { return (depth * (half ? 2 : 4) + kChunkBytes - 1) / kChunkBytes; }
  constexpr int padded_columns() const {
    return (columns + kSubtileColumns - 1) / kSubtileColumns * kSubtileColumns;
  }
  constexpr size_t group_bytes() const {
    return size_t{kChunkBytes} * chunks() * (half ? 1 : 2) * padded_columns();
  }
};

// Packs weights into that form. Index k of the K axis is channel k % channels of tap k / channels.
struct PackWeights {
  const void* source = nullptr;
  bool source_half = false;
  int group_stride = 0;
  int column_stride = 0;
  int tap_stride = 0;
  int channel_stride = 0;
  Divisor channels;
  PackedShape shape;
  void* packed = nullptr;
};
void Launch(const Queue& queue, const PackWeights& args);

// Keeps the next kernel from starting until those before have ended.
struct Fence {};
void Launch(const Queue& queue, Fence);

struct Tiling {
  int rows = 0;
  int columns = 0;
  int splits = 1;         // Split-K: 1, 2, 4 or 8 blocks of a cluster share a tile.
  bool uses_tma = false;  // The tile runs in gemm_tma.cu, not in gemm.cu.
};

struct GemmArgs {
  Image in;  // Unless it is aligned and of the weights' type, it is read element by element.
  WindowAxis y;
  WindowAxis x;
  Divisor channels;  // This and `rows` count one group's.
  int rows = 0;
  const void* weights = nullptr;
  PackedShape shape;
  // These lead from one group to the next. A convolution's groups lie side by side in the result's
  // columns, and those of a batched matrix product follow each other in its rows.
  int group_input_stride = 0;
  int group_row_stride = 0;
  int group_column_stride = 0;
  EpilogueArgs epilogue;

  constexpr bool gathers() const { return !in.aligned || in.half != shape.half; }
};
// The tiling must be one of those that tiling.cc lists.
void Launch(const Queue& queue, const GemmArgs& args, const Tiling& tiling);

// ---- gemm_tma.cu

// Whether the device has TMA, and a tensor map can describe the input.
bool CanUseTma(const Queue& queue, const GemmArgs& args);
void LaunchTmaGemm(const Queue& queue, const GemmArgs& args, const Tiling& tiling);

// ---- gemm_patch.cu and gemm_thin.cu

// Each launches the GEMM, and returns true, if it is one that its kernel is the fastest for.
bool TryLaunchPatchGemm(const Queue& queue, const GemmArgs& args);
bool TryLaunchThinGemm(const Queue& queue, const GemmArgs& args);

// ---- first_layer.cu

// A convolution of halves with at most kFirstChannels channels, an even stride along x, and no
// dilation. Its weights are padded to that many channels and to an even width.
inline constexpr int kFirstChannels = 4;
void LaunchFirstLayer(const Queue& queue, const GemmArgs& args);

// ---- windows.cu

struct Depthwise {
  Image in;
  WindowAxis y;
  WindowAxis x;
  int images = 0;
  int channels = 0;
  const float* weights = nullptr;   // They are [tap][channel, padded to kVectorSize].
  bool has_finite_weights = false;  // If so, the padding adds nothing, and may be skipped.
  EpilogueArgs epilogue;
};
void Launch(const Queue& queue, const Depthwise& args);
// Launches the kernel of depthwise.cu, and returns true, if the layer suits it.
bool TryLaunchWalk(const Queue& queue, const Depthwise& args);

// A reference::AxisTaps in device memory.
struct SampleAxis {
  const int* starts = nullptr;
  const int2* taps = nullptr;
  Divisor output;
};

// A pool or a resize, as gpu::Sampler describes it.
struct Sample {
  Image in;
  SampleAxis y;
  SampleAxis x;
  int cells = 0;
  int channels = 0;
  bool max = false;
  bool average = false;
  EpilogueArgs epilogue;
};
void Launch(const Queue& queue, const Sample& args);

// ---- attention.cu

inline constexpr int kMaxHeadWidth = 128;

struct AttentionArgs {
  // Each is [batch, head, position, width], held as [N, height, width, channels]. q, k and v have
  // the same type, which on Turing must be half.
  Image q;
  Image k;
  Image v;
  Image bias;  // It holds floats, and is dense along the keys.
  int batch = 0;
  int key_width = 0;
  int value_width = 0;
  float scale = 1;
  EpilogueArgs epilogue;  // Its matrix is [batch * query, head * value_width].
};
void Launch(const Queue& queue, const AttentionArgs& args);

// ---- elementwise.cu

// Loads a matrix, and runs an epilogue on it.
struct Map {
  Matrix in;
  int rows = 0;
  int columns = 0;
  EpilogueArgs epilogue;
};
void Launch(const Queue& queue, const Map& args);

// A map that writes one part of a concatenation. It may also repeat its input's cells along y and
// x, as nearest-neighbour upsampling does; `width` is then the result's.
struct MapPart {
  Map map;
  Divisor width;
  Divisor y_repeats;
  Divisor x_repeats;
};
// The parts advance through their rows together, so that L2 sees whole lines. Written one after
// another, narrow parts would each read the lines back from memory.
void Launch(const Queue& queue, std::span<const MapPart> parts);

inline constexpr int kMaxAxes = 12;

// The index space of a kernel with a thread for each element. Its innermost axis comes first.
struct Space {
  int size = 0;
  int rank = 0;
  Divisor extents[kMaxAxes];
};

struct Array {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  int strides[kMaxAxes] = {};
};

// What a kernel found wrong with its data. It lies in host memory that the device can write.
struct Fault {
  enum class Kind : int { kNone, kIndexOutOfRange, kDivisionByZero, kBoxOutOfReach, kStopped };
  Kind kind = Kind::kNone;
  int step = 0;
  int64_t index = 0;
  int64_t extent = 0;
};
struct FaultSink {
  Fault* fault = nullptr;
  int step = 0;
};

// Applies any one function, on any type and with any strides.
struct Apply {
  Space space;
  ir::Fn fn{};
  float alpha = 0;
  float beta = 0;
  int arity = 0;
  Array in[3];
  Array out;
  FaultSink sink;
};
void Launch(const Queue& queue, const Apply& args);

// ---- movement.cu

// Copies elements, and converts them if the types differ.
struct Copy {
  Space space;
  Array in;  // If it has no data, the value copied is the element's own offset.
  Array out;
  bool vectors = false;  // The elements are 16 bytes, whatever the type.
};
void Launch(const Queue& queue, const Copy& args);

struct PadArgs {
  enum class Mode { kConstant, kReflect, kReplicate, kCircular };
  Space space;
  Array in;
  Array out;
  int before[kMaxAxes] = {};
  int extents[kMaxAxes] = {};  // These are the input's.
  Mode mode = Mode::kConstant;
  double value = 0;
};
void Launch(const Queue& queue, const PadArgs& args);

// out = in[index * stride], with all three arrays laid over the result's space.
struct GatherArgs {
  Space space;
  Array in;
  Array indices;
  Array out;
  int extent = 0;
  int stride = 0;
  bool vectors = false;  // It means the same as in Copy.
  FaultSink sink;
};
void Launch(const Queue& queue, const GatherArgs& args);

// ---- reductions.cu: work along one axis

// A "line" is the `extent` elements along that axis. `space` has a point for each line, and the
// arrays' strides lead to the line's start.
struct ReductionArgs {
  enum class Work { kReduce, kScan, kSoftmax, kTop1 };
  enum class Kind { kSum, kMean, kProduct, kMax, kMin };
  Work work = Work::kReduce;
  Kind kind = Kind::kSum;
  Space space;
  int extent = 0;
  Array in;
  Array out;
  Array indices;  // Only kTop1 writes it.
  int in_stride = 0;
  int out_stride = 0;
  bool backwards = false;
};
void Launch(const Queue& queue, const ReductionArgs& args);

// Row g * parts + p of the result is the sum of part p of the rows of group g, over `divisor`.
struct SumRows {
  Matrix in;
  int groups = 0;
  int rows = 0;  // Each group has this many.
  int parts = 1;
  int columns = 0;
  float divisor = 1;
  EpilogueArgs epilogue;
};
void Launch(const Queue& queue, const SumRows& args);

struct LayerNormArgs {
  Matrix in;
  int rows = 0;
  int columns = 0;
  float epsilon = 0;
  EpilogueArgs epilogue;
};
void Launch(const Queue& queue, const LayerNormArgs& args);

// ---- nms.cu

// The arguments of ir::Nms, on dense floats. A limit that is absent is INT_MAX here, not negative.
struct NmsArgs {
  const float* boxes = nullptr;
  const float* scores = nullptr;
  int images = 0;
  int classes = 0;
  int count = 0;
  int background = -1;
  int candidates = 0;
  int keep = 0;
  float score_threshold = 0;
  float overlap_threshold = 0;
  float eta = 1;
  float extra = 0;           // It is added to the boxes' widths and heights.
  int key_capacity = 0;      // It is `count`, rounded up to a power of two.
  uint64_t* keys = nullptr;  // Scratch memory, as [image][class][key_capacity].
  int* survivors = nullptr;  // This and `chosen` are scratch counts, as [image][class].
  int* chosen = nullptr;
  int bound = 0;
  float* rows = nullptr;
  int* indices = nullptr;
  int* counts = nullptr;
};
void Launch(const Queue& queue, const NmsArgs& args);

}  // namespace skiff::cuda
