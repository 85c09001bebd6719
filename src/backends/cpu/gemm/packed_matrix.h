// The right operand (B) of a GEMM, packed for the microkernel. Its depth (K) is cut into blocks,
// and the columns (N) of each block into panels, which lie in the order in which they are read.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/kernels/table.h"

namespace skiff::cpu {

// The cost models take a core to start this many vector multiply-adds in each cycle.
inline constexpr double kMultiplyAddsPerCycle = 2;

// A right operand before it is packed. One of the strides must be 1.
struct MatrixView {
  const float* data;
  int64_t depth_stride;
  int64_t column_stride;
  // If set, the matrix is dense and row-major, and packing frees its rows as it goes.
  bool is_consumed = false;
};

// Rows of a left operand over one block of depth, in the form that the kernel reads.
struct LeftBlock {
  const void* data;
  int64_t pitch;
  const float* scales = nullptr;
  const float* offsets = nullptr;
  // The paired and int16 formats need these to find the rows that they cannot multiply accurately,
  // and to multiply them plainly.
  const int32_t* large_counts = nullptr;
  int32_t least_large_count = INT32_MAX;
  const float* floats = nullptr;
  int64_t floats_pitch = 0;
};

class PackedMatrix {
 public:
  // Each format belongs to one GEMM of kernels::Table.
  //
  // kPaired and kInt16 scale each row and column to a standard Euclidean length, and their error is
  // relative to that length. A channel with large values and small weights would then drown the
  // others, so the magnitude of each channel's weights is first moved over to the left operand.
  // A result is still wrong if all of its row's large elements meet weights that are zero or tiny.
  // So a row must have more large elements than any column of the panel has such weights. Any other
  // row, such as a one-hot one or one with NaN or a huge element, is multiplied plainly.
  //
  // kGrouped is kNarrow for block-diagonal weights, in which -0 marks the terms that do not exist.
  //
  // The int8 formats are exact for quantised operands, and have a single block.
  enum class Format { kPlain, kNarrow, kGrouped, kPaired, kInt16, kInt8, kNarrowInt8 };
  static Format Fastest(int64_t depth, int64_t columns, Precision precision);
  static Format FastestInt8(int64_t depth, int64_t columns);

  // Returns what listings add to a kernel's name, such as " int8".
  static const char* Suffix(Format format);

  PackedMatrix(int64_t depth, int64_t columns, Format format = Format::kPlain);

  // How many floats of memory Pack needs. For a scaled format they must be zeros.
  int64_t size() const { return hot_size() * (format_ == Format::kInt16 ? 2 : 1); }
  // How many of them the microkernel reads. The rest are the remainders of rounding to int16.
  int64_t hot_size() const { return blocks_ * block_size_; }
  void Pack(const MatrixView& source, float* memory);
  void PackInt8(const MatrixView& source, const kernels::QuantizationParams& input,
                std::span<const float> column_scales, float* memory);

  bool IsInt8() const { return format_ >= Format::kInt8; }
  // The parameters with which an int8 format quantises its left operand.
  const kernels::QuantizationParams& quantization() const { return quantization_; }
  Format format() const { return format_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t blocks() const { return blocks_; }
  int64_t panels() const { return panels_; }
  // A multiple of this many rows makes whole tiles of the microkernel.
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
  // These estimate the cost of multiplying `rows` rows. Cycles includes Prepare, and
  // MicrokernelCycles does not.
  double Cycles(int64_t rows) const;
  double MicrokernelCycles(int64_t rows) const;

  // How many floats of scratch Prepare needs.
  int64_t PrepareSize(int64_t rows) const;
  // Returns `rows` rows of the left operand, over one block of depth, in the form that the
  // microkernel reads. A format that scales or quantises them does so into `scratch`.
  LeftBlock Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                    float* scratch) const;
  // Multiplies by one panel. The caller sets the number of rows in `args`, and all that concerns
  // the result.
  void Multiply(const LeftBlock& left, int64_t block, int64_t panel, kernels::GemmArgs args) const;
  // Sets `args` so that the GEMM of this panel prefetches the next one.
  void FetchNextPanel(int64_t block, int64_t panel, kernels::GemmArgs& args) const;
  // Multiplies by the whole matrix, which must be in the plain format.
  void Multiply(const float* left, int64_t pitch, int64_t rows, float* out,
                int64_t out_pitch) const;

 private:
  bool IsScaled() const { return format_ >= Format::kPaired; }
  bool IsNarrow() const {
    return format_ == Format::kNarrow || format_ == Format::kGrouped ||
           format_ == Format::kNarrowInt8;
  }
  // How many iterations of the microkernel's loop this depth takes.
  int64_t Iterations(int64_t depth) const;
  int64_t PanelStart(int64_t panel) const {
    return (panel * panel_vectors_ + std::min(panel, wider_panels_)) * lanes_;
  }
  int64_t PanelOffset(int64_t block, int64_t panel) const {
    return block * block_size_ + factors_size_ + PanelStart(panel) * panel_rows_;
  }
  // Scales rows into `scratch`. The caller sets their source, and the factors and thresholds.
  LeftBlock Scale(kernels::ScaleArgs args, float* scratch) const;
  // The offset of a 32-bit word within the panel. `depth` counts words.
  int64_t WordOffset(int64_t depth, int64_t column, int64_t panel) const;
  void PackNarrow(const MatrixView& source, int64_t depth, float* panel) const;
  void PackScaled(const MatrixView& source, int64_t block, float* memory);
  void RunMicrokernel(const LeftBlock& left, int64_t first_row, int64_t block, int64_t panel,
                      kernels::GemmArgs args) const;
  void MultiplyMixedRows(const LeftBlock& left, int64_t block, int64_t panel,
                         const kernels::GemmArgs& args) const;

  Format format_;
  int64_t depth_;
  int64_t columns_;
  int64_t lanes_;
  int64_t blocks_;
  int64_t block_depth_;
  int64_t panels_;
  int64_t panel_vectors_;
  int64_t wider_panels_;  // This many panels, the first ones, have one vector more.
  // In a scaled format, a panel ends in a row of scales and a row of offsets. Unless it is int8, a
  // block starts with the factors for the left operand.
  int64_t factors_size_;
  int64_t panel_rows_;
  int64_t block_size_;
  int64_t scaled_pitch_;
  kernels::QuantizationParams quantization_;
  const float* data_ = nullptr;
  // How many large elements a row needs, for each block and panel of a paired or int16 matrix.
  std::vector<int32_t> needed_counts_;
};

}  // namespace skiff::cpu
