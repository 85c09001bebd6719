// Encodes routines with the addresses and extents of a run.
#include "backends/cuda/routines.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/kernels/routines.h"

namespace skiff::cuda {
namespace {

using Kind = gpu::Instruction::Kind;
using Code = std::vector<EncodedAxis>;

void Encode(const Call& call, const gpu::Instruction& instruction, Code& code) {
  static_assert(static_cast<int>(EncodedInstruction::Kind::kStore) ==
                static_cast<int>(Kind::kStore));
  const Kind kind = instruction.kind;
  EncodedInstruction encoded = {.kind = static_cast<EncodedInstruction::Kind>(kind),
                                .fn = instruction.function.fn,
                                .dtype = static_cast<uint8_t>(instruction.dtype),
                                .on_floats = instruction.on_floats,
                                .target = static_cast<int8_t>(instruction.target),
                                .alpha = instruction.function.alpha,
                                .beta = instruction.function.beta,
                                .number = call.bind(instruction.number),
                                .step = ~instruction.origin};
  std::ranges::copy(instruction.sources, encoded.sources);
  PerAxis<Run> runs;
  if (kind == Kind::kLoad || kind == Kind::kGather || kind == Kind::kStore) {
    const Operand& operand = (kind == Kind::kStore ? call.out : call.in)[instruction.operand];
    runs = RunsOf(operand, 0, operand.rank());
    encoded.dtype = static_cast<uint8_t>(operand.dtype);
    encoded.alpha = operand.scale;
    encoded.number = reinterpret_cast<intptr_t>(operand.data);
    encoded.rank = static_cast<int>(runs.size());
  }
  for (const EncodedAxis& word : std::bit_cast<std::array<EncodedAxis, 2>>(encoded))
    code.push_back(word);
  for (const Run& run : runs) code.push_back({Divisor(run.extent), static_cast<int>(run.stride)});
  if (kind != Kind::kGather) return;
  const Operand& axis = call.in[instruction.operand + 1];
  // The extent is only compared, and unlike a divisor it may be 0.
  code.emplace_back().extent.value = static_cast<int>(axis.shape[0]);
  code.back().stride = static_cast<int>(axis.strides[0]);
}

void RunRoutines(Call& call, std::span<const gpu::Routine> routines) {
  RoutineArgs args = {.fault = call.sink.fault};
  Code code;
  for (const gpu::Routine& routine : routines) {
    const int64_t size = call.out[routine.instructions.back().operand].size();
    if (size == 0) continue;
    const int first_word = static_cast<int>(code.size());
    for (const gpu::Instruction& instruction : routine.instructions)
      Encode(call, instruction, code);
    args.routines[args.count++] = {args.blocks, static_cast<int>(size), first_word,
                                   static_cast<int>(code.size())};
    args.blocks += static_cast<int>(CeilDiv(size, RoutineArgs::kThreads));
    args.registers = std::max(args.registers, routine.registers);
  }
  if (args.count == 0) return;
  if (code.size() <= RoutineArgs::kShortWords)
    std::ranges::copy(code, args.short_code);
  else
    args.code = call.Table(code);
  Launch(call.queue, args);
}

}  // namespace

Step Lower(const std::vector<gpu::Routine>& routines) {
  return {[routines](Call& call) {
    for (std::span rest(routines); !rest.empty();) {
      const size_t count = std::min<size_t>(rest.size(), RoutineArgs::kMostRoutines);
      RunRoutines(call, rest.first(count));
      rest = rest.subspan(count);
    }
  }};
}

}  // namespace skiff::cuda
