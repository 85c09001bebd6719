#include "backends/gpu/epilogue.h"

#include <algorithm>

#include "reference/evaluate.h"

namespace skiff::runtime {
namespace {

Link LinkOf(const ir::EpilogueOp& step, const ir::Node& node) {
  Link link = {step};
  if (step.operand >= 0) {
    const ir::Value* operand = node.inputs[step.operand];
    if (operand->is_constant && ir::Volume(operand->shape) == 1)
      link.scalar = *reference::Evaluate(operand).data<float>();
  }
  return link;
}

}  // namespace

Chain EpilogueOf(const ir::Node& node) {
  Chain chain;
  for (const ir::EpilogueOp& step : node.epilogue) chain.push_back(LinkOf(step, node));
  return chain;
}

Chain ScoringOf(const ir::Attention& op, const ir::Node& node) {
  Chain chain = {{{{ir::Fn::kMul}, 0}, op.scale}};
  if (node.arity > 3) chain.push_back({{{ir::Fn::kAdd}, 3}});
  return chain;
}

std::optional<SourcedChain> AsChain(const ir::Elementwise& op, const ir::Node& node) {
  if (node.inputs[0]->dtype != DType::kFloat32 || node.output()->dtype != DType::kFloat32)
    return {};
  // It starts from an operand that is no constant.
  const int source = node.arity == 2 && node.inputs[0]->is_constant ? 1 : 0;
  Chain chain = EpilogueOf(node);
  chain.insert(chain.begin(),
               LinkOf({op.function, node.arity == 2 ? 1 - source : -1, source == 1}, node));
  return SourcedChain{source, chain};
}

int ColumnAxisOfMap(const Operand& x, std::span<const Link> chain, std::span<const Operand> in,
                    const Operand& out) {
  std::vector<Operand> arrays = {x.BroadcastTo(out.shape), out};
  for (const Link& link : chain) {
    if (link.operand >= 0 && !link.scalar)
      arrays.push_back(in[link.operand].BroadcastTo(out.shape));
  }
  int axis = std::max(out.rank() - 1, 0);
  const auto merges = [&](const Operand& array) {
    return StrideOf(array, axis - 1, out.rank()).has_value();
  };
  while (axis > 0 && std::ranges::all_of(arrays, merges)) --axis;
  return axis;
}

}  // namespace skiff::runtime
