// Runs a convolution by Winograd's method, as winograd_plan.h describes it. For each block of
// tiles, it transforms the input, runs one GEMM for each position, and transforms the results back.
#include <algorithm>
#include <optional>
#include <vector>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/gemm/weight_survey.h"
#include "backends/cpu/gemm/work_grid.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"
#include "backends/cpu/ops/winograd_guard.h"
#include "backends/cpu/ops/winograd_plan.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;
using winograd::DepthBlock;
using winograd::Method;
using winograd::Segment;
using winograd::TileRun;
using winograd::Tiling;

struct Winograd {
  ir::Window window;
  Method method;
  int64_t sharing_pieces;
  Epilogue epilogue;
  const float* zeros;  // A cell of padding.
  std::vector<DepthBlock> depth_blocks;
  winograd::GuardWeights guard_weights;
};

// How many tiles are transformed together. Their transforms may fill a quarter of the L2 cache
// beside weights that stay in it. Weights from memory are read once for each block, so then the
// transforms get two thirds. Counts are multiples of the microkernel's 8 or 6 rows. The shares and
// the bounds are estimates.
int64_t BlockTiles(int64_t tile_bytes, int64_t weight_bytes) {
  const int64_t cache = ThisHost().cache_bytes;
  if (weight_bytes <= cache / 2) return std::clamp<int64_t>(cache / 4 / tile_bytes / 8 * 8, 16, 48);
  const int64_t least = weight_bytes > 4 * cache ? 48 : 24;
  return std::clamp<int64_t>(cache * 2 / 3 / tile_bytes / 6 * 6, least, 96);
}

