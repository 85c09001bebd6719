#include "backends/cpu/gemm/packed_matrix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;

// Two panels and a hundred rows of the left operand share the second-level cache. The error of
// int16 grows with the root of a block's depth.
int64_t DeepestBlock(PackedMatrix::Format format) {
  using Format = PackedMatrix::Format;
  if (format == Format::kPaired) return kernels::kPairedPitch;
  if (format >= Format::kInt8) return INT32_MAX;
  const int64_t words = std::clamp<int64_t>(ThisHost().cache_bytes / 2048, 256, 1024);
  return format < Format::kPaired ? words : std::min<int64_t>(2 * words, 1024);
}

}  // namespace

// Below these sizes, scaling the rows costs more than the product saves.
PackedMatrix::Format PackedMatrix::Fastest(int64_t depth, int64_t columns, Precision precision) {
  const int64_t lanes = Kernels().lanes;
  if (precision == Precision::kHalf && Kernels().gemm_int16 != nullptr && depth >= 32 &&
      columns > lanes * 3 / 2)
    return Format::kInt16;
  if (Kernels().gemm_narrow != nullptr && depth >= 8 && depth % 2 == 0 && columns <= lanes * 3 / 2)
    return Format::kNarrow;
  if (Kernels().gemm_paired != nullptr && depth >= 96 && columns >= 96) return Format::kPaired;
  return Format::kPlain;
}

PackedMatrix::Format PackedMatrix::FastestInt8(int64_t depth, int64_t columns) {
  // A narrow product saves an instruction for each 8 bytes of depth, and has three more at its end.
  return columns <= Kernels().lanes * 3 / 2 && depth > 24 ? Format::kNarrowInt8 : Format::kInt8;
}

const char* PackedMatrix::Suffix(Format format) {
  return std::array{
      "", " narrow", " paired", " int16", " int8", " narrow int8"}[static_cast<size_t>(format)];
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
  const int64_t step_rows = format == Format::kPaired ? 3 : IsNarrow() ? 2 : 1;
  panel_rows_ = Steps(block_depth_) * step_rows + (IsScaled() ? 2 : 0);
  block_size_ = factors_size_ + panel_rows_ * vectors * lanes_;
  scaled_pitch_ = format == Format::kPaired ? kernels::kPairedPitch
                  : IsInt8()                ? Steps(depth) * step_rows
                                            : RoundUp(Steps(block_depth_), kMaxLanes);
}

int64_t PackedMatrix::row_unit() const {
  return format_ == Format::kPaired ? Kernels().paired_rows : 24;
}

int64_t PackedMatrix::Steps(int64_t depth) const {
  constexpr std::array<int64_t, 6> kDepthOfStep = {1, 2, 3, 2, 4, 8};  // In the order of Format.
  return CeilDiv(depth, kDepthOfStep[static_cast<size_t>(format_)]);
}

double PackedMatrix::ProductCycles(int64_t rows) const {
  // Two multiplications a cycle, and the store of each vector.
  const double products = Steps(depth_) * (format_ == Format::kPaired ? 1.15 : 0.5) + 1;
  return products * rows * CeilDiv(columns_ * (IsNarrow() ? 2 : 1), lanes_);
}

double PackedMatrix::Cycles(int64_t rows) const {
  return ProductCycles(rows) + (IsScaled() ? 3.0 * rows * depth_ / lanes_ : 0);
}

int64_t PackedMatrix::ColumnShares(int64_t sharers, int64_t rows, int64_t groups,
                                   double row_cycles) const {
  constexpr double kWeightCycles = 0.4;
  const auto cycles = [&](int64_t shares) {
    const double own_rows = CeilDiv(rows, sharers / shares);
    const double own_columns =
        static_cast<double>(CeilDiv(panels_ * groups, shares)) * columns_ / panels_;
    return own_rows * own_columns / (2 * lanes_) + own_rows * row_cycles +
           own_columns * kWeightCycles;
  };
  int64_t best = 1;
  for (int64_t shares = 2; shares <= std::min(sharers, panels_ * groups); ++shares) {
    if (cycles(shares) < cycles(best)) best = shares;
  }
  return best;
}

