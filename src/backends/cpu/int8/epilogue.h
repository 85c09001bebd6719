// The epilogue of an int8 kernel. Its usual form is applied as the sums are requantised:
//
//   [* gain] [+ residual] [activation] [+ residual] [quantise]
//
// Anywhere before the end, it may also multiply by and add constants, one for all channels or one
// for each. There is at most one residual, which may be stored as int8. Whatever follows that form
// runs as passes (exec/epilogue.h), over a result that is then stored as floats.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/exec/epilogue.h"

namespace skiff::cpu {

// How much of a node's elementwise work has that form.
struct Int8EpilogueForm {
  explicit Int8EpilogueForm(const ir::Node& node);

  bool CanWriteInt8() const { return is_complete && requantization.rounds; }

  // These are indices of the node's inputs, or -1. `x` is the one that an Elementwise starts from.
  int x = 0;
  int gain = -1;
  int residual = -1;
  ir::Epilogue ops;  // The operations that have the form, but for the quantisation.
  kernels::Requantization requantization;
  int operations = 0;  // With the quantisation.
  bool is_complete = false;
};

struct Int8Epilogue {
  // A sum of column i stands for itself times input_scale * filter_scales[i]. If there are no
  // `filter_scales`, they are 1.
  Int8Epilogue(const Source& source, float input_scale, std::span<const float> filter_scales);
  // Takes the scales from the weights of an int8 layer, which then count as packed.
  static Int8Epilogue OfLayer(const Source& source, float input_scale);

  Int8EpilogueForm form;
  const float* constants;  // As in kernels::Int8Target.
  Epilogue rest;
  std::vector<int> packed_inputs;
};

// Returns what one unit of an input stands for, which is 1 unless it is stored as int8.
float StoredScaleOf(const Source& source, int input);

// A task's result, as rows along its last axis, with its epilogue bound.
class Int8Output {
 public:
  struct Run {
    kernels::Int8Target target;
    int64_t count;  // The target's pitches hold for this many rows.
  };

  Int8Output(const Int8Epilogue& epilogue, const Call& call);

  int64_t rows() const { return rest_.rows(); }
  int64_t columns() const { return rest_.columns(); }
  bool IsRing(const ThreadContext& context) const { return out_.IsRing(context); }
  // Estimates the cost of the whole epilogue.
  double Cycles() const;

  // The columns must start at a multiple of four.
  Run At(const ThreadContext& context, int64_t row, Range columns) const;
  void ApplyPasses(const ThreadContext& context, Range rows, Range columns) const {
    rest_.ApplyPasses(context, rows, columns);
  }

 private:
  const Int8Epilogue& epilogue_;
  Output rest_;
  Rows out_;
  Rows gain_;
  Rows residual_;
  bool writes_int8_;
  bool has_int8_residual_ = false;
};

}  // namespace skiff::cpu
