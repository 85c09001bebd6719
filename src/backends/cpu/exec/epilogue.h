// A node's epilogue on the CPU: the elementwise work that is fused after its kernel. A GEMM or
// depthwise microkernel applies the usual beginning of it in registers (bias, residual, a cheap
// activation, a scalar scale and shift, quantisation). The rest runs as passes, one for each
// operation, over a block of results that is still in the L1 cache.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/kernels/table.h"

namespace skiff::cpu {

struct Epilogue {
  struct Pass : ir::EpilogueOp {
    // With either of these, one pass does several operations (see kernels::ApplyArgs).
    std::optional<kernels::QuantizationParams> quantization;
    int addend = -1;
  };

  // Builds the epilogue of a kernel that applies nothing in registers. An Elementwise node's own
  // function is its first operation. The kernel has already done the first `done` operations.
  static Epilogue AsPasses(const Source& source, int done = 0);
  // What only some microkernels can do in registers.
  struct Extras {
    bool gain;
    bool smooth_activation;  // Swish and GELU.
  };
  // Builds an epilogue of which as much as possible is applied in registers. `channels` is the last
  // extent of the result.
  static Epilogue StartingInRegisters(const Source& source, int64_t channels, Extras extras = {});

  // Adds the operands of the passes to what a kernel can take in bf16, and the residual if its
  // microkernel can write bf16.
  Bf16Use WithOperands(Bf16Use use) const;

  // The bias is padded to whole vectors, and is all zeros if the node has none.
  const float* bias = nullptr;
  // These are indices of the node's inputs, or -1. A gain is the factor of a squeeze-and-excite
  // block: one number for each image and channel.
  int gain = -1;
  int residual = -1;
  kernels::RegisterEpilogue in_registers;
  std::optional<kernels::QuantizationParams> quantization;  // This one is applied in registers.
  std::vector<Pass> passes;
  std::vector<int> packed_inputs;  // The inputs that were copied into `bias` and `in_registers`.
};

// Makes the kernel of a layer that has packed its weights, the node's second input, and has an
// Epilogue as its member `epilogue`.
template <typename TaskType, typename Layer>
std::unique_ptr<Kernel> MakeLayerKernel(Layer layer, std::string name, Bf16Use bf16 = {}) {
  bf16 = layer.epilogue.WithOperands(std::move(bf16));
  std::vector<int> packed_inputs = layer.epilogue.packed_inputs;
  packed_inputs.push_back(1);
  std::unique_ptr<Kernel> kernel =
      MakeKernel<TaskType>(std::move(layer), std::move(name), std::move(bf16));
  kernel->packed_inputs = std::move(packed_inputs);
  return kernel;
}

// A task's result, as rows along its last axis, with its epilogue bound.
class Output {
 public:
  struct Run {
    kernels::Target target;
    int64_t count;  // The target's pitches hold for this many rows.
    const float* gain = nullptr;
  };

  Output(const Epilogue& epilogue, const Call& call);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  const float* bias() const { return epilogue_.bias; }
  bool IsRing(const ThreadContext& context) const { return out_.IsRing(context); }
  // The cost of all the passes, for one vector of results.
  double PassCycles() const;

  // Tells a microkernel where to store the results from this row and column on, and what to apply.
  Run At(const ThreadContext& context, int64_t row, int64_t column = 0) const;
  // Runs the passes over a block of the result. If `x` is given, the first pass reads that instead.
  void ApplyPasses(const ThreadContext& context, Range rows, Range columns,
                   const Rows* x = nullptr) const;

 private:
  // Passes work on floats, so this copies a block of each operand that is in bf16.
  void ApplyPassesInBf16(const ThreadContext& context, Range rows, Range columns,
                         const Rows& x) const;

  const Epilogue& epilogue_;
  int64_t rows_;
  int64_t columns_;
  Rows out_;
  Rows gain_;
  Rows residual_;
  // These have an entry for each pass.
  std::vector<Rows> operands_;
  std::vector<Rows> addends_;
  bool passes_have_bf16_;
};

}  // namespace skiff::cpu
