// Detects the CPU's instruction sets and the size of its cache.
#include "backends/cpu/host.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/check.h"
#include "base/os/cpu.h"

namespace skiff::cpu {
namespace {

struct Isa {
  std::string_view name;
  bool is_present;
  kernels::Table (*make_table)(kernels::Features);
  kernels::Features features;
};

#ifdef __x86_64__
// Lists the instruction sets from the narrowest to the widest. `cap` is the value of SKIFF_ISA.
std::vector<Isa> InstructionSets(std::string_view cap) {
  const os::CpuFeatures cpu = os::DetectCpuFeatures();
  const bool amd = cpu.is_amd;
  const bool bf16 = cpu.avx512_bf16;
  using enum kernels::Features::Tiles;
  const auto widest = [&](kernels::Features::Tiles tiles) {
    return kernels::Features{.dot_product = cpu.avx512_vnni,
                             .separate_adders = amd && tiles == kNone,
                             .bf16_dot_product = amd && bf16 && tiles == kNone,
                             .tiles = tiles};
  };
  return {{"baseline", true, kernels::baseline::MakeTable},
          {"sse4", cpu.sse4, kernels::sse4::MakeTable},
          {"avx2", cpu.avx2, kernels::avx2::MakeTable, {.separate_adders = amd}},
          {"avx2-vnni",
           cpu.avx_vnni,
           kernels::avx2::MakeTable,
           {.dot_product = true, .separate_adders = amd}},
          {"avx512", cpu.avx512, kernels::avx512::MakeTable, widest(kNone)},
          {"amx-emulated", bf16 && cap == "amx-emulated", kernels::avx512::MakeTable,
           widest(kEmulated)},
          {"amx", bf16 && cpu.amx && (cap.empty() || cap == "amx") && os::RequestAmx(),
           kernels::avx512::MakeTable, widest(kHardware)}};
}
#else
std::vector<Isa> InstructionSets(std::string_view) {
  const os::CpuFeatures cpu = os::DetectCpuFeatures();
  return {{"neon", true, kernels::neon::MakeTable},
          {"neon-dot",
           cpu.dot_product,
           kernels::neon::MakeTable,
           {.dot_product = true, .bf16_dot_product = cpu.bf16}},
          {"neon-i8mm",
           cpu.dot_product && cpu.i8mm,
           kernels::neon::MakeTable,
           {.dot_product = true, .int8_matrix_product = true, .bf16_dot_product = cpu.bf16}}};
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
  return std::clamp(os::Level2CacheBytes(), kSmallest, kLargest);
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
