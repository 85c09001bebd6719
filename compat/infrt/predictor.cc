// Implements InfRT's predictor on a native session.
#include <algorithm>

#include "base/os/path.h"
#include "paddle/infrt/api/infrt_api.h"

namespace infrt {
namespace {

skiff::Model Load(const InfRtConfig& config) {
  if (config.model_dir().empty())
    throw skiff::Error("call set_model_dir with a Paddle model: Skiff reads no MLIR");
  const bool on_gpu = config.gpu_enabled() || config.tensorrt_enabled();
  return skiff::Model::Load(skiff::os::ToPath(config.model_dir()),
                            skiff::os::ToPath(config.param_dir()),
                            {.device = on_gpu ? skiff::Device::kCuda : skiff::Device::kCpu});
}

phi::DenseTensor* At(std::vector<phi::DenseTensor>& tensors, int index, const std::string& kind) {
  if (index < 0 || index >= std::ssize(tensors)) {
    throw skiff::Error("there is no " + kind + " " + std::to_string(index) + ": the model has " +
                       std::to_string(tensors.size()));
  }
  return &tensors[index];
}

}  // namespace

InfRtPredictor::InfRtPredictor(const InfRtConfig& config)
    : session_(Load(config)),
      inputs_(session_.model().inputs().size()),
      outputs_(session_.model().outputs().size()) {}

void InfRtPredictor::Run() {
  // If the run fails, the earlier results must not be taken for its own.
  std::ranges::fill(outputs_, phi::DenseTensor());
  std::vector<skiff::Tensor> inputs(inputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i].initialized()) inputs[i] = inputs_[i].native();
  }
  std::ranges::transform(session_.Run(inputs), outputs_.begin(),
                         [](const skiff::Tensor& output) { return phi::DenseTensor(output); });
}

phi::DenseTensor* InfRtPredictor::GetInput(int index) { return At(inputs_, index, "input"); }
phi::DenseTensor* InfRtPredictor::GetOutput(int index) { return At(outputs_, index, "output"); }

}  // namespace infrt
