// Lays out a GEMM's right operand, and multiplies by it through its format.
#include "backends/cpu/gemm/packed_matrix.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/host.h"
#include "base/os/memory.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;

// Returns the arguments for only these rows of the result.
kernels::GemmArgs ForRows(kernels::GemmArgs args, Range rows) {
  kernels::RegisterEpilogue& epilogue = args.out.epilogue;
  args.upcoming_bytes = args.upcoming_bytes * rows.size() / args.rows;
  args.rows = rows.size();
  args.out.data += rows.begin * args.out.pitch;
  if (epilogue.residual != nullptr) epilogue.residual += rows.begin * epilogue.residual_pitch;
  return args;
}

// Leaves the outliers' terms in the result, for the microkernel to add to.
void AddOutliers(std::span<const Outlier> outliers, const float* left, int64_t pitch,
                 kernels::GemmArgs& args) {
  static constexpr std::array<float, kernels::kMaxPanelColumns> kZeros{};
  if (!std::exchange(args.accumulate, true)) {
    kernels::RegisterEpilogue& epilogue = args.out.epilogue;
    kernels::MoveArgs start{kZeros.data(),  0,         args.out.data,
                            args.out.pitch, args.rows, args.columns};
    if (epilogue.residual != nullptr && args.gain == nullptr) {
      start.in = std::exchange(epilogue.residual, nullptr);
      start.in_pitch = epilogue.residual_pitch;
    }
    Kernels().copy(start);
  }
  for (const Outlier& outlier : outliers) {
    for (int64_t row = 0; row < args.rows; ++row) {
      args.out.data[row * args.out.pitch + outlier.column] +=
          left[row * pitch + outlier.depth] * outlier.weight;
    }
  }
}

}  // namespace

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, const GemmFormat& format,
                           bool is_one_block)
    : format_(&format),
      depth_(depth),
      columns_(columns),
      lanes_(Kernels().lanes),
      blocks_(is_one_block ? 1 : std::max<int64_t>(1, CeilDiv(depth, format.deepest_block))),
      block_depth_(blocks_ == 1 ? depth
                                : RoundUp(CeilDiv(depth, blocks_),
                                          std::max<int64_t>(kMaxLanes, format.iteration_depth))),
      block_words_(Iterations(block_depth_) * format.iteration_words) {
  blocks_ = depth == 0 ? 1 : CeilDiv(depth, block_depth_);
  const int64_t vectors = CeilDiv(columns, lanes_);
  panels_ = CeilDiv(vectors, format.panel_vectors);
  panel_vectors_ = vectors / std::max<int64_t>(1, panels_);
  wider_panels_ = vectors - panels_ * panel_vectors_;
  factors_size_ = format.has_factors ? RoundUp(block_depth_, kMaxLanes) + kMaxLanes : 0;
  panel_rows_ = block_words_ + (format.has_scales ? 2 : 0);
  block_size_ = factors_size_ + panel_rows_ * vectors * lanes_;
}

// cycles = result vectors * (iterations * cycles per iteration + cycles per store), by estimate.
double PackedMatrix::MicrokernelCycles(int64_t rows) const {
  const double vector_cycles =
      Iterations(depth_) * format_->iteration_cycles + format_->store_cycles * blocks_;
  return vector_cycles * RoundUp(rows, format_->least_rows) *
         CeilDiv(columns_ * format_->column_lanes, lanes_);
}

double PackedMatrix::Cycles(int64_t rows) const {
  return MicrokernelCycles(rows) +
         rows * (format_->prepare_cycles * depth_ / lanes_ + format_->row_cycles * blocks_);
}

void PackedMatrix::Place(float* memory) {
  data_ = memory;
  if (format_->IsScaled()) notes_ = std::make_shared<std::vector<PanelNotes>>(blocks_ * panels_);
}

void PackedMatrix::Fill(const MatrixView& source) const {
  for (int64_t block = 0; block < blocks_; ++block) FillBlock(source, block);
}

void PackedMatrix::FillBlock(const MatrixView& source, int64_t block) const {
  MatrixView own = source;
  own.data += Block(block).begin * source.depth_stride;
  const std::span<PanelNotes> notes =
      notes_ ? std::span(*notes_).subspan(block * panels_, panels_) : std::span<PanelNotes>();
  format_->pack({*this, own, block, data_, notes});
  if (source.is_consumed)
    os::DiscardPages(own.data, Block(block).size() * own.depth_stride * sizeof(float));
}

int64_t PackedMatrix::PrepareSize(int64_t rows) const {
  return format_->prepare != nullptr ? format_->prepare_size(*this, rows) : 0;
}

LeftBlock PackedMatrix::Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                                float* scratch) const {
  if (format_->prepare == nullptr) return {left, pitch};
  return format_->prepare(*this, left, pitch, rows, block, scratch);
}

// A row may not run on into the next, where an infinity would meet a zero weight. Rows that lie a
// multiple of kCrowdedPitch apart would crowd into two sets of the L1 cache.
LeftBlock PackedMatrix::PrepareBf16(const float* left, int64_t pitch, int64_t rows, int64_t block,
                                    float* scratch) const {
  constexpr int64_t kCrowdedPitch = 512;
  const int64_t depth = Block(block).size();
  if (depth % format_->iteration_depth == 0 && pitch % kCrowdedPitch != 0) return {left, pitch};
  const int64_t words = TilePitch(block_words_);
  Kernels().bf16.pad({left, pitch, scratch, words, rows, depth});
  return {scratch, words};
}

