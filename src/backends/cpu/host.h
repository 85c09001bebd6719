// What the back end knows about the CPU that the process runs on: its kernels and its cache.
#pragma once

#include <cstdint>
#include <string_view>

#include "backends/cpu/kernels/table.h"

namespace skiff::cpu {

struct Host {
  std::string_view isa;  // The name that SKIFF_ISA has for the kernels' instruction set.
  kernels::Table kernels;
  int64_t cache_bytes;  // The size of one core's L2 cache.
};

// The host has the widest kernels that the CPU supports and the environment variable SKIFF_ISA
// allows.
const Host& ThisHost();
inline const kernels::Table& Kernels() { return ThisHost().kernels; }

}  // namespace skiff::cpu
