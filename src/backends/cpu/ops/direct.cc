// Direct convolution: a GEMM that reads its windows in place, from padded copies (lines) of a few
// rows of the input. That suits a layer for which im2col would cost as much as the GEMM: one with
// few channels or filters, or one in bf16, whose lines are rounded as they are copied. The
// rows may come straight from the planes of the caller's NCHW image.
#include <algorithm>
#include <optional>
#include <vector>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/gemm/weight_survey.h"
#include "backends/cpu/gemm/work_grid.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

using kernels::kTileSide;

// How a window lies in the lines: as `count` runs of adjacent 32-bit words.
struct Runs {
  Runs(const ir::Node& conv, const GemmFormat& format) : groups(JoinedGroups(conv)) {
    const ir::Window& window = conv.As<ir::Conv>()->window;
    word_elements = format.is_bf16 ? 2 : 1;
    channels = conv.inputs[1]->shape[1].value() * conv.As<ir::Conv>()->groups / groups;
    group_words = CeilDiv(channels, word_elements);
    taps = groups == 1 && window.dilation[1] == 1 ? window.size[1] : 1;
    count = window.size[0] * window.size[1] / taps;
    // A step of AMX takes whole taps, or a cache line of one. It may not reach beyond its run,
    // where an infinity would meet a zero weight.
    if (format.IsTiled()) {
      int64_t together = std::min(taps, kTileSide / group_words);
      while (together > 1 && taps % together != 0) --together;
      if (together <= 1) group_words = RoundUp(group_words, kTileSide);
      if (together > 1) step_words = together * group_words;
    } else if (format.is_bf16) {
      group_words = RoundUp(group_words, format.iteration_words);
    }
    words = taps * group_words / step_words * kTileSide + taps * group_words % step_words;
  }

  int64_t depth() const { return count * words * word_elements; }
  // A group reads a little of many cells, which would crowd into a few sets of the L1 cache if
  // cells lay an even number of cache lines apart.
  int64_t CellWords() const { return groups == 1 ? group_words : TilePitch(groups * group_words); }
  // Where a tap starts among the depths of a filter, or of the filters that follow.
  int64_t DepthOf(int64_t tap) const {
    const int64_t word = tap % taps * group_words;
    return (tap / taps * words + word / step_words * kTileSide + word % step_words) * word_elements;
  }

  int64_t groups;
  int64_t word_elements;
  int64_t channels;     // The channels of one group.
  int64_t group_words;  // The words that one group takes in a cell.
  int64_t taps;         // The taps in a run.
  int64_t count;
  int64_t step_words = kTileSide;  // The weights have a whole tile for each so many words.
  int64_t words;                   // The words that a run takes in the weights.
};

struct Direct {
  ir::Window window;
  Epilogue epilogue;
  Runs runs;
  std::vector<PackedMatrix> groups;
};

