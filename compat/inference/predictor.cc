// Implements paddle_infer::Predictor and PredictorPool on a native session.
#include <algorithm>

#include "load.h"
#include "paddle_inference_api.h"
#include "slots.h"
#include "types.h"

namespace paddle_infer {
namespace {

using Declared = std::vector<skiff::TensorInfo>;

std::vector<std::string> NamesOf(const Declared& tensors) {
  std::vector<std::string> names(tensors.size());
  std::ranges::transform(tensors, names.begin(), &skiff::TensorInfo::name);
  return names;
}

std::map<std::string, std::vector<int64_t>> ShapesOf(const Declared& tensors) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const skiff::TensorInfo& tensor : tensors) shapes[tensor.name] = tensor.shape;
  return shapes;
}

std::map<std::string, DataType> TypesOf(const Declared& tensors) {
  std::map<std::string, DataType> types;
  for (const skiff::TensorInfo& tensor : tensors) {
    types[tensor.name] = detail::FromNative(tensor.dtype);
  }
  return types;
}

std::vector<paddle::Tensor> WithNames(const Declared& declared,
                                      const std::vector<skiff::Tensor>& tensors) {
  std::vector<paddle::Tensor> named;
  named.reserve(tensors.size());
  for (size_t i = 0; i < std::min(declared.size(), tensors.size()); ++i) {
    named.emplace_back(tensors[i].ToHost()).set_name(declared[i].name);
  }
  return named;
}

void CallHooks(const std::vector<OutputTensorHookFunc>& hooks, const char* op,
               const Declared& declared, const std::vector<skiff::Tensor>& tensors) {
  for (const OutputTensorHookFunc& hook : hooks) {
    for (const paddle::Tensor& tensor : WithNames(declared, tensors)) {
      hook(op, tensor.name(), tensor);
    }
  }
}

std::shared_ptr<detail::Slots> Load(const Config& config,
                                    const std::function<void(skiff::Options&)>& adjust) {
  std::function<bool()> should_stop;
  const detail::LoadedModel loaded = detail::LoadModel(config, [&](skiff::Options& options) {
    adjust(options);
    should_stop = options.should_stop;
  });
  return std::make_shared<detail::Slots>(loaded, config.GetExecStream(), should_stop);
}

}  // namespace

Predictor::Predictor(const Config& config) : Predictor(config, [](skiff::Options&) {}) {}

Predictor::Predictor(const Config& config, const std::function<void(skiff::Options&)>& adjust)
    : slots_(Load(config, adjust)),
      stream_(config.external_stream_enabled() ? config.GetExecStream() : slots_->stream()),
      external_stream_(config.external_stream_enabled()) {}

Predictor::Predictor(const Predictor& original, void* stream)
    : slots_(std::make_shared<detail::Slots>(original.slots_->loaded(), stream,
                                             original.slots_->should_stop())),
      stream_(stream != nullptr ? stream : slots_->stream()),
      external_stream_(original.external_stream_) {}

std::unique_ptr<Predictor> Predictor::Clone(void* stream) const {
  if (external_stream_ != (stream != nullptr)) {
    throw skiff::Error(stream ? "Clone takes a stream only after Config::SetExecStream"
                              : "after Config::SetExecStream, Clone must be given a stream");
  }
  return std::unique_ptr<Predictor>(new Predictor(*this, stream));
}

const skiff::Model& Predictor::native_model() const { return slots_->model(); }

std::vector<std::string> Predictor::GetInputNames() const {
  return NamesOf(slots_->model().inputs());
}
std::vector<std::string> Predictor::GetOutputNames() const {
  return NamesOf(slots_->model().outputs());
}
std::map<std::string, std::vector<int64_t>> Predictor::GetInputTensorShape() const {
  return ShapesOf(slots_->model().inputs());
}
std::map<std::string, std::vector<int64_t>> Predictor::GetOutputTensorShape() const {
  return ShapesOf(slots_->model().outputs());
}
std::map<std::string, DataType> Predictor::GetInputTypes() const {
  return TypesOf(slots_->model().inputs());
}
std::map<std::string, DataType> Predictor::GetOutputTypes() const {
  return TypesOf(slots_->model().outputs());
}

std::unique_ptr<Tensor> Predictor::GetInputHandle(const std::string& name) {
  return std::unique_ptr<Tensor>(new Tensor(slots_, slots_->Input(name)));
}
std::unique_ptr<Tensor> Predictor::GetOutputHandle(const std::string& name) {
  return std::unique_ptr<Tensor>(new Tensor(slots_, slots_->Output(name)));
}

const std::vector<skiff::Tensor>& Predictor::RunWithHooks(
    const std::vector<skiff::Tensor>& inputs) {
  CallHooks(input_hooks_, "feed", slots_->model().inputs(), inputs);
  const std::vector<skiff::Tensor>& outputs = slots_->Run(inputs);
  CallHooks(output_hooks_, "fetch", slots_->model().outputs(), outputs);
  return outputs;
}

bool Predictor::Run() {
  const auto lock = slots_->Enter();
  RunWithHooks(slots_->Inputs());
  return true;
}

bool Predictor::Run(const std::vector<paddle::Tensor>& inputs,
                    std::vector<paddle::Tensor>* outputs) {
  const auto lock = slots_->Enter();
  const std::vector<std::string> names = GetInputNames();
  const bool by_name = std::ranges::all_of(inputs, [&](const paddle::Tensor& input) {
    return std::ranges::count(names, input.name()) > 0;
  });
  std::vector<skiff::Tensor> ordered(std::max(names.size(), inputs.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    ordered[by_name ? slots_->Input(inputs[i].name()).position : i] = inputs[i].native();
  }
  slots_->ClaimResults(outputs ? detail::Thread() : detail::Thread::Current());
  const std::vector<skiff::Tensor>& results = RunWithHooks(ordered);
  if (outputs) *outputs = WithNames(slots_->model().outputs(), results);
  return true;
}

uint64_t Predictor::TryShrinkMemory() {
  const auto lock = slots_->Enter();
  return slots_->TryShrinkMemory();
}

void Predictor::ClearIntermediateTensor() {
  const auto lock = slots_->Enter();
  slots_->Clear();
}

void Predictor::ResetBuffers() {
  const auto lock = slots_->Enter();
  slots_->ResetBuffers();
}

std::shared_ptr<Predictor> CreatePredictor(const Config& config) {
  return std::make_shared<Predictor>(config);
}

namespace services {

PredictorPool::PredictorPool(const Config& config, size_t size) {
  if (size == 0) throw skiff::Error("a PredictorPool needs at least one predictor");
  predictors_.push_back(std::make_unique<Predictor>(config));
  while (predictors_.size() < size) {
    predictors_.push_back(predictors_.front()->Clone(config.GetExecStream()));
  }
}

Predictor* PredictorPool::Retrieve(size_t index) {
  if (index >= predictors_.size()) {
    throw skiff::Error("there is no predictor " + std::to_string(index) + " in a pool of " +
                       std::to_string(predictors_.size()));
  }
  return predictors_[index].get();
}

}  // namespace services
}  // namespace paddle_infer
