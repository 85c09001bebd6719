// Runs a node that has no vector kernel on its reference kernel. Threads share one that is
// elementwise.
#include <algorithm>
#include <utility>

#include "backends/cpu/exec/throwing_task.h"
#include "backends/cpu/ops/operations.h"
#include "reference/evaluate.h"

namespace skiff::cpu {
namespace {

struct Fallback {
  reference::Computation computation;
  bool is_elementwise;
};

class FallbackTask final : public ThrowingTask {
 public:
  FallbackTask(const Fallback& fallback, const Call& call)
      : computation_(fallback.computation),
        bind_(call.bind),
        operands_(call.inputs.begin(), call.inputs.end()),
        arity_(call.inputs.size()) {
    operands_.insert(operands_.end(), call.outputs.begin(), call.outputs.end());
    tensors_.resize(operands_.size());
    if (!fallback.is_elementwise || call.threads == 1) return;
    const Ints& shape = call.outputs[0].shape;
    const auto longer = std::ranges::find_if(shape, [](int64_t extent) { return extent > 1; });
    if (longer == shape.end()) return;
    axis_ = longer - shape.begin();
    constexpr double kElementCycles = 0.5;  // An estimate.
    Divide(kElementCycles * Volume(shape), call.threads, *longer);
  }

 private:
  void TryPart(int64_t part, const ThreadContext& context) const override {
    if (parts > 1) return RunSlice(part, context);
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      if (tensors_[i].defined() && tensors_[i].raw() == operand.Bytes(context)) continue;
      tensors_[i] = Tensor::Borrow(operand.dtype, operand.shape, operand.Bytes(context));
    }
    Compute(tensors_);
  }

  void Compute(std::span<Tensor> tensors) const {
    computation_.Run(tensors.first(arity_), tensors.subspan(arity_), bind_);
  }

  void RunSlice(int64_t part, const ThreadContext& context) const {
    std::vector<Tensor> slices;
    for (const Operand& operand : operands_) {
      Ints shape = operand.shape;
      std::byte* data = operand.Bytes(context);
      if (shape[axis_] > 1) {
        const Range own = Range{0, shape[axis_]}.Part(part, parts);
        data += own.begin * Volume(std::span(shape).subspan(axis_ + 1)) * SizeOf(operand.dtype);
        shape[axis_] = own.size();
      }
      slices.push_back(Tensor::Borrow(operand.dtype, shape, data));
    }
    Compute(slices);
  }

  const reference::Computation& computation_;
  const ir::Bindings& bind_;
  std::vector<Operand> operands_;  // The inputs, then the outputs.
  size_t arity_;
  int64_t axis_ = 0;  // Threads cut this axis. Those before it have extent 1, so a slice is dense.
  mutable std::vector<Tensor> tensors_;
};

}  // namespace

std::unique_ptr<Kernel> MakeFallback(const Source& source) {
  const ir::Node& node = source.node;
  const bool is_elementwise = node.epilogue.empty() && (node.As<ir::Elementwise>() != nullptr ||
                                                        node.As<ir::Cast>() != nullptr);
  return MakeKernel<FallbackTask>(Fallback{reference::Computation(node), is_elementwise},
                                  Format("naive {}", NameOf(node.op)));
}

}  // namespace skiff::cpu
