// All that the back end asks of OpenCL. The C++ bindings are slow to compile, so only device.cc
// includes them. Every failure is an Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace cl {
class Buffer;
}

namespace skiff::opencl {

using Buffer = std::shared_ptr<const cl::Buffer>;

enum class Kernel {
  kGemm,
  kHalfGemm,
  kMap,
  kDepthwise,
  kSample,
  kCopy,
  kGather,
  kPad,
  kApply,
  kReduce,
  kSoftmax,
  kLayerNorm,
  kTop1,
  kTopK,
  kSamplePoints,
};

// One device's context and programs, which the whole process shares and never destroys.
class Device {
 public:
  // Returns the device with this number. GPUs are numbered before other devices.
  static Device& Open(int number);

  // Returns about how many work items keep the device busy: two work groups for each compute unit.
  int64_t capacity() const;
  // Returns the size of the largest buffer that it can allocate.
  size_t most_bytes() const;

  // Compiles the programs that the precision needs, or finds them in the cache.
  void Prepare(bool half, const std::string& cache_folder);
  // The buffer starts as a copy of `contents`, unless that is null.
  Buffer Allocate(size_t bytes, const void* contents = nullptr) const;

 private:
  friend class Queue;
  struct State;

  explicit Device(int number);

  std::unique_ptr<State> state_;
};

struct Launch {
  Kernel kernel;
  int64_t groups = 0;
  int at = 0;  // The offset of its arguments in the table.
  // Only a GEMM has these two. If `weights` is null, its weights are in the arena.
  const cl::Buffer* weights = nullptr;
  size_t local_bytes = 0;
};

struct Memory {
  const cl::Buffer& arena;
  const cl::Buffer& constants;
  const cl::Buffer& table;
};

// One session's commands, which run in order. Host memory that they name must last until Finish.
class Queue {
 public:
  explicit Queue(const Device& device);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  void Write(const cl::Buffer& buffer, size_t offset, size_t bytes, const void* from);
  void Read(const cl::Buffer& buffer, size_t offset, size_t bytes, void* to);
  void Run(std::span<const Launch> launches, const Memory& memory);
  // Runs them at once, and returns the device's time in seconds.
  double Time(std::span<const Launch> launches, const Memory& memory);
  void Finish();
  // Waits as Finish does, but never throws. It is for when a failure is already being reported.
  void Drain() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace skiff::opencl
