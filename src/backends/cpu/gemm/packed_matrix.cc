// Chooses a GEMM's format, packs its right operand, and calls its microkernel.
#include "backends/cpu/gemm/packed_matrix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "backends/cpu/host.h"
#include "base/limits.h"
#include "base/pages.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;

// Returns the greatest depth of a block. Its words number L2 size / kCacheBytesPerWord, so that two
// panels and about a hundred rows of the left operand share that cache; the bounds are estimates. A
// word of int16 holds two elements, but that format's error grows with the root of a block's depth,
// so kMostDepth bounds it too.
int64_t DeepestBlock(PackedMatrix::Format format) {
  using Format = PackedMatrix::Format;
  if (format == Format::kPaired) return kernels::kPairedPitch;
  if (format >= Format::kInt8) return INT32_MAX;
  constexpr int64_t kCacheBytesPerWord = 2048;
  constexpr int64_t kLeastWords = 256;
  constexpr int64_t kMostDepth = 1024;
  const int64_t words =
      std::clamp(ThisHost().cache_bytes / kCacheBytesPerWord, kLeastWords, kMostDepth);
  return format < Format::kPaired ? words : std::min(2 * words, kMostDepth);
}

// The narrow microkernels take up to a vector and a half of columns.
bool FitsNarrow(int64_t columns) { return columns <= Kernels().lanes * 3 / 2; }

// An element of a row is large from this share of the row's length, and a weight is tiny below this
// share of its column's root mean square. A row needs kSpareLarge large elements beyond those that
// tiny weights could hide. Higher values would send ordinary rows of trained networks the slow way.
constexpr float kLargeShare = 0x1p-7F;
constexpr float kTinyShare = 0x1p-8F;
constexpr int32_t kSpareLarge = 3;

// Returns the arguments for only these rows of the result.
kernels::GemmArgs ForRows(kernels::GemmArgs args, Range rows) {
  kernels::RegisterEpilogue& epilogue = args.out.epilogue;
  args.upcoming_bytes = args.upcoming_bytes * rows.size() / args.rows;
  args.rows = rows.size();
  args.out.data += rows.begin * args.out.pitch;
  if (epilogue.residual != nullptr) epilogue.residual += rows.begin * epilogue.residual_pitch;
  return args;
}

}  // namespace

// A format pays only if its faster loop makes up for its fixed work, which is scaling the rows
// (int16 and paired) or adding up lanes at the end (narrow). The break-even sizes are estimates.
PackedMatrix::Format PackedMatrix::Fastest(int64_t depth, int64_t columns, Precision precision) {
  constexpr int64_t kLeastInt16Depth = 32;
  constexpr int64_t kLeastNarrowDepth = 8;
  constexpr int64_t kLeastPairedSize = 96;
  if (precision == Precision::kHalf && Kernels().gemm_int16 != nullptr &&
      depth >= kLeastInt16Depth && !FitsNarrow(columns))
    return Format::kInt16;
  if (Kernels().gemm_narrow != nullptr && depth >= kLeastNarrowDepth && depth % 2 == 0 &&
      FitsNarrow(columns))
    return Format::kNarrow;
  if (Kernels().gemm_paired != nullptr && depth >= kLeastPairedSize && columns >= kLeastPairedSize)
    return Format::kPaired;
  return Format::kPlain;
}

PackedMatrix::Format PackedMatrix::FastestInt8(int64_t depth, int64_t columns) {
  // The narrow microkernel saves an instruction for each 8 elements of depth, and has three more at
  // its end.
  constexpr int64_t kBreakEvenDepth = 24;
  return FitsNarrow(columns) && depth > kBreakEvenDepth ? Format::kNarrowInt8 : Format::kInt8;
}

const char* PackedMatrix::Suffix(Format format) {
  return std::array{
      "", " narrow", " grouped", " paired", " int16", " int8", " narrow int8"}[static_cast<size_t>(
      format)];
}

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, Format format)
    : format_(format),
      depth_(depth),
      columns_(columns),
      lanes_(Kernels().lanes),
      blocks_(std::max<int64_t>(1, CeilDiv(depth, DeepestBlock(format)))),
      block_depth_(blocks_ == 1 ? depth : RoundUp(CeilDiv(depth, blocks_), kMaxLanes)) {
  blocks_ = depth == 0 ? 1 : CeilDiv(depth, block_depth_);
  const int64_t vectors = CeilDiv(columns, lanes_);
  panels_ = CeilDiv(vectors,
                    format == Format::kPaired ? Kernels().paired_vectors : Kernels().panel_vectors);
  panel_vectors_ = vectors / std::max<int64_t>(1, panels_);
  wider_panels_ = vectors - panels_ * panel_vectors_;
  factors_size_ = IsScaled() && !IsInt8() ? RoundUp(block_depth_, kMaxLanes) + kMaxLanes : 0;
  const int64_t iteration_rows = format == Format::kPaired ? 3 : IsNarrow() ? 2 : 1;
  panel_rows_ = Iterations(block_depth_) * iteration_rows + (IsScaled() ? 2 : 0);
  block_size_ = factors_size_ + panel_rows_ * vectors * lanes_;
  scaled_pitch_ = format == Format::kPaired ? kernels::kPairedPitch
                  : IsInt8()                ? Iterations(depth) * iteration_rows
                                            : RoundUp(Iterations(block_depth_), kMaxLanes);
}

