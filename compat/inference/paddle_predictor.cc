// Implements Paddle 1's PaddlePredictor on paddle_infer::Predictor.
#include <algorithm>
#include <climits>
#include <fstream>
#include <iterator>

#include "base/os/path.h"
#include "paddle_inference_api.h"
#include "skiff/model.h"
#include "types.h"

namespace paddle {
namespace {

AnalysisConfig Translated(const NativeConfig& native) {
  AnalysisConfig config(native.model_dir);
  if (native.model_dir.empty()) config.SetModel(native.prog_file, native.param_file);
  if (native.use_gpu) config.EnableUseGpu(0, native.device);
  if (native.use_xpu) config.EnableXpu();
  config.SetCpuMathLibraryNumThreads(native.cpu_math_library_num_threads());
  config.SwitchSpecifyInputNames(native.specify_input_name);
  return config;
}

Tensor Borrowed(const PaddleTensor& input) {
  skiff::Tensor native =
      skiff::Tensor::Borrow(paddle_infer::detail::ToNative(input.dtype),
                            {input.shape.begin(), input.shape.end()}, input.data.data());
  if (native.bytes() > input.data.length()) {
    throw skiff::Error("the input '" + input.name + "' has " + std::to_string(input.data.length()) +
                       " bytes, but its shape needs " + std::to_string(native.bytes()));
  }
  std::vector<std::vector<int64_t>> lod;
  lod.reserve(input.lod.size());
  for (const std::vector<size_t>& level : input.lod) lod.emplace_back(level.begin(), level.end());
  native.set_lod(lod);
  return Tensor(native, true);
}

void CopyOut(const Tensor& result, PaddleTensor& output) {
  const skiff::Tensor& native = result.native();
  if (std::ranges::any_of(native.shape(), [](int64_t extent) { return extent > INT_MAX; }))
    throw skiff::Error("a tensor is too large for the int of Paddle's API");
  output.name = result.name();
  output.shape.assign(native.shape().begin(), native.shape().end());
  output.dtype = result.dtype();
  output.lod.clear();
  for (const std::vector<int64_t>& level : native.lod())
    output.lod.emplace_back(level.begin(), level.end());
  output.data.Resize(native.bytes());
  native.CopyTo(output.data.data());
}

}  // namespace

void PaddleBuf::Resize(size_t length) {
  if (external_ == nullptr) return owned_.resize(length);
  if (length <= external_length_) return;
  throw skiff::Error("a PaddleBuf needs " + std::to_string(length) + " bytes, but refers to only " +
                     std::to_string(external_length_) + " of the caller's");
}

PaddlePredictor::PaddlePredictor(const PaddlePredictor& original, void* stream)
    : predictor_(original.predictor_->Clone(stream)),
      binds_by_name_(original.binds_by_name_),
      program_(original.program_) {}
PaddlePredictor::PaddlePredictor(const AnalysisConfig& config)
    : predictor_(std::make_unique<paddle_infer::Predictor>(config)),
      binds_by_name_(config.specify_input_name()),
      program_(config.model_from_memory() ? std::make_shared<std::string>(config.prog_file())
                                          : nullptr) {}
PaddlePredictor::PaddlePredictor(const NativeConfig& config)
    : PaddlePredictor(Translated(config)) {}
PaddlePredictor::~PaddlePredictor() = default;

bool PaddlePredictor::Run(const std::vector<PaddleTensor>& inputs,
                          std::vector<PaddleTensor>* outputs, int) {
  if (outputs == nullptr) throw skiff::Error("the vector for the outputs is a null pointer");
  std::vector<Tensor> borrowed;
  for (const PaddleTensor& input : inputs) {
    borrowed.push_back(Borrowed(input));
    // Asking for the handle refuses a name that the model lacks.
    if (binds_by_name_) borrowed.back().set_name(predictor_->GetInputHandle(input.name)->name());
  }
  std::vector<Tensor> results;
  predictor_->Run(borrowed, &results);
  outputs->resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) CopyOut(results[i], (*outputs)[i]);
  return true;
}

bool PaddlePredictor::Run(const std::vector<Tensor>& inputs, std::vector<Tensor>* outputs) {
  return predictor_->Run(inputs, outputs);
}

std::unique_ptr<ZeroCopyTensor> PaddlePredictor::GetInputTensor(const std::string& name) {
  return std::make_unique<ZeroCopyTensor>(*predictor_->GetInputHandle(name));
}
std::unique_ptr<ZeroCopyTensor> PaddlePredictor::GetOutputTensor(const std::string& name) {
  return std::make_unique<ZeroCopyTensor>(*predictor_->GetOutputHandle(name));
}
bool PaddlePredictor::ZeroCopyRun(bool) { return predictor_->Run(); }

std::vector<std::string> PaddlePredictor::GetInputNames() const {
  return predictor_->GetInputNames();
}
std::vector<std::string> PaddlePredictor::GetOutputNames() const {
  return predictor_->GetOutputNames();
}
std::map<std::string, std::vector<int64_t>> PaddlePredictor::GetInputTensorShape() const {
  return predictor_->GetInputTensorShape();
}
std::map<std::string, std::vector<int64_t>> PaddlePredictor::GetOutputTensorShape() const {
  return predictor_->GetOutputTensorShape();
}
std::map<std::string, DataType> PaddlePredictor::GetInputTypes() const {
  return predictor_->GetInputTypes();
}
std::map<std::string, DataType> PaddlePredictor::GetOutputTypes() const {
  return predictor_->GetOutputTypes();
}

std::string PaddlePredictor::GetSerializedProgram() const {
  if (program_) return *program_;
  const std::filesystem::path& path = predictor_->native_model().files().at(0);
  std::ifstream file(path, std::ios::binary);
  if (!file) throw skiff::Error("cannot read " + skiff::os::ToText(path));
  return {std::istreambuf_iterator<char>(file), {}};
}

std::unique_ptr<PaddlePredictor> PaddlePredictor::Clone(void* stream) const {
  return std::unique_ptr<PaddlePredictor>(new PaddlePredictor(*this, stream));
}
void* PaddlePredictor::GetExecStream() const { return predictor_->GetExecStream(); }
uint64_t PaddlePredictor::TryShrinkMemory() { return predictor_->TryShrinkMemory(); }
void PaddlePredictor::ClearIntermediateTensor() { predictor_->ClearIntermediateTensor(); }
void PaddlePredictor::RegisterInputHook(const paddle_infer::InputTensorHookFunc& hook) {
  predictor_->RegisterInputHook(hook);
}
void PaddlePredictor::RegisterOutputHook(const paddle_infer::OutputTensorHookFunc& hook) {
  predictor_->RegisterOutputHook(hook);
}

}  // namespace paddle
