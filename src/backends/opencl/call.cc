// Lays out constants, scratch memory and the kernels' arguments.
#include "backends/opencl/call.h"

#include <algorithm>
#include <array>
#include <bit>

namespace skiff::opencl {
namespace {

static_assert(kMaxAxes == ir::kMaxRank);

constexpr int64_t kScratchAlignment = 256;

// Appends data at the next multiple of a quad's size, and returns that offset.
int64_t AppendAligned(std::vector<std::byte>& to, const void* data, size_t bytes) {
  const int64_t offset = RoundUp(std::ssize(to), 4 * sizeof(float));
  to.resize(offset + bytes);
  std::copy_n(static_cast<const std::byte*>(data), bytes, to.begin() + offset);
  return offset;
}

}  // namespace

Region* Constants::Add(const Tensor& tensor) {
  return &regions_.emplace_back(
      Region{kInConstants, AppendAligned(bytes_, tensor.raw(), tensor.bytes())});
}

void Constants::Upload(const Device& device) {
  buffer_ = device.Allocate(bytes_.size(), bytes_.data());
  bytes_ = std::vector<std::byte>();
}

Call::Call(Recording& recording, const Device& device, const ir::Bindings& bindings, int task)
    : capacity(device.capacity()),
      bind(bindings),
      recording_(recording),
      task_(task),
      scratch_end_(recording.fault_offset + static_cast<int64_t>(sizeof(Fault))) {
  recording_.arena_bytes = std::max(recording_.arena_bytes, scratch_end_);
}

Operand Call::Scratch(DType dtype, const Sizes& shape) {
  Operand scratch = gpu::Dense(nullptr, dtype, shape);
  scratch.offset = RoundUp(scratch_end_, kScratchAlignment);
  scratch_end_ = scratch.offset + BytesOf(dtype, shape);
  recording_.arena_bytes = std::max(recording_.arena_bytes, scratch_end_);
  return scratch;
}

Operand Call::Table(DType dtype, const Sizes& shape, const void* elements) {
  static Region table = {kInTable};
  Operand copy = gpu::Dense(&table, dtype, shape);
  copy.offset = Append(elements, BytesOf(dtype, shape));
  return copy;
}

FaultSink Call::Sink() {
  recording_.may_fault = true;
  return {{kInArena, static_cast<unsigned>(recording_.fault_offset)}, task_ + 1};
}

int Call::Append(const void* data, size_t bytes) {
  Check(recording_.table.size() + bytes < INT32_MAX / 2, "its tables are too large for OpenCL");
  return static_cast<int>(AppendAligned(recording_.table, data, bytes));
}

Divisor DivisorOf(int64_t divisor) {
  const uint64_t value = std::max<int64_t>(divisor, 1);
  const unsigned shift = std::bit_width(value - 1);
  return {static_cast<int>(value),
          static_cast<unsigned>((((uint64_t{1} << shift) - value) << 32) / value + 1), shift};
}

Address AddressOf(const Operand& x) {
  const Region region = x.data != nullptr ? *static_cast<const Region*>(x.data) : Region{kInArena};
  return {region.space, static_cast<unsigned>(region.offset + x.offset)};
}

bool IsAligned(const Operand& x, std::span<const int64_t> strides) {
  return AddressOf(x).offset % (4 * SizeOf(x.dtype)) == 0 &&
         std::ranges::all_of(strides, [](int64_t stride) { return stride % 4 == 0; });
}

std::optional<Matrix> AsMatrix(const Operand& x, int column_axis) {
  const std::optional<int64_t> column_stride = StrideOf(x, column_axis, x.rank());
  gpu::PerAxis<gpu::Run> rows = RunsOf(x, 0, column_axis);
  if (!column_stride || rows.size() > 2) return {};
  rows.PadTo(2);
  const int64_t columns = Volume(std::span(x.shape).subspan(column_axis));
  return Matrix{
      AddressOf(x),
      DivisorOf(rows[0].extent),
      static_cast<int>(rows[1].stride),
      static_cast<int>(rows[0].stride),
      static_cast<int>(*column_stride),
      x.half(),
      column_stride == 1 && IsAligned(x, std::array{rows[0].stride, rows[1].stride, columns})};
}

Image AsImage(const Operand& x) {
  const int n = x.rank() - 4;
  return {AddressOf(x),
          static_cast<int>(x.shape[n + 1]),
          static_cast<int>(x.shape[n + 2]),
          static_cast<int>(x.strides[n]),
          static_cast<int>(x.strides[n + 1]),
          static_cast<int>(x.strides[n + 2]),
          x.half()};
}

Quads QuadsOf(int64_t rows, int64_t columns) {
  const int64_t in_row = CeilDiv(columns, 4);
  return {static_cast<int>(rows * in_row), DivisorOf(in_row), static_cast<int>(columns)};
}

Array ArrayOf(const Operand& x, const Sizes& strides) {
  Array array = {AddressOf(x), static_cast<int>(x.dtype)};
  std::ranges::copy(strides, array.strides);
  return array;
}

Space SpaceOf(const Sizes& shape, std::span<const Operand> arrays) {
  std::vector<const Operand*> operands;
  for (const Operand& array : arrays) operands.push_back(&array);
  const gpu::Loops loops = MergeLoops(shape, operands);
  Space space = {static_cast<int>(Volume(shape)), static_cast<int>(loops.extents.size())};
  std::ranges::transform(loops.extents, space.extents, DivisorOf);
  for (size_t i = 0; i < arrays.size(); ++i) space.arrays[i] = ArrayOf(arrays[i], loops.strides[i]);
  return space;
}

}  // namespace skiff::opencl
