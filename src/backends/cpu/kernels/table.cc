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
  if (features.bf16_dot_product || features.tiles != Features::Tiles::kNone)
    AddBf16Storage(table.bf16);
#endif
#if SKIFF_HAS_AMX
  if (features.tiles != Features::Tiles::kNone) {
    AddAmx(table, features.tiles == Features::Tiles::kEmulated);
    AddDigits(table);
    AddInt8Amx(table.int8, features.tiles == Features::Tiles::kEmulated);
  }
#endif
#if SKIFF_HAS_INT8_GEMM
  if (HWY_ARCH_X86 || features.dot_product) {
    table.int8.word_terms = features.dot_product ? 4 : 2;
    AddInt8Gemm(table.int8, features);
    AddInt8Depthwise(table.int8);
    AddInt8Rows(table.int8);
  }
#endif
  AddDepthwise(table);
  AddWinograd(table);
  AddElementwise(table);
  AddReductions(table);
  return table;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