void PackedMatrix::FetchNextPanel(int64_t block, int64_t panel, Range panels,
                                  kernels::GemmArgs& args) const {
  const bool is_last = panel + 1 == panels.end;
  if (is_last && block + 1 == blocks_ && panels.size() < panels_) return;
  args.upcoming = is_last && block + 1 < blocks_ ? PanelData(block + 1, panels.begin)
                                                 : PanelData(block, panel + 1);
  args.upcoming_bytes = PanelWidth(panel) * panel_rows_ * sizeof(float);
  // A larger panel would push this one out of the cache.
  if (args.upcoming_bytes > ThisHost().cache_bytes / 3) args.upcoming_bytes = 0;
}

void PackedMatrix::Multiply(const LeftBlock& left, int64_t block, int64_t panel,
                            kernels::GemmArgs args) const {
  if (format_->IsScaled() && left.least_large_count < Notes(block)[panel].needed_count)
    return MultiplyMixedRows(left, block, panel, args);
  RunMicrokernel(left, 0, block, panel, args);
}

// Multiplies the rows that have enough large elements as usual, and the others by weights that are
// unpacked, a few depths at a time. A row's result does not depend on which rows are beside it.
void PackedMatrix::MultiplyMixedRows(const LeftBlock& left, int64_t block, int64_t panel,
                                     const kernels::GemmArgs& args) const {
  const PanelNotes& notes = Notes(block)[panel];
  const auto for_each_run = [&](bool is_plain, auto visit) {
    const auto belongs = [&](int64_t row) {
      return (left.large_counts[row] < notes.needed_count) == is_plain;
    };
    for (int64_t row = 0; row < args.rows; ++row) {
      const int64_t first = row;
      while (row < args.rows && belongs(row)) ++row;
      if (row > first) visit(Range{first, row});
    }
  };
  for_each_run(false, [&](Range rows) {
    RunMicrokernel(left, rows.begin, block, panel, ForRows(args, rows));
  });

  constexpr int64_t kUnpackedDepth = 96;
  alignas(kAlignment) float
      weights[kUnpackedDepth *
              kernels::kMaxPanelColumns];  // NOLINT(*-c-arrays): it needs no initial value.
  const int64_t depth = Block(block).size();
  for (int64_t first = 0; first < depth; first += kUnpackedDepth) {
    kernels::GemmArgs plain = args;
    plain.a_pitch = left.floats_pitch;
    plain.b = weights;
    plain.depth = std::min(kUnpackedDepth, depth - first);
    plain.columns = Panel(panel).size();
    plain.upcoming_bytes = 0;
    KeepForDepths(first == 0, first + plain.depth == depth, plain);
    format_->unpack({*this, block, panel}, first, plain.depth, weights);
    for (const std::vector<Outlier>* apart : {&notes.misfits, &notes.outliers}) {
      for (const Outlier& outlier : *apart) {
        if (outlier.depth >= first && outlier.depth < first + plain.depth)
          weights[(outlier.depth - first) * PanelWidth(panel) + outlier.column] = outlier.weight;
      }
    }
    for_each_run(true, [&](Range rows) {
      plain.a = left.floats + rows.begin * left.floats_pitch + first;
      Kernels().gemm(ForRows(plain, rows));
    });
  }
  // The plain microkernel leaves these activations out.
  using enum kernels::RegisterEpilogue::Activation;
  const kernels::RegisterEpilogue& epilogue = args.out.epilogue;
  if (epilogue.activation != kSwish && epilogue.activation != kGelu) return;
  const ir::Function function{epilogue.activation == kSwish ? ir::Fn::kSwish : ir::Fn::kGelu,
                              epilogue.alpha};
  for_each_run(true, [&](Range rows) {
    float* out = args.out.data + rows.begin * args.out.pitch;
    Kernels().apply(
        {&function, {out, args.out.pitch}, {}, out, args.out.pitch, rows.size(), args.columns});
  });
}

void PackedMatrix::RunMicrokernel(const LeftBlock& left, int64_t first_row, int64_t block,
                                  int64_t panel, kernels::GemmArgs args) const {
  args.a = static_cast<const float*>(left.data) + first_row * left.pitch;
  args.a_pitch = left.pitch;
  args.b = PanelData(block, panel);
  args.depth = Iterations(Block(block).size()) / args.runs;
  args.columns = Panel(panel).size();
  if (format_->has_scales) {
    args.row_scales = left.scales + first_row;
    args.row_offsets = left.offsets + first_row;
    args.column_scales = data_ + ScalesOffset(block, panel);
    args.column_offsets = args.column_scales + PanelWidth(panel);
  }
  if (format_->IsScaled() && !Notes(block)[panel].outliers.empty()) {
    AddOutliers(Notes(block)[panel].outliers, left.floats + first_row * left.floats_pitch,
                left.floats_pitch, args);
  }
  format_->microkernel(args);
}

void PackedMatrix::Multiply(const float* left, int64_t pitch, int64_t rows, float* out,
                            int64_t out_pitch, float* scratch) const {
  for (int64_t block = 0; block < blocks_; ++block) {
    const LeftBlock prepared = Prepare(left + Block(block).begin, pitch, rows, block, scratch);
    for (int64_t panel = 0; panel < panels_; ++panel) {
      Multiply(
          prepared, block, panel,
          {.rows = rows, .accumulate = block > 0, .out = {out + Panel(panel).begin, out_pitch}});
    }
  }
}

void KeepForDepths(bool is_first, bool is_last, kernels::GemmArgs& args) {
  kernels::RegisterEpilogue& epilogue = args.out.epilogue;
  if (!(args.gain == nullptr ? is_first : is_last)) epilogue.residual = nullptr;
  if (!is_first) {
    args.bias = nullptr;
    args.accumulate = true;
  }
  if (!is_last) {
    args.gain = nullptr;
    epilogue = {.residual = epilogue.residual, .residual_pitch = epilogue.residual_pitch};
  }
}

}  // namespace skiff::cpu