int64_t PackedMatrix::row_unit() const {
  constexpr int64_t kCommonRows = 24;  // The other microkernels have 4, 6 or 8 rows.
  return format_ == Format::kPaired ? Kernels().paired_rows : kCommonRows;
}

int64_t PackedMatrix::Iterations(int64_t depth) const {
  constexpr std::array kDepthOfIteration = {1, 2, 2, 3, 2, 4, 8};  // In the order of Format.
  return CeilDiv(depth, kDepthOfIteration[static_cast<size_t>(format_)]);
}

// cycles = result vectors * (iterations * cycles per iteration + kStoreCycles)
//
// An iteration is one multiply-add for each vector, or in the paired format two of them and two
// additions. kPairedCycles and kStoreCycles are estimates.
double PackedMatrix::MicrokernelCycles(int64_t rows) const {
  constexpr double kPairedCycles = 1.15;
  constexpr double kStoreCycles = 1;
  const double iteration_cycles =
      format_ == Format::kPaired ? kPairedCycles : 1 / kMultiplyAddsPerCycle;
  const double vector_cycles = Iterations(depth_) * iteration_cycles + kStoreCycles;
  return vector_cycles * rows * CeilDiv(columns_ * (IsNarrow() ? 2 : 1), lanes_);
}

double PackedMatrix::Cycles(int64_t rows) const {
  constexpr double kPrepareCycles = 3;  // An estimate, for one vector of the left operand.
  return MicrokernelCycles(rows) + (IsScaled() ? kPrepareCycles * rows * depth_ / lanes_ : 0);
}

void PackedMatrix::Pack(const MatrixView& source, float* memory) {
  data_ = memory;
  for (int64_t block = 0; block < blocks_; ++block) {
    const Range depths = Block(block);
    const float* start = source.data + depths.begin * source.depth_stride;
    if (source.is_consumed) {
      CheckDeadline();
      DiscardPages(source.data, (start - source.data) * sizeof(float));
    }
    const MatrixView rest{start, source.depth_stride, source.column_stride};
    if (format_ != Format::kPlain) {
      IsScaled() ? PackScaled(rest, block, memory)
                 : PackNarrow(rest, depths.size(), memory + PanelOffset(block, 0));
      continue;
    }
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const Range columns = Panel(panel);
      const float* corner = start + columns.begin * source.column_stride;
      float* out = memory + PanelOffset(block, panel);
      const int64_t width = RoundUp(columns.size(), lanes_);
      if (source.column_stride == 1) {
        Kernels().copy({corner, source.depth_stride, out, width, depths.size(), columns.size()});
      } else {
        Kernels().transpose(
            {corner, source.column_stride, out, width, columns.size(), depths.size()});
      }
    }
  }
}

int64_t PackedMatrix::WordOffset(int64_t depth, int64_t column, int64_t panel) const {
  if (IsNarrow()) return depth / 2 * RoundUp(2 * columns_, lanes_) + 2 * column + depth % 2;
  return depth * (PanelStart(panel + 1) - PanelStart(panel)) + column;
}

void PackedMatrix::PackNarrow(const MatrixView& source, int64_t depth, float* panel) const {
  for (int64_t k = 0; k < depth; ++k) {
    float* pairs = panel + WordOffset(k, 0, 0);
    for (int64_t j = 0; j < columns_; ++j)
      pairs[2 * j] = source.data[k * source.depth_stride + j * source.column_stride];
  }
}

