// The weights of an int8 convolution or MatMul, packed for the GEMM that suits them.
//
// The GEMM reads a window in place, as runs of adjacent words: a row of taps if they lie together,
// and otherwise one tap. Whatever else a run covers meets weights of zero.
#pragma once

#include <string_view>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

class Int8Matrix {
 public:
  explicit Int8Matrix(const Source& source);

  // Panels are numbered through all the groups.
  int64_t panels() const { return groups_ * group_panels_; }
  int64_t GroupOf(int64_t panel) const { return panel / group_panels_; }
  Range Columns(int64_t panel) const;
  // Sets the right operand and the depth.
  void Describe(int64_t panel, kernels::Int8GemmArgs& args) const;
  // Sets `args` to prefetch what follows the panel. After the last, that is the next layer.
  void FetchNextPanel(int64_t panel, kernels::Int8GemmArgs& args) const;
  void Multiply(const kernels::Int8GemmArgs& args) const { gemm_.run(args); }

  bool IsTiled() const { return gemm_.step_words == kernels::kTileSide; }
  std::string_view suffix() const;  // What listings add to the kernel's name.
  int64_t bytes() const { return groups_ * PaddedFilters() * words() * int64_t{sizeof(float)}; }
  // How many words of the GEMM's operands a word of int8 becomes (Int8Kernels::word_terms).
  int64_t widening() const { return widening_; }
  int64_t group_words() const { return CeilDiv(channels_, 4) * widening_; }  // Those of one tap.
  int64_t run_taps() const { return run_taps_; }
  int64_t words() const { return runs_ * run_words_; }
  // Estimates the cycles that the products of so many rows take.
  double Cycles(int64_t rows) const;

 private:
  // The weights as the node has them, in elements.
  struct Strides {
    int64_t filter;
    int64_t channel;
  };

  void ChooseGemm(int64_t rows);
  int64_t PaddedFilters() const { return RoundUp(filters_, gemm_.column_unit); }
  void Pack(const int8_t* weights, Strides strides, float* packed, int32_t* starts) const;

  // Groups that are too small for a vector, or for whole words, are joined into one with
  // block-diagonal weights. The sizes below are those of the joined groups.
  int64_t joined_ = 1;
  int64_t groups_ = 1;
  int64_t channels_ = 0;
  int64_t filters_ = 0;
  int64_t widening_;
  int64_t panel_columns_ = 0;
  int64_t group_panels_ = 0;
  int64_t run_taps_ = 1;
  int64_t runs_ = 1;
  int64_t run_words_ = 0;
  kernels::Int8Gemm gemm_;
  const float* packed_ = nullptr;
  const int32_t* starts_ = nullptr;
};

}  // namespace skiff::cpu