void PackedMatrix::Pack(const MatrixView& source, float* memory) {
  data_ = memory;
  for (int64_t block = 0; block < blocks_; ++block) {
    const Range depths = Block(block);
    const float* start = source.data + depths.begin * source.depth_stride;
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

// A column is scaled just as a row of the left operand is.
void PackedMatrix::PackScaled(const MatrixView& source, int64_t block, float* memory) const {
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
  for (int64_t k = 0; k < depth; ++k) {
    // A power of two is exact. The mixed signs keep the sum of a0 a1 small where all values are
    // positive.
    const float size = std::ldexp(1.0F, std::ilogb(std::max(factors[k] / columns_, 0x1p-60F)) / 2);
    factors[k] = std::popcount(static_cast<uint32_t>(k) * 0x9e3779b1U) % 2 == 0 ? size : -size;
    inverses[k] = 1 / factors[k];
  }

  std::vector<float> scratch(PrepareSize(widest));
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t count = Panel(panel).size();
    const LeftBlock scaled =
        Scale(columns.data + PanelStart(panel) * columns.column_stride, columns.column_stride,
              count, depth, inverses.data(), scratch.data());
    float* out = memory + PanelOffset(block, panel);
    const int64_t width = RoundUp(count, lanes_);
    const int64_t pieces = format_ == Format::kPaired ? 3 : 1;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      table.transpose({scratch.data() + piece * kernels::kPairedThird, scaled.pitch,
                       out + piece * width, pieces * width, count, Steps(depth)});
    }
    std::copy_n(scaled.scales, count, out + (panel_rows_ - 2) * width);
    std::copy_n(scaled.offsets, count, out + (panel_rows_ - 1) * width);
  }
}

void PackedMatrix::PackInt8(const MatrixView& source, const kernels::Rounding& input,
                            std::span<const float> column_steps, float* memory) {
  data_ = memory;
  rounding_ = input;
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const Range columns = Panel(panel);
    const int64_t width = RoundUp(columns.size(), lanes_);
    float* out = memory + PanelOffset(0, panel);
    for (int64_t j = 0; j < columns.size(); ++j) {
      const float* column = source.data + (columns.begin + j) * source.column_stride;
      const float step = column_steps[columns.begin + j];
      int32_t sum = 0;
      for (int64_t first = 0; first < depth_; first += 4) {
        auto* word = reinterpret_cast<int8_t*>(out + WordOffset(first / 4, j, panel));
        for (int64_t k = first; k < std::min(depth_, first + 4); ++k) {
          word[k - first] = static_cast<int8_t>(std::rint(column[k * source.depth_stride] / step));
          sum += word[k - first];
        }
      }
      out[(panel_rows_ - 2) * width + j] = step * input.step;
      out[(panel_rows_ - 1) * width + j] = std::bit_cast<float>(-kernels::kByteZero * sum);
    }
  }
}

int64_t PackedMatrix::PrepareSize(int64_t rows) const {
  return IsScaled() ? rows * (scaled_pitch_ + 2) + kMaxLanes : 0;
}

LeftBlock PackedMatrix::Scale(const float* rows, int64_t pitch, int64_t count, int64_t depth,
                              const float* factors, float* scratch) const {
  float* scales = scratch + count * scaled_pitch_;
  const auto scale = format_ == Format::kPaired ? Kernels().scale_paired : Kernels().scale_int16;
  scale({{rows, pitch, scratch, scaled_pitch_, count, depth}, factors, scales, scales + count});
  return {scratch, scaled_pitch_, scales, scales + count};
}

LeftBlock PackedMatrix::Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                                float* scratch) const {
  if (!IsScaled()) return {left, pitch};
  if (IsInt8()) {
    const bool is_dense = pitch == depth_ && depth_ == 4 * scaled_pitch_;
    Kernels().quantize({left, pitch, scratch, scaled_pitch_, is_dense ? 1 : rows,
                        is_dense ? rows * depth_ : depth_},
                       rounding_);
    return {scratch, scaled_pitch_};
  }
  return Scale(left, pitch, rows, Block(block).size(), data_ + block * block_size_, scratch);
}

void PackedMatrix::FetchNextPanel(int64_t block, int64_t panel, kernels::GemmArgs& args) const {
  args.upcoming = PanelData(block, panel + 1);
  args.upcoming_bytes = (PanelStart(panel + 1) - PanelStart(panel)) * panel_rows_ * sizeof(float);
}

void PackedMatrix::Multiply(const LeftBlock& left, int64_t block, int64_t panel,
                            kernels::GemmArgs args) const {
  args.a = left.data;
  args.a_pitch = left.pitch;
  args.b = PanelData(block, panel);
  args.depth = Steps(Block(block).size()) / args.runs;
  args.columns = Panel(panel).size();
  if (IsScaled()) {
    const int64_t width = PanelStart(panel + 1) - PanelStart(panel);
    args.row_scales = left.scales;
    args.row_offsets = left.offsets;
    args.column_scales = PanelData(block, panel + 1) - 2 * width;
    args.column_offsets = args.column_scales + width;
  }
  using kernels::Table;
  static constexpr std::array kProducts = {&Table::gemm,        &Table::gemm_narrow,
                                           &Table::gemm_paired, &Table::gemm_int16,
                                           &Table::gemm_int8,   &Table::gemm_narrow_int8};
  (Kernels().*kProducts[static_cast<size_t>(format_)])(args);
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
