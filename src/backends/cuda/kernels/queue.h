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
  int shared_bytes = 0;  // The most that a block can have.
  bool hopper = false;   // The kernels are those for sm_90a.
};

inline constexpr int kThreads = 256;

struct Grid {
  dim3 blocks;  // Those along z form a cluster.
  dim3 threads = kThreads;
  int shared_bytes = 0;
};

// Adds a kernel to those that LoadKernels loads, and returns it.
void* Enlist(void* kernel);
// Onto the card, which is the current one. Left to the driver, each would be loaded in the middle
// of the first request that needs it.
void LoadKernels(int card);

Queue QueueOf(int card, cudaStream_t stream);

void Enqueue(const Queue& queue, void* kernel, const Grid& grid, void** arguments);

}  // namespace skiff::cuda
