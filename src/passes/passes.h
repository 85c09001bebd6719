// The graph rewrites that suit every device. Each keeps the graph's results, up to rounding.
#pragma once

#include "ir/graph.h"

namespace skiff::passes {

// Brings a graph into the form that back ends expect. Without `optimize`, only the layout changes
// and the arithmetic does not.
void RunPasses(ir::Graph& graph, bool optimize);

// Works on the graph and all those within it, before RunPasses fuses anything in them.
void SimplifyControlFlow(ir::Graph& graph);

// The passes run in this order. Each one's file opens with what it does.
void SinkTransposes(ir::Graph& graph);
void MergeQuantization(ir::Graph& graph);
void SinkReshapes(ir::Graph& graph);
void FindActivations(ir::Graph& graph);
void FoldAffine(ir::Graph& graph);
void FoldCodings(ir::Graph& graph);
void MergeLinearLayers(ir::Graph& graph);
void ConvolveBeforeUpsampling(ir::Graph& graph);
void FuseAttention(ir::Graph& graph);
void FuseDeformableAttention(ir::Graph& graph);
void HoistSlices(ir::Graph& graph);
void MergeSiblings(ir::Graph& graph);
void MarkInt8Layers(ir::Graph& graph);
void FuseEpilogues(ir::Graph& graph);
void OrderNodes(ir::Graph& graph);

}  // namespace skiff::passes