// Packs a block in the paired or int16 format. Each column is scaled just as a row of the left
// operand is.
void PackedMatrix::PackScaled(const MatrixView& source, int64_t block, float* memory) {
  const kernels::Table& table = Kernels();
  const int64_t depth = Block(block).size();
  const int64_t widest = PanelStart(1);
  Tensor transposed(DType::kFloat32, {source.depth_stride == 1 ? 0 : columns_, depth});
  MatrixView columns = source;
  if (source.depth_stride != 1) {
    table.transpose(
        {source.data, source.depth_stride, transposed.data<float>(), depth, depth, columns_});
    columns = {transposed.data<float>(), 1, depth};
  }

  float* factors = memory + block * block_size_;
  table.add_unit_squares({columns.data, columns.column_stride, factors, 0, columns_, depth});
  std::vector<float> inverses(factors_size_);
  int32_t live_depths = 0;
  for (int64_t k = 0; k < depth; ++k) {
    // Where all weights are zero, so is the factor, and even a huge element then does no harm.
    if (!std::isnormal(factors[k] / columns_)) {
      factors[k] = 0;
      continue;
    }
    ++live_depths;
    // A depth's factor is about the root mean square of its weights, as a power of two so that it
    // is exact. Pseudo-random signs keep the paired format's sum of a0 a1 small where all values
    // are positive.
    const float size =
        std::ldexp(1 / kernels::kUnitLength, (std::ilogb(factors[k] / columns_) + 1) >> 1);
    factors[k] = std::popcount(static_cast<uint32_t>(k) * 0x9e3779b1U) % 2 == 0 ? size : -size;
    inverses[k] = 1 / factors[k];
  }

  std::vector<float> scratch(PrepareSize(widest));
  std::vector<float> remainders(format_ == Format::kInt16 ? scratch.size() : 0);
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t count = Panel(panel).size();
    const LeftBlock scaled =
        Scale({.move = {.in = columns.data + PanelStart(panel) * columns.column_stride,
                        .in_pitch = columns.column_stride,
                        .rows = count,
                        .columns = depth},
               .factors = inverses.data(),
               .large = kTinyShare / std::sqrt(static_cast<float>(depth)),
               .enough = live_depths,
               .remainders = remainders.empty() ? nullptr : remainders.data()},
              scratch.data());
    needed_counts_.push_back(live_depths - scaled.least_large_count + kSpareLarge);
    float* out = memory + PanelOffset(block, panel);
    const int64_t width = RoundUp(count, lanes_);
    const int64_t pieces = format_ == Format::kPaired ? 3 : 1;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      table.transpose({scratch.data() + piece * kernels::kPairedThird, scaled.pitch,
                       out + piece * width, pieces * width, count, Iterations(depth)});
    }
    if (!remainders.empty())
      table.transpose(
          {remainders.data(), scaled.pitch, out + hot_size(), width, count, Iterations(depth)});
    std::copy_n(scaled.scales, count, out + (panel_rows_ - 2) * width);
    std::copy_n(scaled.offsets, count, out + (panel_rows_ - 1) * width);
  }
}

void PackedMatrix::PackInt8(const MatrixView& source, const kernels::QuantizationParams& input,
                            std::span<const float> column_scales, float* memory) {
  data_ = memory;
  quantization_ = input;
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const Range columns = Panel(panel);
    const int64_t width = RoundUp(columns.size(), lanes_);
    float* out = memory + PanelOffset(0, panel);
    for (int64_t j = 0; j < columns.size(); ++j) {
      const float* column = source.data + (columns.begin + j) * source.column_stride;
      const float scale = column_scales[columns.begin + j];
      int32_t sum = 0;
      for (int64_t first = 0; first < depth_; first += 4) {
        auto* word = reinterpret_cast<int8_t*>(out + WordOffset(first / 4, j, panel));
        for (int64_t k = first; k < std::min(depth_, first + 4); ++k) {
          word[k - first] = static_cast<int8_t>(std::rint(column[k * source.depth_stride] / scale));
          sum += word[k - first];
        }
      }
      out[(panel_rows_ - 2) * width + j] = scale * input.scale;
      // Each sum starts at this offset, which cancels the zero point of the left operand.
      out[(panel_rows_ - 1) * width + j] = std::bit_cast<float>(-kernels::kInt8ZeroPoint * sum);
    }
  }
}

int64_t PackedMatrix::PrepareSize(int64_t rows) const {
  return IsScaled() ? rows * (scaled_pitch_ + 3) + kMaxLanes : 0;
}

LeftBlock PackedMatrix::Scale(kernels::ScaleArgs args, float* scratch) const {
  const int64_t rows = args.move.rows;
  args.move.out = scratch;
  args.move.out_pitch = scaled_pitch_;
  args.scales = scratch + rows * scaled_pitch_;
  args.offsets = args.scales + rows;
  args.large_counts = reinterpret_cast<int32_t*>(args.offsets + rows);
  (format_ == Format::kPaired ? Kernels().scale_paired : Kernels().scale_int16)(args);
  return {.data = scratch,
          .pitch = scaled_pitch_,
          .scales = args.scales,
          .offsets = args.offsets,
          .large_counts = args.large_counts,
          .least_large_count = *std::min_element(args.large_counts, args.large_counts + rows),
          .floats = args.move.in,
          .floats_pitch = args.move.in_pitch};
}

