// The right operand of a matrix product, laid out for the kernel: blocks of depth, each cut into
// panels of columns, in the order in which they are read.
#pragma once

#include <cstdint>

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/table.h"

namespace skiff::cpu {

// One of the strides is 1.
struct MatrixView {
  const float* data;
  int64_t depth_stride;
  int64_t column_stride;
};

// Rows of a left operand over one block of depth, in the form that the kernel reads.
struct LeftBlock {
  const void* data;
  int64_t pitch;
  const float* scales = nullptr;
};

class PackedMatrix {
 public:
  // With kHalf it holds int16, if that is faster for this size on this CPU.
  PackedMatrix(int64_t depth, int64_t columns, Precision precision = Precision::kFp32);

  // How many floats of memory Pack needs.
  int64_t size() const { return blocks_ * BlockSize(); }
  void Pack(const MatrixView& source, float* memory);

  bool is_int16() const { return is_int16_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t blocks() const { return blocks_; }
  int64_t panels() const { return panels_; }
  Range Block(int64_t block) const {
    return {block * block_depth_, std::min(depth_, (block + 1) * block_depth_)};
  }
  Range Panel(int64_t panel) const { return Range{0, columns_}.Part(panel, panels_, lanes_); }
  const float* PanelData(int64_t block, int64_t panel) const {
    return data_ + PanelOffset(block, panel);
  }
  double Cycles(int64_t rows) const;

  // How many floats of scratch Prepare needs.
  int64_t PrepareSize(int64_t rows) const;
  // `rows` rows of the block's depth each, converted into `scratch` if need be.
  LeftBlock Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                    float* scratch) const;
  // `args` has the rows, the target, the bias and `accumulate`. If `is_cold`, the next panel,
  // or args.upcoming, is fetched from memory meanwhile.
  void Multiply(const LeftBlock& left, int64_t block, int64_t panel, bool is_cold,
                kernels::GemmArgs args) const;
  // The whole product, for a matrix that holds floats.
  void Multiply(const float* left, int64_t pitch, int64_t rows, float* out,
                int64_t out_pitch) const;

 private:
  int64_t Words(int64_t depth) const { return is_int16_ ? CeilDiv(depth, 2) : depth; }
  // A panel of int16 ends in a row with the scales of its columns.
  int64_t PanelRows() const { return Words(block_depth_) + (is_int16_ ? 1 : 0); }
  int64_t BlockSize() const { return PanelRows() * RoundUp(columns_, lanes_); }
  int64_t PanelOffset(int64_t block, int64_t panel) const {
    return block * BlockSize() + Panel(panel).begin * PanelRows();
  }
  int64_t Int16Pitch() const;
  void PackInt16(const MatrixView& source, int64_t depth, int64_t columns, float* panel) const;

  int64_t depth_;
  int64_t columns_;
  int64_t lanes_;
  bool is_int16_;
  int64_t blocks_;
  int64_t block_depth_;
  int64_t panels_;
  const float* data_ = nullptr;
};

}  // namespace skiff::cpu
