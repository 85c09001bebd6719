// A node's epilogue on the CPU. Its common beginning (bias, residual, a cheap activation, a scalar
// scale and shift, a quantised model's rounding) is the head, which a product applies in registers.
// The rest is the tail: one pass for each step, over a block of results that is still in the
// first-level cache.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/kernels/table.h"

namespace skiff::cpu {

struct Epilogue {
  struct Pass : ir::EpilogueOp {
    // These make it several steps in one, as in kernels::ApplyArgs.
    std::optional<kernels::Rounding> rounding;
    int addend = -1;
  };

  // For a kernel that takes no head. An Elementwise is its own first step, and the kernel has done
  // the first `done` steps itself.
  static Epilogue AllTail(const Source& source, int done = 0);
  // What a kernel's head can do beyond every head.
  struct Extras {
    bool gain;
    bool bytes;
  };
  // `channels` is the last extent of the result.
  static Epilogue WithHead(Source& source, int64_t channels, Extras extras = {});

  const float* bias = nullptr;  // Padded to whole vectors; zeros if there is none.
  // Which inputs these are. A gain is a squeeze-excite's: one number for each image and channel.
  int gain = -1;
  int residual = -1;
  kernels::Head head;
  std::optional<kernels::Rounding> rounding;  // The head's.
  bool writes_bytes = false;
  std::vector<Pass> tail;
};

// A task's result, as rows along its last axis, with its epilogue bound.
class Output {
 public:
  struct Run {
    kernels::Target target;
    int64_t count;  // For how many rows the target's pitches hold.
    const float* gain = nullptr;
  };

  Output(const Epilogue& epilogue, const Call& call);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  const float* bias() const { return epilogue_.bias; }
  // Of the tail, for one vector.
  double TailCycles() const;

  Run At(const Lane& lane, int64_t row, int64_t column = 0) const;
  // With `x`, the first step reads that and not the result.
  void ApplyTail(const Lane& lane, Range rows, Range columns, const Rows* x = nullptr) const;

 private:
  const Epilogue& epilogue_;
  int64_t rows_;
  int64_t columns_;
  Rows out_;
  Rows gain_;
  Rows residual_;
  // One for each step of the tail.
  std::vector<Rows> operands_;
  std::vector<Rows> addends_;
};

}  // namespace skiff::cpu
