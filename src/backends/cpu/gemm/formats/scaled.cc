// Scales the operands, and finds the weights that scaling would serve badly.
#include "backends/cpu/gemm/formats/scaled.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;

// An element of a row is large from this share of the row's length, and a weight is tiny below this
// share of its column's root mean square. A row needs kSpareLarge large elements beyond those that
// tiny weights could hide. Higher values would send ordinary rows of trained networks the slow way.
constexpr float kLargeShare = 0x1p-7F;
constexpr float kTinyShare = 0x1p-8F;
constexpr int32_t kSpareLarge = 3;

// Scales rows into `scratch`. The caller sets their source, and the factors and thresholds.
LeftBlock Scale(const Scaler& scaler, kernels::ScaleArgs args, float* scratch) {
  const int64_t rows = args.move.rows;
  args.move.out = scratch;
  args.move.out_pitch = scaler.pitch;
  args.scales = scratch + rows * args.move.out_pitch;
  args.offsets = args.scales + rows;
  args.large_counts = reinterpret_cast<int32_t*>(args.offsets + rows);
  scaler.kernel(args);
  return {.data = scratch,
          .pitch = args.move.out_pitch,
          .scales = args.scales,
          .offsets = args.offsets,
          .large_counts = args.large_counts,
          .least_large_count = *std::min_element(args.large_counts, args.large_counts + rows),
          .floats = args.move.in,
          .floats_pitch = args.move.in_pitch};
}

// Sets each depth's factor to about the root mean square of its weights, as a power of two so that
// it is exact, and returns the inverses. Pseudo-random signs keep the paired format's sum of a0 a1
// small where all values are positive. `factors` starts as Table::add_unit_squares leaves it.
std::vector<float> FindFactors(int64_t depth, int64_t count, float* factors) {
  std::vector<float> inverses(RoundUp(depth, kMaxLanes) + kMaxLanes);
  for (int64_t k = 0; k < depth; ++k) {
    // Where all weights are zero, so is the factor, and even a huge element then does no harm.
    if (!std::isnormal(factors[k] / count)) {
      factors[k] = 0;
      continue;
    }
    const float size =
        std::ldexp(1 / kernels::kUnitLength, (std::ilogb(factors[k] / count) + 1) >> 1);
    factors[k] = std::popcount(static_cast<uint32_t>(k) * 0x9e3779b1U) % 2 == 0 ? size : -size;
    inverses[k] = 1 / factors[k];
  }
  return inverses;
}

// Moves the weights that are over half their column's length into the notes.
void TakeOutliers(std::span<float> weights, int64_t column, std::span<const float> inverses,
                  PanelNotes& notes) {
  const auto square = [&](size_t k) { return std::pow(double{weights[k]} * inverses[k], 2); };
  double squares = 0;
  for (size_t k = 0; k < weights.size(); ++k) squares += square(k);
  for (size_t k = 0; k < weights.size(); ++k) {
    if (4 * square(k) > squares)
      notes.outliers.push_back({static_cast<int64_t>(k), column, std::exchange(weights[k], 0)});
  }
}

}  // namespace

// Each row is followed, at the end of them all, by its scale, its offset and its count.
int64_t ScaledSize(const Scaler& scaler, int64_t rows) {
  return rows * (scaler.pitch + 3) + kMaxLanes;
}

LeftBlock ScaleLeft(const Scaler& scaler, const PackedMatrix& matrix, const float* left,
                    int64_t pitch, int64_t rows, int64_t block, float* scratch) {
  return Scale(
      scaler,
      {.move = {.in = left, .in_pitch = pitch, .rows = rows, .columns = matrix.Block(block).size()},
       .factors = matrix.data() + matrix.BlockOffset(block),
       .large = kLargeShare,
       .enough = std::ranges::max_element(matrix.Notes(block), {}, &PanelNotes::needed_count)
                     ->needed_count},
      scratch);
}

