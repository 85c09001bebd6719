// What is the same on every system: CPUID, and what cpuinfo knows.
#include "base/os/cpu.h"

#include <cpuinfo.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <initializer_list>
#include <span>

#include "base/os/threads.h"

namespace skiff::os {

#ifdef __x86_64__
namespace {

struct Registers {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
};

// A leaf that the processor lacks reads as zeros.
Registers Cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers r;
  __get_cpuid_count(leaf, subleaf, &r.a, &r.b, &r.c, &r.d);
  return r;
}

bool HasBits(unsigned word, std::initializer_list<int> bits) {
  return std::ranges::all_of(bits, [word](int bit) { return (word >> bit & 1) != 0; });
}

// Returns the low half of XCR0, which has a bit for each kind of register that the system saves.
unsigned SavedRegisters() {
  unsigned low = 0;
  unsigned high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

}  // namespace

// The bits are those of CPUID in volume 2 of Intel's manual. __builtin_cpu_supports would need a
// run-time library that Windows lacks.
CpuFeatures DetectCpuFeatures() {
  const Registers basic = Cpuid(1);
  const Registers extended = Cpuid(7);
  const Registers newest = extended.a >= 1 ? Cpuid(7, 1) : Registers();
  const unsigned saved = HasBits(basic.c, {27}) ? SavedRegisters() : 0;
  const bool avx2 =
      HasBits(saved, {1, 2}) && HasBits(basic.c, {12, 28}) && HasBits(extended.b, {5, 8});
  const bool avx512 = avx2 && HasBits(saved, {5, 6, 7}) && HasBits(extended.b, {16, 17, 30, 31});
  return {.is_amd = Cpuid(0).b == signature_AMD_ebx,
          .sse4 = HasBits(basic.c, {20, 23}),
          .avx2 = avx2,
          .avx_vnni = avx2 && HasBits(newest.a, {4}),
          .avx512 = avx512,
          .avx512_vnni = avx512 && HasBits(extended.c, {11}),
          .avx512_bf16 = avx512 && HasBits(newest.a, {5}),
          .amx = HasBits(saved, {17, 18}) && HasBits(extended.d, {22, 24, 25})};
}
#endif

int64_t Level2CacheBytes() {
  if (!cpuinfo_initialize() || cpuinfo_get_l2_caches_count() == 0) return 0;
  return cpuinfo_get_l2_cache(0)->size;
}

// cpuinfo lists an ARM processor's cores from the fastest kind to the slowest.
std::vector<Core> UsableCores() {
  if (!cpuinfo_initialize()) return {};
  const std::vector<int> allowed = AllowedCores();
  std::vector<Core> cores;
  const cpuinfo_core* previous = cpuinfo_get_processor(0)->core;
  int tier = 0;
  for (const cpuinfo_processor& processor :
       std::span(cpuinfo_get_processors(), cpuinfo_get_processors_count())) {
    const cpuinfo_core* core = processor.core;
    if (core->uarch != previous->uarch || core->frequency != previous->frequency) ++tier;
    previous = core;
    const int id = IdOf(processor);
    if (std::ranges::count(allowed, id) > 0) cores.push_back({id, tier});
  }
  return cores;
}

}  // namespace skiff::os
