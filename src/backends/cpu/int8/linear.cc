// Runs an int8 convolution or MatMul as a GEMM with no im2col. A pointwise layer reads its rows
// where they lie. Any other reads its windows from padded copies (lines) of a band of the input's
// rows. Floats are quantised as they are copied, even from the planes of the caller's NCHW image.
// Without a dot product of bytes, the left operand is then widened to int16.
#include <algorithm>
#include <optional>

#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/host.h"
#include "backends/cpu/int8/epilogue.h"
#include "backends/cpu/int8/matrix.h"
#include "backends/cpu/int8/operations.h"
#include "backends/cpu/ops/image.h"

namespace skiff::cpu {
namespace {

// Whole tiles of every GEMM make this many rows.
constexpr int64_t kRowUnit = 96;
// A block of the left operand may take this share of the L2 cache, by estimate.
constexpr int64_t kCacheDivisor = 4;

struct Linear {
  std::optional<ir::Window> window;
  kernels::QuantizationParams input;
  Int8Epilogue epilogue;
  Int8Matrix matrix;
};

// What both tasks share: a grid of items by panels, and the loop over the panels.
class GemmTask : public Task {
 public:
  void RunPart(int64_t part, const ThreadContext& context) const final {
    const int64_t row_parts = parts / column_parts_;
    Run(Range{0, items_}.Part(part / column_parts_, row_parts),
        Range{0, matrix_.panels()}.Part(part % column_parts_, column_parts_), true, context);
  }

 protected:
  GemmTask(const Linear& layer, const Call& call)
      : layer_(layer),
        matrix_(layer.matrix),
        out_(layer.epilogue, call),
        cell_words_(CeilDiv(call.inputs[0].columns(), 4)),
        left_words_(cell_words_ * matrix_.widening()),
        is_resident_(IsResident(matrix_.bytes())) {}

  // A thread takes the time to multiply its rows by its columns, to fetch those rows, and to fetch
  // those weights. The columns are cut into the number of shares for which that is least.
  void Share(const Call& call, int64_t items, int64_t least_items) {
    constexpr double kWeightBytesPerCycle = 10;
    constexpr double kInputBytesPerCycle = 16;
    const double computing = matrix_.Cycles(out_.rows()) + out_.Cycles();
    const double weights = matrix_.bytes() / kWeightBytesPerCycle;
    const double input =
        Volume(call.inputs[0].shape) * SizeOf(call.inputs[0].dtype) / kInputBytesPerCycle;
    const int64_t panels = matrix_.panels();
    items_ = items;
    Divide(std::max(computing, weights), call.threads, items * panels);
    const int64_t threads = std::min<int64_t>(parts, call.threads);
    const auto cost = [&](int64_t shares) {
      const double rows = static_cast<double>(CeilDiv(items, threads / shares)) / items;
      const double columns = static_cast<double>(CeilDiv(panels, shares)) / panels;
      return (computing * columns + input) * rows + weights * columns;
    };
    for (int64_t shares = 2; shares <= std::min(threads, panels); ++shares) {
      if (cost(shares) < cost(column_parts_)) column_parts_ = shares;
    }
    const int64_t row_shares = threads / column_parts_;
    const int64_t cuts = std::clamp<int64_t>(items / row_shares / least_items, 1, parts / threads);
    parts = column_parts_ * std::min(items, row_shares * cuts);
  }

  void AllowBands(int64_t cells, bool has_window) {
    banding = Banding{
        .cells = cells,
        .cache_bytes = std::min(matrix_.bytes(), ThisHost().cache_bytes / 2) + scratch_bytes,
        .has_window = has_window};
  }

  // The words that a GEMM may read beyond its left operand. Scratch follows the tensors in the
  // arena, so it also makes room for reading beyond those.
  int64_t Overread(int64_t pitch) const {
    return CheckedMultiply(matrix_.IsTiled() ? 2 * kernels::kTileSide : 0, pitch) +
           kernels::kInt8Overread;
  }

  bool Widens() const { return matrix_.widening() > 1; }

  virtual void Run(Range items, Range panels, bool starts_cold,
                   const ThreadContext& context) const = 0;

