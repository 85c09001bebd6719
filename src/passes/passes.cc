#include "passes/passes.h"

namespace skiff::passes {
namespace {

// A later operator's requirement can fix an extent that earlier ones left symbolic.
void SettleExtents(ir::Graph& graph) {
  for (const auto& input : graph.inputs) graph.Settle(input->shape);
  for (const auto& node : graph.nodes) {
    graph.Settle(node->shape_before_epilogue);
    for (const auto& output : node->outputs) graph.Settle(output->shape);
  }
}

}  // namespace

void RunPasses(ir::Graph& graph, bool optimize) {
  graph.RemoveUnusedNodes();
  SettleExtents(graph);
  SinkTransposes(graph);
  if (!optimize) return;
  MergeQuantization(graph);
  SinkReshapes(graph);
  FindActivations(graph);
  FoldAffine(graph);
  FoldCodings(graph);
  MergeLinearLayers(graph);
  ConvolveBeforeUpsampling(graph);
  FuseAttention(graph);
  FuseDeformableAttention(graph);
  HoistSlices(graph);
  MergeSiblings(graph);
  MarkInt8Layers(graph);
  FuseEpilogues(graph);
  OrderNodes(graph);
}

}  // namespace skiff::passes
