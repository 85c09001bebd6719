// All that the back end asks of OpenCL. Its bindings are slow to compile, and stay behind this.
// Every failure is an Error.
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
};

// One device's context and programs, which the whole process shares and never destroys.
class Device {
 public:
  // GPUs are numbered first.
  static Device& Open(int number);

  // About how many work items keep it busy.
  int64_t capacity() const;
  // Of one buffer.
  size_t most_bytes() const;

  // Compiles the programs that the precision needs, or finds them in the cache.
  void Prepare(bool half, const std::string& cache_folder);
  // With a copy of `contents`, unless that is null.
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
  int at = 0;  // Its arguments' place in the table.
  // A product's. Without a buffer of their own, its weights are in the arena.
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
  // Finish, after a failure that is already being reported.
  void Drain() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace skiff::opencl
