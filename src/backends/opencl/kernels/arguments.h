// The kernels' arguments, read both as C++ and as OpenCL C. Every field has four bytes, so the two
// agree on the layout. Strides count elements.
//
// All of a partition's arguments lie in one table in device memory, which is written once for each
// new shape. Extents and epilogues are therefore data, and one compilation serves every model.
#ifdef __cplusplus
#pragma once
namespace skiff::opencl {
#endif

enum {
  kGroupSize = 128,
  kMaxAxes = 12,
  kMaxOps = 10,
  // A work item of the GEMM computes a tile of this size.
  kTileRows = 4,
  kTileColumns = 8,
};

enum { kInArena, kInConstants, kInTable };
struct Address {
  int space;
  unsigned int offset;  // In bytes.
};

// Divides numbers below 2^31 by a multiplication and a shift, since GPUs have no instruction for
// it.
struct Divisor {
  int value;
  unsigned int multiplier;
  unsigned int shift;
};

// ---- Kernels on floats, which move quads: four adjacent columns or channels

// Row r starts at r / inner * outer_stride + r % inner * inner_stride.
struct Matrix {
  struct Address start;
  struct Divisor inner;
  int outer_stride;
  int inner_stride;
  int column_stride;
  int is_half;
  int is_aligned;  // Each quad is whole, and moves as one vector.
};

// One function of an epilogue. Its other operand, if it has one, is `scalar` or `operand`.
enum { kNoOperand, kScalarOperand, kMatrixOperand };
struct EncodedOp {
  int fn;
  float alpha;
  float beta;
  int operand_kind;
  float scalar;
  int operand_first;
  struct Matrix operand;
};

// What a kernel does with its results while they are in registers.
struct EpilogueArgs {
  struct Matrix out;
  int op_count;
  struct EncodedOp ops[kMaxOps];
};

// A matrix's quads, row after row.
struct Quads {
  int count;
  struct Divisor in_row;
  int columns;
};

struct MapArgs {
  struct Quads quads;
  struct Matrix in;
  struct EpilogueArgs epilogue;
};

// An image is [N, height, width, channels], and its quads are aligned.
struct Image {
  struct Address start;
  int height;
  int width;
  int image_stride;
  int y_stride;
  int x_stride;
  int is_half;
};

struct WindowAxis {
  struct Divisor output;
  int size;
  int stride;
  int dilation;
  int pad;
};

// The weights are [group, tap, 4 * depth_quads, kTileColumns * column_tiles], of the image's type.
struct GemmArgs {
  struct Image in;
  struct WindowAxis y;
  struct WindowAxis x;
  unsigned int weights_offset;
  int depth_quads;
  int rows;  // This and `columns` count one group's.
  int columns;
  int column_tiles;
  // Tiles are numbered across a panel of columns, then down it, then by panel, then by group.
  struct Divisor panel_width;
  struct Divisor row_tiles;
  struct Divisor panels;
  int tiles;
  int split_shift;  // Split-K: 1 << split_shift work items share a tile.
  // These lead from one group to the next. A convolution's groups lie side by side in the result's
  // columns, and those of a batched matrix product follow each other in its rows.
  int group_input_stride;
  int group_row_stride;
  int group_column_stride;
  struct EpilogueArgs epilogue;
};

// A work item has one quad of four adjacent cells. The weights are floats, as [tap, quad].
struct DepthwiseArgs {
  struct Image in;
  struct WindowAxis y;
  struct WindowAxis x;
  struct Address weights;
  struct Quads quads;
  struct Divisor x_tiles;
  struct EpilogueArgs epilogue;
};

// A reference::AxisTaps in device memory.
struct AxisTable {
  struct Divisor output;
  struct Address starts;
  struct Address taps;
};

struct SampleArgs {
  struct Image in;
  struct AxisTable y;
  struct AxisTable x;
  int takes_maximum;
  int takes_average;
  struct Quads quads;
  struct Matrix out;
};

// ---- Kernels on single elements of any type

struct Array {
  struct Address start;
  int type;
  int strides[kMaxAxes];
};

// The index space of a kernel with a work item for each element. Its innermost axis comes first.
struct Space {
  int size;
  int rank;
  struct Divisor extents[kMaxAxes];
  struct Array arrays[4];  // The result, and then the operands.
};

// What a kernel found wrong with its data.
struct Fault {
  int task;    // It counts from 1, and is 0 while all is well.
  int extent;  // It is negative for a division by zero.
  unsigned int index_low;
  unsigned int index_high;
};

struct FaultSink {
  struct Address fault;
  int task;
};

struct FunctionArgs {
  struct Space space;
  int fn;
  int arity;
  float alpha;
  float beta;
  struct FaultSink sink;
};

struct GatherArgs {
  struct Space space;
  int extent;
  int stride;
  struct FaultSink sink;
};

// The arrays of ir::SamplePoints keep their axes in the primitive's order.
enum { kMostLevels = 6 };
struct PointsLevel {
  struct Array arrays[4];  // These are the images, y, x and the weights.
  int height;
  int width;
  int points;
};

struct SamplePointsArgs {
  int size;
  struct Divisor extents[4];  // These are the result's.
  struct Array out;
  int level_count;
  struct PointsLevel levels[kMostLevels];
};

enum { kPadConstant, kPadReflect, kPadReplicate, kPadCircular };
struct PadArgs {
  struct Space space;  // No axes are merged. Its second operand is the constant.
  int mode;
  int before[kMaxAxes];
  int input_extents[kMaxAxes];
};

enum { kSum, kMean, kProduct, kMax, kMin };
// A "line" is the `extent` elements along the axis that a kernel works on. The space has a point
// for each line.
struct ReductionArgs {
  struct Space space;
  int extent;
  int in_stride;
  int out_stride;
  int kind;
  float number;    // It is a mean's divisor, or LayerNorm's epsilon.
  int team_shift;  // A team of 1 << team_shift work items of a group shares a line.
  // This many groups share each line. Their results lie out_stride apart, for another round to
  // combine.
  int parts;
};

// The space has a point for each line, in the values, the input and the indices.
struct TopKArgs {
  struct Space space;
  int extent;
  int in_stride;
  int values_stride;
  int indices_stride;
  int kind;
  int k;
};

#ifdef __cplusplus
}  // namespace skiff::opencl
#endif
