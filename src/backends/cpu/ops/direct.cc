// A convolution whose product reads its windows where they lie, in padded copies of a few rows of
// the input. That suits a layer for which gathering each window would cost as much as multiplying
// it: one with few channels or filters, and one in int8, whose copies are bytes. The rows may come
// straight from the planes of the caller's image.
#include <algorithm>
#include <bit>
#include <vector>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

using Format = PackedMatrix::Format;

// How a window lies in the copies: as runs of neighbouring words.
struct Runs {
  Runs(const ir::Node& conv, bool is_int8) : groups(JoinedGroups(conv)) {
    const ir::Window& window = conv.As<ir::Conv>()->window;
    word_elements = is_int8 ? 4 : 1;
    channels = conv.inputs[1]->shape[1].value() * conv.As<ir::Conv>()->groups / groups;
    group_words = CeilDiv(channels, word_elements);
    taps = groups == 1 && window.dilation[1] == 1 ? window.size[1] : 1;
    count = window.size[0] * window.size[1] / taps;
    words = taps * group_words;
  }

  int64_t depth() const { return count * words * word_elements; }

  int64_t groups;
  int64_t word_elements;
  int64_t channels;     // Of a group.
  int64_t group_words;  // In a cell.
  int64_t taps;         // In a run.
  int64_t count;
  int64_t words;  // In a run.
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
        cell_words_(layer.runs.groups * layer.runs.group_words),
        line_cells_(slides_.x.Span(shape_.width)),
        line_words_(CheckedMultiply(line_cells_, cell_words_)) {
    for (int64_t tap = 0; tap < slides_.y.size * slides_.x.size; tap += layer.runs.taps) {
      offsets_.push_back(tap / slides_.x.size * slides_.y.dilation * line_words_ +
                         tap % slides_.x.size * slides_.x.dilation * cell_words_);
    }
    const int64_t cache = ThisHost().cache_bytes;
    const int64_t weight_bytes = matrix_.size() * layer.runs.groups * sizeof(float);
    is_resident_ = weight_bytes <= cache / 4;
    const int64_t spare_lines =
        cache / 4 / (line_words_ * int64_t{sizeof(float)}) - slides_.y.Span(1);
    // Enough rows that few lines are copied twice. Weights from memory want all that fit.
    const int64_t thrifty = 4 * (slides_.y.Span(1) - slides_.y.stride) / slides_.y.stride;
    band_rows_ = std::clamp<int64_t>(spare_lines / slides_.y.stride + 1, 1, shape_.height);
    if (is_resident_) band_rows_ = std::clamp<int64_t>(thrifty, 1, band_rows_);
    // Quantising writes past the end of a line, and a narrow product reads there.
    AddScratch(CheckedMultiply(slides_.y.Span(band_rows_), line_words_) + kernels::kMaxLanes);

    const double vectors = static_cast<double>(out_.rows()) * out_.columns() / Kernels().lanes;
    Divide(matrix_.ProductCycles(out_.rows()) * layer.runs.groups + vectors * out_.TailCycles(),
           call.threads, shape_.rows() * AllPanels());
    const int64_t sharers = std::min<int64_t>(parts, call.threads);
    column_parts_ = std::max(matrix_.ColumnShares(sharers, out_.rows(), layer.runs.groups, 0.1),
                             std::min(AllPanels(), sharers / shape_.rows()));
    parts = std::clamp<int64_t>(parts / column_parts_, 1, shape_.rows()) * column_parts_;
    banding = Banding{.cells = band_rows_ * shape_.width,
                      .cache_bytes = std::min(weight_bytes, cache / 2) + scratch_bytes,
                      .has_window = true};
  }