class DirectTask final : public Task {
 public:
  DirectTask(const Direct& layer, const Call& call)
      : layer_(layer),
        matrix_(layer.groups[0]),
        in_(call.inputs[0]),
        in_shape_(in_.shape),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind),
        cell_words_(layer.runs.CellWords()),
        line_cells_(slides_.x.Span(shape_.width)),
        line_words_(CheckedMultiply(line_cells_, cell_words_)) {
    for (int64_t tap = 0; tap < slides_.y.size * slides_.x.size; tap += layer.runs.taps) {
      offsets_.push_back(tap / slides_.x.size * slides_.y.dilation * line_words_ +
                         tap % slides_.x.size * slides_.x.dilation * cell_words_);
    }
    const int64_t cache = ThisHost().cache_bytes;
    const int64_t weight_bytes = matrix_.hot_size() * layer.runs.groups * sizeof(float);
    is_resident_ = IsResident(weight_bytes);
    band_rows_ = ChooseBandRows();
    // The extra vector is there because rounding writes past the end of a line, and the narrow
    // microkernel reads there. AMX reads a whole tile of cells.
    AddScratch(CheckedAdd(
        CheckedMultiply(slides_.y.Span(band_rows_), line_words_),
        CheckedMultiply(matrix_.format().least_rows - 1, slides_.x.stride * cell_words_) +
            kernels::kMaxLanes));
    if (matrix_.format().is_bf16 && HasPlanes())
      cells_at_ = AddScratch(CheckedMultiply(line_cells_, in_shape_.channels));

    const double vectors = static_cast<double>(out_.rows()) * out_.columns() / Kernels().lanes;
    Divide(matrix_.MicrokernelCycles(out_.rows()) * layer.runs.groups + vectors * out_.PassCycles(),
           call.threads, shape_.rows() * matrix_.panels() * layer.runs.groups);
    // This estimate is low because each copied element serves several windows.
    constexpr double kCopyCycles = 0.1;
    grid_ = WorkGrid({.matrix = matrix_,
                      .groups = layer.runs.groups,
                      .rows = out_.rows(),
                      .row_cycles = kCopyCycles,
                      .items = shape_.rows(),
                      .least_items = 1,
                      .prepares = false},
                     parts, call);
    parts = grid_.parts();
    column_shares = grid_.column_parts();
    overwritable_input = layer.epilogue.residual;
    banding = Banding{.cells = band_rows_ * shape_.width,
                      .cache_bytes = std::min(weight_bytes, cache / 2) + scratch_bytes,
                      .has_window = true};
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    Run(grid_.Items(part), grid_.Panels(part), true, context);
  }
  void RunRows(Range rows, const ThreadContext& context) const override {
    Run(rows, grid_.AllPanels(), false, context);
  }
  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_shape_.height); }

 private:
  // Returns how many rows of the result are computed from one set of copied lines. The lines may
  // fill 1 / kCacheDivisor of the L2 cache. Weights that come from memory are read again for each
  // band, so they get all the rows that fit. Otherwise the band is just tall enough that the lines
  // which the next band copies again add 1 / kOverlapDivisor to the copying. Both are estimates.
  int64_t ChooseBandRows() const {
    constexpr int64_t kCacheDivisor = 4;
    constexpr int64_t kOverlapDivisor = 4;
    const Slide& y = slides_.y;
    const int64_t lines =
        ThisHost().cache_bytes / kCacheDivisor / (line_words_ * int64_t{sizeof(float)});
    const int64_t most = std::clamp<int64_t>((lines - y.Span(1)) / y.stride + 1, 1, shape_.height);
    // AMX multiplies a whole band in one call, and needs a few tiles to overlap their epilogues.
    const int64_t least_cells = matrix_.format().IsTiled() ? 8 * kTileSide : 1;
    const int64_t enough = std::max(kOverlapDivisor * (y.Span(1) - y.stride) / y.stride,
                                    CeilDiv(least_cells, shape_.width));
    return is_resident_ ? std::clamp<int64_t>(enough, 1, most) : most;
  }

  // Whether the input has a plane for each channel, as the caller's NCHW image does.
  bool HasPlanes() const { return in_.strides[3] != 1; }

  void Run(Range rows, Range panels, bool is_cold, const ThreadContext& context) const {
    for (int64_t row = rows.begin; row < rows.end;) {
      const Range band{row,
                       std::min({rows.end, row + band_rows_, RoundUp(row + 1, shape_.height)})};
      const int64_t first_line = row / shape_.height * in_shape_.height;
      const int64_t top = slides_.y.InputIndex(row % shape_.height, 0);
      for (int64_t i = 0; i < slides_.y.Span(band.size()); ++i) {
        const bool is_inside = top + i >= 0 && top + i < in_shape_.height;
        CopyLine(is_inside ? in_.ImageRow(context, first_line + top + i) : nullptr,
                 context.ScratchAt(0) + i * line_words_, context);
      }
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        if (matrix_.format().IsTiled())
          MultiplyTiles(band, panel, panels, is_cold && row == rows.begin, context);
        else
          Multiply(band, panel / matrix_.panels(), panel % matrix_.panels(), context);
      }
      row = band.end;
    }
  }

  // Copies a row of the input into a line, and pads its ends. `from` is null for a row of padding.
  void CopyLine(const float* from, float* line, const ThreadContext& context) const {
    const int64_t pad = slides_.x.pad;
    Range inside{std::clamp<int64_t>(pad, 0, line_cells_),
                 std::clamp<int64_t>(pad + in_shape_.width, 0, line_cells_)};
    if (from == nullptr) inside = {};
    if (inside.size() > 0) {
      from += (inside.begin - pad) * in_.strides[2];
      float* to = line + inside.begin * cell_words_;
      if (matrix_.format().is_bf16)
        RoundCells(from, inside.size(), to, context.ScratchAt(cells_at_));
      else
        CopyCells(from, inside.size(), to, cell_words_);
    }
    std::fill(line, line + inside.begin * cell_words_, 0.0F);
    std::fill(line + inside.end * cell_words_, line + line_words_, 0.0F);
  }

  void RoundCells(const float* from, int64_t count, float* to, float* scratch) const {
    int64_t pitch = in_.strides[2];
    const int64_t length = in_shape_.channels;
    if (HasPlanes()) {
      pitch = length;
      CopyCells(from, count, scratch, pitch);
      from = scratch;
    }
    const bool is_dense = pitch == in_.row_words() && length == 2 * cell_words_;
    const bool is_rounded = in_.holds_bf16();
    (is_rounded ? Kernels().bf16.pad : Kernels().round_to_bf16)(
        {from, pitch, to, cell_words_, is_dense ? 1 : count, is_dense ? count * length : length});
  }

  void CopyCells(const float* from, int64_t count, float* to, int64_t pitch) const {
    const int64_t cell_stride = in_.strides[2];
    const int64_t channels = in_shape_.channels;
    if (!HasPlanes()) {
      const bool is_dense = cell_stride == channels && pitch == channels;
      return Kernels().copy({from, cell_stride, to, pitch, is_dense ? 1 : count,
                             is_dense ? count * pitch : channels});
    }
    const int64_t together = cell_stride == 1 ? count : 1;
    for (int64_t x = 0; x < count; x += together) {
      const kernels::MoveArgs planes{
          from + x * cell_stride, in_.strides[3], to + x * pitch, pitch, channels, together};
      channels == 1 ? Kernels().copy(planes) : Kernels().transpose(planes);
    }
  }

  void Multiply(Range band, int64_t group, int64_t panel, const ThreadContext& context) const {
    const PackedMatrix& matrix = layer_.groups[group];
    const int64_t column = group * matrix.columns() + matrix.Panel(panel).begin;
    const int64_t pitch = slides_.x.stride * cell_words_;
    const bool fetches_input = is_resident_ && group == 0 && panel == 0;
    // A GEMM prefetches one stretch of memory, so a row is cut into one GEMM for each plane.
    const int64_t planes = fetches_input && HasPlanes() ? in_shape_.channels : 1;
    for (int64_t i = 0; i < band.size(); ++i) {
      const int64_t first_cell = (band.begin + i) * shape_.width;
      const float* lines = context.ScratchAt(0) + i * slides_.y.stride * line_words_ +
                           group * layer_.runs.group_words;
      for (int64_t plane = 0; plane < planes; ++plane) {
        const Range cells = Range{0, shape_.width}.Part(plane, planes, matrix.row_unit());
        if (cells.size() == 0) continue;
        kernels::GemmArgs args{.a_offsets = offsets_.data(),
                               .runs = std::ssize(offsets_),
                               .rows = cells.size(),
                               .bias = out_.bias() + column,
                               .out = out_.At(context, first_cell + cells.begin, column).target};
        if (fetches_input) FetchInput(band.end + i, plane, context, args);
        if (!is_resident_) {
          matrix.FetchNextPanel(0, panel, {0, matrix.panels()}, args);
          args.upcoming_bytes /= band.size();
          args.upcoming = static_cast<const char*>(args.upcoming) + i * args.upcoming_bytes;
        }
        matrix.Multiply({lines + cells.begin * pitch, pitch}, 0, panel, args);
      }
      out_.ApplyPasses(context, {first_cell, first_cell + shape_.width},
                       {column, column + matrix.Panel(panel).size()});
    }
  }

  // AMX takes all the rows of a band at once, unless the result wraps around in its ring.
  void MultiplyTiles(Range band, int64_t panel, Range panels, bool is_cold,
                     const ThreadContext& context) const {
    const Range columns = matrix_.Panel(panel);
    const bool wraps = panel + 1 == panels.end;
    for (int64_t row = band.begin; row < band.end;) {
      const Output::Run out = out_.At(context, row * shape_.width, columns.begin);
      const int64_t count = std::clamp<int64_t>(out.count / shape_.width, 1, band.end - row);
      kernels::GemmArgs args{
          .a_offsets = offsets_.data(),
          .runs = std::ssize(offsets_),
          .rows = count * shape_.width,
          .bias = out_.bias() + columns.begin,
          .out = out.target,
          .is_target_cold = !out_.IsRing(context),
          .step_words = layer_.runs.step_words,
          .line_rows = shape_.width,
          .line_pitch = slides_.y.stride * line_words_,
          .rows_to_next = wraps ? band.size() * shape_.width : 0,
          .columns_to_next = matrix_.Panel(wraps ? panels.begin : panel + 1).begin - columns.begin};
      if (!is_resident_ || is_cold || band.begin == 0) {
        matrix_.FetchNextPanel(0, panel, panels, args);
      } else if (!HasPlanes()) {
        FetchInput(band.end, 0, context, args);
        args.upcoming_bytes = args.upcoming_bytes * count / panels.size();
        args.upcoming =
            static_cast<const char*>(args.upcoming) + (panel - panels.begin) * args.upcoming_bytes;
      }
      matrix_.Multiply({context.ScratchAt(0) + (row - band.begin) * args.line_pitch,
                        slides_.x.stride * cell_words_},
                       0, panel, args);
      out_.ApplyPasses(context, {row * shape_.width, (row + count) * shape_.width}, columns);
      row += count;
    }
  }

  // Sets `args` so that the GEMM prefetches the input that this row of the result is the first to
  // read. The rows of an image are too short for the hardware's prefetcher.
  void FetchInput(int64_t row, int64_t plane, const ThreadContext& context,
                  kernels::GemmArgs& args) const {
    const int64_t y = row % shape_.height;
    const Range rows{InputRows({0, y}).end, InputRows({0, y + 1}).end};
    const bool is_dense =
        in_.strides[1] > 0 && in_.strides[1] <= in_shape_.width * in_shape_.channels;
    if (!is_dense || rows.size() <= 0 || row >= shape_.rows() ||
        context.storages[in_.storage].ring_rows != 0)
      return;
    args.upcoming = in_.ImageRow(context, row / shape_.height * in_shape_.height + rows.begin) +
                    plane * in_.strides[3];
    args.upcoming_bytes = rows.size() * in_.strides[1] * sizeof(float);
  }

  const Direct& layer_;
  const PackedMatrix& matrix_;  // Every group's matrix has this one's size.
  Operand in_;
  ImageShape in_shape_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
  int64_t cell_words_;
  int64_t line_cells_;
  int64_t line_words_;
  Ints offsets_;  // Where each run starts, for the first cell of a row.
  bool is_resident_ = false;
  int64_t band_rows_ = 1;
  int64_t cells_at_ = 0;
  WorkGrid grid_;
};

