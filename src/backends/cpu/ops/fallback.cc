// Runs a node that has no vector kernel on its reference kernel. Where slices of the result depend
// only on slices of the inputs, threads share them.
#include <exception>
#include <mutex>
#include <utility>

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
  if (std::holds_alternative<ir::RegionPool>(op) && axis == 0) return {{-1, 0, 0, 0}, 4};
  return {};
}

class FallbackTask final : public Task {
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

  // A run that was stopped may have left its error.
  void Start() const override { error_ = nullptr; }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    if (parts > 1) return RunSlice(part, context);
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      if (tensors_[i].defined() && tensors_[i].raw() == operand.Bytes(context)) continue;
      tensors_[i] = Tensor::Borrow(operand.dtype, operand.shape, operand.Bytes(context));
    }
    Compute(tensors_);
  }

  // One of several parts may not throw, so the first one's error is reported here.
  void Finish(const ThreadContext&) const override {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  void Compute(std::span<Tensor> tensors) const {
    computation_.Run(tensors.first(arity_), tensors.subspan(arity_), bind_);
  }

  void RunSlice(int64_t part, const ThreadContext& context) const try {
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
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (error_ && failed_part_ < part) return;
    error_ = std::current_exception();
    failed_part_ = part;
  }

  const reference::Computation& computation_;
  const ir::Bindings& bind_;
  std::vector<Operand> operands_;  // The inputs, then the outputs.
  size_t arity_;
  std::vector<int> axes_;
  mutable std::vector<Tensor> tensors_;
  mutable std::mutex mutex_;
  mutable std::exception_ptr error_;
  mutable int64_t failed_part_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeFallback(const Source& source) {
  const ir::Node& node = source.node;
  const bool is_sliceable =
      node.epilogue.empty() &&
      (node.As<ir::Elementwise>() != nullptr || node.As<ir::Cast>() != nullptr ||
       node.As<ir::Gather>() != nullptr || node.As<ir::RegionPool>() != nullptr);
  return MakeKernel<FallbackTask>(
      Fallback{reference::Computation(node), is_sliceable ? std::optional(node.op) : std::nullopt},
      Format("naive {}", NameOf(node.op)));
}

}  // namespace skiff::cpu
