// A loop's work for the extents of one run, before its arrays have places and its tasks have
// threads.
#pragma once

#include <array>
#include <vector>

#include "backends/cuda/loop.h"

namespace skiff::cuda {

struct LoopTasks {
  struct Array {
    enum class Role {
      kVariable,  // The body writes it. It has no memory yet.
      kInvariant,
      kPort,  // It is an operand of the loop, which is copied from or to.
    };
    Role role;
    Operand whole;
  };
  // An operand. `view` broadcasts to its task's shape, and has the array's offset in bytes.
  struct Use {
    int array = -1;
    Operand view;
    gpu::Run line;  // A thread walks along this, from its place in `view`.
    int64_t round_stride = 0;
  };
  struct Task {
    LoopInstruction code;  // So far it says what to compute, but not where.
    Sizes shape;
    std::array<Use, 3> in;
    Use out;
    bool has_transposed_weights = false;
  };

  std::vector<Array> arrays;
  std::array<std::vector<Task>, 3> lists;  // They are those of LoopProgram.
  int condition = -1;                      // A While has it in this array.
  int64_t rounds = 0;
};

LoopTasks ListTasks(const LoopBody& body, Call& call);
// Returns the task that copies `from` to `to`.
LoopTasks::Task CopyTask(const LoopTasks::Use& from, const LoopTasks::Use& to);

}  // namespace skiff::cuda