  // `args` has the left operand for the rows from `row` on, and what each panel prefetches a share
  // of unless the weights are cold.
  void Multiply(const kernels::Int8GemmArgs& args, int64_t row, Range panels, bool are_weights_cold,
                const ThreadContext& context) const {
    kernels::Int8GemmArgs own = args;
    // The hardware prefetches a result that is written in order.
    own.is_target_cold = matrix_.panels() > 1 && !out_.IsRing(context);
    const int64_t share = args.upcoming_bytes / panels.size();
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range columns = matrix_.Columns(panel);
      own.a = args.a + matrix_.GroupOf(panel) * matrix_.group_words();
      own.out = out_.At(context, row, columns).target;
      matrix_.Describe(panel, own);
      if (are_weights_cold || !is_resident_) {
        matrix_.FetchNextPanel(panel, own);
      } else if (share > 0) {
        own.upcoming = static_cast<const char*>(args.upcoming) + (panel - panels.begin) * share;
        own.upcoming_bytes = share;
      }
      matrix_.Multiply(own);
      out_.ApplyPasses(context, {row, row + args.rows}, columns);
    }
  }

  const Linear& layer_;
  const Int8Matrix& matrix_;
  Int8Output out_;
  int64_t cell_words_;
  int64_t left_words_;  // What a cell takes in the left operand.
  bool is_resident_;

 private:
  int64_t items_ = 0;
  int64_t column_parts_ = 1;
};

class PointwiseTask final : public GemmTask {
 public:
  PointwiseTask(const Linear& layer, const Call& call)
      : GemmTask(layer, call),
        in_(call.inputs[0]),
        channels_(call.inputs[0].columns()),
        reads_int8_(call.inputs[0].holds_int8()),
        pitch_(reads_int8_         ? in_.pitch()
               : matrix_.IsTiled() ? TilePitch(cell_words_)
                                   : cell_words_) {
    // Resident weights cost nothing to read again, and short blocks then stay in the L1 cache.
    const int64_t bytes = is_resident_ ? 16 << 10 : ThisHost().cache_bytes / kCacheDivisor;
    const int64_t least_units = matrix_.IsTiled() ? 2 : 1;
    block_rows_ =
        kRowUnit *
        std::clamp<int64_t>(bytes / (channels_ * matrix_.widening()) / kRowUnit, least_units, 6);
    AddScratch((reads_int8_ ? 0 : std::min(out_.rows(), block_rows_) * pitch_) + Overread(pitch_));
    if (Widens()) widened_at_ = AddScratch(std::min(out_.rows(), block_rows_) * left_words_);
    Share(call, out_.rows(), block_rows_);
    if (const Ints& shape = call.outputs[0].shape; shape.size() == 4) {
      row_cells_ = shape[2];
      AllowBands(is_resident_ ? least_units * 64 : 2 * kRowUnit, false);
    }
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    Run({rows.begin * row_cells_, rows.end * row_cells_}, {0, matrix_.panels()}, false, context);
  }

 private:
  void Run(Range rows, Range panels, bool starts_cold,
           const ThreadContext& context) const override {
    for (int64_t row = rows.begin; row < rows.end;) {
      const Rows::Run in = in_.At(context, row);
      const int64_t left = std::min({rows.end - row, in.count, out_.At(context, row, {}).count});
      // Blocks are of nearly equal size, so that no short one reads all the weights for a few rows.
      const int64_t unit = matrix_.IsTiled() ? 2 * kernels::kTileSide : 12;
      const int64_t count =
          std::min(left, RoundUp(CeilDiv(left, CeilDiv(left, block_rows_)), unit));
      kernels::Int8GemmArgs args{.a = reads_int8_ ? in.data : context.ScratchAt(0),
                                 .a_pitch = pitch_,
                                 .rows = count,
                                 .line_rows = count,
                                 .line_period = count,
                                 .run_offsets = kernels::kOneRun};
      if (!reads_int8_) {
        Kernels().int8.quantize({in.data, in_.pitch()}, {context.ScratchAt(0), pitch_}, count,
                                channels_, layer_.input);
      }
      if (Widens()) {
        Kernels().int8.widen({reads_int8_ ? in.data : context.ScratchAt(0), pitch_},
                             context.ScratchAt(widened_at_), count, cell_words_);
        args.a = context.ScratchAt(widened_at_);
        args.a_pitch = left_words_;
      }
      if (!in_.IsRing(context) && in_.pitch() <= 2 * (reads_int8_ ? cell_words_ : channels_)) {
        args.upcoming = in.data + count * in_.pitch();
        args.upcoming_bytes = count * in_.pitch() * int64_t{sizeof(float)};
      }
      Multiply(args, row, panels, starts_cold && row == rows.begin, context);
      row += count;
    }
  }

