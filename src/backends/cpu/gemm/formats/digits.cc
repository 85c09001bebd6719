// The formats that multiply floats on AMX as integers of 24 bits for fp32, or 16 for half, which
// are split into 8-bit digits (Table::two_digits). Tiles multiply int8 twice as fast as bf16, so
// this takes half the time of splitting into bf16 parts, and the weights are half as large.
#include <algorithm>

#include "backends/cpu/gemm/formats/scaled.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using kernels::kTileSide;

template <int Digits>
const kernels::DigitKernels& KernelsOf() {
  return Digits == 3 ? Kernels().three_digits : Kernels().two_digits;
}

template <int Digits>
Scaler ScalerOf(const PackedMatrix& matrix) {
  return {KernelsOf<Digits>().scale, TilePitch(matrix.block_words()), true};
}

// The last tile reads whole rows, even beyond the operand.
template <int Digits>
int64_t PrepareSize(const PackedMatrix& matrix, int64_t rows) {
  return ScaledSize(ScalerOf<Digits>(matrix), rows + kTileSide);
}

template <int Digits>
LeftBlock Prepare(const PackedMatrix& matrix, const float* left, int64_t pitch, int64_t rows,
                  int64_t block, float* scratch) {
  return ScaleLeft(ScalerOf<Digits>(matrix), matrix, left, pitch, rows, block, scratch);
}

void NoteMisfits(const ScaledPanel& scaled, int64_t count, int64_t depth, PanelNotes& notes) {
  const LeftBlock& columns = scaled.columns;
  for (int64_t j = 0; j < count; ++j) {
    if (columns.offsets[j] == 0) continue;
    const auto* remainders =
        reinterpret_cast<const int16_t*>(scaled.remainders + j * columns.pitch);
    for (int64_t k = 0; k < depth; ++k) {
      if (remainders[k] == kernels::kNoRemainder)
        notes.misfits.push_back({k, j, columns.floats[j * columns.floats_pitch + k]});
    }
  }
}

template <int Digits>
void Pack(const PackJob& job) {
  const PackedMatrix& matrix = job.matrix;
  const int64_t depth = matrix.Block(job.block).size();
  PackScaled(ScalerOf<Digits>(matrix), job, [&](const ScaledPanel& scaled) {
    const int64_t count = matrix.Panel(scaled.panel).size();
    const int64_t pitch = scaled.columns.pitch;
    float* out = job.memory + matrix.PanelOffset(job.block, scaled.panel);
    for (int64_t first = 0; first < count; first += kTileSide) {
      const int64_t words = Digits * kTileSide * matrix.Iterations(depth);
      Kernels().transpose({static_cast<const float*>(scaled.columns.data) + first * pitch, pitch,
                           out + first * words, kTileSide, std::min(kTileSide, count - first),
                           words});
    }
    NoteMisfits(scaled, count, depth, job.notes[scaled.panel]);
  });
}

template <int Digits>
void Unpack(const PanelRef& at, int64_t first, int64_t count, float* out) {
  KernelsOf<Digits>().unpack(UnpackArgsOf(at, first, count, out));
}

// The cycles were fitted to the layers of trained models on a Sapphire Rapids.
template <int Digits>
GemmFormat Describe(std::string_view suffix, bool (*suits)(const GemmProblem&)) {
  constexpr int kProducts = Digits * (Digits + 1) / 2;
  return {.suffix = suffix,
          .suits = suits,
          .row_unit = kTileSide,
          .least_rows = kTileSide,
          .panel_vectors = 2,
          .deepest_block = DeepestBlockWords(),
          .iteration_depth = 4 * kTileSide,
          .iteration_words = Digits * kTileSide,
          .is_inexact = true,
          .has_scales = true,
          .has_factors = true,
          .has_remainders = true,
          .iteration_cycles = kProducts * kTileProductCycles,
          .store_cycles = 6 * Digits,
          .prepare_cycles = 3 + Digits,
          .row_cycles = 10 + 10 * Digits,
          .pack = Pack<Digits>,
          .prepare_size = PrepareSize<Digits>,
          .prepare = Prepare<Digits>,
          .microkernel = KernelsOf<Digits>().gemm,
          .unpack = Unpack<Digits>};
}

}  // namespace

// Winograd's convolution gains nothing: its blocks of tiles are small, and it waits for its
// weights.
const GemmFormat& ThreeDigitFormat() {
  static const GemmFormat format = Describe<3>(" amx int24", [](const GemmProblem& problem) {
    return problem.precision == Precision::kFp32 && problem.winograd_tile == 0 &&
           IsCheapest(ThreeDigitFormat(), problem);
  });
  return format;
}

const GemmFormat& TwoDigitFormat() {
  static const GemmFormat format = Describe<2>(" amx int16", [](const GemmProblem& problem) {
    return problem.precision != Precision::kFp32 && problem.winograd_tile == 0 &&
           IsCheapest(TwoDigitFormat(), problem);
  });
  return format;
}

}  // namespace skiff::cpu
