// Runs a node that has no vector kernel on its reference kernel. Where slices of the result depend
// only on slices of the inputs, threads share them.
#include <utility>

#include "backends/cpu/exec/throwing_task.h"
#include "backends/cpu/ops/operations.h"
#include "reference/evaluate.h"

namespace skiff::cpu {
namespace {

struct Fallback {
  reference::Computation computation;
  std::optional<ir::Op> sliceable;  // The primitive, if SlicingOf knows it.
};

// Tells which axis of each operand the threads cut, or -1 if they all take it whole. The axes
// before it have extent 1, so a slice is dense.
struct Slicing {
  std::vector<int> axes;      // The inputs, then the output.
  double element_cycles = 0;  // An estimate, for one element of the result.
};

Slicing SlicingOf(const ir::Op& op, const Call& call) {
  const Ints& shape = call.outputs[0].shape;
  const auto longer = std::ranges::find_if(shape, [](int64_t extent) { return extent > 1; });
  const int axis = static_cast<int>(longer - shape.begin());
  if (longer == shape.end()) return {};
  if (std::holds_alternative<ir::Elementwise>(op) || std::holds_alternative<ir::Cast>(op)) {
    Slicing slicing{.element_cycles = 0.5};
    for (const Operand& input : call.inputs)
      slicing.axes.push_back(input.shape[axis] > 1 ? axis : -1);
    slicing.axes.push_back(axis);
    return slicing;
  }
  if (const auto* gather = std::get_if<ir::Gather>(&op)) {
    if (axis < gather->axis) return {{axis, -1, axis}, 0.5};
    if (axis - gather->axis < std::ssize(call.inputs[1].shape))
      return {{-1, axis - gather->axis, axis}, 0.5};
  }
  return {};
}

class FallbackTask final : public ThrowingTask {
 public:
  FallbackTask(const Fallback& fallback, const Call& call)
      : computation_(fallback.computation),
        bind_(call.bind),
        operands_(call.inputs.begin(), call.inputs.end()),
        arity_(call.inputs.size()) {
    operands_.insert(operands_.end(), call.outputs.begin(), call.outputs.end());
    tensors_.resize(operands_.size());
    if (!fallback.sliceable || call.threads == 1) return;
    Slicing slicing = SlicingOf(*fallback.sliceable, call);
    if (slicing.axes.empty()) return;
    axes_ = std::move(slicing.axes);
    const Ints& shape = call.outputs[0].shape;
    Divide(slicing.element_cycles * Volume(shape), call.threads, shape[axes_.back()]);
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
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      Ints shape = operand.shape;
      std::byte* data = operand.Bytes(context);
      if (const int axis = axes_[i]; axis >= 0) {
        const Range own = Range{0, shape[axis]}.Part(part, parts);
        data += own.begin * Volume(std::span(shape).subspan(axis + 1)) * SizeOf(operand.dtype);
        shape[axis] = own.size();
      }
      slices.push_back(Tensor::Borrow(operand.dtype, shape, data));
    }
    Compute(slices);
  }

  const reference::Computation& computation_;
  const ir::Bindings& bind_;
  std::vector<Operand> operands_;  // The inputs, then the outputs.
  size_t arity_;
  std::vector<int> axes_;
  mutable std::vector<Tensor> tensors_;
};

}  // namespace

std::unique_ptr<Kernel> MakeFallback(const Source& source) {
  const ir::Node& node = source.node;
  const bool is_sliceable =
      node.epilogue.empty() && (node.As<ir::Elementwise>() != nullptr ||
                                node.As<ir::Cast>() != nullptr || node.As<ir::Gather>() != nullptr);
  return MakeKernel<FallbackTask>(
      Fallback{reference::Computation(node), is_sliceable ? std::optional(node.op) : std::nullopt},
      Format("naive {}", NameOf(node.op)));
}

}  // namespace skiff::cpu