  void RunPart(int64_t part, const Lane& lane) const override {
    Run(Range{0, shape_.rows()}.Part(part / column_parts_, parts / column_parts_),
        Range{0, AllPanels()}.Part(part % column_parts_, column_parts_), lane);
  }
  void RunRows(Range rows, const Lane& lane) const override { Run(rows, {0, AllPanels()}, lane); }
  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_shape_.height); }

 private:
  int64_t AllPanels() const { return matrix_.panels() * layer_.runs.groups; }
  bool HasPlanes() const { return in_.strides[3] != 1 && !in_.holds_bytes(); }

  void Run(Range rows, Range panels, const Lane& lane) const {
    for (int64_t row = rows.begin; row < rows.end;) {
      const Range band{row,
                       std::min({rows.end, row + band_rows_, RoundUp(row + 1, shape_.height)})};
      const int64_t first_line = row / shape_.height * in_shape_.height;
      const int64_t top = slides_.y.InputIndex(row % shape_.height, 0);
      for (int64_t i = 0; i < slides_.y.Span(band.size()); ++i) {
        const bool is_inside = top + i >= 0 && top + i < in_shape_.height;
        CopyLine(is_inside ? in_.ImageRow(lane, first_line + top + i) : nullptr,
                 lane.ScratchAt(0) + i * line_words_);
      }
      for (int64_t panel = panels.begin; panel < panels.end; ++panel)
        Multiply(band, panel / matrix_.panels(), panel % matrix_.panels(), lane);
      row = band.end;
    }
  }

  // `from` is null for a line of padding.
  void CopyLine(const float* from, float* line) const {
    const int64_t pad = slides_.x.pad;
    Range inside{std::clamp<int64_t>(pad, 0, line_cells_),
                 std::clamp<int64_t>(pad + in_shape_.width, 0, line_cells_)};
    if (from == nullptr) inside = {};
    if (inside.size() > 0)
      CopyCells(from + (inside.begin - pad) * in_.strides[2], inside.size(),
                line + inside.begin * cell_words_);
    const float zeros =
        std::bit_cast<float>(matrix_.IsInt8() ? kernels::kByteZero * 0x01010101U : 0);
    std::fill(line, line + inside.begin * cell_words_, zeros);
    std::fill(line + inside.end * cell_words_, line + line_words_, zeros);
  }

  void CopyCells(const float* from, int64_t count, float* to) const {
    const int64_t step = in_.strides[2];
    const int64_t channels = in_shape_.channels;
    if (!HasPlanes()) {
      const bool quantizes = matrix_.IsInt8() && !in_.holds_bytes();
      const int64_t length = quantizes ? channels : cell_words_;
      const bool is_dense = step == length && (!quantizes || length == 4 * cell_words_);
      const kernels::MoveArgs move{
          from, step, to, cell_words_, is_dense ? 1 : count, is_dense ? count * length : length};
      return quantizes ? Kernels().quantize(move, matrix_.rounding()) : Kernels().copy(move);
    }
    const int64_t together = step == 1 ? count : 1;
    for (int64_t x = 0; x < count; x += together) {
      const kernels::MoveArgs planes{from + x * step, in_.strides[3], to + x * cell_words_,
                                     cell_words_,     channels,       together};
      if (matrix_.IsInt8())
        Kernels().quantize_planes(planes, matrix_.rounding());
      else
        channels == 1 ? Kernels().copy(planes) : Kernels().transpose(planes);
    }
  }

  void Multiply(Range band, int64_t group, int64_t panel, const Lane& lane) const {
    const PackedMatrix& matrix = layer_.groups[group];
    const int64_t column = group * matrix.columns() + matrix.Panel(panel).begin;
    const int64_t pitch = slides_.x.stride * cell_words_;
    const bool fetches_input = is_resident_ && group == 0 && panel == 0;
    // A product fetches one stretch of memory, so there is one for each plane.
    const int64_t planes = fetches_input && HasPlanes() ? in_shape_.channels : 1;
    for (int64_t i = 0; i < band.size(); ++i) {
      const int64_t first_cell = (band.begin + i) * shape_.width;
      const float* lines =
          lane.ScratchAt(0) + i * slides_.y.stride * line_words_ + group * layer_.runs.group_words;
      for (int64_t plane = 0; plane < planes; ++plane) {
        const Range cells = Range{0, shape_.width}.Part(plane, planes, matrix.row_unit());
        if (cells.size() == 0) continue;
        kernels::GemmArgs args{.a_offsets = offsets_.data(),
                               .runs = std::ssize(offsets_),
                               .rows = cells.size(),
                               .bias = out_.bias() + column,
                               .out = out_.At(lane, first_cell + cells.begin, column).target};
        if (fetches_input) FetchInput(band.end + i, plane, lane, args);
        if (!is_resident_) {
          matrix.FetchNextPanel(0, panel, args);
          args.upcoming_bytes /= band.size();
          args.upcoming = static_cast<const char*>(args.upcoming) + i * args.upcoming_bytes;
        }
        matrix.Multiply({lines + cells.begin * pitch, pitch}, 0, panel, args);
      }
      out_.ApplyTail(lane, {first_cell, first_cell + shape_.width},
                     {column, column + matrix.Panel(panel).size()});
    }
  }

  // Has the product fetch what this row of the result is the first to read: the rows of an image in
  // main memory are too short for the CPU to see a stream.
  void FetchInput(int64_t row, int64_t plane, const Lane& lane, kernels::GemmArgs& args) const {
    const int64_t y = row % shape_.height;
    const Range rows{InputRows({0, y}).end, InputRows({0, y + 1}).end};
    const bool is_dense =
        in_.strides[1] > 0 && in_.strides[1] <= in_shape_.width * in_shape_.channels;
    if (!is_dense || rows.size() <= 0 || row >= shape_.rows() ||
        lane.storages[in_.storage].ring_rows != 0)
      return;
    args.upcoming = in_.ImageRow(lane, row / shape_.height * in_shape_.height + rows.begin) +
                    plane * in_.strides[3];
    args.upcoming_bytes = rows.size() * in_.strides[1] * sizeof(float);
  }

  const Direct& layer_;
  const PackedMatrix& matrix_;  // All groups have its size.
  Operand in_;
  ImageShape in_shape_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
  int64_t cell_words_;
  int64_t line_cells_;
  int64_t line_words_;
  Ints offsets_;  // Of the runs, for the first cell of a row.
  bool is_resident_ = false;
  int64_t band_rows_ = 1;
  int64_t column_parts_ = 1;
};

