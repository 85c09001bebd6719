// Runs a fully connected layer or a convolution as a GEMM with packed weights. The rows of a
// pointwise layer are read in place; those of any other are gathered by im2col, block by block.
#include <algorithm>
#include <optional>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/im2col.h"
#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/gemm/weight_survey.h"
#include "backends/cpu/gemm/work_grid.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

struct Linear {
  std::optional<ir::Window> window;
  std::vector<PackedMatrix> groups;
  Epilogue epilogue;
};

// How many rows go through the weights at a time. Resident weights cost nothing to read again, and
// short blocks then overlap best with the traffic of the activations, so a block has about
// kShortBlockFloats elements. Other weights come from memory once for each block, so a block fills
// a third of the L2 cache. These sizes and the bounds on them are estimates.
int64_t BlockRows(int64_t depth, bool is_resident) {
  constexpr int64_t kShortBlockFloats = 4096;
  const int64_t long_block_floats = ThisHost().cache_bytes / 3 / int64_t{sizeof(float)};
  return is_resident ? std::clamp<int64_t>(kShortBlockFloats / depth, 40, 504)
                     : std::clamp<int64_t>(long_block_floats / depth, 96, 240);
}

class LinearTask final : public Task {
 public:
  LinearTask(const Linear& layer, const Call& call)
      : layer_(layer), matrix_(layer.groups[0]), in_(call.inputs[0]), out_(layer.epilogue, call) {
    const Ints& shape = call.outputs[0].shape;
    if (layer.window) {
      const Slides slides(*layer.window, call.bind);
      const bool reads_in_place =
          std::equal(shape.begin(), shape.end() - 1, call.inputs[0].shape.begin()) &&
          std::ranges::all_of(std::array{slides.z, slides.y, slides.x}, [](const Slide& s) {
            return s.size == 1 && s.stride == 1 && s.pad == 0;
          });
      // To im2col, words of bf16 are as good as floats.
      Operand words = call.inputs[0];
      words.shape.back() = words.row_words();
      words.dtype = DType::kFloat32;
      if (!reads_in_place)
        im2col_.emplace(words, ImageShape(shape), slides,
                        words.columns() / std::ssize(layer.groups));
    }

    const int64_t cache = ThisHost().cache_bytes;
    const int64_t weight_bytes = matrix_.hot_size() * std::ssize(layer.groups) * sizeof(float);
    const int64_t depth = std::max<int64_t>(1, matrix_.Block(0).size());
    is_resident_ = IsResident(weight_bytes);
    block_rows_ = RoundUp(BlockRows(depth, is_resident_), matrix_.row_unit());
    im2col_pitch_ = in_.is_bf16() ? TilePitch(depth / 2) : RoundUp(depth, kernels::kMaxLanes);
    const int64_t most_rows = std::min(out_.rows(), block_rows_);
    im2col_at_ = AddScratch(im2col_ ? most_rows * im2col_pitch_ : 0);
    prepared_at_ = AddScratch(matrix_.PrepareSize(most_rows));
    // Scratch follows the tensors, and so covers the rows that AMX reads beyond either.
    if (in_.is_bf16())
      AddScratch(CheckedMultiply(kernels::kTileSide, im2col_ ? im2col_pitch_ : in_.pitch()));

    const double vectors = static_cast<double>(out_.rows()) * out_.columns() / Kernels().lanes;
    // cycles = max(reading the weights, the GEMM) + epilogue passes. The rate is an estimate.
    constexpr double kWeightBytesPerCycle = 16;
    const double reading = weight_bytes / kWeightBytesPerCycle;
    Divide(std::max(reading, matrix_.Cycles(out_.rows()) * layer.groups.size()) +
               vectors * out_.PassCycles(),
           call.threads, INT64_MAX);
    ChooseSplit(call);
    if (layer.epilogue.gain < 0) overwritable_input = layer.epilogue.residual;
    if (shape.size() == 4) {
      row_cells_ = shape[2];
      banding = Banding{.cells = is_resident_ ? 64 : block_rows_,
                        .cache_bytes = std::min(weight_bytes, cache / 2) + scratch_bytes,
                        .has_window = im2col_.has_value()};
    }
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    Run(grid_.Items(part, row_unit_), grid_.Panels(part), true, context);
  }
  void RunRows(Range rows, const ThreadContext& context) const override {
    Run({rows.begin * row_cells_, rows.end * row_cells_}, grid_.AllPanels(), false, context);
  }
  Range InputRows(Range rows) const override { return im2col_ ? im2col_->InputRows(rows) : rows; }

 private:
  void ChooseSplit(const Call& call) {
    // These estimate the cycles to get one element of the left operand.
    constexpr double kIm2colCycles = 0.3;
    constexpr double kInPlaceCycles = 0.2;
    const int64_t rows = out_.rows();
    grid_ = WorkGrid({.matrix = matrix_,
                      .groups = std::ssize(layer_.groups),
                      .rows = rows,
                      .row_cycles = im2col_ ? kIm2colCycles : kInPlaceCycles,
                      .items = rows,
                      .least_items = block_rows_},
                     parts, call);
    parts = grid_.parts();
    column_shares = grid_.column_parts();
    // Parts are cut at whole tiles of the microkernel only if that leaves them nearly even.
    constexpr int64_t kLeastUnits = 8;
    row_unit_ =
        rows / grid_.row_parts() >= kLeastUnits * matrix_.row_unit() ? matrix_.row_unit() : 1;
  }

