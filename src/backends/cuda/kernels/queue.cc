// Loads the kernels, and launches or records them.
#include "backends/cuda/kernels/queue.h"

#include <cuda.h>

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "backends/cuda/device.h"

namespace skiff::cuda {
namespace {

std::deque<Kernel>& Kernels() {
  static std::deque<Kernel> kernels;
  return kernels;
}

cudaFuncAttributes AttributesOf(void* kernel) {
  cudaFuncAttributes attributes = {};
  CheckCuda(cudaFuncGetAttributes(&attributes, kernel), "loading the kernels");
  return attributes;
}

// The graph is built node by node, because a stream capture would fail if another thread
// synchronised the device.
void Record(const Queue& queue, void* kernel, const Grid& grid, void** arguments) {
  auto& [graph, last] = *queue.recording;
  const cudaKernelNodeParams parameters = {kernel, grid.blocks, grid.threads,
                                           static_cast<unsigned>(grid.shared_bytes), arguments};
  cudaGraphNode_t node = nullptr;
  CheckCuda(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), "recording a kernel");
  if (grid.blocks.z > 1) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {1, 1, grid.blocks.z};
    CheckCuda(cudaGraphKernelNodeSetAttribute(node, cluster.id, &cluster.val),
              "recording a cluster");
  }
  if (last != nullptr) {
    cudaGraphEdgeData edge = {};
    if (queue.hopper) {
      edge.from_port = cudaGraphKernelNodePortProgrammatic;
      edge.type = cudaGraphDependencyTypeProgrammatic;
    }
    CheckCuda(cudaGraphAddDependencies(graph, &last, &node, &edge, 1), "ordering kernels");
  }
  last = node;
}

template <typename Arguments>
void Launch(const Queue& queue, const Kernel* kernel, const Grid& grid, const Arguments& bytes) {
  constexpr size_t kMostArguments = 8;
  std::array<void*, kMostArguments> pointers = {};
  for (size_t i = 0; i < bytes.size(); ++i)
    pointers.at(i) = const_cast<std::byte*>(bytes[i].data());
  void** arguments = pointers.data();
  if (queue.recording != nullptr) return Record(queue, kernel->symbol, grid, arguments);

  // This calls the driver, since the runtime's own call adds a tenth to the time of a launch.
  static auto* const launch = FromDriver<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx");
  std::array<CUlaunchAttribute, 2> attributes = {
      {{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
       {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}}};
  attributes[0].value.programmaticStreamSerializationAllowed = 1;
  attributes[1].value.clusterDim = {1, 1, grid.blocks.z};
  const unsigned count = !queue.hopper ? 0 : grid.blocks.z == 1 ? 1 : 2;
  const CUlaunchConfig config = {grid.blocks.x,
                                 grid.blocks.y,
                                 grid.blocks.z,
                                 grid.threads.x,
                                 grid.threads.y,
                                 grid.threads.z,
                                 static_cast<unsigned>(grid.shared_bytes),
                                 queue.stream,
                                 attributes.data(),
                                 count};
  // The driver's and the runtime's status codes have the same numbers.
  CheckCuda(static_cast<cudaError_t>(
                launch(&config, reinterpret_cast<CUfunction>(kernel->handle), arguments, nullptr)),
            "launching a kernel");
}

}  // namespace

const Kernel* RegisterKernel(void* symbol) { return &Kernels().emplace_back(Kernel{symbol}); }

void LoadKernels(int device) {
  static std::once_flag once;
  std::call_once(once, [] {
    for (Kernel& kernel : Kernels())
      CheckCuda(cudaGetKernel(&kernel.handle, kernel.symbol), "loading the kernels");
  });
  const int shared_bytes = AttributeOf(device, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  for (const Kernel& kernel : Kernels()) {
    const int fixed_bytes = static_cast<int>(AttributesOf(kernel.symbol).sharedSizeBytes);
    CheckCuda(cudaFuncSetAttribute(kernel.symbol, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   shared_bytes - fixed_bytes),
              "reserving shared memory");
  }
}

Queue QueueOf(int device, cudaStream_t stream) {
  return {stream, AttributeOf(device, cudaDevAttrMultiProcessorCount),
          AttributeOf(device, cudaDevAttrMaxSharedMemoryPerBlockOptin),
          AttributesOf(Kernels().front().symbol).ptxVersion == 90};
}

void Enqueue(const Queue& queue, const Kernel* kernel, const Grid& grid,
             std::span<const Argument> arguments) {
  if (grid.blocks.x == 0) return;
  if (queue.prepared == nullptr) return Launch(queue, kernel, grid, arguments);
  Prepared& launch = queue.prepared->emplace_back(Prepared{kernel, grid});
  for (const Argument& bytes : arguments) launch.arguments.emplace_back(bytes.begin(), bytes.end());
}

void Enqueue(const Queue& queue, const Prepared& launch) {
  if (launch.kernel == nullptr) return Upload(queue, launch.destination, launch.arguments[0]);
  Launch(queue, launch.kernel, launch.grid, launch.arguments);
}

void Upload(const Queue& queue, void* to, Argument bytes) {
  if (queue.prepared != nullptr) {
    queue.prepared->push_back({nullptr, {}, {{bytes.begin(), bytes.end()}}, to});
  } else if (queue.recording == nullptr) {
    CheckCuda(cudaMemcpyAsync(to, bytes.data(), bytes.size(), cudaMemcpyDefault, queue.stream),
              "copying a table");
  }
}

}  // namespace skiff::cuda