// Whether the window is two-dimensional and dense enough. The lines of any other would hold many
// cells that it does not read.
bool HasCompactWindow(const ir::Node& conv) {
  const ir::Window& window = conv.As<ir::Conv>()->window;
  const auto is_compact = [&](int axis) {
    return window.dilation[axis] <= 2 && window.stride[axis] <= 2 * window.size[axis];
  };
  return window.size.size() == 2 && Volume(window.size) > 1 && is_compact(0) && is_compact(1);
}

// A direct convolution cannot cut its depth into blocks, as a deep float GEMM does.
bool IsOneBlock(const Runs& runs) { return PackedMatrix(runs.depth(), 1).blocks() == 1; }

// Returns the layout of the layer's weights in bf16, if that is expected to be faster than the best
// other format with im2col, which costs a cycle for each vector.
std::optional<PackedMatrix> Bf16Matrix(const Source& source) {
  const ir::Node& conv = source.node;
  const GemmFormat& format =
      TiledBf16Format().microkernel != nullptr ? TiledBf16Format() : Bf16Format();
  if (format.microkernel == nullptr || conv.As<ir::Conv>()->groups != 1 || !HasCompactWindow(conv))
    return {};
  GemmProblem problem =
      ProblemOf(source, Runs(conv, PlainFormat()).depth(), conv.inputs[1]->shape[0].value());
  if (problem.precision != Precision::kBf16 || (!format.IsTiled() && !format.suits(problem)))
    return {};
  problem.precision = Precision::kHalf;
  problem.may_be_inexact = !IsStem(conv);
  constexpr int64_t kRows = 96;
  const double gathering =
      IsStem(conv) ? 0 : static_cast<double>(kRows * problem.depth) / Kernels().lanes;
  const PackedMatrix other(problem.depth, problem.columns, ChooseFormat(problem));
  PackedMatrix matrix(Runs(conv, format).depth(), problem.columns, format, true);
  // A stem's cells are gathered from planes, at about two cycles each.
  const double rounding =
      IsStem(conv) ? 2.0 * kRows * Volume(conv.As<ir::Conv>()->window.stride) : 0;
  if (matrix.MicrokernelCycles(kRows) + rounding >= other.Cycles(kRows) + gathering) return {};
  return matrix;
}

