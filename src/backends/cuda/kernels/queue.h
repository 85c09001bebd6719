// Launches kernels, either straight onto a stream or into a CUDA graph or a list that is launched
// later.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>
#include <vector>

namespace skiff::cuda {

inline constexpr int kThreads = 256;

struct Grid {
  dim3 blocks;  // The blocks along z form a cluster, unless the grid is cooperative.
  dim3 threads = kThreads;
  int shared_bytes = 0;
  bool is_cooperative = false;  // All the blocks run at once, so they can wait for each other.
};

struct Kernel {
  void* symbol;
  cudaKernel_t handle = nullptr;  // LoadKernels sets it, and it serves every device.
};

using Argument = std::span<const std::byte>;

// A launch for later, with copies of its arguments. If `kernel` is null, it stands for the upload
// of its one argument to `destination`.
struct Prepared {
  const Kernel* kernel;
  Grid grid;
  std::vector<std::vector<std::byte>> arguments;
  void* destination = nullptr;
};

// A CUDA graph under construction. Each kernel depends on `last`, unless that is null, and then
// becomes the `first` of a new chain.
struct Recording {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t first = nullptr;
  cudaGraphNode_t last = nullptr;
};

struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;  // A block can have at most this much shared memory.
  bool hopper = false;   // The kernels are those for sm_90a.
  bool turing = false;   // They are those for sm_75.
  // Whether to work from the last rows to the first. Large steps alternate, so that each starts on
  // what the one before has just left in the L2 cache.
  bool backwards = false;
  // If one of these is set, the kernels go to it and not to the stream.
  Recording* recording = nullptr;
  std::vector<Prepared>* prepared = nullptr;
};

// Adds a kernel to those that LoadKernels loads, and returns it.
const Kernel* RegisterKernel(void* symbol);
// Loads all the kernels onto the device, which must be the current one. Left to the driver, each
// would be loaded in the middle of the first request that needs it.
void LoadKernels(int device);

Queue QueueOf(int device, cudaStream_t stream);

void Enqueue(const Queue& queue, const Kernel* kernel, const Grid& grid,
             std::span<const Argument> arguments);
void Enqueue(const Queue& queue, const Prepared& launch);
// Makes `node` of the graph that is being recorded follow `last`. On Hopper it may start early, if
// the driver's graphs can express that.
void Connect(const Queue& queue, cudaGraphNode_t last, cudaGraphNode_t node);
// Copies a table to the device. For a graph it does so once, while that is recorded: the copy from
// the run before may name scratch memory that a later step of that run has moved.
void Upload(const Queue& queue, void* to, Argument bytes);

}  // namespace skiff::cuda
