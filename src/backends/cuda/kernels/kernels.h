// The kernels' arguments and launchers. Offsets and strides count elements and fit 32 bits.
//
// Each kernel may start while the previous one still runs (programmatic dependent launch). Until it
// has waited for that one, it reads only constants.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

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

// How memory holds floats: as float32 or float16 or, if there is a scale, as the int8 numbers of
// which they are the multiples. Those numbers lie in int8, or in float16, which holds them exactly.
struct Encoding {
  DType dtype = DType::kFloat32;
  float scale = 0;

  constexpr int bytes() const {
    return dtype == DType::kInt8 ? 1 : dtype == DType::kFloat16 ? 2 : 4;
  }
  constexpr float unit() const { return scale != 0 ? scale : 1; }  // What a stored 1 stands for.
  friend bool operator==(const Encoding&, const Encoding&) = default;
};

// A matrix of floats. Row r starts at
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
  Encoding type;
  bool aligned = false;  // Whole groups of kVectorSize columns can move as vectors.
};

// Gives round(clamp(x * factor, low, high)), which is within int8's range. A factor of 0 stands for
// no quantisation.
struct Quantization {
  float factor = 0;
  float low = INT8_MIN;
  float high = INT8_MAX;
};

// Gives x * scale + bias, with constants like those of EpilogueArgs. Either may be absent. A
// quantised model has this after an activation, to spread each channel over int8's range.
struct Rescale {
  const float* scale = nullptr;
  const float* bias = nullptr;

  constexpr explicit operator bool() const { return scale != nullptr || bias != nullptr; }
};

// Gives clamp(a * x + b, low, high). If the result's type has a scale, that is the number to round
// and store.
struct Tail {
  float a = 1;
  float b = -0.0F;
  float low = -INFINITY;
  float high = INFINITY;
};

// What a float kernel does with its results: x * scale + bias, then the residual if it comes first,
// `ops`, the tail, and the store to `out`. A small kernel's time grows with each branch that it
// takes and each line of this that it reads. So the common cases need no `ops`, and come first.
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
    kQuantize,
    kRescale,
    kStoreQuantized,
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
  int op_count = 0;
  bool is_residual_first = false;
  bool has_tail = false;
  Tail tail;
  Matrix out;
  // An addend that is aligned, so that it can be fetched early. Only GEMMs take one. If their
  // weights are float32 then so is the addend, and they take no `scale`; otherwise it is narrower.
  Matrix residual;
  // A residual that is upsampled as it is read has a line for each 2^y_bits of the result's, and a
  // cell for each 2^x_bits. Its `inner` is then the result's width.
  struct {
    uint8_t y_bits = 0;
    uint8_t x_bits = 0;

    constexpr explicit operator bool() const { return y_bits + x_bits > 0; }
  } upsampling;
  Op ops[kMaxOps];
  Rescale rescale;  // At most one of `ops` applies it.
  Matrix operands[kMaxOperands];
  // kStoreQuantized leaves the values as they are, but writes this copy of them.
  struct {
    Rescale rescale;
    Quantization quantization;
    Matrix out;
  } quantized;
};

// An epilogue in the form that kernels with no time to interpret one take:
//
//   y = activation(gain * (x * scale + bias + residual))
//   clamp((tail.a * y + tail.b) * rescale.scale + rescale_unit * rescale.bias, tail.low, tail.high)
struct FixedEpilogue {
  EpilogueArgs::Op activation;  // kAffine stands for none.
  Tail tail;
  float gain = 1;
  float rescale_unit = 1;
  Rescale rescale;
};
// Returns nothing if the epilogue does not have that form. The activation is a clamp, a hard swish,
// a swish or a GELU.
std::optional<FixedEpilogue> AsFixed(const EpilogueArgs& epilogue);

// [N, height, width, channels] of floats.
struct Image {
  const void* data = nullptr;
  int height = 1;
  int width = 1;
  int image_stride = 0;
  int y_stride = 0;
  int x_stride = 0;
  int channel_stride = 0;
  Encoding type;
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

// Weights as the GEMM kernels read them: [group][chunk][plane][column][128 swizzled bytes]. int8
// and halves have one plane; floats have two, of the high and the low TF32 parts. On Turing the
// first holds whole floats, and the second is unused.
struct PackedShape {
  int groups = 1;
  int columns = 0;
  int depth = 0;
  DType dtype = DType::kFloat32;

  constexpr int element_bytes() const { return Encoding{dtype}.bytes(); }
  constexpr int planes() const { return dtype == DType::kFloat32 ? 2 : 1; }
  constexpr int chunks() const { return (depth * element_bytes() + kChunkBytes - 1) / kChunkBytes; }
  constexpr int padded_columns() const {
    return (columns + kSubtileColumns - 1) / kSubtileColumns * kSubtileColumns;
  }
  constexpr size_t group_bytes() const {
    return size_t{kChunkBytes} * chunks() * planes() * padded_columns();
  }
};

// Packs weights into that form. Index k of the K axis is channel k % channels of tap k / channels.
struct PackWeights {
  const void* source = nullptr;
  DType source_dtype = DType::kFloat32;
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
  // Unless it is aligned and of the weights' type, it is read element by element, which int8
  // weights do not allow. The GEMM multiplies the stored numbers, so the epilogue must apply any
  // scale.
  Image in;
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

  constexpr bool gathers() const { return !in.aligned || in.type.dtype != shape.dtype; }
};
// The tiling must be one of those that tiling.cc lists.
void Launch(const Queue& queue, const GemmArgs& args, const Tiling& tiling);

// ---- gemm_tma.cu

// Whether the device has TMA, and a tensor map can describe the input, in rows of so many bytes.
bool CanUseTma(const Queue& queue, const GemmArgs& args, int row_bytes = kChunkBytes);
void LaunchTmaGemm(const Queue& queue, const GemmArgs& args, const Tiling& tiling);

// ---- gemm_patch.cu and gemm_thin.cu

// Each launches the GEMM, and returns true, if it is one that its kernel is the fastest for.
bool TryLaunchPatchGemm(const Queue& queue, const GemmArgs& args);
bool TryLaunchThinGemm(const Queue& queue, const GemmArgs& args);

// ---- gemm_staged.cu

// With fewer results than about this many for each multiprocessor, smaller tiles are faster.
inline constexpr int64_t kLeastStagedResults = 24 << 10;

// Launches one kernel for all of the GEMMs, and returns true, if they suit it and are large enough.
// They are a main one, perhaps with an addend before it and a follower after it. The addend's
// result must have no other reader than the main one, as it is not stored.
bool TryLaunchStagedGemms(const Queue& queue, std::span<const GemmArgs> gemms);

// ---- first_layer.cu and stem.cu

// A convolution of halves with at most kFirstChannels channels, an even stride along x, and no
// dilation. Its weights are padded to that many channels and to an even width.
inline constexpr int kFirstChannels = 4;
struct FirstLayer {
  Quantization quantization;  // It applies to each input.
  GemmArgs gemm;
};
void Launch(const Queue& queue, const FirstLayer& args);

// A first layer, whose own result is not stored, and a max pool of that.
struct Stem {
  FirstLayer layer;
  WindowAxis y;
  WindowAxis x;
  Matrix out;
};
bool TryLaunchStem(const Queue& queue, const Stem& stem);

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
  float scale = 0;  // It means the same as in Encoding.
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
