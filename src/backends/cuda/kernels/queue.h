// Where kernels go: straight to a stream, or into a graph that is launched later.
#pragma once

#include <cuda_runtime_api.h>

namespace skiff::cuda {

// A graph that is a chain of kernels.
struct Recording {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;
};

struct Queue {
  cudaStream_t stream = nullptr;
  Recording* recording = nullptr;  // If set, it gets the kernels.
  int multiprocessors = 0;
  bool has_clusters = false;  // And dependent launch: compute capability 9.0 or later.
};

inline constexpr int kThreads = 256;

struct Grid {
  dim3 blocks;  // Those along z form a cluster.
  dim3 threads = kThreads;
  int shared_bytes = 0;
  int most_shared_bytes = 0;  // Of any launch of the kernel: other threads launch it too.
};

void Enqueue(const Queue& queue, void* kernel, const Grid& grid, void** arguments);

}  // namespace skiff::cuda
