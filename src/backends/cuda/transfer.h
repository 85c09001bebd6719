// Copies between a card and the host.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace skiff::cuda {

// In the order of the stream, which belongs to the current card. Either side may be any memory.
// As with cudaMemcpyAsync, ordinary host memory is done with when it returns.
void Transfer(void* to, const void* from, size_t bytes, cudaStream_t stream);

}  // namespace skiff::cuda
