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

// Returns the architecture that the driver's choice of code was compiled for, such as 90. It can be
// older than the device, if the driver compiled PTX.
int ArchitectureOfKernels() { return AttributesOf(Kernels().front().symbol).ptxVersion; }

// Turing's code keeps to Turing's shared memory on any device, so that a later one can test it.
int SharedBytesOf(int device) {
  return ArchitectureOfKernels() < 80
             ? 64 << 10
             : AttributeOf(device, cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

bool IsCooperative(cudaGraphNode_t node) {
  cudaLaunchAttributeValue value = {};
  CheckCuda(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeCooperative, &value),
            "ordering kernels");
  return value.cooperative != 0;
}

// The graph is built node by node, because a stream capture would fail if another thread
// synchronised the device.
void Record(const Queue& queue, void* kernel, const Grid& grid, void** arguments) {
  auto& [graph, first, last] = *queue.recording;
  const cudaKernelNodeParams parameters = {kernel, grid.blocks, grid.threads,
                                           static_cast<unsigned>(grid.shared_bytes), arguments};
  cudaGraphNode_t node = nullptr;
  CheckCuda(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), "recording a kernel");
  if (grid.is_cooperative) {
    const cudaLaunchAttributeValue cooperative = {.cooperative = 1};
    CheckCuda(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeCooperative, &cooperative),
              "recording a kernel");
  } else if (grid.blocks.z > 1) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {1, 1, grid.blocks.z};
    CheckCuda(cudaGraphKernelNodeSetAttribute(node, cluster.id, &cluster.val),
              "recording a cluster");
  }
  if (last != nullptr)
    Connect(queue, last, node);
  else
    first = node;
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
  unsigned count = !queue.hopper ? 0 : grid.blocks.z == 1 ? 1 : 2;
  if (grid.is_cooperative) {
    attributes[0] = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
    count = 1;
  }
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
  const int shared_bytes = SharedBytesOf(device);
  const bool is_hopper = ArchitectureOfKernels() == 90;
  for (const Kernel& kernel : Kernels()) {
    const int fixed_bytes = static_cast<int>(AttributesOf(kernel.symbol).sharedSizeBytes);
    CheckCuda(cudaFuncSetAttribute(kernel.symbol, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   shared_bytes - fixed_bytes),
              "reserving shared memory");
    if (!is_hopper) continue;
    CheckCuda(
        cudaFuncSetAttribute(kernel.symbol, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "allowing large clusters");
  }
}

Queue QueueOf(int device, cudaStream_t stream) {
  const int architecture = ArchitectureOfKernels();
  return {stream, AttributeOf(device, cudaDevAttrMultiProcessorCount), SharedBytesOf(device),
          architecture == 90, architecture < 80};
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

void Connect(const Queue& queue, cudaGraphNode_t last, cudaGraphNode_t node) {
  cudaGraph_t graph = queue.recording->graph;
  constexpr int kEdgeDataVersion = 12030;
  static const bool has_edge_data = DriverVersion() >= kEdgeDataVersion;
  CUresult status = CUDA_SUCCESS;
  if (queue.hopper && has_edge_data && !IsCooperative(node)) {
    static auto* const connect =
        FromDriver<CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                            size_t)>("cuGraphAddDependencies", kEdgeDataVersion);
    const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                  .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    status = connect(graph, &last, &node, &edge, 1);
  } else {
    static auto* const connect =
        FromDriver<CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, size_t)>(
            "cuGraphAddDependencies");
    status = connect(graph, &last, &node, 1);
  }
  CheckCuda(static_cast<cudaError_t>(status), "ordering kernels");
}

void Upload(const Queue& queue, void* to, Argument bytes) {
  if (queue.prepared != nullptr) {
    queue.prepared->push_back({nullptr, {}, {{bytes.begin(), bytes.end()}}, to});
  } else {
    CheckCuda(cudaMemcpyAsync(to, bytes.data(), bytes.size(), cudaMemcpyDefault, queue.stream),
              "copying a table");
  }
}

}  // namespace skiff::cuda
