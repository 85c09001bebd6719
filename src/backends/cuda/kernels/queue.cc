#include "backends/cuda/kernels/queue.h"

#include <array>
#include <vector>

#include "backends/cuda/card.h"

namespace skiff::cuda {
namespace {

std::vector<void*>& Kernels() {
  static std::vector<void*> kernels;
  return kernels;
}

cudaFuncAttributes AttributesOf(void* kernel) {
  cudaFuncAttributes attributes = {};
  CheckCuda(cudaFuncGetAttributes(&attributes, kernel), "loading the kernels");
  return attributes;
}

cudaLaunchAttribute ClusterOf(const Grid& grid) {
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {1, 1, grid.blocks.z};
  return cluster;
}

// Node by node, because a stream capture would fail if another thread synchronised the card.
void Record(const Queue& queue, void* kernel, const Grid& grid, void** arguments) {
  auto& [graph, last] = *queue.recording;
  const cudaKernelNodeParams parameters = {kernel, grid.blocks, grid.threads,
                                           static_cast<unsigned>(grid.shared_bytes), arguments};
  cudaGraphNode_t node = nullptr;
  CheckCuda(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), "recording a kernel");
  if (grid.blocks.z > 1) {
    const cudaLaunchAttribute cluster = ClusterOf(grid);
    CheckCuda(cudaGraphKernelNodeSetAttribute(node, cluster.id, &cluster.val),
              "recording a cluster");
  }
  if (last != nullptr) {
    cudaGraphEdgeData edge = {};
    if (queue.hopper) {
      edge.from_port = cudaGraphKernelNodePortProgrammatic;
      edge.type = cudaGraphDependencyTypeProgrammatic;
    }
    CheckCuda(cudaGraphAddDependencies(graph, &last, &node, &edge, 1), "chaining kernels");
  }
  last = node;
}

template <typename Arguments>
void Launch(const Queue& queue, void* kernel, const Grid& grid, const Arguments& bytes) {
  constexpr size_t kMostArguments = 8;
  std::array<void*, kMostArguments> pointers = {};
  for (size_t i = 0; i < bytes.size(); ++i)
    pointers.at(i) = const_cast<std::byte*>(bytes[i].data());
  void** arguments = pointers.data();
  if (queue.recording != nullptr) return Record(queue, kernel, grid, arguments);

  std::array<cudaLaunchAttribute, 2> attributes = {
      {{cudaLaunchAttributeProgrammaticStreamSerialization}, ClusterOf(grid)}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  const unsigned count = !queue.hopper ? 0 : grid.blocks.z == 1 ? 1 : 2;
  const cudaLaunchConfig_t config = {
      grid.blocks,  grid.threads,      static_cast<size_t>(grid.shared_bytes),
      queue.stream, attributes.data(), count};
  CheckCuda(cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}

}  // namespace

void* Enlist(void* kernel) { return Kernels().emplace_back(kernel); }

void LoadKernels(int card) {
  const int shared_bytes = AttributeOf(card, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  for (void* kernel : Kernels()) {
    CheckCuda(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             shared_bytes - static_cast<int>(AttributesOf(kernel).sharedSizeBytes)),
        "reserving shared memory");
  }
}

Queue QueueOf(int card, cudaStream_t stream) {
  return {stream, AttributeOf(card, cudaDevAttrMultiProcessorCount),
          AttributeOf(card, cudaDevAttrMaxSharedMemoryPerBlockOptin),
          AttributesOf(Kernels().front()).ptxVersion == 90};
}

void Enqueue(const Queue& queue, void* kernel, const Grid& grid,
             std::span<const Argument> arguments) {
  if (grid.blocks.x == 0) return;
  if (queue.prepared == nullptr) return Launch(queue, kernel, grid, arguments);
  Prepared& launch = queue.prepared->emplace_back(Prepared{kernel, grid});
  for (const Argument& bytes : arguments) launch.arguments.emplace_back(bytes.begin(), bytes.end());
}

void Enqueue(const Queue& queue, const Prepared& launch) {
  Launch(queue, launch.kernel, launch.grid, launch.arguments);
}

}  // namespace skiff::cuda
