// Copies between a device and the host.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace skiff::cuda {

// Copies in the order of `stream`, which belongs to the current device. Either side may be any
// memory. As with cudaMemcpyAsync, pageable host memory is no longer in use when it returns.
void Transfer(void* to, const void* from, size_t bytes, cudaStream_t stream);

}  // namespace skiff::cuda
