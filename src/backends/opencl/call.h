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

// An Operand's `data` points to one of these, or is null if the operand lies in the arena.
struct Region {
  int space = kInConstants;
  int64_t offset = 0;
};

// A partition's constants, which all its sessions share. Only packed weights have buffers of their
// own; the rest go into one.
class Constants {
 public:
  Region* Add(const Tensor& tensor);
  // Call this once, after the last Add.
  void Upload(const Device& device);
  const cl::Buffer& buffer() const { return *buffer_; }

 private:
  std::deque<Region> regions_;
  std::vector<std::byte> bytes_;
  Buffer buffer_;
};

// The launches and their arguments that run a partition for one shape.
struct Recording {
  std::vector<std::byte> table;
  std::vector<Launch> launches;
  // The Fault lies in the arena, between the tensors and the scratch memory.
  int64_t fault_offset = 0;
  bool may_fault = false;
  int64_t arena_bytes = 0;
};

// The operands and memory that a step is given when it records its launches.
class Call {
 public:
  Call(Recording& recording, const Device& device, const ir::Bindings& bindings, int task);

  // Returns a dense array that is valid until the step ends.
  Operand Scratch(DType dtype, const Sizes& shape);
  // Copies elements into the table. They must depend on the extents alone.
  Operand Table(DType dtype, const Sizes& shape, const void* elements);
  FaultSink Sink();

  // Records a launch of at least `items` work items, or nothing if `items` is 0.
  template <typename Args>
  void Run(Launch launch, int64_t items, const Args& args) {
    if (items == 0) return;
    launch.groups = CeilDiv(items, kGroupSize);
    launch.at = Append(&args, sizeof(args));
    recording_.launches.push_back(launch);
  }

  const int64_t capacity;  // It is Device::capacity().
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
  std::function<void(Call&)> launch;
  bool owns_weights = false;  // Schedule::Add explains it.
  std::string_view kernel;    // Listings show it, if the primitive's name does not say enough.
};

// ---- Operands as the kernels take them

Divisor DivisorOf(int64_t divisor);
Address AddressOf(const Operand& x);
// Whether the operand's address and each of `strides` are multiples of a quad.
bool IsAligned(const Operand& x, std::span<const int64_t> strides);
// Views `x` as a matrix whose columns are the axes from `column_axis` on, if the strides allow.
std::optional<Matrix> AsMatrix(const Operand& x, int column_axis);
// Views the last four axes of `x` as an image.
Image AsImage(const Operand& x);
Quads QuadsOf(int64_t rows, int64_t columns);
Array ArrayOf(const Operand& x, const Sizes& strides);
// `arrays` are the result and then up to three operands, which broadcast to `shape`.
Space SpaceOf(const Sizes& shape, std::span<const Operand> arrays);

}  // namespace skiff::opencl
