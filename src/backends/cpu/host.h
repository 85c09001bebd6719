// The CPU that the process runs on.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/table.h"

namespace skiff::cpu {

struct Host {
  kernels::Table kernels;
  int64_t cache_bytes;  // One core's second-level cache.
};

// With the widest kernels that the CPU has, or that the environment variable SKIFF_ISA allows.
const Host& ThisHost();
inline const kernels::Table& Kernels() { return ThisHost().kernels; }

}  // namespace skiff::cpu
