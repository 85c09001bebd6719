// The one symbol that libskiff_cuda exports.
#include "backends/cuda/backend.h"
#include "backends/cuda/transfer.h"
#include "backends/cuda/workspace.h"
#include "runtime/gpu_module.h"

namespace skiff::cuda {
namespace {

class Module final : public runtime::GpuModule {
 public:
  int CountGpus() const override {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
  }

  void Open(int card) const override {
    CheckCard(card);
    const UsingCard current(card);
    LoadKernels(card);
  }

  std::shared_ptr<void> Allocate(int card, size_t bytes) const override {
    CheckCard(card);
    const UsingCard current(card);
    return AllocateOnCard(bytes);
  }

  void Copy(int card, void* to, const void* from, size_t bytes) const override {
    const UsingCard current(card);
    Transfer(to, from, bytes, cudaStreamPerThread);
    CheckCuda(cudaStreamSynchronize(cudaStreamPerThread), "copying a tensor");
  }

  std::unique_ptr<runtime::Backend> MakeBackend(const Options& options) const override {
    return cuda::MakeBackend(options);
  }

  runtime::GpuWorkspace& Attach(runtime::Workspaces& workspaces, int card,
                                void* stream) const override {
    return workspaces.Get<Workspace>(card, stream);
  }
};

}  // namespace
}  // namespace skiff::cuda

const skiff::runtime::DeviceModule* SkiffModule(std::string_view version) {
  return skiff::runtime::ModuleForVersion<skiff::cuda::Module>(version, SKIFF_VERSION);
}
