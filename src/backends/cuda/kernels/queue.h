// Where kernels go: straight to a stream, or into a graph or a list that is launched later.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>
#include <vector>

namespace skiff::cuda {

inline constexpr int kThreads = 256;

struct Grid {
  dim3 blocks;  // Those along z form a cluster.
  dim3 threads = kThreads;
  int shared_bytes = 0;
};

struct Kernel {
  void* symbol;
  cudaKernel_t handle = nullptr;  // From LoadKernels on, and for every card.
};

using Argument = std::span<const std::byte>;

// A launch with copies of its arguments or, without a kernel, the upload of its one argument.
struct Prepared {
  const Kernel* kernel;
  Grid grid;
  std::vector<std::vector<std::byte>> arguments;
  void* destination = nullptr;
};

// A graph that is a chain of kernels.
struct Recording {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;
};

struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;  // The most that a block can have.
  bool hopper = false;   // The kernels are those for sm_90a.
  // If one of these is set, it gets the kernels.
  Recording* recording = nullptr;
  std::vector<Prepared>* prepared = nullptr;
};

// Adds a kernel to those that LoadKernels loads, and returns it.
const Kernel* RegisterKernel(void* symbol);
// Onto the card, which is the current one. Left to the driver, each would be loaded in the middle
// of the first request that needs it.
void LoadKernels(int device);

Queue QueueOf(int device, cudaStream_t stream);

void Enqueue(const Queue& queue, const Kernel* kernel, const Grid& grid,
             std::span<const Argument> arguments);
void Enqueue(const Queue& queue, const Prepared& launch);
// A graph leaves it out: it is recorded after a run with the same extents, which did it.
void Upload(const Queue& queue, void* to, Argument bytes);

}  // namespace skiff::cuda