  Rows in_;
  int64_t channels_;
  bool reads_int8_;
  int64_t pitch_;  // That of the rows of int8.
  int64_t widened_at_ = 0;
  int64_t block_rows_ = 0;
  int64_t row_cells_ = 0;
};

// With a stride down, the lines are sorted into phases by their remainder, so that the windows of
// one row of the result are a single line away from those of the next.
class WindowTask final : public GemmTask {
 public:
  WindowTask(const Linear& layer, const Call& call, const Slides& slides)
      : GemmTask(layer, call),
        in_(call.inputs[0]),
        in_shape_(in_.shape),
        shape_(call.outputs[0].shape),
        down_(slides.y),
        across_(slides.x),
        gathered_(across_.size == 1 ? across_.stride : 1),
        step_(across_.stride / gathered_),
        line_cells_(RoundUp(CeilDiv(across_.Span(shape_.width), gathered_), step_)),
        line_words_(CheckedMultiply(line_cells_, left_words_)),
        phases_(std::min(down_.stride, down_.Span(1))) {
    const bool is_image = in_.shape.size() == 4;
    if (!is_image) {
      in_.shape.insert(in_.shape.begin() + 1, 1);
      in_.strides.insert(in_.strides.begin() + 1, 0);
    }
    band_rows_ = ChooseBandRows();
    phase_lines_ = CeilDiv(down_.Span(band_rows_), down_.stride);
    for (int64_t tap = 0; tap < down_.size * across_.size; tap += matrix_.run_taps()) {
      offsets_.push_back(LineOffset(tap / across_.size * down_.dilation) +
                         tap % across_.size * across_.dilation * left_words_);
    }
    AddScratch(CheckedAdd(CheckedMultiply(phases_ * phase_lines_, line_words_),
                          Overread(step_ * left_words_)));
    if (Widens()) narrow_at_ = AddScratch(line_cells_ * cell_words_ + kernels::kInt8Overread);
    Share(call, shape_.rows(), band_rows_);
    if (is_image) AllowBands(band_rows_ * shape_.width, true);
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    Run(rows, {0, matrix_.panels()}, false, context);
  }
  Range InputRows(Range rows) const override { return down_.Reach(rows, in_shape_.height); }

 private:
  // Weights that come from memory are read again for each band, so they get all the rows that fit.
  // Otherwise a band is just tall enough for a few blocks of the GEMM, and for the lines that the
  // next band copies again to add little.
  int64_t ChooseBandRows() const {
    constexpr int64_t kOverlapDivisor = 2;
    const int64_t lines =
        ThisHost().cache_bytes / kCacheDivisor / (line_words_ * int64_t{sizeof(float)});
    const int64_t most =
        std::clamp<int64_t>((lines - down_.Span(1)) / phases_ + 1, 1, shape_.height);
    const int64_t enough = std::max(kOverlapDivisor * (down_.Span(1) - down_.stride) / down_.stride,
                                    CeilDiv(2 * kRowUnit, shape_.width));
    const int64_t rows = is_resident_ ? std::min(enough, most) : most;
    return CeilDiv(shape_.height, CeilDiv(shape_.height, rows));
  }

  int64_t LineOffset(int64_t line) const {
    return (line % down_.stride * phase_lines_ + line / down_.stride) * line_words_;
  }

  // Whether the input has a plane for each channel, as the caller's NCHW image does.
  bool HasPlanes() const { return in_.strides[3] != 1 && !in_.holds_int8(); }

  void Run(Range rows, Range panels, bool starts_cold,
           const ThreadContext& context) const override {
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t y = row % shape_.height;
      const int64_t count =
          std::min({rows.end - row, band_rows_, shape_.height - y,
                    out_.At(context, row * shape_.width, {}).count / shape_.width});
      const int64_t first_line = row / shape_.height * in_shape_.height;
      const int64_t top = down_.InputIndex(y, 0);
      for (int64_t i = 0; i < down_.Span(count); ++i) {
        if (i % down_.stride >= phases_) continue;
        const bool is_inside = top + i >= 0 && top + i < in_shape_.height;
        float* line = context.ScratchAt(0) + LineOffset(i);
        float* narrow = Widens() ? context.ScratchAt(narrow_at_) : line;
        CopyLine(is_inside ? in_.ImageRow(context, first_line + top + i) : nullptr, narrow);
        if (Widens()) Kernels().int8.widen({narrow}, line, 1, line_cells_ * cell_words_);
      }
      kernels::Int8GemmArgs args{.a = context.ScratchAt(0),
                                 .a_pitch = step_ * left_words_,
                                 .rows = count * shape_.width,
                                 .line_rows = shape_.width,
                                 .line_period = line_cells_ / step_,
                                 .run_offsets = offsets_.data()};
      const Range next{InputRows({y, y + count}).end, InputRows({y, y + 2 * count}).end};
      if (next.size() > 0 && !HasPlanes() && context.storages[in_.storage].ring_rows == 0) {
        args.upcoming = in_.ImageRow(context, first_line + next.begin);
        args.upcoming_bytes = next.size() * in_.strides[1] * int64_t{sizeof(float)};
      }
      Multiply(args, row * shape_.width, panels, starts_cold && row == rows.begin, context);
      row += count;
    }
  }