// The copies of any other window would hold many cells that it does not read.
bool HasCompactWindow(const ir::Node& conv) {
  const ir::Window& window = conv.As<ir::Conv>()->window;
  const auto is_compact = [&](int axis) {
    return window.dilation[axis] <= 2 && window.stride[axis] <= 2 * window.size[axis];
  };
  return window.size.size() == 2 && Volume(window.size) > 1 && is_compact(0) && is_compact(1);
}

// A product of floats cuts a greater depth into blocks.
bool IsOneBlock(const Runs& runs) { return PackedMatrix(runs.depth(), 1).blocks() == 1; }

}  // namespace

bool IsStem(const ir::Node& conv) {
  return conv.As<ir::Conv>()->groups == 1 && conv.inputs[1]->shape[1].value() <= 4 &&
         HasCompactWindow(conv) && IsOneBlock(Runs(conv, false));
}

bool DirectReadsBytes(const ir::Node& conv) {
  return conv.As<ir::Conv>()->groups == 1 && HasCompactWindow(conv);
}

std::unique_ptr<Kernel> TryDirect(Source& source) {
  const ir::Node& conv = source.node;
  if (!HasCompactWindow(conv)) return nullptr;
  Runs runs(conv, source.IsInt8());
  const int64_t filters = conv.inputs[1]->shape[0].value();
  const int64_t columns = filters / runs.groups;
  Format format = FormatOf(source, runs.depth(), columns);
  if (source.IsInt8()) {
    if (runs.groups > 1 && runs.channels % 4 != 0) return nullptr;
    if (format == Format::kNarrowInt8) runs.words = RoundUp(runs.words, 2);
  } else {
    const bool is_scaled = format != Format::kPlain && format != Format::kNarrow;
    if (!IsStem(conv) && (is_scaled || columns > 2 * Kernels().lanes || !IsOneBlock(runs)))
      return nullptr;
    // A weight of zero to even a run out would turn a neighbouring infinity into NaN.
    if (is_scaled || runs.words % 2 != 0) format = Format::kPlain;
  }

  const Tensor weights = JoinedWeights(source);
  std::vector<float> padded(filters * runs.depth());
  for (int64_t tap = 0; tap < filters * weights.shape()[1]; ++tap) {
    const int64_t word = tap / runs.taps * runs.words + tap % runs.taps * runs.group_words;
    std::copy_n(weights.data<float>() + tap * runs.channels, runs.channels,
                padded.data() + word * runs.word_elements);
  }
  const ir::Window& window = conv.As<ir::Conv>()->window;
  Direct layer{window,
               Epilogue::WithHead(source, filters, {.bytes = source.IsInt8() && runs.groups == 1}),
               runs,
               PackGroups(source, {padded.data(), 1, runs.depth()}, runs.groups,
                          {runs.depth(), columns, format})};
  return MakeKernel<DirectTask>(
      std::move(layer), "conv " + WindowName(window) + " direct" + PackedMatrix::Suffix(format));
}

}  // namespace skiff::cpu
