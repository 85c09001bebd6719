// Implements Paddle-Lite's PaddlePredictor on paddle_infer::Predictor.
#include <algorithm>

#include "base/os/path.h"
#include "lite/api/paddle_api.h"
#include "paddle_inference_api.h"
#include "save.h"
#include "skiff/skiff.h"

namespace paddle::lite_api {
namespace {

const std::string& NameAt(const std::vector<skiff::TensorInfo>& tensors, int position) {
  if (position < 0 || position >= std::ssize(tensors)) {
    throw skiff::Error("there is no tensor " + std::to_string(position) + " among the model's " +
                       std::to_string(tensors.size()));
  }
  return tensors[position].name;
}

}  // namespace

struct PaddlePredictor::Impl {
  std::unique_ptr<paddle_infer::Predictor> predictor;
  std::shared_ptr<const Origin> origin;
};

PaddlePredictor::PaddlePredictor(const ConfigBase& config) : impl_(std::make_unique<Impl>()) {
  const std::string& program = config.program_;
  const std::string& weights = config.weights_;
  paddle_infer::Config translated(program.empty() ? config.model_dir_ : "");
  if (config.from_memory_) {
    translated.SetModelBuffer(program.data(), program.size(), weights.data(), weights.size());
  } else if (!program.empty()) {
    translated.SetModel(program, weights);
  }
  translated.SetCpuMathLibraryNumThreads(config.threads_);
  impl_->predictor = std::make_unique<paddle_infer::Predictor>(
      translated, [&](skiff::Options& options) { config.ChooseDevices(options); });
  impl_->origin = std::make_shared<Origin>(
      config.from_memory_
          ? Origin::InMemory(program, weights)
          : Origin(native_model().files(), skiff::os::ToPath(program.empty() ? "" : weights)));
}

PaddlePredictor::PaddlePredictor(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PaddlePredictor::~PaddlePredictor() = default;

std::shared_ptr<PaddlePredictor> PaddlePredictor::Clone() const {
  auto impl = std::make_unique<Impl>(Impl{impl_->predictor->Clone(), impl_->origin});
  return std::shared_ptr<PaddlePredictor>(new PaddlePredictor(std::move(impl)));
}

std::vector<std::string> PaddlePredictor::GetInputNames() const {
  return impl_->predictor->GetInputNames();
}
std::vector<std::string> PaddlePredictor::GetOutputNames() const {
  return impl_->predictor->GetOutputNames();
}

std::unique_ptr<Tensor> PaddlePredictor::GetInput(int position) {
  return GetInputByName(NameAt(impl_->predictor->native_model().inputs(), position));
}
std::unique_ptr<Tensor> PaddlePredictor::GetInputByName(const std::string& name) {
  return std::make_unique<Tensor>(impl_->predictor->GetInputHandle(name));
}
std::unique_ptr<const Tensor> PaddlePredictor::GetOutput(int position) const {
  paddle_infer::Predictor& predictor = *impl_->predictor;
  return std::make_unique<Tensor>(
      predictor.GetOutputHandle(NameAt(predictor.native_model().outputs(), position)));
}
std::unique_ptr<const Tensor> PaddlePredictor::GetTensor(const std::string& name) const {
  paddle_infer::Predictor& predictor = *impl_->predictor;
  const bool is_input = std::ranges::count(GetInputNames(), name) > 0;
  return std::make_unique<Tensor>(is_input ? predictor.GetInputHandle(name)
                                           : predictor.GetOutputHandle(name));
}

void PaddlePredictor::Run() { impl_->predictor->Run(); }

bool PaddlePredictor::TryShrinkMemory() {
  impl_->predictor->TryShrinkMemory();
  return true;
}

std::string PaddlePredictor::GetVersion() const { return "skiff-" + std::string(skiff::Version()); }

void PaddlePredictor::SaveOptimizedModel(const std::string& path, LiteModelType type, bool) const {
  if (type == LiteModelType::kProtobuf)
    return impl_->origin->SaveTo(skiff::os::ToPath(path), skiff::ModelFormat::kCombined);
  impl_->origin->SaveTo(skiff::os::ToPath(path + ".nb"), skiff::ModelFormat::kLite);
}

const skiff::Model& PaddlePredictor::native_model() const {
  return impl_->predictor->native_model();
}

}  // namespace paddle::lite_api