  // Copies a row of the input into a line, and pads its ends. `from` is null for a row of padding.
  void CopyLine(float* from, float* line) const {
    const auto cell_of = [&](int64_t x) {
      return std::clamp<int64_t>(-FloorDiv(-x - across_.pad, gathered_), 0, line_cells_);
    };
    const Range inside = from != nullptr ? Range{cell_of(0), cell_of(in_shape_.width)} : Range{};
    if (inside.size() > 0) {
      CopyCells(from + (inside.begin * gathered_ - across_.pad) * in_.strides[2], inside.size(),
                line + inside.begin * cell_words_);
    }
    const auto pad = [&](Range cells) {
      std::fill_n(reinterpret_cast<uint8_t*>(line + cells.begin * cell_words_),
                  cells.size() * cell_words_ * sizeof(float), kernels::kInt8ZeroPoint);
    };
    pad({0, inside.begin});
    pad({inside.end, line_cells_});
  }

  void CopyCells(float* from, int64_t count, float* to) const {
    const int64_t pitch = gathered_ * in_.strides[2];
    const int64_t channels = in_shape_.channels;
    if (in_.holds_int8()) {
      const bool is_dense = pitch == cell_words_;
      Kernels().copy({from, pitch, to, cell_words_, is_dense ? 1 : count,
                      is_dense ? count * cell_words_ : cell_words_});
    } else if (!HasPlanes()) {
      Kernels().int8.quantize({from, pitch}, {to, cell_words_}, count, channels, layer_.input);
    } else {
      const int64_t together = pitch == 1 ? count : 1;
      for (int64_t x = 0; x < count; x += together) {
        Kernels().int8.quantize_planes({from + x * pitch, in_.strides[3]}, to + x, channels,
                                       together, layer_.input);
      }
    }
  }

  Operand in_;
  ImageShape in_shape_;
  ImageShape shape_;
  Slide down_;
  Slide across_;
  int64_t gathered_;  // A line has only one of so many cells, if the window skips the others.
  int64_t step_;      // The cells of a line from one window to the next.
  int64_t line_cells_;
  int64_t line_words_;
  int64_t phases_;  // How many of them a window reads.
  int64_t band_rows_ = 1;
  int64_t phase_lines_ = 0;
  int64_t narrow_at_ = 0;  // Where a line lies before it is widened.
  Ints offsets_;           // Where each run starts, for the first cell of a band.
};

class LinearKernel final : public Kernel {
 public:
  explicit LinearKernel(Linear layer) : layer_(std::move(layer)) {
    name = (layer_.window ? "conv " + WindowName(*layer_.window) : "matmul") +
           std::string(layer_.matrix.suffix());
    packed_inputs = layer_.epilogue.packed_inputs;
  }

  std::unique_ptr<Task> Bind(const Call& call) const override {
    if (layer_.window) {
      const Slides slides(*layer_.window, call.bind);
      const Ints& shape = call.outputs[0].shape;
      const auto moves = [](const Slide& s) { return s.size != 1 || s.stride != 1 || s.pad != 0; };
      if (moves(slides.y) || moves(slides.x) ||
          !std::equal(shape.begin(), shape.end() - 1, call.inputs[0].shape.begin()))
        return std::make_unique<WindowTask>(layer_, call, slides);
    }
    return std::make_unique<PointwiseTask>(layer_, call);
  }

 private:
  Linear layer_;
};

}  // namespace

std::unique_ptr<Kernel> MakeInt8Linear(const Source& source,
                                       const kernels::QuantizationParams& input) {
  const auto* conv = source.node.As<ir::Conv>();
  return std::make_unique<LinearKernel>(
      Linear{conv != nullptr ? std::optional(conv->window) : std::nullopt, input,
             Int8Epilogue::OfLayer(source, input.scale), Int8Matrix(source)});
}

}  // namespace skiff::cpu
