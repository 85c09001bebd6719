// The operators that PD_BUILD_OP has registered, and the one that a thread is running.
#pragma once

#include "paddle_tensor.h"
#include "skiff/custom_op.h"

namespace paddle::detail {

// The latest comes first, and so counts if two have one name.
skiff::CustomOps RegisteredOps();

// Returns null unless this thread is inside a kernel.
skiff::CustomCall* RunningCall();

// Returns the tensor's elements in host memory, after the work that the running kernel has queued.
skiff::Tensor OnHost(const Tensor& tensor);
// Returns a tensor in that place with the elements of one in host memory.
Tensor MovedTo(const skiff::Tensor& host, const Place& place);

}  // namespace paddle::detail
