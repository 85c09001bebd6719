// Helpers for Paddle 1's sequences (LoD), which are the rows of a tensor split by a vector of
// offsets.
#pragma once

#include "import/op.h"

namespace skiff::import {

// Converts between rows and the padded shape [steps, sequences, ...], in which each sequence starts
// at time step 0.
class PaddedSequences {
 public:
  // Without `steps`, there are as many as the longest sequence has.
  PaddedSequences(const Op& op, Op::Name operand, bool reverse = false,
                  const std::optional<Dim>& steps = {});

  const Expr& lengths() const { return lengths_; }
  // The steps past a sequence's end hold some other row.
  Expr Pad(const Expr& rows) const { return rows.Gather(row_of_step_); }
  Expr Unpad(const Expr& padded) const { return padded.Merge(0, 2).Gather(step_of_row_); }

 private:
  Expr lengths_;
  Expr row_of_step_;
  Expr step_of_row_;
};

// Returns a mask [steps, sequences] that tells whether a time step is within the sequence's length.
inline Expr IsWithin(const Expr& lengths, const Dim& steps) {
  return lengths.Iota(steps, lengths.dtype()).Unsqueeze(1) < lengths.Flat();
}

}  // namespace skiff::import
