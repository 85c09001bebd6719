// Compares the cells of each tile, and computes the uneven tiles by im2col.
#include "backends/cpu/ops/winograd_guard.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/host.h"

namespace skiff::cpu::winograd {
namespace {

using kernels::kMaxLanes;

// The longest cell of a tile may be this many times as long as the shortest.
constexpr float kMostRatio = 16;
// A cell's squared length would underflow from 1e-19 down. This moves that bound to 1e-25, and
// cells above 1e13 then overflow, which only sends them the plain way.
constexpr float kZoom = 0x1p20F;
constexpr int64_t kPlainRows = 24;

}  // namespace

GuardWeights::GuardWeights(const Tensor& weights, const std::vector<float>& channel_weights,
                           const PackedMatrix& like, WeightStore& store) {
  float* zoomed = store.Allocate(RoundUp(std::ssize(channel_weights), kMaxLanes));
  std::ranges::transform(channel_weights, zoomed, [](float weight) { return weight * kZoom; });
  factors = zoomed;
  const int64_t depth = weights.shape()[1] * weights.shape()[2];
  for (int64_t panel = 0; panel < like.panels(); ++panel) {
    const Range columns = like.Panel(panel);
    PackedMatrix& matrix = plain.emplace_back(depth, columns.size());
    matrix.Place(store.Allocate(matrix.size()));
    first_columns.push_back(columns.begin);
  }
  store.FillSoon(weights.size(), [weights, depth, matrices = plain, firsts = first_columns] {
    for (size_t i = 0; i < matrices.size(); ++i)
      matrices[i].Fill({weights.data<float>() + firsts[i] * depth, 1, depth});
  });
}

Guard::Guard(const GuardWeights& weights, const Method& method, const Operand& input,
             const ImageShape& output, const Slides& slides)
    : weights_(weights),
      method_(method),
      in_(input),
      output_(output),
      slides_(slides),
      im2col_(input, output, slides, input.columns()),
      span_down_((method.Pieces(slides.y.size) - 1) * method.taps() + method.tile),
      im2col_pitch_(RoundUp(weights.plain[0].Block(0).size(), kMaxLanes)) {
  const int64_t step = method.SharingPieces(slides.x.size) > 1 ? method.outputs : method.taps();
  span_across_ = (method.Pieces(slides.x.size) - 1) * step + method.tile;
}

int64_t Guard::RangePitch(int64_t tiles) const {
  return tiles * method_.outputs + span_across_ + kMaxLanes;
}

int64_t Guard::ScratchSize(int64_t tiles) const {
  return kPlainRows * im2col_pitch_ + 2 * RangePitch(tiles) + tiles;
}

const uint8_t* Guard::Judge(const TileRun& run, const ThreadContext& context,
                            float* scratch) const {
  // Columns are counted within the run's phase, from the first that it reads.
  const int64_t dilation = slides_.x.dilation;
  const int64_t left = slides_.x.InputIndex(run.x, 0);
  const int64_t columns = (run.count - 1) * method_.outputs + span_across_;
  const Range inside{std::max<int64_t>(0, -FloorDiv(left, dilation)),
                     std::min(columns, -FloorDiv(left - in_.width, dilation))};
  const int64_t pitch = RangePitch(run.count);
  float* least = scratch + kPlainRows * im2col_pitch_;
  float* most = least + pitch;
  std::fill_n(least, pitch, INFINITY);
  std::fill_n(most, pitch, 0);
  for (int64_t i = 0; i < span_down_ && inside.size() > 0; ++i) {
    const int64_t y = slides_.y.InputIndex(run.y, i);
    if (y < 0 || y >= in_.height) continue;
    const float* row = in_.Row(context, run.image * in_.height + y);
    Kernels().widen_energy_ranges(
        {row + (left + inside.begin * dilation) * in_.pitch(), in_.pitch() * dilation,
         least + inside.begin, pitch, inside.size(), in_.channels},
        weights_.factors);
  }

  auto* is_safe = reinterpret_cast<uint8_t*>(most + pitch);
  for (int64_t tile = 0; tile < run.count; ++tile) {
    const int64_t first = tile * method_.outputs;
    float low = INFINITY;
    float high = 0;
    for (int64_t x = first; x < std::min(inside.end, first + span_across_); ++x) {
      low = std::min(low, least[x]);
      high = std::max(high, most[x]);
    }
    is_safe[tile] = high < INFINITY && high <= low * (kMostRatio * kMostRatio) &&
                    (high == 0 || !HasWindowOfPadding(run.y, run.x + first * dilation));
  }
  return is_safe;
}

// Such a window has far fewer terms than its neighbours, or none. Only the tile's first and last
// windows can be the ones.
bool Guard::HasWindowOfPadding(int64_t y, int64_t x) const {
  const auto has = [&](const Slide& slide, int64_t first, int64_t cells, int64_t extent) {
    const int64_t last = std::min(cells - 1, first + (method_.outputs - 1) * slide.dilation);
    return slide.InputIndex(first, slide.size / 2) < 0 ||
           slide.InputIndex(last, (slide.size - 1) / 2) >= extent;
  };
  return has(slides_.y, y, output_.height, in_.height) ||
         has(slides_.x, x, output_.width, in_.width);
}

void Guard::ComputePlainly(int64_t first_cell, int64_t count, Range panels, const Output& out,
                           const ThreadContext& context, float* scratch) const {
  const int64_t dilation = slides_.x.dilation;
  const PackedMatrix& shape = weights_.plain[0];
  for (int64_t done = 0; done < count; done += kPlainRows) {
    const int64_t rows = std::min(kPlainRows, count - done);
    const int64_t cell = first_cell + done * dilation;
    const int64_t together = dilation == 1 ? rows : 1;
    for (int64_t block = 0; block < shape.blocks(); ++block) {
      for (int64_t row = 0; row < rows; row += together) {
        im2col_.Gather(context, {cell + row * dilation, cell + row * dilation + together}, 0,
                       shape.Block(block), scratch + row * im2col_pitch_, im2col_pitch_);
      }
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t column = weights_.first_columns[panel];
        kernels::GemmArgs args{
            .rows = rows, .bias = out.bias() + column, .out = out.At(context, cell, column).target};
        args.out.pitch *= dilation;
        args.out.epilogue.residual_pitch *= dilation;
        KeepForDepths(block == 0, block + 1 == shape.blocks(), args);
        weights_.plain[panel].Multiply({scratch, im2col_pitch_}, block, 0, args);
      }
    }
  }
}

}  // namespace skiff::cpu::winograd
