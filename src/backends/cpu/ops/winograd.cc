// Runs a convolution by Winograd's method, as winograd_plan.h describes it. For each block of
// tiles, it transforms the input, runs one GEMM for each position, and transforms the results back.
//
// Each thread does all that for its own tiles, and so reads all the weights. Where those outweigh
// the tiles, the three are stages instead: all tiles are one block, and threads share the
// positions.
#include <algorithm>
#include <optional>
#include <vector>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/layer_weights.h"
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

// Where the transforms of a block of tiles lie, as [position][slot][channel].
struct Transforms {
  float* data;
  int64_t position_pitch;

  float* At(int64_t position) const { return data + position * position_pitch; }
};

// An odd number of cache lines keeps the positions out of each other's cache sets.
int64_t PositionPitch(int64_t slots, int64_t pitch) {
  return (slots * pitch / kMaxLanes | 1) * kMaxLanes;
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
    const int64_t most_tiles = block_tiles_ * (weight_bytes > cache ? 3 : 2) / 2;
    const int64_t own_tiles = CeilDiv(tiles_, call.threads);
    if (own_tiles < most_tiles)
      block_tiles_ = tiles_ < most_tiles ? tiles_ : std::max(block_tiles_, own_tiles);
    const int64_t slots = block_tiles_ + gap_ * (CeilDiv(block_tiles_, across_.per_phase) + 1);
    in_position_pitch_ = PositionPitch(slots, in_pitch_);
    out_position_pitch_ = PositionPitch(slots, out_pitch_);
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
                      .least_items = 2 * block_tiles_,
                      .repeats = method_.positions()},
                     parts, call);
    const int64_t busy_threads = std::min<int64_t>(parts, call.threads);
    if (busy_threads > 1 && GainsFromStages(weight_bytes, busy_threads)) PlanStages(busy_threads);
    parts = grid_.parts();
    column_shares = grid_.column_parts();
    overwritable_input = layer.epilogue.residual;
    if (slides_.y.dilation > 1) return;
    banding = Banding{method_.outputs, block_tiles_ * method_.outputs * method_.outputs,
                      std::min(weight_bytes, cache / 2) + scratch_bytes, true};
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    if (stages.empty()) return Run(grid_.Items(part), grid_.Panels(part), context);
    const Range tiles = grid_.Items(part);
    const int64_t blocks = CeilDiv(tiles.size(), block_tiles_);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = tiles.Part(i, blocks);
      StoreBlock(block, SlotOf(block.begin), SharedResults(context), grid_.Panels(part), context);
    }
  }

  void RunStage(size_t stage, int64_t part, const ThreadContext& context) const override {
    stage == 0 ? TransformShare(part, context) : MultiplyShare(part, context);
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
  // Compares a thread's time with and without stages. Without, it may read the weights several
  // times, and transform the same tiles as others. With them, the transforms go from core to core,
  // at an estimated kHandoverCycles for each word, and threads meet twice more.
  bool GainsFromStages(int64_t weight_bytes, int64_t threads) const {
    constexpr double kHandoverCycles = 3;
    constexpr double kMeetingCycles = 5e3;
    const auto cycles = [&](int64_t tiles, double columns, double reads) {
      double computing = 0;
      for (const DepthBlock& depth_block : layer_.depth_blocks) {
        const PackedMatrix& matrix = depth_block.matrices[0];
        computing += matrix.Cycles(tiles) - (1 - columns) * matrix.MicrokernelCycles(tiles) +
                     winograd::kTransformCycles * tiles * depth_block.channels / Kernels().lanes;
      }
      return LayerCycles(weight_bytes * reads, method_.positions() * computing);
    };
    const int64_t tiles =
        CeilDiv(tiles_, std::min(grid_.row_parts(), threads / grid_.column_parts()));
    const double columns = static_cast<double>(grid_.Panels(0).size()) / matrix_.panels();
    const int64_t passes =
        2 * weight_bytes * columns > ThisHost().cache_bytes ? CeilDiv(tiles, block_tiles_) : 1;
    const double words = static_cast<double>(method_.positions()) * SlotOf(tiles_) *
                         (std::ssize(layer_.depth_blocks) * in_pitch_ + out_pitch_);
    return words * sizeof(float) <= threads * ThisHost().cache_bytes &&
           (cycles(tiles_, 1, 1) + words * kHandoverCycles) / threads + 2 * kMeetingCycles <
               cycles(tiles, columns, columns * (1 + passes) / 2);
  }

  void PlanStages(int64_t threads) {
    const int64_t slots = SlotOf(tiles_);
    shared_in_pitch_ = PositionPitch(slots, in_pitch_);
    shared_out_pitch_ = PositionPitch(slots, out_pitch_);
    shared_bytes = method_.positions() * sizeof(float) *
                   (std::ssize(layer_.depth_blocks) * shared_in_pitch_ + shared_out_pitch_);
    int64_t prepare_size = 0;
    for (const DepthBlock& depth_block : layer_.depth_blocks)
      prepare_size = std::max(prepare_size, depth_block.matrices[0].PrepareSize(slots));
    shared_prepared_at_ = AddScratch(prepare_size);
    const int64_t most = method_.positions() * matrix_.panels();
    stages = {std::min(threads, TransformItems()), std::min(most, 2 * threads)};
    grid_ = WorkGrid(tiles_, matrix_.panels(), threads);
  }

  // The slot of a tile, if all tiles are one block.
  int64_t SlotOf(int64_t tile) const { return tile + tile / across_.per_phase * gap_; }
  Transforms SharedInputs(int64_t depth_block, const ThreadContext& context) const {
    return {context.shared + depth_block * method_.positions() * shared_in_pitch_,
            shared_in_pitch_};
  }
  Transforms SharedResults(const ThreadContext& context) const {
    return {SharedInputs(std::ssize(layer_.depth_blocks), context).data, shared_out_pitch_};
  }

  // The first stage hands out each block of depth for so many tiles at a time. A run that has a gap
  // is not cut, as its two pieces would write the same slots.
  int64_t TilesOfItem() const { return gap_ > 0 ? across_.per_phase : 1; }
  int64_t TransformItems() const {
    return tiles_ / TilesOfItem() * std::ssize(layer_.depth_blocks);
  }

  void TransformShare(int64_t part, const ThreadContext& context) const {
    const Range items = Range{0, TransformItems()}.Part(part, stages[0]);
    const int64_t blocks = std::ssize(layer_.depth_blocks);
    for (int64_t block = 0; block < blocks; ++block) {
      const auto tile_at = [&](int64_t item) {
        return (item + blocks - 1 - block) / blocks * TilesOfItem();
      };
      const Range tiles{tile_at(items.begin), tile_at(items.end)};
      ForEachTileRun(tiles, SlotOf(tiles.begin), [&](const TileRun& run) {
        TransformInput(run, layer_.depth_blocks[block], SharedInputs(block, context), context);
      });
    }
  }

  void MultiplyShare(int64_t part, const ThreadContext& context) const {
    const int64_t count = matrix_.panels();
    const Range items = Range{0, method_.positions() * count}.Part(part, stages[1]);
    for (int64_t block = 0; block < std::ssize(layer_.depth_blocks); ++block) {
      for (int64_t position = items.begin / count; position * count < items.end; ++position) {
        const Range panels{std::max<int64_t>(0, items.begin - position * count),
                           std::min(count, items.end - position * count)};
        MultiplyPosition(layer_.depth_blocks[block], position, SlotOf(tiles_) - gap_, panels, 0,
                         SharedInputs(block, context), SharedResults(context),
                         context.ScratchAt(shared_prepared_at_));
      }
    }
  }

  // Calls visit(run) for each run of the tiles, the first of which is in this slot. Returns the
  // slot after the last tile.
  template <typename Visitor>
  int64_t ForEachTileRun(Range tiles, int64_t slot, Visitor visit) const {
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
    const Transforms inputs{context.ScratchAt(in_at_), in_position_pitch_};
    const Transforms results{context.ScratchAt(out_at_), out_position_pitch_};
    const int64_t blocks = CeilDiv(tiles.size(), block_tiles_);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = tiles.Part(i, blocks, block_tiles_ % 2 == 0 ? 2 : 1);
      for (const DepthBlock& depth_block : layer_.depth_blocks) {
        const int64_t slots = ForEachTileRun(block, 0, [&](const TileRun& run) {
          TransformInput(run, depth_block, inputs, context);
        });
        const int64_t ahead = &depth_block == &layer_.depth_blocks.back()
                                  ? std::min(block.size(), tiles.end - block.end)
                                  : 0;
        for (int64_t position = 0; position < method_.positions(); ++position) {
          // The transforms of the next tiles would otherwise wait for memory.
          if (in_.pitch() * slides_.x.dilation <= in_.channels * 3 / 2)
            FetchInput({block.end, block.end + ahead}, position, context);
          MultiplyPosition(depth_block, position, slots, panels, panels.begin, inputs, results,
                           context.ScratchAt(prepared_at_));
        }
      }
      StoreBlock(block, 0, results, panels, context);
    }
  }

  void StoreBlock(Range tiles, int64_t slot, const Transforms& results, Range panels,
                  const ThreadContext& context) const {
    ForEachTileRun(tiles, slot, [&](const TileRun& run) {
      guard_.Split(run, context, context.ScratchAt(in_at_), [&](const TileRun& part, bool is_safe) {
        StoreResults(part, is_safe, results, panels, context);
      });
    });
  }

  // Where pieces share transforms, slots lie without padding, so that a row of the GEMM can run on
  // into the next slots, which hold its later pieces.
  int64_t SlotPitch(const DepthBlock& depth_block) const {
    return gap_ > 0 ? depth_block.channels : in_pitch_;
  }

  void TransformInput(const TileRun& run, const DepthBlock& depth_block, const Transforms& inputs,
                      const ThreadContext& context) const {
    float* out = inputs.data + run.slot * SlotPitch(depth_block);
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
                                      inputs.position_pitch};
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
    ForEachTileRun(tiles, 0, [&](const TileRun& run) {
      const int64_t y = slides_.y.InputIndex(run.y, row);
      if (y < 0 || y >= in_.height) return;
      const Range cells = Range{run.x, run.x + run.count * method_.outputs}.Part(
          position % method_.tile, method_.tile);
      const float* start = in_.Row(context, run.image * in_.height + y);
      for (int64_t at = cells.begin * in_.pitch(); at < cells.end * in_.pitch(); at += kMaxLanes)
        __builtin_prefetch(start + at, 0, 2);
    });
  }

  // Runs one position's GEMM. `next_panel` is the first that this thread has of the next position.
  void MultiplyPosition(const DepthBlock& depth_block, int64_t position, int64_t slots,
                        Range panels, int64_t next_panel, const Transforms& inputs,
                        const Transforms& results, float* scratch) const {
    const PackedMatrix& matrix = depth_block.matrices[position];
    const LeftBlock left =
        matrix.Prepare(inputs.At(position), SlotPitch(depth_block), slots, 0, scratch);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      kernels::GemmArgs args{.rows = slots,
                             .accumulate = &depth_block != layer_.depth_blocks.data(),
                             .out = {results.At(position) + matrix.Panel(panel).begin, out_pitch_}};
      matrix.FetchNextPanel(0, panel, {0, matrix.panels()}, args);
      if (panel + 1 == panels.end && position + 1 < method_.positions())
        args.upcoming = depth_block.matrices[position + 1].PanelData(0, next_panel);
      matrix.Multiply(left, 0, panel, args);
    }
  }

  // Transforms the tiles back if they are safe, and otherwise computes them again the plain way.
  void StoreResults(const TileRun& run, bool is_safe, const Transforms& results, Range panels,
                    const ThreadContext& context) const {
    const Range columns{matrix_.Panel(panels.begin).begin, matrix_.Panel(panels.end - 1).end};
    const int64_t dilation = slides_.x.dilation;
    kernels::WinogradOutputArgs args{
        results.data + run.slot * out_pitch_ + columns.begin,
        out_pitch_,
        results.position_pitch,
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
  // These are for the stages.
  int64_t shared_in_pitch_ = 0;
  int64_t shared_out_pitch_ = 0;
  int64_t shared_prepared_at_ = 0;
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
