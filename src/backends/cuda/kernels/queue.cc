#include "backends/cuda/kernels/queue.h"

#include <array>

#include "backends/cuda/card.h"

namespace skiff::cuda {
namespace {

constexpr int kDefaultSharedLimit = 48 << 10;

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
    if (queue.has_clusters) {
      edge.from_port = cudaGraphKernelNodePortProgrammatic;
      edge.type = cudaGraphDependencyTypeProgrammatic;
    }
    CheckCuda(cudaGraphAddDependencies(graph, &last, &node, &edge, 1), "chaining kernels");
  }
  last = node;
}

}  // namespace

void Enqueue(const Queue& queue, void* kernel, const Grid& grid, void** arguments) {
  if (grid.blocks.x == 0) return;
  if (grid.shared_bytes > kDefaultSharedLimit) {
    CheckCuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   grid.most_shared_bytes),
              "reserving shared memory");
  }
  if (queue.recording != nullptr) return Record(queue, kernel, grid, arguments);

  std::array<cudaLaunchAttribute, 2> attributes = {
      {{cudaLaunchAttributeProgrammaticStreamSerialization}, ClusterOf(grid)}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  const unsigned count = !queue.has_clusters ? 0 : grid.blocks.z == 1 ? 1 : 2;
  const cudaLaunchConfig_t config = {
      grid.blocks,  grid.threads,      static_cast<size_t>(grid.shared_bytes),
      queue.stream, attributes.data(), count};
  CheckCuda(cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}

}  // namespace skiff::cuda
