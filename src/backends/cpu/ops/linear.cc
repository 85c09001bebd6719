// A fully connected layer or a convolution, as the product of rows with packed weights. The rows of
// a pointwise layer are read where they lie; those of any other are gathered block by block.
#include <algorithm>
#include <optional>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/im2col.h"
#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

struct Linear {
  std::optional<ir::Window> window;
  std::vector<PackedMatrix> groups;
  Epilogue epilogue;
};

class LinearTask final : public Task {
 public:
  LinearTask(const Linear& layer, const Call& call)
      : layer_(layer),
        matrix_(layer.groups[0]),
        in_(call.inputs[0]),
        out_(layer.epilogue, call),
        reads_bytes_(call.inputs[0].holds_bytes()) {
    const Ints& shape = call.outputs[0].shape;
    if (layer.window) {
      const Slides slides(*layer.window, call.bind);
      const bool reads_in_place =
          std::equal(shape.begin(), shape.end() - 1, call.inputs[0].shape.begin()) &&
          std::ranges::all_of(std::array{slides.z, slides.y, slides.x}, [](const Slide& s) {
            return s.size == 1 && s.stride == 1 && s.pad == 0;
          });
      if (!reads_in_place)
        patches_.emplace(call.inputs[0], ImageShape(shape), slides,
                         call.inputs[0].columns() / std::ssize(layer.groups));
    }

    // Weights that stay in the cache cost nothing to read again, and short blocks of rows then
    // overlap best with the traffic of the activations. Other weights are read once for each block.
    const int64_t cache = ThisHost().cache_bytes;
    const int64_t weight_bytes = matrix_.size() * std::ssize(layer.groups) * sizeof(float);
    const int64_t depth = std::max<int64_t>(1, matrix_.Block(0).size());
    is_resident_ = weight_bytes <= cache / 4;
    const int64_t unit = matrix_.row_unit();
    block_rows_ = RoundUp(is_resident_ ? std::clamp<int64_t>(4096 / depth, 40, 504)
                                       : std::clamp<int64_t>(cache / 12 / depth, 96, 240),
                          unit);
    patch_pitch_ = RoundUp(depth, kernels::kMaxLanes);
    const int64_t most_rows = std::min(out_.rows(), block_rows_);
    patches_at_ = AddScratch(patches_ ? most_rows * patch_pitch_ : 0);
    prepared_at_ = AddScratch(matrix_.PrepareSize(most_rows));

    const double vectors = static_cast<double>(out_.rows()) * out_.columns() / Kernels().lanes;
    const double reading = weight_bytes / 16.0;
    Divide(std::max(reading, matrix_.Cycles(out_.rows()) * layer.groups.size()) +
               vectors * out_.TailCycles(),
           call.threads, INT64_MAX);
    ChooseSplit(call.threads);
    if (shape.size() == 4) {
      row_cells_ = shape[2];
      banding = Banding{.cells = is_resident_ ? 64 : block_rows_,
                        .cache_bytes = std::min(weight_bytes, cache / 2) + scratch_bytes,
                        .has_window = patches_.has_value()};
    }
  }

  void RunPart(int64_t part, const Lane& lane) const override {
    const int64_t row_parts = parts / column_parts_;
    Run(Range{0, out_.rows()}.Part(part / column_parts_, row_parts, row_unit_),
        Range{0, AllPanels()}.Part(part % column_parts_, column_parts_), true, lane);
  }
  void RunRows(Range rows, const Lane& lane) const override {
    Run({rows.begin * row_cells_, rows.end * row_cells_}, {0, AllPanels()}, false, lane);
  }
  Range InputRows(Range rows) const override { return patches_ ? patches_->InputRows(rows) : rows; }

 private:
  int64_t AllPanels() const { return matrix_.panels() * std::ssize(layer_.groups); }

  void ChooseSplit(int threads) {
    const int64_t sharers = std::min<int64_t>(parts, threads);
    const int64_t rows = out_.rows();
    column_parts_ =
        matrix_.ColumnShares(sharers, rows, std::ssize(layer_.groups), patches_ ? 0.3 : 0.2);
    // Only a thread with several blocks of rows has anything to cut further.
    const int64_t down = sharers / column_parts_;
    const int64_t cuts = std::clamp<int64_t>(rows / down / block_rows_, 1, parts / sharers);
    parts = std::min(rows, down * cuts) * column_parts_;
    row_unit_ = rows / (down * cuts) >= 8 * matrix_.row_unit() ? matrix_.row_unit() : 1;
  }

  void Run(Range rows, Range panels, bool starts_cold, const Lane& lane) const {
    // Even blocks, so that no short one reads all the weights for a few rows.
    const int64_t block_rows =
        is_resident_
            ? block_rows_
            : RoundUp(CeilDiv(rows.size(), std::max<int64_t>(1, CeilDiv(rows.size(), block_rows_))),
                      matrix_.row_unit());
    for (int64_t row = rows.begin; row < rows.end;) {
      int64_t count = std::min({block_rows, rows.end - row, out_.At(lane, row).count});
      if (!patches_) count = std::min(count, in_.At(lane, row).count);
      for (int64_t panel = panels.begin; panel < panels.end;) {
        const int64_t group = panel / matrix_.panels();
        const int64_t first = group * matrix_.panels();
        const Range own{panel - first, std::min(panels.end - first, matrix_.panels())};
        RunBlock({row, row + count}, group, own,
                 !is_resident_ || (starts_cold && row == rows.begin), lane);
        panel += own.size();
      }
      row += count;
    }
  }

