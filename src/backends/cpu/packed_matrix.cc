#include "backends/cpu/packed_matrix.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

// Below these, scaling the rows costs more than the integer products save.
constexpr int64_t kLeastInt16Depth = 32;
constexpr int64_t kLeastInt16Columns = 32;
// The error of int16 grows with the root of a block's depth.
constexpr int64_t kDeepestBlock = 1024;

// Two panels and a hundred rows of the left operand share the second-level cache.
int64_t DeepestBlock(bool is_int16) {
  const int64_t words = ThisHost().cache_bytes / 2048;
  return std::min(kDeepestBlock, std::max<int64_t>(256, is_int16 ? 2 * words : words));
}

}  // namespace

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, Precision precision)
    : depth_(depth),
      columns_(columns),
      lanes_(Kernels().lanes),
      is_int16_(precision == Precision::kHalf && Kernels().gemm_int16 != nullptr &&
                depth >= kLeastInt16Depth && columns >= kLeastInt16Columns),
      blocks_(std::max<int64_t>(1, CeilDiv(depth, DeepestBlock(is_int16_)))),
      block_depth_(blocks_ == 1 ? depth : RoundUp(CeilDiv(depth, blocks_), kernels::kMaxLanes)),
      panels_(CeilDiv(columns, Kernels().panel_width)) {}

void PackedMatrix::Pack(const MatrixView& source, float* memory) {
  data_ = memory;
  for (int64_t block = 0; block < blocks_; ++block) {
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const Range depths = Block(block);
      const Range columns = Panel(panel);
      const float* corner =
          source.data + depths.begin * source.depth_stride + columns.begin * source.column_stride;
      float* out = memory + PanelOffset(block, panel);
      const int64_t width = RoundUp(columns.size(), lanes_);
      if (is_int16_) {
        PackInt16({corner, source.depth_stride, source.column_stride}, depths.size(),
                  columns.size(), out);
      } else if (source.column_stride == 1) {
        Kernels().copy({corner, source.depth_stride, out, width, depths.size(), columns.size()});
      } else {
        Kernels().transpose(
            {corner, source.column_stride, out, width, columns.size(), depths.size()});
      }
    }
  }
}

// A column is scaled just as a row of the left operand is.
void PackedMatrix::PackInt16(const MatrixView& source, int64_t depth, int64_t columns,
                             float* panel) const {
  const int64_t width = RoundUp(columns, lanes_);
  kernels::MoveArgs rows{source.data, source.column_stride, nullptr, Int16Pitch(), columns, depth};
  std::vector<float> transposed;
  if (source.depth_stride != 1) {
    transposed.resize(columns * depth);
    Kernels().transpose(
        {source.data, source.depth_stride, transposed.data(), depth, depth, columns});
    rows.in = transposed.data();
    rows.in_pitch = depth;
  }
  std::vector<float> words(columns * rows.out_pitch);
  rows.out = words.data();
  Kernels().quantize_rows(rows, panel + (PanelRows() - 1) * width);
  Kernels().transpose({words.data(), rows.out_pitch, panel, width, columns, Words(depth)});
}

double PackedMatrix::Cycles(int64_t rows) const {
  // Two products a cycle, and the store of each vector.
  return static_cast<double>(rows) * CeilDiv(columns_, lanes_) * (Words(depth_) / 2.0 + 1);
}

int64_t PackedMatrix::Int16Pitch() const {
  return RoundUp(Words(block_depth_), kernels::kMaxLanes);
}

int64_t PackedMatrix::PrepareSize(int64_t rows) const {
  return is_int16_ ? rows * (Int16Pitch() + 1) : 0;
}

LeftBlock PackedMatrix::Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                                float* scratch) const {
  if (!is_int16_) return {left, pitch};
  float* scales = scratch + rows * Int16Pitch();
  Kernels().quantize_rows({left, pitch, scratch, Int16Pitch(), rows, Block(block).size()}, scales);
  return {scratch, Int16Pitch(), scales};
}

void PackedMatrix::Multiply(const LeftBlock& left, int64_t block, int64_t panel, bool is_cold,
                            kernels::GemmArgs args) const {
  const Range columns = Panel(panel);
  const float* weights = data_ + block * BlockSize() + columns.begin * PanelRows();
  const int64_t width = RoundUp(columns.size(), lanes_);
  const float* end = weights + PanelRows() * width;
  args.a = left.data;
  args.a_pitch = left.pitch;
  args.row_scales = left.scales;
  args.b = weights;
  args.column_scales = end - width;
  args.depth = Words(Block(block).size());
  args.columns = columns.size();
  if (args.upcoming == nullptr) args.upcoming = end;
  args.upcoming_bytes = is_cold ? (end - weights) * sizeof(float) : 0;
  (is_int16_ ? Kernels().gemm_int16 : Kernels().gemm)(args);
}

void PackedMatrix::Multiply(const float* left, int64_t pitch, int64_t rows, float* out,
                            int64_t out_pitch) const {
  for (int64_t block = 0; block < blocks_; ++block) {
    for (int64_t panel = 0; panel < panels_; ++panel) {
      Multiply(
          {left + Block(block).begin, pitch}, block, panel, false,
          {.rows = rows, .accumulate = block > 0, .out = {out + Panel(panel).begin, out_pitch}});
    }
  }
}

}  // namespace skiff::cpu
