// Lowers convolutions, matrix products and attention. All but depthwise convolutions run on tensor
// cores.
#pragma once

#include "backends/cuda/step.h"

namespace skiff::cuda {

Step Lower(const ir::Conv& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::MatMul& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Attention& op, const ir::Node& node, const Compiler& compiler);

// Whether the node's step packs its second input at load, and so owns its weights.
bool PacksWeights(const ir::Node& node);

// Whether the node is a convolution in the shape that first_layer.cu takes.
bool IsFirstLayer(const ir::Node& node, const Queue& queue);
// Returns Compiler::input_quantizers. The nodes that it maps to must be skipped.
std::map<const ir::Node*, const ir::Node*> FindInputQuantizers(const runtime::Partition& partition,
                                                               const Queue& queue);

// Returns the window's y and x axes.
std::pair<WindowAxis, WindowAxis> AxesOf(const ir::Window& window, const ir::Bindings& bind);
// Launches whatever Call::held has, in as few kernels as possible.
void LaunchHeld(Call& call);

}  // namespace skiff::cuda