  void RunBlock(Range rows, int64_t group, Range panels, bool is_cold, const Lane& lane) const {
    const PackedMatrix& matrix = layer_.groups[group];
    for (int64_t block = 0; block < matrix.blocks(); ++block) {
      const float* in = lane.ScratchAt(patches_at_);
      if (patches_)
        patches_->Gather(lane, rows, group, matrix.Block(block), lane.ScratchAt(patches_at_),
                         patch_pitch_);
      else
        in = in_.At(lane, rows.begin).data + group * matrix.depth() + matrix.Block(block).begin;
      const LeftBlock left = reads_bytes_
                                 ? LeftBlock{in, in_.pitch()}
                                 : matrix.Prepare(in, patches_ ? patch_pitch_ : in_.pitch(),
                                                  rows.size(), block, lane.ScratchAt(prepared_at_));

      const bool is_last = block + 1 == matrix.blocks();
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const Range columns = matrix.Panel(panel);
        const int64_t column = group * matrix.columns() + columns.begin;
        const Output::Run out = out_.At(lane, rows.begin, column);
        kernels::GemmArgs args{.rows = rows.size(),
                               .bias = block == 0 ? out_.bias() + column : nullptr,
                               .accumulate = block > 0,
                               .out = out.target,
                               .gain = is_last ? out.gain : nullptr,
                               .is_target_cold = matrix.depth() >= 32};
        if (!is_last) args.out.head = {};
        if (is_cold)
          matrix.FetchNextPanel(block, panel, args);
        else if (!patches_)
          FetchNextRows(in, panel, args);
        matrix.Multiply(left, block, panel, args);
        if (is_last) out_.ApplyTail(lane, rows, {column, column + columns.size()});
      }
    }
  }

  // Each panel fetches its share of the block of rows after those at `in`.
  void FetchNextRows(const float* in, int64_t panel, kernels::GemmArgs& args) const {
    if (in_.pitch() > 2 * matrix_.depth()) return;
    const int64_t floats = args.rows * in_.pitch();
    const int64_t share = floats / matrix_.panels();
    args.upcoming = in + floats + panel * share;
    args.upcoming_bytes = share * sizeof(float);
  }

  const Linear& layer_;
  const PackedMatrix& matrix_;  // All groups have its size.
  Rows in_;
  Output out_;
  bool reads_bytes_;
  std::optional<Patches> patches_;
  bool is_resident_ = false;
  int64_t block_rows_ = 0;
  int64_t patch_pitch_ = 0;
  int64_t patches_at_ = 0;
  int64_t prepared_at_ = 0;
  int64_t column_parts_ = 1;
  int64_t row_unit_ = 1;
  int64_t row_cells_ = 0;
};

// The error of the faster formats is relative to a whole row of the input. That is a plain
// product's too if each result draws on most of the row, but not if the weights pick a few elements
// out of it.
bool IsDense(const Tensor& weights) {
  constexpr int64_t kSamples = 509;
  int64_t zeros = 0;
  for (int64_t i = 0; i < kSamples; ++i)
    zeros += weights.data<float>()[i * 7919 % weights.size()] == 0;
  return zeros < kSamples * 3 / 4;
}

}  // namespace

std::unique_ptr<Kernel> MakeLinear(Source& source) {
  using Format = PackedMatrix::Format;
  const auto* conv = source.node.As<ir::Conv>();
  const int64_t filters = source.node.shape_before_epilogue.back().value();
  const int64_t groups = conv != nullptr ? JoinedGroups(source.node) : 1;
  const Tensor weights = conv != nullptr ? JoinedWeights(source) : source.Pack(1);
  const int64_t depth = weights.size() / filters;
  Format format = FormatOf(source, depth, filters / groups);
  if ((format == Format::kPaired || format == Format::kInt16) && !IsDense(weights))
    format = Format::kPlain;

  const MatrixView view = conv != nullptr ? MatrixView{weights.data<float>(), 1, depth}
                                          : MatrixView{weights.data<float>(), filters, 1};
  Linear layer{.epilogue = Epilogue::WithHead(
                   source, filters, {.gain = true, .bytes = source.IsInt8() && groups == 1})};
  layer.groups = PackGroups(source, view, groups, {depth, filters / groups, format});
  if (conv != nullptr) layer.window = conv->window;
  const std::string name = conv != nullptr ? "conv " + WindowName(conv->window) : "matmul";
  return MakeKernel<LinearTask>(std::move(layer), name + PackedMatrix::Suffix(format));
}

}  // namespace skiff::cpu
