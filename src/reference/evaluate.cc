#include "reference/evaluate.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

// Results up to this size are cached. They are biases and scales, which the passes read repeatedly.
constexpr size_t kAlwaysKeptBytes = size_t{16} << 10;

void RunPrimitive(const ir::Op& op, const Call& call) {
  if (std::ranges::all_of(call.out, [](const Tensor& tensor) { return tensor.size() == 0; }))
    return;
  CheckDeadline();
  std::visit(
      [&](const auto& primitive) {
        if constexpr (requires { Run(primitive, call); }) {
          Run(primitive, call);
        } else {
          Fail("{} is the runtime's to run", primitive.kName);
        }
      },
      op);
}

std::vector<Tensor> Fold(const ir::Node& node, std::span<const Tensor> inputs) {
  if (const auto* constant = node.output()->From<ir::Constant>()) return {constant->load()};
  if (node.output()->From<ir::Reshape>() != nullptr)
    return {inputs[0].Reshaped(ir::ToInts(node.output()->shape))};
  return Computation(node).Run(inputs, {});
}

}  // namespace

Computation::Computation(const ir::Node& node)
    : op_(node.op),
      arity_(node.arity),
      epilogue_(node.epilogue),
      shape_before_epilogue_(node.shape_before_epilogue),
      origin_(node.origin) {
  for (const auto& output : node.outputs) results_.push_back(*output);
}

void Computation::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                      const ir::Bindings& bind) const try {
  if (epilogue_.empty()) return RunPrimitive(op_, {inputs, outputs, bind});

  Tensor result(DType::kFloat32, bind(shape_before_epilogue_));
  RunPrimitive(op_, {inputs.first(arity_), {&result, 1}, bind});
  for (const ir::EpilogueOp& fused : epilogue_) {
    std::vector<Tensor> operands = {result};
    if (fused.operand >= 0)
      operands.insert(fused.operand_first ? operands.begin() : operands.end(),
                      inputs[fused.operand]);
    RunPrimitive(ir::Elementwise{fused.function}, {operands, outputs, bind});
    result = outputs[0];
  }
} catch (const Error& error) {
  Fail("{}: {}", origin_, error.what());
}

std::vector<Tensor> Computation::Run(std::span<const Tensor> inputs,
                                     const ir::Bindings& bind) const {
  std::vector<Tensor> outputs;
  outputs.reserve(results_.size());
  for (const ir::Type& type : results_) outputs.emplace_back(type.dtype, bind(type.shape));
  Run(inputs, outputs, bind);
  return outputs;
}

Tensor Evaluate(const ir::Value* value) {
  Check(value->is_constant, "a value that must be constant depends on the inputs");
  // The walk is depth first with an explicit stack, since a model can chain any number of
  // operators.
  struct Frame {
    const ir::Value* value;
    std::vector<Tensor> inputs;
  };
  std::vector<Frame> stack = {{value}};
  while (true) {
    Frame& frame = stack.back();
    const ir::Node& node = *frame.value->producer;
    Tensor result = frame.value->evaluated;
    if (!result.defined()) {
      if (frame.inputs.size() < node.inputs.size()) {
        stack.push_back({node.inputs[frame.inputs.size()]});
        continue;
      }
      const std::vector<Tensor> outputs = Fold(node, frame.inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const ir::Value* output = node.outputs[i].get();
        if (output->uses > 1 || outputs[i].bytes() <= kAlwaysKeptBytes)
          output->evaluated = outputs[i];
        if (output == frame.value) result = outputs[i];
      }
    }
    stack.pop_back();
    if (stack.empty()) return result;
    stack.back().inputs.push_back(std::move(result));
  }
}

Tensor EvaluateOwnCopy(const ir::Value* value) {
  const ir::Node& node = *value->producer;
  const auto* constant = node.As<ir::Constant>();
  Tensor elements;
  if (constant != nullptr && constant->weight >= 0) {
    elements = constant->load();
  } else if (value->From<ir::Reshape>() != nullptr &&
             value->Operand(0)->From<ir::Reshape>() == nullptr) {
    elements = EvaluateOwnCopy(value->Operand(0)).Reshaped(ir::ToInts(value->shape));
  } else if (node.outputs.size() == 1) {
    std::vector<Tensor> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), Evaluate);
    elements = Computation(node).Run(inputs, {})[0];
  } else {
    elements = Evaluate(value).Clone();
  }
  Forget(value);
  return elements;
}

void Forget(const ir::Value* value) {
  // A weight and its scales are rarely more than a few primitives away.
  constexpr size_t kMostVisits = 64;
  std::vector<const ir::Value*> found = {value};
  for (size_t i = 0; i < std::min(found.size(), kMostVisits); ++i) {
    const ir::Node& node = *found[i]->producer;
    if (found[i]->evaluated.bytes() > kAlwaysKeptBytes) found[i]->evaluated = {};
    for (const ir::Value* input : node.inputs) {
      if (Volume(ir::ToInts(input->shape)) <= Volume(ir::ToInts(value->shape)))
        found.push_back(input);
    }
  }
}

}  // namespace skiff::reference
