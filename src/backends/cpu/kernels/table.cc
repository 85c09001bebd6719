// Assembles the table of kernels for one instruction set.
#include "backends/cpu/kernels/table.h"

#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {

Table MakeTable(Features features) {
  Table table{HWY_STR(SKIFF_ISA), kLanes};
  AddGemm(table, features);
  AddScaling(table);
#if SKIFF_HAS_BF16_GEMM
  AddBf16(table);
#endif
#if SKIFF_HAS_AMX
  if (features.tiles != Features::Tiles::kNone) {
    AddAmx(table, features.tiles == Features::Tiles::kEmulated);
    AddDigits(table);
  }
#endif
  AddDepthwise(table);
  AddWinograd(table);
  AddElementwise(table);
  AddReductions(table);
  return table;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
