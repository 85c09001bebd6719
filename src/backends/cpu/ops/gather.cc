// Runs a Gather. Threads share the slices that it picks.
#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>

#include "backends/cpu/exec/throwing_task.h"
#include "backends/cpu/ops/operations.h"
#include "reference/indices.h"
#include "reference/kernels.h"

namespace skiff::cpu {
namespace {

struct Gather {
  int axis;
  std::string origin;
};

class GatherTask final : public ThrowingTask {
 public:
  GatherTask(const Gather& op, const Call& call)
      : op_(op),
        in_(call.inputs[0]),
        indices_(call.inputs[1]),
        out_(call.outputs[0]),
        around_(in_.shape, op.axis),
        count_(Volume(indices_.shape)),
        slice_bytes_(around_.inner * SizeOf(in_.dtype)) {
    // These are estimates.
    constexpr double kIndexCycles = 2;
    constexpr double kBytesPerCycle = 8;
    const int64_t slices = around_.outer * count_;
    Divide(slices * (kIndexCycles + slice_bytes_ / kBytesPerCycle), call.threads, slices);
  }

 private:
  void TryPart(int64_t part, const ThreadContext& context) const override {
    const Range slices = Range{0, around_.outer * count_}.Part(part, parts);
    indices_.dtype == DType::kInt64 ? Pick<int64_t>(slices, context)
                                    : Pick<int32_t>(slices, context);
  }

  template <typename Index>
  void Pick(Range slices, const ThreadContext& context) const {
    const auto* indices = reinterpret_cast<const Index*>(indices_.Bytes(context));
    const int64_t extent = around_.extent;
    const auto copy = [&](auto bytes) {
      std::byte* out = out_.Bytes(context) + slices.begin * bytes;
      for (int64_t slice = slices.begin; slice < slices.end;) {
        const std::byte* in = in_.Bytes(context) + slice / count_ * extent * bytes;
        const int64_t count = std::min(slices.end - slice, count_ - slice % count_);
        for (const int64_t index : std::span(indices + slice % count_, count)) {
          if (!reference::IsValidIndex(index, extent))
            reference::FailIndex(op_.origin, index, extent);
          std::memcpy(out, in + reference::WrapIndex(index, extent) * bytes, bytes);
          out += bytes;
        }
        slice += count;
      }
    };
    // Single elements are common, and a call of memcpy for each would take ten times as long.
    if (slice_bytes_ == 4) return copy(std::integral_constant<int64_t, 4>());
    if (slice_bytes_ == 8) return copy(std::integral_constant<int64_t, 8>());
    copy(slice_bytes_);
  }

  const Gather& op_;
  Operand in_;
  Operand indices_;
  Operand out_;
  reference::AroundAxis around_;
  int64_t count_;
  int64_t slice_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> MakeGather(const Source& source) {
  return MakeKernel<GatherTask>(Gather{source.node.As<ir::Gather>()->axis, source.node.origin});
}

}  // namespace skiff::cpu