class WinogradTask final : public Task {
 public:
  WinogradTask(const Winograd& layer, const Call& call)
      : layer_(layer),
        method_(layer.method),
        matrix_(layer.depth_blocks[0].matrices[0]),
        in_(call.inputs[0]),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind),
        guard_(layer.guard_weights, method_, call.inputs[0], shape_, slides_),
        across_(shape_.width, slides_.x.dilation, method_),
        down_(shape_.height, slides_.y.dilation, method_),
        tiles_(shape_.batch * down_.count() * across_.count()),
        gap_(layer.sharing_pieces - 1) {
    const int64_t cache = ThisHost().cache_bytes;
    int64_t weight_bytes = 0;
    double cost = 0;
    for (const DepthBlock& depth_block : layer.depth_blocks) {
      weight_bytes += method_.positions() * depth_block.matrices[0].hot_size() * sizeof(float);
      cost += method_.positions() *
              (depth_block.matrices[0].Cycles(tiles_) +
               winograd::kTransformCycles * tiles_ * depth_block.channels / Kernels().lanes);
      in_pitch_ = std::max(in_pitch_, RoundUp(depth_block.channels, kMaxLanes));
    }
    out_pitch_ = RoundUp(shape_.channels, kMaxLanes);
    const int64_t tile_bytes = method_.positions() * (in_pitch_ + out_pitch_) * sizeof(float);
    block_tiles_ = BlockTiles(tile_bytes, weight_bytes);
    // A few tiles more are not worth a second pass through weights that come from memory.
    if (tiles_ < block_tiles_ * (weight_bytes > cache ? 3 : 2) / 2) block_tiles_ = tiles_;
    const int64_t slots = block_tiles_ + gap_ * (CeilDiv(block_tiles_, across_.per_phase) + 1);
    // An odd number of cache lines keeps the positions out of each other's cache sets.
    const auto position_pitch = [&](int64_t pitch) {
      return (slots * pitch / kMaxLanes | 1) * kMaxLanes;
    };
    in_position_pitch_ = position_pitch(in_pitch_);
    out_position_pitch_ = position_pitch(out_pitch_);
    // The guard runs when the transformed input has been used, and takes over its memory.
    in_at_ = AddScratch(
        std::max(method_.positions() * in_position_pitch_, guard_.ScratchSize(block_tiles_)));
    out_at_ = AddScratch(method_.positions() * out_position_pitch_);
    int64_t prepare_size = 0;
    for (const DepthBlock& depth_block : layer.depth_blocks)
      prepare_size = std::max(prepare_size, depth_block.matrices[0].PrepareSize(slots));
    prepared_at_ = AddScratch(prepare_size);

    Divide(cost, call.threads, tiles_ * matrix_.panels());
    // Threads that share the columns each transform the same tiles. This estimates one element's
    // cost.
    constexpr double kInputCycles = 0.4;
    grid_ = WorkGrid({.matrix = matrix_,
                      .groups = 1,
                      .rows = tiles_,
                      .row_cycles = kInputCycles,
                      .items = tiles_,
                      .least_items = 2 * block_tiles_},
                     parts, call.threads);
    parts = grid_.parts();
    if (slides_.y.dilation > 1) return;
    banding = Banding{method_.outputs, block_tiles_ * method_.outputs * method_.outputs,
                      std::min(weight_bytes, cache / 2) + scratch_bytes, true};
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    Run(grid_.Items(part), grid_.Panels(part), context);
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    const int64_t first =
        rows.begin / shape_.height * down_.count() + rows.begin % shape_.height / method_.outputs;
    Run({first * across_.count(),
         (first + CeilDiv(rows.size(), method_.outputs)) * across_.count()},
        grid_.AllPanels(), context);
  }

  Range InputRows(Range rows) const override {
    Slide covered = slides_.y;
    covered.size = RoundUp(covered.size, method_.taps());
    return covered.Reach({rows.begin, RoundUp(rows.end, method_.outputs)}, in_.height);
  }

 private:
  // Calls visit(run) for each run of the tiles, and returns the slot after the last tile.
  template <typename Visitor>
  int64_t ForEachTileRun(Range tiles, Visitor visit) const {
    int64_t slot = 0;
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t row = tile / across_.count();
      const int64_t count = std::min(tiles.end, RoundUp(tile + 1, across_.per_phase)) - tile;
      visit(TileRun{row / down_.count(), down_.FirstCell(row % down_.count()),
                    across_.FirstCell(tile % across_.count()), count, slot});
      tile += count;
      slot += count + gap_;
    }
    return slot - gap_;
  }

  void Run(Range tiles, Range panels, const ThreadContext& context) const {
    const int64_t blocks = CeilDiv(tiles.size(), block_tiles_);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = tiles.Part(i, blocks, block_tiles_ % 2 == 0 ? 2 : 1);
      for (const DepthBlock& depth_block : layer_.depth_blocks) {
        const int64_t slots = ForEachTileRun(
            block, [&](const TileRun& run) { TransformInput(run, depth_block, context); });
        const int64_t ahead = &depth_block == &layer_.depth_blocks.back()
                                  ? std::min(block.size(), tiles.end - block.end)
                                  : 0;
        Multiply(depth_block, slots, panels, {block.end, block.end + ahead}, context);
      }
      ForEachTileRun(block, [&](const TileRun& run) {
        guard_.Split(run, context, context.ScratchAt(in_at_),
                     [&](const TileRun& part, bool is_safe) {
                       StoreResults(part, is_safe, panels, context);
                     });
      });
    }
  }

  // Where pieces share transforms, slots lie without padding, so that a row of the GEMM can run on
  // into the next slots, which hold its later pieces.
  int64_t SlotPitch(const DepthBlock& depth_block) const {
    return gap_ > 0 ? depth_block.channels : in_pitch_;
  }

  void TransformInput(const TileRun& run, const DepthBlock& depth_block,
                      const ThreadContext& context) const {
    float* out = context.ScratchAt(in_at_) + run.slot * SlotPitch(depth_block);
    const int64_t dilation = slides_.x.dilation;
    for (const Segment& segment : depth_block.segments) {
      // The kernel sees only the input cells of this phase.
      const int64_t x = slides_.x.InputIndex(run.x, segment.dx);
      const int64_t phase = x - FloorDiv(x, dilation) * dilation;
      kernels::WinogradInputArgs args{{},
                                      layer_.zeros,
                                      FloorDiv(x, dilation),
                                      method_.outputs,
                                      run.count + gap_,
                                      CeilDiv(in_.width - phase, dilation),
                                      in_.pitch() * dilation,
                                      segment.channels.size(),
                                      out,
                                      SlotPitch(depth_block),
                                      in_position_pitch_};
      for (int64_t i = 0; i < method_.tile; ++i) {
        const int64_t y = slides_.y.InputIndex(run.y, segment.dy + i);
        if (y >= 0 && y < in_.height)
          args.rows[i] = in_.Row(context, run.image * in_.height + y) + phase * in_.pitch() +
                         segment.channels.begin;
      }
      Kernels().winograd_input(static_cast<int>(method_.tile), args);
      out += segment.channels.size();
    }
  }

  // Prefetches one position's share of the input cells that these tiles are the first to read.
  void FetchInput(Range tiles, int64_t position, const ThreadContext& context) const {
    const int64_t row = position / method_.tile;
    ForEachTileRun(tiles, [&](const TileRun& run) {
      const int64_t y = slides_.y.InputIndex(run.y, row);
      if (y < 0 || y >= in_.height) return;
      const Range cells = Range{run.x, run.x + run.count * method_.outputs}.Part(
          position % method_.tile, method_.tile);
      const float* start = in_.Row(context, run.image * in_.height + y);
      for (int64_t at = cells.begin * in_.pitch(); at < cells.end * in_.pitch(); at += kMaxLanes)
        __builtin_prefetch(start + at, 0, 2);
    });
  }

  // Runs the GEMM of each position. It prefetches the input of the `next` tiles meanwhile, as their
  // transforms would otherwise wait for memory.
  void Multiply(const DepthBlock& depth_block, int64_t slots, Range panels, Range next,
                const ThreadContext& context) const {
    for (int64_t position = 0; position < method_.positions(); ++position) {
      if (in_.pitch() * slides_.x.dilation <= in_.channels * 3 / 2)
        FetchInput(next, position, context);
      const PackedMatrix& matrix = depth_block.matrices[position];
      const LeftBlock left =
          matrix.Prepare(context.ScratchAt(in_at_) + position * in_position_pitch_,
                         SlotPitch(depth_block), slots, 0, context.ScratchAt(prepared_at_));
      float* out = context.ScratchAt(out_at_) + position * out_position_pitch_;
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        kernels::GemmArgs args{.rows = slots,
                               .accumulate = &depth_block != layer_.depth_blocks.data(),
                               .out = {out + matrix.Panel(panel).begin, out_pitch_}};
        matrix.FetchNextPanel(0, panel, {0, matrix.panels()}, args);
        // After this thread's last panel comes its first of the next position.
        if (panel + 1 == panels.end && position + 1 < method_.positions())
          args.upcoming = depth_block.matrices[position + 1].PanelData(0, panels.begin);
        matrix.Multiply(left, 0, panel, args);
      }
    }
  }

  // Transforms the tiles back if they are safe, and otherwise computes them again the plain way.
  void StoreResults(const TileRun& run, bool is_safe, Range panels,
                    const ThreadContext& context) const {
    const Range columns{matrix_.Panel(panels.begin).begin, matrix_.Panel(panels.end - 1).end};
    const int64_t dilation = slides_.x.dilation;
    kernels::WinogradOutputArgs args{
        context.ScratchAt(out_at_) + run.slot * out_pitch_ + columns.begin,
        out_pitch_,
        out_position_pitch_,
        out_.bias() + columns.begin,
        columns.size(),
        std::min(method_.outputs, CeilDiv(shape_.height - run.y, slides_.y.dilation)),
        std::min(run.count * method_.outputs, CeilDiv(shape_.width - run.x, dilation))};
    if (args.width <= 0) return;
    const auto first_cell = [&](int64_t i) {
      return (run.image * shape_.height + run.y + i * slides_.y.dilation) * shape_.width + run.x;
    };
    for (int64_t i = 0; i < args.height; ++i) {
      kernels::Target& row = args.rows[i] = out_.At(context, first_cell(i), columns.begin).target;
      row.pitch *= dilation;
      row.epilogue.residual_pitch *= dilation;
      if (!is_safe)
        guard_.ComputePlainly(first_cell(i), args.width, panels, out_, context,
                              context.ScratchAt(in_at_));
    }
    if (is_safe)
      Kernels().winograd_output(static_cast<int>(method_.tile), static_cast<int>(method_.outputs),
                                args);
    const int64_t together = dilation == 1 ? args.width : 1;
    for (int64_t i = 0; i < args.height; ++i) {
      for (int64_t x = 0; x < args.width; x += together)
        out_.ApplyPasses(context,
                         {first_cell(i) + x * dilation, first_cell(i) + x * dilation + together},
                         columns);
    }
  }

  const Winograd& layer_;
  Method method_;
  const PackedMatrix& matrix_;  // Every matrix has the same panels as this one.
  Image in_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
  winograd::Guard guard_;
  Tiling across_;
  Tiling down_;
  int64_t tiles_;
  // This many extra slots follow each run, for the cells that only later pieces of its tiles see.
  int64_t gap_;
  int64_t block_tiles_ = 0;
  WorkGrid grid_;
  int64_t in_pitch_ = 0;
  int64_t out_pitch_ = 0;
  int64_t in_position_pitch_ = 0;
  int64_t out_position_pitch_ = 0;
  int64_t in_at_ = 0;
  int64_t out_at_ = 0;
  int64_t prepared_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> TryWinograd(const Source& source) {
  const ir::Conv& conv = *source.node.As<ir::Conv>();
  if (conv.groups != 1 || conv.window.stride != Ints{1, 1}) return nullptr;
  const std::optional<Method> method = winograd::ChooseMethod(source);
  if (!method) return nullptr;

  using Packed = std::optional<std::pair<std::vector<DepthBlock>, winograd::GuardWeights>>;
  const ir::Value* filters = source.node.inputs[1];
  Packed packed = source.store.PackOnce(filters, {method->tile, method->outputs}, [&]() -> Packed {
    const Tensor weights = TapsBeforeChannels(source.Constant(1));
    const std::vector<float> channel_weights = ChannelWeights(weights);
    if (!SuitsWinograd(weights, channel_weights)) return {};
    const std::vector<DepthBlock> blocks = winograd::PackWeights(source, weights, *method);
    return std::pair(blocks, winograd::GuardWeights(weights, channel_weights, blocks[0].matrices[0],
                                                    source.store));
  });
  if (!packed) return nullptr;

  Winograd layer{.window = conv.window,
                 .method = *method,
                 .sharing_pieces = method->SharingPieces(conv.window.size[1]),
                 .epilogue = Epilogue::StartingInRegisters(source, filters->shape[0].value()),
                 .zeros = source.store.Allocate(filters->shape[1].value()),
                 .depth_blocks = std::move(packed->first),
                 .guard_weights = std::move(packed->second)};
  return MakeLayerKernel<WinogradTask>(
      std::move(layer), Format("conv {} winograd{}", WindowName(conv.window), method->tile));
}

}  // namespace skiff::cpu