// Returns the layout of one group's weights as floats, if that is expected to be faster
// than im2col.
std::optional<PackedMatrix> ExactMatrix(const Source& source) {
  const ir::Node& conv = source.node;
  const Runs runs(conv, PlainFormat());
  const int64_t columns = conv.inputs[1]->shape[0].value() / runs.groups;
  const GemmFormat* format = &ChooseFormat(ProblemOf(source, runs.depth(), columns));
  const bool converts = format->prepare != nullptr;
  // Beyond two vectors of filters, im2col is a small part of the cost (an estimate).
  if (!IsStem(conv) && (converts || columns > 2 * Kernels().lanes || !IsOneBlock(runs))) return {};
  // The narrow format needs runs of even length. Padding one with a zero weight would turn a
  // neighbouring infinity into NaN.
  if (converts || runs.words % 2 != 0) format = &PlainFormat();
  return PackedMatrix(Runs(conv, *format).depth(), columns, *format);
}

}  // namespace

bool IsStem(const ir::Node& conv) {
  return conv.As<ir::Conv>()->groups == 1 && conv.inputs[1]->shape[1].value() <= 4 &&
         HasCompactWindow(conv) && IsOneBlock(Runs(conv, PlainFormat()));
}

std::optional<double> DirectBf16Cycles(const Source& source, int64_t cells) {
  const std::optional<PackedMatrix> matrix = Bf16Matrix(source);
  if (!matrix) return {};
  return LayerCycles(*matrix, matrix->MicrokernelCycles(cells));
}

