// Detects the CPU's instruction sets and the size of its cache.
#include "backends/cpu/host.h"

#include <cpuinfo.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/check.h"

namespace skiff::cpu {
namespace {

struct Isa {
  std::string_view name;
  bool is_present;
  kernels::Table (*make_table)(kernels::Features);
  kernels::Features features;
};

#ifdef __x86_64__
// This reads CPUID, because only recent compilers know AVX-VNNI by name.
bool HasAvxVnni() {
  std::array<unsigned, 4> r = {};
  return __get_cpuid_count(7, 1, r.data(), &r[1], &r[2], &r[3]) != 0 && (r[0] >> 4 & 1) != 0;
}

// Linux saves the tiles only for a process that has asked, and it may refuse.
bool AskForAmx() {
  constexpr unsigned kTilesInt8AndBf16 = 1U << 24 | 1U << 25 | 1U << 22;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  std::array<unsigned, 4> r = {};
  return __get_cpuid_count(7, 0, r.data(), &r[1], &r[2], &r[3]) != 0 &&
         (r[3] & kTilesInt8AndBf16) == kTilesInt8AndBf16 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

// Lists the instruction sets from the narrowest to the widest. `cap` is the value of SKIFF_ISA.
std::vector<Isa> InstructionSets(std::string_view cap) {
  // The compiler's test needs nothing from /proc or /sys, which a sandbox may hide.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  const bool amd = __builtin_cpu_is("amd") != 0;
  const bool bf16 = avx512 && __builtin_cpu_supports("avx512bf16");
  using enum kernels::Features::Tiles;
  const auto widest = [&](kernels::Features::Tiles tiles) {
    return kernels::Features{.dot_product = __builtin_cpu_supports("avx512vnni") != 0,
                             .separate_adders = amd && tiles == kNone,
                             .bf16_dot_product = amd && bf16 && tiles == kNone,
                             .tiles = tiles};
  };
  return {{"baseline", true, kernels::baseline::MakeTable},
          {"sse4", __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt"),
           kernels::sse4::MakeTable},
          {"avx2", avx2, kernels::avx2::MakeTable, {.separate_adders = amd}},
          {"avx2-vnni",
           avx2 && HasAvxVnni(),
           kernels::avx2::MakeTable,
           {.dot_product = true, .separate_adders = amd}},
          {"avx512", avx512, kernels::avx512::MakeTable, widest(kNone)},
          {"amx-emulated", bf16 && cap == "amx-emulated", kernels::avx512::MakeTable,
           widest(kEmulated)},
          {"amx", bf16 && (cap.empty() || cap == "amx") && AskForAmx(), kernels::avx512::MakeTable,
           widest(kHardware)}};
}
#else
std::vector<Isa> InstructionSets(std::string_view) {
  return {{"neon", true, kernels::neon::MakeTable},
          {"neon-dot",
           (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
           kernels::neon::MakeTable,
           {.dot_product = true, .bf16_dot_product = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0}}};
}
#endif

Isa ChooseIsa() {
  const char* variable = std::getenv("SKIFF_ISA");
  const std::string_view cap = variable != nullptr ? variable : "";
  std::vector<Isa> sets = InstructionSets(cap);
  if (!cap.empty()) {
    const auto capped = std::ranges::find(sets, cap, &Isa::name);
    std::string names;
    for (const Isa& isa : sets) names += Format(" {}", isa.name);
    Check(capped != sets.end(), "SKIFF_ISA is '{}', but must be one of{}", cap, names);
    sets.erase(capped + 1, sets.end());
  }
  std::erase_if(sets, [](const Isa& isa) { return !isa.is_present; });
  return sets.back();
}

int64_t CacheBytes() {
  constexpr int64_t kSmallest = 256 << 10;
  constexpr int64_t kLargest = 2 << 20;
  if (!cpuinfo_initialize() || cpuinfo_get_l2_caches_count() == 0) return kSmallest;
  return std::clamp<int64_t>(cpuinfo_get_l2_cache(0)->size, kSmallest, kLargest);
}

}  // namespace

const Host& ThisHost() {
  static const Host host = [] {
    const Isa isa = ChooseIsa();
    return Host{isa.name, isa.make_table(isa.features), CacheBytes()};
  }();
  return host;
}

}  // namespace skiff::cpu
