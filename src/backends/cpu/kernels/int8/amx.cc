// The int8 GEMM on AMX. While the tiles multiply one block of rows, vector code requantises the
// block before it. The rows between two lines are multiplied too, and dropped.
#include "backends/cpu/kernels/int8/requantize.h"
#include "backends/cpu/kernels/tiles.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

constexpr int64_t kBlockRows = 2 * kTileSide;

// Requantises the rows of the blocks that are complete, a few at a time.
template <int Vectors>
class Backlog {
 public:
  static constexpr int64_t kPitch = Vectors * kLanes;

  HWY_INLINE explicit Backlog(const Int8GemmArgs& args) : args_(args), requantizer_(args.out) {}

  HWY_INLINE void Add(const int32_t* sums, int64_t count) {
    sums_ = sums;
    left_ = count;
  }

  HWY_INLINE void Work(int64_t count) {
    for (count = Least(count, left_); count > 0; --count, --left_, sums_ += kPitch) {
      if (x_ < args_.line_rows) {
        if (args_.is_target_cold) PrefetchRow(args_.out, row_ + kBlockRows);
        requantizer_.FinishSums(sums_, row_++);
      }
      if (++x_ == args_.line_period) x_ = 0;
    }
  }

 private:
  const Int8GemmArgs& args_;
  Requantizer<Vectors> requantizer_;
  const int32_t* sums_ = nullptr;
  int64_t left_ = 0;
  int64_t row_ = 0;
  int64_t x_ = 0;
};

// A block is two tiles of rows, in sweeps of two tiles of columns. A tile cannot be loaded while a
// product still reads it, so each load comes just before its first use.
template <typename Tiles, int Vectors>
HWY_NOINLINE void Multiply(const Int8GemmArgs& shared) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kPitch = Backlog<Vectors>::kPitch;
  constexpr int kSweeps = (Vectors + 1) / 2;
  const Int8GemmArgs args = shared;
  const int64_t step_words = Least(kTileSide, args.run_words);
  const int64_t words = args.runs * args.run_words;
  const int64_t rows = (args.rows / args.line_rows - 1) * args.line_period + args.line_rows;
  const int64_t steps = kSweeps * words / step_words;
  const int64_t all_steps = (rows + kBlockRows - 1) / kBlockRows * steps;
  const int64_t lines = Least(16, (args.upcoming_bytes / kLine + all_steps - 1) / all_steps);
  const int64_t rows_per_step = (kBlockRows + steps - 1) / steps;
  const char* upcoming = static_cast<const char*>(args.upcoming);

  Tiles tiles(step_words);
  Backlog<Vectors> backlog(args);
  alignas(64) int32_t blocks[2][kBlockRows * kPitch];
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    int32_t* block = blocks[first / kBlockRows % 2];
    const bool is_tall = rows - first > kTileSide;
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      const bool is_wide = 2 * sweep + 1 < Vectors;
      const int64_t column = sweep * 2 * kLanes;
      const int64_t b_pitch = is_wide ? 2 * kLanes : kLanes;
      const auto* starts = reinterpret_cast<const float*>(args.starts + column);
      tiles.template Read<0>(starts, 0);
      if (is_wide) tiles.template Read<1>(starts + kLanes, 0);
      if (is_tall) tiles.template Read<2>(starts, 0);
      if (is_tall && is_wide) tiles.template Read<3>(starts + kLanes, 0);
      const float* b = args.b + column * words;
      for (int64_t run = 0; run < args.runs; ++run) {
        const float* a = args.a + first * args.a_pitch + args.run_offsets[run];
        for (const float* end = a + args.run_words; a != end;
             a += step_words, b += step_words * b_pitch) {
          tiles.template Read<4>(a, args.a_pitch);
          tiles.template Read<6>(b, b_pitch);
          tiles.template MultiplyUnsigned<0, 4, 6>();
          if (is_wide) {
            tiles.template Read<7>(b + kLanes, b_pitch);
            tiles.template MultiplyUnsigned<1, 4, 7>();
          }
          if (is_tall) {
            tiles.template Read<5>(a + kTileSide * args.a_pitch, args.a_pitch);
            tiles.template MultiplyUnsigned<2, 5, 6>();
            if (is_wide) tiles.template MultiplyUnsigned<3, 5, 7>();
          }
          for (int64_t i = 0; i < lines; ++i, upcoming += kLine) __builtin_prefetch(upcoming, 0, 2);
          backlog.Work(rows_per_step);
        }
      }
      auto* sums = reinterpret_cast<float*>(block + column);
      tiles.template Write<0>(sums, kPitch);
      if (is_wide) tiles.template Write<1>(sums + kLanes, kPitch);
      if (is_tall) tiles.template Write<2>(sums + kTileSide * kPitch, kPitch);
      if (is_tall && is_wide) tiles.template Write<3>(sums + kTileSide * kPitch + kLanes, kPitch);
    }
    backlog.Add(block, Least(kBlockRows, rows - first));
  }
  backlog.Work(kBlockRows);
}

template <typename Tiles>
void Gemm(const Int8GemmArgs& args) {
  WithVectors(args.out.columns,
              [&]<int Vectors>() SKIFF_INLINE { Multiply<Tiles, Vectors>(args); });
}

}  // namespace

void AddInt8Amx(Int8Kernels& kernels, bool is_emulated) {
  kernels.tile_gemm = {is_emulated ? Gemm<EmulatedTiles> : Gemm<HardwareTiles>, kLanes, 2 * kLanes,
                       1, kTileSide};
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