std::unique_ptr<Kernel> TryDirect(const Source& source) {
  const ir::Node& conv = source.node;
  if (!HasCompactWindow(conv)) return nullptr;
  const int64_t filters = conv.inputs[1]->shape[0].value();
  Tensor weights;
  std::optional<PackedMatrix> matrix = Bf16Matrix(source);
  if (matrix) {
    weights = JoinedWeights(source);
    const int64_t depth = weights.size() / filters;
    if (!SuitsInexactGemm({weights.data<float>(), 1, depth}, depth, filters)) matrix.reset();
  }
  if (!matrix) matrix = ExactMatrix(source);
  if (!matrix) return nullptr;
  if (!weights.defined()) weights = JoinedWeights(source);

  const Runs runs(conv, matrix->format());
  Tensor padded(DType::kFloat32, {filters, runs.depth()});
  std::fill_n(padded.data<float>(), padded.size(), 0);
  for (int64_t tap = 0; tap < filters * weights.shape()[1]; ++tap) {
    std::copy_n(weights.data<float>() + tap * runs.channels, runs.channels,
                padded.data<float>() + runs.DepthOf(tap));
  }
  const ir::Window& window = conv.As<ir::Conv>()->window;
  Direct layer{
      window,
      Epilogue::StartingInRegisters(source, filters,
                                    {.smooth_activation = matrix->format().IsTiled()}),
      runs,
      PackGroups(source, {padded, {padded.data<float>(), 1, runs.depth()}}, runs.groups, *matrix)};
  return MakeLayerKernel<DirectTask>(
      std::move(layer), Format("conv {} direct{}", WindowName(window), matrix->format().suffix),
      runs.groups == 1 ? Bf16UseOf(*matrix) : Bf16Use());
}

}  // namespace skiff::cpu