LeftBlock PackedMatrix::Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                                float* scratch) const {
  if (!IsScaled()) return {left, pitch};
  if (IsInt8()) {
    const bool is_dense = pitch == depth_ && depth_ == 4 * scaled_pitch_;
    Kernels().quantize({left, pitch, scratch, scaled_pitch_, is_dense ? 1 : rows,
                        is_dense ? rows * depth_ : depth_},
                       quantization_);
    return {scratch, scaled_pitch_};
  }
  return Scale(
      {.move = {.in = left, .in_pitch = pitch, .rows = rows, .columns = Block(block).size()},
       .factors = data_ + block * block_size_,
       .large = kLargeShare,
       .enough = std::ranges::max(std::span(needed_counts_).subspan(block * panels_, panels_))},
      scratch);
}

void PackedMatrix::FetchNextPanel(int64_t block, int64_t panel, kernels::GemmArgs& args) const {
  args.upcoming = PanelData(block, panel + 1);
  args.upcoming_bytes = (PanelStart(panel + 1) - PanelStart(panel)) * panel_rows_ * sizeof(float);
}

void PackedMatrix::Multiply(const LeftBlock& left, int64_t block, int64_t panel,
                            kernels::GemmArgs args) const {
  if (!needed_counts_.empty() && left.least_large_count < needed_counts_[block * panels_ + panel])
    return MultiplyMixedRows(left, block, panel, args);
  RunMicrokernel(left, 0, block, panel, args);
}

// Multiplies the rows that have enough large elements as usual, and the others by weights that are
// unpacked, a few depths at a time. A row's result does not depend on which rows are beside it.
void PackedMatrix::MultiplyMixedRows(const LeftBlock& left, int64_t block, int64_t panel,
                                     const kernels::GemmArgs& args) const {
  const auto for_each_run = [&](bool is_plain, auto visit) {
    const auto belongs = [&](int64_t row) {
      return (left.large_counts[row] < needed_counts_[block * panels_ + panel]) == is_plain;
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
  const int64_t width = PanelStart(panel + 1) - PanelStart(panel);
  const float* packed = PanelData(block, panel);
  for (int64_t first = 0; first < depth; first += kUnpackedDepth) {
    kernels::GemmArgs plain = args;
    plain.a_pitch = left.floats_pitch;
    plain.b = weights;
    plain.depth = std::min(kUnpackedDepth, depth - first);
    plain.columns = Panel(panel).size();
    plain.upcoming_bytes = 0;
    if (first > 0) {
      plain.bias = nullptr;
      plain.accumulate = true;
    }
    if (first + plain.depth < depth) {
      plain.gain = nullptr;
      plain.out.epilogue = {};
    }
    Kernels().unpack({packed, format_ == Format::kInt16 ? packed + hot_size() : nullptr,
                      Iterations(depth), width, data_ + block * block_size_,
                      packed + (panel_rows_ - 2) * width, first, plain.depth, weights});
    for_each_run(true, [&](Range rows) {
      plain.a = left.floats + rows.begin * left.floats_pitch + first;
      Kernels().gemm(ForRows(plain, rows));
    });
  }
}

void PackedMatrix::RunMicrokernel(const LeftBlock& left, int64_t first_row, int64_t block,
                                  int64_t panel, kernels::GemmArgs args) const {
  args.a = static_cast<const float*>(left.data) + first_row * left.pitch;
  args.a_pitch = left.pitch;
  args.b = PanelData(block, panel);
  args.depth = Iterations(Block(block).size()) / args.runs;
  args.columns = Panel(panel).size();
  if (IsScaled()) {
    const int64_t width = PanelStart(panel + 1) - PanelStart(panel);
    args.row_scales = left.scales + first_row;
    args.row_offsets = left.offsets + first_row;
    args.column_scales = PanelData(block, panel + 1) - 2 * width;
    args.column_offsets = args.column_scales + width;
  }
  using kernels::Table;
  static constexpr std::array kGemms = {
      &Table::gemm,       &Table::gemm_narrow, &Table::gemm_grouped,    &Table::gemm_paired,
      &Table::gemm_int16, &Table::gemm_int8,   &Table::gemm_narrow_int8};
  (Kernels().*kGemms[static_cast<size_t>(format_)])(args);
}

void PackedMatrix::Multiply(const float* left, int64_t pitch, int64_t rows, float* out,
                            int64_t out_pitch) const {
  for (int64_t block = 0; block < blocks_; ++block) {
    for (int64_t panel = 0; panel < panels_; ++panel) {
      Multiply(
          {left + Block(block).begin, pitch}, block, panel,
          {.rows = rows, .accumulate = block > 0, .out = {out + Panel(panel).begin, out_pitch}});
    }
  }
}

}  // namespace skiff::cpu
