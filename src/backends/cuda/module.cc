// The module's interface, and the one symbol that libskiff_cuda exports.
#include <map>
#include <mutex>

#include "backends/cuda/backend.h"
#include "backends/cuda/kernels/pictures.h"
#include "backends/cuda/transfer.h"
#include "backends/cuda/workspace.h"
#include "runtime/gpu_module.h"

namespace skiff::cuda {
namespace {

// Asking the driver takes longer than a launch, so it is done once for each device, which must be
// the current one.
Queue QueueFor(int device) {
  static std::mutex mutex;
  static std::map<int, Queue> queues;
  const std::scoped_lock lock(mutex);
  if (!queues.contains(device)) {
    LoadKernels(device);
    queues[device] = QueueOf(device, nullptr);
  }
  return queues[device];
}

class Module final : public runtime::GpuModule {
 public:
  int CountGpus() const override { return CountUsableDevices(); }

  void Open(int device) const override {
    CheckDevice(device);
    const DeviceGuard guard(device);
    LoadKernels(device);
  }

  std::shared_ptr<void> Allocate(int device, size_t bytes) const override {
    CheckDevice(device);
    const DeviceGuard guard(device);
    const auto memory = std::make_shared<DeviceMemory>(AllocateOnDevice(bytes));
    return {memory, memory->get()};
  }

  void Copy(int device, void* to, const void* from, size_t bytes) const override {
    const DeviceGuard guard(device);
    Transfer(to, from, bytes, cudaStreamPerThread);
    CheckCuda(cudaStreamSynchronize(cudaStreamPerThread), "copying a tensor");
  }

  void Sample(int device, std::span<const regions::Source> sources, const Sampling& sampling,
              const regions::Batch& batch, void* stream) const override {
    const DeviceGuard guard(device);
    Queue queue = QueueFor(device);
    queue.stream = static_cast<cudaStream_t>(stream);
    Launch(queue, sources, sampling, batch);
  }

  // On a thread without a context, the runtime's function would make one on device 0.
  void Wait(void* stream) const override {
    static auto* const wait = FromDriver<CUresult(CUstream)>("cuStreamSynchronize");
    const auto handle = static_cast<CUstream>(stream);
    const bool is_default =
        handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
    if (is_default && ContextGuard::Current() == nullptr) return;
    CheckCuda(static_cast<cudaError_t>(wait(handle)), "waiting for a stream");
  }

  std::unique_ptr<runtime::Backend> MakeBackend(const Options& options) const override {
    return cuda::MakeBackend(options);
  }

  runtime::GpuWorkspace& Attach(runtime::Workspaces& workspaces, int device,
                                void* stream) const override {
    return workspaces.Get<Workspace>(device, stream);
  }
};

}  // namespace
}  // namespace skiff::cuda

const skiff::runtime::DeviceModule* SkiffModule(std::string_view version) {
  return skiff::runtime::ModuleForVersion<skiff::cuda::Module>(version, SKIFF_VERSION);
}
