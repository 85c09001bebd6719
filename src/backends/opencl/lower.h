// Turns the operations of a layout into OpenCL steps.
#pragma once

#include "backends/opencl/call.h"
#include "runtime/layout.h"

namespace skiff::opencl {

// Whether there are kernels for a node.
bool CanLower(const ir::Node& node);
Step Lower(const runtime::Operation& operation, const Compiler& compiler);

}  // namespace skiff::opencl
