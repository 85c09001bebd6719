// Loops that run whole on the device, in one kernel (see kernels/loop.h). Their bodies are small,
// and keep their shapes from round to round: RNN cells, and decoders with a fixed state.
#pragma once

#include <vector>

#include "backends/cuda/kernels/loop.h"
#include "backends/cuda/step.h"

namespace skiff::cuda {

// Whether the node is a While or a Recur that the kernel can run, and sooner than the host would.
bool CanLowerLoop(const ir::Node& node, const Queue& queue);
Step LowerLoop(const ir::Node& node, const Compiler& compiler);

// A loop's body, laid out for all shapes.
struct LoopBody {
  struct Array : ir::Type {
    void* constant = nullptr;
    int input = -1;  // If it is an invariant, this is its place among the loop's inputs.
    int place = 0;   // It is its own index, unless it overwrites a state in that array.
  };
  struct Operation {
    ir::Op op;  // A copy is a Cast.
    ir::Epilogue epilogue;
    std::vector<runtime::View> inputs;
    std::vector<runtime::View> outputs;
    int culprit = 0;
    // A MatMul's constant weights are transposed, so that its second input has a row for each
    // column. Rows of zeros follow, so that each block of a cluster can take as many.
    bool is_transposed = false;
  };

  static constexpr int kMostBlocks = 128;

  bool is_while = false;
  bool reverse = false;
  int states = 0;
  int sequences = 0;
  std::vector<Array> arrays;  // The body's inputs come first.
  std::vector<Operation> operations;
  std::vector<int> outputs;  // These are the arrays of the body's outputs.
};

// Returns the loop's program for the extents and the operands of `call`.
LoopProgram EncodeLoop(const LoopBody& body, Call& call);

}  // namespace skiff::cuda
