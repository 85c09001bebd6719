// The program of a loop that runs whole inside one kernel.
//
// A cluster of blocks interprets the body, round after round. Each block has its own copy of the
// small arrays in shared memory, and computes the small steps itself. The blocks share the large
// steps, and send the results to each other, or store them in global memory. If the rows of a
// recurrence do not depend on each other, each has a cluster of its own. A round that is
// too much for one cluster is wide: blocks all over the device take the cluster's part, and pass
// their results through global memory only.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

inline constexpr int kLoopThreads = 512;
inline constexpr int kLoopAxes = 4;

struct alignas(16) LoopOperand {
  int strides[kLoopAxes] = {};
  // If the operand `is_shared`, this starts as an offset in shared memory. Each block makes an
  // address of it, and adds the last two strides, which count bytes.
  char* data = nullptr;
  int line_stride = 0;   // It steps along the line that is summed, searched or indexed.
  int round_stride = 0;  // It steps from one round to the next.
  int64_t cluster_stride = 0;
  int block_stride = 0;
  uint8_t dtype = 0;
  bool is_shared = false;
};

// The part of an instruction that kFlat needs. Whole words take the fewest instructions to read.
struct alignas(16) LoopHeader {
  enum class Kind : int {
    kFlat,  // A function of floats in shared memory, with a thread for each.
    // It is kApply on integers, or a copy or a selection of floats, with a thread for each element.
    // The operands' `line_stride` steps from thread to thread, and that and `round_stride` count
    // bytes.
    kWords,
    kVectors,  // It is kApply, on four floats at once.
    kApply,    // Any function, and then `then`. With one operand, kSelect copies it.
    kGather,   // out = in[0] at the place in[1] of its line
    kScatter,  // For each of `extent` places in[0] of out's line: out = fn(out, in[1]).
    kDot,      // out = the sum along the line of in[0] * in[1]
    kReduce,   // out = fn over the line of in[0], divided by `number`. An alpha of 1 skips NaN.
    kSoftmax,
    kTop1,  // out = the first place of in[1] along the line of in[0]
  };
  enum class Barrier : int { kNone, kBlock, kCluster };

  Kind kind = Kind::kApply;
  // Instructions between two barriers start at different warps, so that they run side by side.
  int first_thread = 0;
  int busy_threads = 0;
  Barrier barrier = Barrier::kNone;  // It comes before the instruction.
  // In kFlat, these are the offsets in bytes of in[0], in[1] and out, and the strides of the
  // inputs. In kWords, the offsets are the inputs' sizes in bytes, and strides[0] is the result's.
  int offsets[3] = {};
  int strides[2] = {};
  float alpha = 0;
  float beta = 0;
  ir::Fn fn = ir::Fn::kSelect;
};

struct alignas(16) LoopInstruction {
  LoopHeader header;
  Divisor extents[kLoopAxes - 1];  // The innermost axis comes first.
  int size = 0;
  // If the cluster shares the work, each block takes this many of the `size` items. Otherwise it is
  // 0, and each takes all.
  int share = 0;
  int lane_bits = 0;  // An item has 2^lane_bits threads.
  int extent = 0;     // It is the length of the lines.
  int step = 0;       // A fault names this.
  int number = 0;     // It is the extent that indices must lie within, or a divisor.
  ir::Function then = {ir::Fn::kSelect};
  uint8_t arity = 0;
  bool on_floats = false;
  bool has_vectors = false;  // In kDot, both lines are dense, aligned and a multiple of 4 long.
  LoopOperand in[3];
  LoopOperand out;
};

struct LoopProgram {
  // The instructions are three lists: for before the first round, for each, and for after the last.
  // A block copies them to its shared memory, after the `data_bytes` bytes of its arrays.
  const LoopInstruction* instructions = nullptr;
  // Before Hopper, shared memory may be too small for that. The blocks' copies then lie here.
  LoopInstruction* spilled = nullptr;
  // Only a wide loop has this flag, by which one block tells the others to stop.
  bool* is_stopped = nullptr;
  int ends[3] = {};
  int data_bytes = 0;
  int rounds = 0;
  int condition = -1;  // A While has no `rounds`, and ends when this byte of shared memory is 0.
  int clusters = 1;
  int cluster_size = 1;

  constexpr bool is_wide() const { return is_stopped != nullptr; }
  constexpr int shared_bytes() const {
    const int held = spilled != nullptr ? 0 : ends[2];
    return data_bytes + held * static_cast<int>(sizeof(LoopInstruction));
  }
};

// Runs the programs, side by side where they have the same grid. A While also stops, within 64
// rounds, once `fault` is set, whether by the kernel or by the host.
void Launch(const Queue& queue, std::span<const LoopProgram> programs, Fault* fault);

}  // namespace skiff::cuda
