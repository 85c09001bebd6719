// The arguments of the kernel that interprets fused routines (see gpu/fusion.h), and their code.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

// Code is a sequence of 16-byte words. An instruction takes two, and is followed by `rank` axes of
// its operand, innermost first. A gather has one more, for the axis that it indexes.
struct alignas(16) EncodedInstruction {
  enum class Kind : uint8_t { kNumber, kIndex, kLoad, kGather, kApply, kConvert, kStore };
  Kind kind = Kind::kNumber;
  ir::Fn fn{};
  uint8_t dtype = 0;  // It is the operand's type in memory, or else the target's.
  bool on_floats = false;
  int8_t sources[3] = {};  // A negative one stands for `number`.
  int8_t target = 0;
  float alpha = 0;  // For an instruction with an operand, it is the operand's scale.
  float beta = 0;
  int64_t number = 0;  // For an instruction with an operand, it is the operand's address.
  int rank = 0;
  int step = 0;  // A fault names this.
};

struct alignas(16) EncodedAxis {
  Divisor extent;
  int stride = 0;
};

struct RoutineArgs {
  static constexpr int kThreads = 64;
  static constexpr int kMostRoutines = 32;
  static constexpr int kShortWords = 56;
  struct Routine {
    int first_block = 0;
    int size = 0;  // It runs on this many elements.
    int first_word = 0;
    int end_word = 0;
  };

  const void* code = nullptr;  // If this is null, `short_code` has it.
  Fault* fault = nullptr;
  int blocks = 0;
  int registers = 0;
  int count = 0;
  Routine routines[kMostRoutines];
  // A new shape would otherwise have to upload it, which stalls the stream between two kernels.
  EncodedAxis short_code[kShortWords];
};
void Launch(const Queue& queue, const RoutineArgs& args);

}  // namespace skiff::cuda
