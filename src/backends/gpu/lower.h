// Lowers the operations of a layout to plain descriptors, in the same way for CUDA and OpenCL.
// fusion.h joins operations, and launch.h turns a descriptor into calls of a device's kernels.
#pragma once

#include <variant>

#include "backends/gpu/epilogue.h"
#include "runtime/layout.h"

namespace skiff::gpu {

// Copies the input, and converts it if the types differ.
struct CopyOp {};
// Applies one function, on any type.
struct FunctionOp {
  ir::Function function;
  int arity = 0;
};
// The device has its own lowering, which may pack weights and choose among kernels.
struct DeviceOp {};

struct Descriptor {
  std::variant<DeviceOp, CopyOp, ElementwiseMap, FunctionOp, ir::Iota, ir::Extents,
               ir::DepthToSpace, ir::Pad, ir::Gather, ir::Pool, ir::AdaptivePool, ir::Resize,
               ir::Reduce, ir::Softmax>
      op;
  // If the kernel cannot run the node's epilogue, a map does so afterwards, on results of this
  // shape.
  Epilogue trailing;
  ir::Shape partial_shape;
};

// What only some devices' kernels can do.
struct Abilities {
  bool maps_any_function = false;  // If not, a map takes only the fusable ones.
  bool normalizes_with_epilogue = false;
};

// Whether the node's types and ranks are ones that the GPUs' kernels take. A device may have
// further limits, or no kernel for a DeviceOp.
bool IsWithinLimits(const ir::Node& node);
// Whether the node needs no lowering of the device's own.
bool HasSharedLowering(const ir::Node& node);

Descriptor Describe(const runtime::Operation& operation, const Abilities& abilities);

}  // namespace skiff::gpu
