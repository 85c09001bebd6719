// The choice of device, precision and threads, which is made when a model loads.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "skiff/export.h"

namespace skiff {

// Asking for a device that is missing throws. kReference is the naive code that the others are
// tested against.
enum class Device { kCpu, kCuda, kOpenCl, kNpu, kReference };

// kHalf promises at least fp16's accuracy. kBf16 promises only bf16's, and means kHalf wherever
// that is no slower. Inputs and outputs keep the model's types.
enum class Precision { kFp32, kHalf, kBf16 };

struct Place {
  Device device = Device::kCpu;
  Precision precision = Precision::kFp32;
};

// Where a run's threads go, on a processor with several kinds of core. kLittle is the slowest kind
// and kBig all the others; kFastest takes kinds from the top until each thread has a core. The
// caller's thread is bound only while it is inside a run.
enum class Cores { kAny, kBig, kLittle, kFastest };

struct CustomOp;

struct Options {
  Device device = Device::kCpu;
  Precision precision = Precision::kFp32;
  // Threads of each session, the caller's included. Zero, or more than AvailableThreads(), means
  // AvailableThreads().
  int threads = 0;
  // False skips the graph rewrites and keeps the device's fast kernels.
  bool optimize = true;
  // The number of the CUDA or OpenCL device. OpenCL lists GPUs before its other devices.
  int gpu = 0;
  // If not empty, this order of preference stands in for `device` and `precision`. Each step runs
  // on the first place that is present and takes it, except that an NPU comes first wherever it is
  // listed. The CPU takes the rest. It is an error if no place is present.
  std::vector<Place> places = {};
  // The cores that threads are bound to. The number of threads is cut to the number of those.
  Cores cores = Cores::kAny;
  // Where compiled OpenCL programs are kept. Empty means skiff/opencl in $XDG_CACHE_HOME or
  // ~/.cache.
  std::string cache_folder = {};
  // Loading throws if it passes one of these limits, in bytes of tensors and seconds of CPU time.
  // Each counts only what goes beyond an allowance that grows with the size of the model's files.
  // Zero means 2 GB and 6 seconds. They also apply whenever a run has to compile the model again.
  size_t memory_limit = 0;
  double time_limit = 0;
  // If set, the loading thread calls this about ten times a second, and throws if it returns true.
  std::function<bool()> should_stop = {};
  // The caller's own operators (custom_op.h). The first of each name counts.
  std::vector<std::shared_ptr<const CustomOp>> custom_ops = {};
  // Replaces the outputs with three: "score" and "class" are the largest element along the first
  // output's last axis and its index, with extent 1 there, and "classes" is that axis's extent. The
  // other scores then never leave the device, and a final softmax is not written out at all.
  bool best_class = false;
};

// The cores that CPU affinity and the container's quota leave to this process.
SKIFF_API int AvailableThreads();
// The number of CUDA devices. It is zero if there is no NVIDIA driver or no CUDA back end.
SKIFF_API int GpuCount();
// Whether its back end is installed and finds a device.
SKIFF_API bool HasDevice(Device device);

}  // namespace skiff