  void Run(Range rows, Range panels, bool starts_cold, const ThreadContext& context) const {
    // Weights from memory get blocks of equal size, so that no short block reads them all for a few
    // rows.
    const int64_t block_rows =
        is_resident_
            ? block_rows_
            : RoundUp(CeilDiv(rows.size(), std::max<int64_t>(1, CeilDiv(rows.size(), block_rows_))),
                      matrix_.row_unit());
    for (int64_t row = rows.begin; row < rows.end;) {
      int64_t count = std::min({block_rows, rows.end - row, out_.At(context, row).count});
      if (!im2col_) count = std::min(count, in_.At(context, row).count);
      for (int64_t panel = panels.begin; panel < panels.end;) {
        const int64_t group = panel / matrix_.panels();
        const int64_t first = group * matrix_.panels();
        const Range own{panel - first, std::min(panels.end - first, matrix_.panels())};
        RunBlock({row, row + count}, group, own,
                 !is_resident_ || (starts_cold && row == rows.begin), context);
        panel += own.size();
      }
      row += count;
    }
  }

  void RunBlock(Range rows, int64_t group, Range panels, bool is_cold,
                const ThreadContext& context) const {
    const PackedMatrix& matrix = layer_.groups[group];
    for (int64_t block = 0; block < matrix.blocks(); ++block) {
      const Range words{in_.WordOf(matrix.Block(block).begin), in_.WordOf(matrix.Block(block).end)};
      const int64_t pitch = im2col_ ? im2col_pitch_ : in_.pitch();
      const float* in = context.ScratchAt(im2col_at_);
      if (im2col_)
        im2col_->Gather(context, rows, group, words, context.ScratchAt(im2col_at_), im2col_pitch_);
      else
        in = in_.At(context, rows.begin).data + group * matrix.depth() + words.begin;
      float* scratch = context.ScratchAt(prepared_at_);
      const LeftBlock left = in_.is_bf16()
                                 ? matrix.PrepareBf16(in, pitch, rows.size(), block, scratch)
                                 : matrix.Prepare(in, pitch, rows.size(), block, scratch);

      const bool is_last = block + 1 == matrix.blocks();
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const Range columns = matrix.Panel(panel);
        const int64_t column = group * matrix.columns() + columns.begin;
        const Output::Run out = out_.At(context, rows.begin, column);
        kernels::GemmArgs args{.rows = rows.size(),
                               .bias = out_.bias() + column,
                               .out = out.target,
                               .gain = out.gain,
                               .is_target_cold = matrix.depth() >= 32};
        KeepForDepths(block == 0, is_last, args);
        if (matrix.format().IsTiled()) {
          const bool wraps = panel + 1 == panels.end;
          args.is_target_cold = block == 0 && !out_.IsRing(context);
          args.rows_to_next = wraps ? rows.size() : 0;
          args.columns_to_next =
              matrix.Panel(wraps ? panels.begin : panel + 1).begin - columns.begin;
        }
        if (is_cold)
          matrix.FetchNextPanel(block, panel, panels, args);
        else if (!im2col_)
          FetchNextRows(in, panel, args);
        matrix.Multiply(left, block, panel, args);
        if (is_last) out_.ApplyPasses(context, rows, {column, column + columns.size()});
      }
    }
  }

  // Each panel's GEMM prefetches its share of the block of rows after those at `in`.
  void FetchNextRows(const float* in, int64_t panel, kernels::GemmArgs& args) const {
    if (in_.pitch() > 2 * in_.WordOf(matrix_.depth())) return;
    const int64_t floats = args.rows * in_.pitch();
    const int64_t share = floats / matrix_.panels();
    args.upcoming = in + floats + panel * share;
    args.upcoming_bytes = share * sizeof(float);
  }

  const Linear& layer_;
  const PackedMatrix& matrix_;  // Every group's matrix has this one's size.
  Rows in_;
  Output out_;
  std::optional<Im2col> im2col_;
  bool is_resident_ = false;
  int64_t block_rows_ = 0;
  int64_t im2col_pitch_ = 0;
  int64_t im2col_at_ = 0;
  int64_t prepared_at_ = 0;
  WorkGrid grid_;
  int64_t row_unit_ = 1;
  int64_t row_cells_ = 0;
};

std::vector<PackedMatrix> PackLayer(const Source& source, int64_t filters, int64_t groups) {
  const WeightMatrix weights = MatrixOf(source);
  const int64_t depth = weights.elements.size() / filters;
  GemmProblem problem = ProblemOf(source, depth, filters / groups);
  problem.may_be_inexact =
      ChooseFormat(problem).is_inexact && SuitsInexactGemm(weights.view, depth, filters);
  return PackGroups(source, weights, groups, {depth, filters / groups, ChooseFormat(problem)});
}

}  // namespace

std::unique_ptr<Kernel> MakeLinear(const Source& source) {
  const auto* conv = source.node.As<ir::Conv>();
  const int64_t filters = source.node.shape_before_epilogue.back().value();
  const int64_t groups = conv != nullptr ? JoinedGroups(source.node) : 1;
  Linear layer{.groups = source.store.PackOnce(source.node.inputs[1], PackingSettings(source),
                                               [&] { return PackLayer(source, filters, groups); })};
  const GemmFormat& format = layer.groups[0].format();
  layer.epilogue = Epilogue::StartingInRegisters(
      source, filters, {.gain = true, .smooth_activation = format.IsTiled()});
  const Bf16Use bf16 = groups == 1 ? Bf16UseOf(layer.groups[0]) : Bf16Use();
  if (conv != nullptr) layer.window = conv->window;
  const std::string name = conv != nullptr ? "conv " + WindowName(conv->window) : "matmul";
  return MakeLayerKernel<LinearTask>(std::move(layer), name + std::string(format.suffix), bf16);
}

}  // namespace skiff::cpu
