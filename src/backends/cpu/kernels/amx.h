// The kernels that multiply floats on Intel's AMX, by splitting each into bf16 parts. Three parts
// hold all of a float, and six products of them give fp32's accuracy. Two parts hold 17 bits, and
// take three products. Either way each term errs only in proportion to itself, and zero stays zero.
//
// A tile has 16 rows of 16 words. A step of 32 depths is a tile for each part, largest first, in
// which word i holds the depths i and i + 16. A left operand is [16 rows][step][part], with a row
// of it in each row of a tile. A panel is [step][part][16 columns], with a column in each column of
// a tile.
#pragma once

#include "backends/cpu/kernels/table.h"

namespace skiff::cpu::kernels {
namespace amx {

inline constexpr int64_t kTileSide = 16;
inline constexpr int64_t kTileWords = kTileSide * kTileSide;
inline constexpr int64_t kStepDepth = 32;

struct Table {
  // Splits rows into a left operand. A row's mark is 0, or -1 if a part of it is not finite.
  void (*split)(const MoveArgs&, int32_t* marks);
  // `depth` counts steps, and `a_pitch` is the index of the first row of `a` to multiply.
  void (*gemm)(const GemmArgs&);
  void (*unpack)(const UnpackArgs&);
};

}  // namespace amx

namespace avx512 {
// Emulated tiles need only AVX-512. They are slow, and serve to test all else without AMX.
amx::Table MakeAmxTable(int parts, bool is_emulated);
}  // namespace avx512

}  // namespace skiff::cpu::kernels
