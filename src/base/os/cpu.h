// The processor's instruction sets, kinds of core and caches.
#pragma once

#include <cstdint>
#include <vector>

struct cpuinfo_processor;

namespace skiff::os {

// A feature counts only if the system saves its registers.
struct CpuFeatures {
#ifdef __x86_64__
  bool is_amd = false;
  bool sse4 = false;  // SSE4.2 and POPCNT.
  bool avx2 = false;  // With FMA and BMI2.
  bool avx_vnni = false;
  bool avx512 = false;  // F, BW, DQ and VL.
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx = false;  // For int8 and bf16. It may be used only if RequestAmx agrees.
#else
  bool dot_product = false;
  bool i8mm = false;
  bool bf16 = false;
#endif
};

// This needs nothing from /proc or /sys, which a sandbox may hide.
CpuFeatures DetectCpuFeatures();

#ifdef __x86_64__
// Asks the system to save AMX's tiles for this process, which it may refuse.
bool RequestAmx();
#endif

// Returns zero if the size is unknown.
int64_t Level2CacheBytes();

struct Core {
  int id = 0;    // As AllowedCores and BindThread number it.
  int tier = 0;  // Cores of one kind share a tier, and the fastest have the lowest.
};

// Lists the cores that the calling thread may use, or none if they are unknown.
std::vector<Core> UsableCores();

// Returns Core::id for one of cpuinfo's processors.
int IdOf(const cpuinfo_processor& processor);

}  // namespace skiff::os
