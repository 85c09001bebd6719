// Turns a node's fused functions into the epilogue that a GPU runs.
#include "backends/gpu/epilogue.h"

#include <algorithm>

#include "reference/evaluate.h"

namespace skiff::gpu {
namespace {

EpilogueOp WithScalar(const ir::EpilogueOp& op, const ir::Node& node) {
  if (op.operand < 0) return {op};
  const ir::Value* operand = node.inputs[op.operand];
  if (!operand->is_constant || ir::Volume(operand->shape) != 1) return {op};
  return {op, *reference::Evaluate(operand).data<float>()};
}

}  // namespace

Epilogue EpilogueOf(const ir::Node& node) {
  Epilogue epilogue;
  for (const ir::EpilogueOp& op : node.epilogue) epilogue.push_back(WithScalar(op, node));
  return epilogue;
}

Epilogue ScoringOf(const ir::Attention& op, const ir::Node& node) {
  Epilogue epilogue = {{{{ir::Fn::kMul}, 0}, op.scale}};
  if (node.arity > 3) epilogue.push_back({{{ir::Fn::kAdd}, 3}});
  return epilogue;
}

std::optional<ElementwiseMap> AsMap(const ir::Elementwise& op, const ir::Node& node) {
  if (node.inputs[0]->dtype != DType::kFloat32 || node.output()->dtype != DType::kFloat32)
    return {};
  // The map starts from an operand that is not a constant.
  const int source = node.arity == 2 && node.inputs[0]->is_constant ? 1 : 0;
  Epilogue epilogue = EpilogueOf(node);
  epilogue.insert(epilogue.begin(),
                  WithScalar({op.function, node.arity == 2 ? 1 - source : -1, source == 1}, node));
  return ElementwiseMap{source, epilogue};
}

int ColumnAxisOfMap(const Operand& x, std::span<const EpilogueOp> epilogue,
                    std::span<const Operand> in, const Operand& out) {
  std::vector<Operand> arrays = {x.BroadcastTo(out.shape), out};
  for (const EpilogueOp& op : epilogue) {
    if (op.operand >= 0 && !op.scalar) arrays.push_back(in[op.operand].BroadcastTo(out.shape));
  }
  int axis = std::max(out.rank() - 1, 0);
  const auto merges = [&](const Operand& array) {
    return StrideOf(array, axis - 1, out.rank()).has_value();
  };
  while (axis > 0 && std::ranges::all_of(arrays, merges)) --axis;
  return axis;
}

}  // namespace skiff::gpu
