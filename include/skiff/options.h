#pragma once

#include "skiff/export.h"

namespace skiff {

// Asking for a device that is missing throws. kReference is the naive code that the others are
// tested against.
enum class Device { kCpu, kCuda, kOpenCl, kNpu, kReference };

// kHalf promises at least fp16's accuracy. Inputs and outputs keep the model's types.
enum class Precision { kFp32, kHalf };

struct Options {
  Device device = Device::kCpu;
  Precision precision = Precision::kFp32;
  // Threads of each session, the caller's included. Zero, or more than AvailableThreads(), means
  // AvailableThreads().
  int threads = 0;
  // False skips the graph rewrites and keeps the device's fast kernels.
  bool optimize = true;
  // Which card kCuda means.
  int gpu = 0;
};

// The cores that CPU affinity and the container's quota leave to this process.
SKIFF_API int AvailableThreads();
// Zero if there is no NVIDIA driver or no CUDA back end.
SKIFF_API int GpuCount();

}  // namespace skiff
