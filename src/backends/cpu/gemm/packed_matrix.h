// The right operand (B) of a GEMM, packed for the microkernel of its format. Its depth (K) is cut
// into blocks, and the columns (N) of each block into panels, which lie in the order in which they
// are read.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/gemm/format.h"

namespace skiff::cpu {

class PackedMatrix {
 public:
  PackedMatrix(int64_t depth, int64_t columns, const GemmFormat& format = PlainFormat(),
               bool is_one_block = false);

  // How many floats of memory Pack needs. They must be zeros, except in the formats that suit
  // GemmProblem::is_packed_in_run.
  int64_t size() const {
    return format_->has_remainders ? RemaindersOffset(blocks_, 0) : hot_size();
  }
  // How many of them the microkernel reads.
  int64_t hot_size() const { return blocks_ * block_size_; }
  void Pack(const MatrixView& source, float* memory) {
    Place(memory);
    Fill(source);
  }
  // These are the two halves of Pack. Copies that are made in between share what Fill writes.
  void Place(float* memory);
  void Fill(const MatrixView& source) const;
  // Fill does this for each block. Several may run at once.
  void FillBlock(const MatrixView& source, int64_t block) const;

  const GemmFormat& format() const { return *format_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t blocks() const { return blocks_; }
  int64_t panels() const { return panels_; }
  int64_t row_unit() const { return format_->row_unit; }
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
  // microkernel reads. A format that converts them does so into `scratch`.
  LeftBlock Prepare(const float* left, int64_t pitch, int64_t rows, int64_t block,
                    float* scratch) const;
  // The same for a bf16 format, from rows that are already bf16. It may leave them where they lie,
  // and AMX then reads up to a tile of rows beyond them.
  LeftBlock PrepareBf16(const float* left, int64_t pitch, int64_t rows, int64_t block,
                        float* scratch) const;
  // Whether the microkernel can take its result and its residual in bf16.
  bool CanWriteBf16() const { return blocks_ == 1 && !format_->has_scales; }
  // Multiplies by one panel. The caller sets the number of rows in `args`, and all that concerns
  // the result.
  void Multiply(const LeftBlock& left, int64_t block, int64_t panel, kernels::GemmArgs args) const;
  // Sets `args` so that the GEMM of this panel prefetches the next one that a thread with these
  // `panels` reads. After the very last one, that is the start of the next layer's weights.
  void FetchNextPanel(int64_t block, int64_t panel, Range panels, kernels::GemmArgs& args) const;
  // Multiplies by the whole matrix. `scratch` is for Prepare.
  void Multiply(const float* left, int64_t pitch, int64_t rows, float* out, int64_t out_pitch,
                float* scratch) const;

  // The rest is the layout, for the formats. Offsets count 32-bit words from data().
  const float* data() const { return data_; }
  // How many iterations of the microkernel's loop this depth takes.
  int64_t Iterations(int64_t depth) const { return CeilDiv(depth, format_->iteration_depth); }
  // The words of one column in a whole block.
  int64_t block_words() const { return block_words_; }
  // The panel's columns, padded to whole vectors.
  int64_t PanelWidth(int64_t panel) const { return PanelStart(panel + 1) - PanelStart(panel); }
  int64_t BlockOffset(int64_t block) const { return block * block_size_; }
  int64_t PanelOffset(int64_t block, int64_t panel) const {
    return BlockOffset(block) + factors_size_ + PanelStart(panel) * panel_rows_;
  }
  int64_t ScalesOffset(int64_t block, int64_t panel) const {
    return PanelOffset(block, panel + 1) - 2 * PanelWidth(panel);
  }
  // A panel's remainders have a word for each pair of depths and each column.
  int64_t RemaindersOffset(int64_t block, int64_t panel) const {
    return hot_size() +
           (block * PanelStart(panels_) + PanelStart(panel)) * CeilDiv(block_depth_, 2);
  }
  // The offset of a word within its panel. `depth` counts words.
  int64_t WordOffset(int64_t depth, int64_t column, int64_t panel) const {
    if (format_->column_lanes == 1) return depth * PanelWidth(panel) + column;
    return depth / 2 * RoundUp(2 * columns_, lanes_) + 2 * column + depth % 2;
  }
  // A scaled format has these for each panel.
  std::span<const PanelNotes> Notes(int64_t block) const {
    return std::span(*notes_).subspan(block * panels_, panels_);
  }

 private:
  int64_t PanelStart(int64_t panel) const {
    return (panel * panel_vectors_ + std::min(panel, wider_panels_)) * lanes_;
  }
  void RunMicrokernel(const LeftBlock& left, int64_t first_row, int64_t block, int64_t panel,
                      kernels::GemmArgs args) const;
  void MultiplyMixedRows(const LeftBlock& left, int64_t block, int64_t panel,
                         const kernels::GemmArgs& args) const;

  const GemmFormat* format_;
  int64_t depth_;
  int64_t columns_;
  int64_t lanes_;
  int64_t blocks_;
  int64_t block_depth_;
  int64_t block_words_;
  int64_t panels_;
  int64_t panel_vectors_;
  int64_t wider_panels_;  // This many panels, the first ones, have one vector more.
  int64_t factors_size_;
  int64_t panel_rows_;
  int64_t block_size_;
  float* data_ = nullptr;
  std::shared_ptr<std::vector<PanelNotes>> notes_;
};

// Adapts the arguments of a whole GEMM to one of several calls that each add some of its depths.
// The first call adds the residual, unless a gain must come before it, so the result may overwrite
// it.
void KeepForDepths(bool is_first, bool is_last, kernels::GemmArgs& args);

// Returns the layout for a right operand that is packed in the run, and multiplied by `rows` rows.
inline PackedMatrix MatrixOfRun(int64_t rows, int64_t depth, int64_t columns, Precision precision) {
  return {depth, columns,
          ChooseFormat({.depth = depth,
                        .columns = columns,
                        .rows = rows,
                        .precision = precision,
                        .is_packed_in_run = true})};
}

}  // namespace skiff::cpu