// Each column is scaled just as a row of the left operand is.
void PackScaled(const Scaler& scaler, const PackJob& job,
                const std::function<void(const ScaledPanel&)>& store) {
  const kernels::Table& table = Kernels();
  const PackedMatrix& matrix = job.matrix;
  const int64_t depth = matrix.Block(job.block).size();
  // Only one panel is transposed at a time, which stays in the cache, though each is then done
  // twice.
  std::vector<float> transposed(job.source.depth_stride == 1 ? 0 : matrix.PanelWidth(0) * depth);
  const auto columns_of = [&](int64_t panel) {
    MatrixView own = job.source;
    own.data += matrix.Panel(panel).begin * own.column_stride;
    if (transposed.empty()) return own;
    table.transpose(
        {own.data, own.depth_stride, transposed.data(), depth, depth, matrix.Panel(panel).size()});
    return MatrixView{transposed.data(), 1, depth};
  };
  float* factors = job.memory + matrix.BlockOffset(job.block);
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    const MatrixView own = columns_of(panel);
    table.add_unit_squares(
        {own.data, own.column_stride, factors, 0, matrix.Panel(panel).size(), depth});
  }
  const std::vector<float> inverses = FindFactors(depth, matrix.columns(), factors);
  const auto live_depths =
      static_cast<int32_t>(std::ssize(inverses) - std::ranges::count(inverses, 0.0F));

  // The largest weight of a trained filter is about four times the root mean square.
  const float root_mean_square =
      1 / (scaler.is_by_largest ? 4 : std::sqrt(static_cast<float>(depth)));

  std::vector<float> scratch(ScaledSize(scaler, matrix.PanelWidth(0)));
  std::vector<float> remainders(matrix.format().has_remainders ? scratch.size() : 0);
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    const int64_t count = matrix.Panel(panel).size();
    MatrixView own = columns_of(panel);
    const auto scale = [&] {
      return Scale(
          scaler,
          {.move = {.in = own.data, .in_pitch = own.column_stride, .rows = count, .columns = depth},
           .factors = inverses.data(),
           .large = kTinyShare * root_mean_square,
           .enough = live_depths,
           .remainders = remainders.empty() ? nullptr : remainders.data()},
          scratch.data());
    };
    LeftBlock scaled = scale();
    // Trained layers have a few filters that all but pick one channel. Beside that weight the
    // others are tiny, and most rows would have to go the plain way.
    constexpr int kMostRounds = 3;
    const int64_t least_even = live_depths - depth / 8;
    std::vector<float> rest;
    for (int round = 0; round < kMostRounds && scaled.least_large_count < least_even; ++round) {
      if (rest.empty()) {
        rest.resize(count * depth);
        table.copy({own.data, own.column_stride, rest.data(), depth, count, depth});
        own = {rest.data(), 1, depth};
      }
      for (int64_t j = 0; j < count; ++j) {
        if (scaled.large_counts[j] < least_even)
          TakeOutliers(std::span(rest).subspan(j * depth, depth), j, inverses, job.notes[panel]);
      }
      scaled = scale();
    }
    job.notes[panel].needed_count = live_depths - scaled.least_large_count + kSpareLarge;
    store({panel, scaled, remainders.data()});
    const int64_t width = matrix.PanelWidth(panel);
    if (!remainders.empty()) {
      table.transpose({remainders.data(), scaled.pitch,
                       job.memory + matrix.RemaindersOffset(job.block, panel), width, count,
                       CeilDiv(depth, 2)});
    }
    float* scales = job.memory + matrix.ScalesOffset(job.block, panel);
    std::copy_n(scaled.scales, count, scales);
    std::copy_n(scaled.offsets, count, scales + width);
  }
}

kernels::UnpackArgs UnpackArgsOf(const PanelRef& at, int64_t first, int64_t count, float* out) {
  const PackedMatrix& matrix = at.matrix;
  return {.panel = matrix.PanelData(at.block, at.panel),
          .remainders = matrix.format().has_remainders
                            ? matrix.data() + matrix.RemaindersOffset(at.block, at.panel)
                            : nullptr,
          .iterations = matrix.Iterations(matrix.Block(at.block).size()),
          .width = matrix.PanelWidth(at.panel),
          .factors = matrix.data() + matrix.BlockOffset(at.block),
          .scales = matrix.data() + matrix.ScalesOffset(at.block, at.panel),
          .first = first,
          .count = count,
          .out = out};
}

}  // namespace skiff::cpu
