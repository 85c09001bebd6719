// Runs a TopK with k = 1, such as the argmax over a segmentation's classes or a vocabulary.
#include <algorithm>
#include <array>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"
#include "reference/kernels.h"

namespace skiff::cpu {
namespace {

// This many searches run side by side, one in each lane. If they are along the last axis, their
// block is transposed first.
constexpr int64_t kBlock = 64;

class ArgmaxTask final : public Task {
 public:
  ArgmaxTask(const ir::TopK& op, const Call& call)
      : largest_(op.largest),
        in_(call.inputs[0]),
        values_(call.outputs[0]),
        indices_(call.outputs[1]),
        x_(in_.shape, op.axis) {
    if (x_.inner == 1) AddScratch(x_.extent * std::min(kBlock, x_.outer));
    // The rate is an estimate.
    constexpr double kElementsPerCycle = 4;
    Divide(Volume(in_.shape) / kElementsPerCycle, call.threads,
           CeilDiv(x_.outer * x_.inner, kBlock));
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range lines = Range{0, x_.outer * x_.inner}.Part(part, parts, kBlock);
    for (int64_t line = lines.begin; line < lines.end;) {
      const int64_t count =
          std::min({kBlock, lines.end - line, x_.inner == 1 ? kBlock : x_.inner - line % x_.inner});
      const float* in =
          in_.Floats(context) + line / x_.inner * x_.extent * x_.inner + line % x_.inner;
      kernels::MoveArgs args{in, x_.inner, values_.Floats(context) + line, 0, x_.extent, count};
      if (x_.inner == 1) {
        Kernels().transpose({in, x_.extent, context.ScratchAt(0), count, count, x_.extent});
        args.in = context.ScratchAt(0);
        args.in_pitch = count;
      }
      std::array<int32_t, kBlock> found{};
      Kernels().argmax_columns(args, largest_, found.data());
      std::copy_n(found.begin(), count, reinterpret_cast<int64_t*>(indices_.Bytes(context)) + line);
      line += count;
    }
  }

 private:
  bool largest_;
  Operand in_;
  Operand values_;
  Operand indices_;
  reference::AroundAxis x_;
};

}  // namespace

std::unique_ptr<Kernel> MakeArgmax(const Source& source) {
  return MakeKernel<ArgmaxTask>(*source.node.As<ir::TopK>());
}

}  // namespace skiff::cpu
