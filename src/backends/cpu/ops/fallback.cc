// Runs a node that has no vector kernel on its reference kernel, on one thread.
#include "backends/cpu/ops/operations.h"
#include "reference/evaluate.h"

namespace skiff::cpu {
namespace {

class FallbackTask final : public Task {
 public:
  FallbackTask(const reference::Computation& computation, const Call& call)
      : computation_(computation),
        bind_(call.bind),
        operands_(call.inputs.begin(), call.inputs.end()),
        arity_(call.inputs.size()) {
    operands_.insert(operands_.end(), call.outputs.begin(), call.outputs.end());
    tensors_.resize(operands_.size());
  }

  void RunPart(int64_t, const ThreadContext& context) const override {
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      if (tensors_[i].defined() && tensors_[i].raw() == operand.Bytes(context)) continue;
      tensors_[i] = Tensor::Borrow(operand.dtype, operand.shape, operand.Bytes(context));
    }
    computation_.Run(std::span(tensors_).first(arity_), std::span(tensors_).subspan(arity_), bind_);
  }

 private:
  const reference::Computation& computation_;
  const ir::Bindings& bind_;
  std::vector<Operand> operands_;  // The inputs, then the outputs.
  size_t arity_;
  mutable std::vector<Tensor> tensors_;
};

}  // namespace

std::unique_ptr<Kernel> MakeFallback(const Source& source) {
  return MakeKernel<FallbackTask>(reference::Computation(source.node),
                                  Format("naive {}", NameOf(source.node.op)));
}

}  // namespace skiff::cpu
