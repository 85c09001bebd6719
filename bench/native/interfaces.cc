// Makes one request through each compiled interface, as its clients would. `bench interfaces` loads
// this library, so that the Python interfaces are timed in the same process.
#include <chrono>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lite/api/paddle_api.h"
#include "paddle_inference_api.h"
#include "pd_inference_api.h"
#include "skiff/skiff.h"

namespace {

struct Request {
  std::string model;
  std::vector<int> shape;
  const float* input;
  float* output;
};

using Call = std::function<void()>;

// With `copies`, it copies the input and the output, as the other interfaces must.
Call Native(const Request& r, bool copies) {
  auto session = std::make_shared<skiff::Session>(skiff::Model::Load(r.model, {.threads = 1}));
  const auto borrowed = skiff::Tensor::Borrow({r.shape.begin(), r.shape.end()}, r.input);
  return [=, inputs = std::vector{copies ? borrowed.Clone() : borrowed}]() mutable {
    if (copies) std::memcpy(inputs[0].raw(), r.input, inputs[0].bytes());
    const skiff::Tensor& result = session->Run(inputs)[0];
    if (copies) std::memcpy(r.output, result.raw(), result.bytes());
  };
}

Call Paddle(const Request& r) {
  return [r, predictor = paddle_infer::CreatePredictor(paddle_infer::Config(r.model))] {
    const auto input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
    input->Reshape(r.shape);
    input->CopyFromCpu(r.input);
    predictor->Run();
    const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
    output->shape();
    output->CopyToCpu(r.output);
  };
}

Call C(const Request& r) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, r.model.c_str());
  return [r, predictor =
                 std::shared_ptr<PD_Predictor>(PD_PredictorCreate(config), PD_PredictorDestroy)] {
    PD_OneDimArrayCstr* names = PD_PredictorGetInputNames(predictor.get());
    PD_Tensor* input = PD_PredictorGetInputHandle(predictor.get(), names->data[0]);
    PD_OneDimArrayCstrDestroy(names);
    PD_TensorReshape(input, r.shape.size(), r.shape.data());
    PD_TensorCopyFromCpuFloat(input, r.input);
    PD_PredictorRun(predictor.get());
    names = PD_PredictorGetOutputNames(predictor.get());
    PD_Tensor* output = PD_PredictorGetOutputHandle(predictor.get(), names->data[0]);
    PD_OneDimArrayCstrDestroy(names);
    PD_OneDimArrayInt32Destroy(PD_TensorGetShape(output));
    PD_TensorCopyToCpuFloat(output, r.output);
    PD_TensorDestroy(input);
    PD_TensorDestroy(output);
  };
}

Call Lite(const Request& r) {
  paddle::lite_api::CxxConfig config;
  config.set_model_dir(r.model);
  return [r, predictor = paddle::lite_api::CreatePaddlePredictor(config)] {
    const auto input = predictor->GetInput(0);
    input->Resize({r.shape.begin(), r.shape.end()});
    input->CopyFromCpu(r.input);
    predictor->Run();
    const auto output = predictor->GetOutput(0);
    output->shape();
    output->CopyToCpu(r.output);
  };
}

std::map<std::string, Call> calls;

}  // namespace

extern "C" SKIFF_API void Prepare(const char* model, int rank, const int* shape, const float* input,
                                  float* output) {
  const Request request = {model, {shape, shape + rank}, input, output};
  calls = {{"native C++", Native(request, false)},
           {"native C++ with copies", Native(request, true)},
           {"Paddle C++", Paddle(request)},
           {"C", C(request)},
           {"Lite", Lite(request)}};
}

extern "C" SKIFF_API double SecondsPerCall(const char* interface, int repeats) {
  const Call& call = calls.at(interface);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
}
