// The right operand of a matrix product, laid out for the kernel: blocks of depth, each cut into
// panels of columns, in the order in which they are read.
#pragma once

#include <cstdint>

#include "backends/cpu/exec/kernel.h"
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
  const float* offsets = nullptr;
};

class PackedMatrix {
 public:
  // kPaired and kInt16 (see kernels::Table) scale each row and column to a standard length, and
  // their error is relative to that. So that a channel with large values and small weights does not
  // drown the others, the size of each channel's weights is first moved over to the left operand.
  // The int8 formats are exact, for operands that are multiples of a step, and have one block.
  enum class Format { kPlain, kNarrow, kPaired, kInt16, kInt8, kNarrowInt8 };
  static Format Fastest(int64_t depth, int64_t columns, Precision precision);
  static Format FastestInt8(int64_t depth, int64_t columns);

  // For a kernel's name: " int8".
  static const char* Suffix(Format format);

  PackedMatrix(int64_t depth, int64_t columns, Format format = Format::kPlain);

  // How many floats of memory Pack needs. For a scaled format they must be zeros.
  int64_t size() const { return blocks_ * block_size_; }
  void Pack(const MatrixView& source, float* memory);
  void PackInt8(const MatrixView& source, const kernels::Rounding& input,
                std::span<const float> column_steps, float* memory);

  bool IsInt8() const { return format_ >= Format::kInt8; }
  // What turns the left operand of an int8 format into bytes.
  const kernels::Rounding& rounding() const { return rounding_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t blocks() const { return blocks_; }
  int64_t panels() const { return panels_; }
  // Whole tiles of the kernel.
  int64_t row_unit() const;
  Range Block(int64_t block) const {
    return {block * block_depth_, std::min(depth_, (block + 1) * block_depth_)};
  }
  Range Panel(int64_t panel) const {
    return {PanelStart(panel), std::min(columns_, PanelStart(panel + 1))};
  }
  const float* PanelData(int64_t block, int64_t panel) const {
    return data_ + PanelOffset(block, panel);
  }
  // With Prepare and without.
  double Cycles(int64_t rows) const;
  double ProductCycles(int64_t rows) const;

  // Into how many shares `sharers` threads best cut the columns of `groups` such matrices; they cut
  // the rows for the rest. Threads with the same rows each fetch those, at `row_cycles` an element,
  // and threads with the same columns each fetch their weights.
  int64_t ColumnShares(int64_t sharers, int64_t rows, int64_t groups, double row_cycles) const;

  // How many floats of scratch Prepare needs.
  int64_t PrepareSize(int64_t rows) const;
  // `rows` rows of the block's depth each, converted into `scratch` if need be.
  LeftBlock Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                    float* scratch) const;
  // `args` has the rows and all that concerns the result.
  void Multiply(const LeftBlock& left, int64_t block, int64_t panel, kernels::GemmArgs args) const;
  // Has the product of this panel fetch the one after it from memory.
  void FetchNextPanel(int64_t block, int64_t panel, kernels::GemmArgs& args) const;
  // The whole product, in the plain format.
  void Multiply(const float* left, int64_t pitch, int64_t rows, float* out,
                int64_t out_pitch) const;

 private:
  bool IsScaled() const { return format_ >= Format::kPaired; }
  bool IsNarrow() const { return format_ == Format::kNarrow || format_ == Format::kNarrowInt8; }
  // How many turns of the kernel's loop a depth takes.
  int64_t Steps(int64_t depth) const;
  int64_t PanelStart(int64_t panel) const {
    return (panel * panel_vectors_ + std::min(panel, wider_panels_)) * lanes_;
  }
  int64_t PanelOffset(int64_t block, int64_t panel) const {
    return block * block_size_ + factors_size_ + PanelStart(panel) * panel_rows_;
  }
  LeftBlock Scale(const float* rows, int64_t pitch, int64_t count, int64_t depth,
                  const float* factors, float* scratch) const;
  // Of a word of the panel.
  int64_t WordOffset(int64_t depth, int64_t column, int64_t panel) const;
  void PackNarrow(const MatrixView& source, int64_t depth, float* panel) const;
  void PackScaled(const MatrixView& source, int64_t block, float* memory) const;

  Format format_;
  int64_t depth_;
  int64_t columns_;
  int64_t lanes_;
  int64_t blocks_;
  int64_t block_depth_;
  int64_t panels_;
  int64_t panel_vectors_;
  int64_t wider_panels_;  // The first few have one vector more.
  // In a scaled format, a panel ends in a row of scales and a row of offsets. Unless it is int8, a
  // block starts with the factors for the left operand.
  int64_t factors_size_;
  int64_t panel_rows_;
  int64_t block_size_;
  int64_t scaled_pitch_;
  kernels::Rounding rounding_;
  const float* data_ = nullptr;
};

}  // namespace skiff::cpu
