// A step is one operation of the layout, compiled: a function that records its kernels' launches
// for the extents of a run. It is called again only for a new shape.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/operand.h"
#include "backends/opencl/device.h"
#include "backends/opencl/kernels/arguments.h"
#include "ir/graph.h"

namespace skiff::opencl {

using gpu::Operand;
using gpu::Sizes;

// What an Operand's data points to, unless it is null for the arena.
struct Region {
  int space = kInConstants;
  int64_t offset = 0;
};

// A partition's constants, which all its sessions share. Only packed weights have buffers of their
// own; the rest go into one.
class Constants {
 public:
  Region* Add(const Tensor& tensor);
  // After the last Add.
  void Upload(const Device& device);
  const cl::Buffer& buffer() const { return *buffer_; }

 private:
  std::deque<Region> regions_;
  std::vector<std::byte> bytes_;
  Buffer buffer_;
};

// All that a partition does for one shape.
struct Recording {
  std::vector<std::byte> table;
  std::vector<Launch> launches;
  int64_t fault_offset = 0;  // In the arena, after the tensors and before the scratch memory.
  bool may_fault = false;
  int64_t arena_bytes = 0;
};

// What a step has to work with.
class Call {
 public:
  Call(Recording& recording, const Device& device, const ir::Bindings& bindings, int task);

  // Dense, and valid until the step ends.
  Operand Scratch(DType dtype, const Sizes& shape);
  // A copy in device memory of something that depends on the extents alone.
  Operand Table(DType dtype, const Sizes& shape, const void* elements);
  FaultSink Sink();

  // Of at least `items` work items, unless there are none.
  template <typename Args>
  void Run(Launch launch, int64_t items, const Args& args) {
    if (items == 0) return;
    launch.groups = CeilDiv(items, kGroupSize);
    launch.at = Append(&args, sizeof(args));
    recording_.launches.push_back(launch);
  }

  const int64_t capacity;  // The device's.
  const ir::Bindings& bind;
  std::vector<Operand> in;
  std::vector<Operand> out;

 private:
  int Append(const void* data, size_t bytes);

  Recording& recording_;
  int task_;
  int64_t scratch_end_;
};

struct Compiler {
  const Device& device;
  bool half = false;
  Constants& constants;
};

struct Step {
  std::function<void(Call&)> record;
  bool owns_weights = false;  // As in Schedule::Add.
  std::string_view kernel;    // For listings, if the primitive's name does not say it.
};

// ---- Operands as the kernels take them

Divisor DivisorOf(int64_t divisor);
Address AddressOf(const Operand& x);
// Whether `x` starts at a whole quad, and so does each multiple of the strides.
bool IsAligned(const Operand& x, std::span<const int64_t> strides);
// With the axes from `column_axis` on as columns, if the strides allow.
std::optional<Matrix> AsMatrix(const Operand& x, int column_axis);
// Of the last four axes.
Image AsImage(const Operand& x);
Quads QuadsOf(int64_t rows, int64_t columns);
Array ArrayOf(const Operand& x, const Sizes& strides);
// The result and then up to three operands, which broadcast to `shape`.
Space SpaceOf(const Sizes& shape, std::span<const Operand> arrays);

}  // namespace skiff::opencl
