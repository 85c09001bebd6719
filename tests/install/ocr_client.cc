// Makes the calls that PaddleOCR's deploy/cpp_infer makes, in C++11.
//
// Usage: ocr_client PROGRAM WEIGHTS cpu|mkldnn|tensorrt N C H W < input > output
#include <cstdio>
#include <numeric>

#include "paddle_api.h"
#include "paddle_inference_api.h"

namespace {

void UseTensorRt(paddle_infer::Config& config) {
  config.EnableUseGpu(4000, 0);
  config.EnableTensorRtEngine(1 << 20, 10, 20, paddle_infer::Config::Precision::kHalf, false,
                              false);
  const std::map<std::string, std::vector<int>> shapes = {{"x", {1, 3, 64, 64}}};
  config.SetTRTDynamicShapeInfo(shapes, shapes, shapes);
  config.CollectShapeRangeInfo("shapes.txt");
  config.EnableTunedTensorRtDynamicShape("shapes.txt", true);
}

std::shared_ptr<paddle_infer::Predictor> Load(char** argv) {
  paddle_infer::Config config;
  config.SetModel(argv[1], argv[2]);
  const std::string mode = argv[3];
  if (mode == "tensorrt") {
    UseTensorRt(config);
  } else {
    config.DisableGpu();
    config.DisableMKLDNN();
    config.SetCpuMathLibraryNumThreads(10);
  }
  if (mode == "mkldnn") {
    config.EnableMKLDNN();
    config.SetMkldnnCacheCapacity(10);
  }
  config.EnableNewIR();
  config.EnableNewExecutor();
  config.pass_builder()->DeletePass("matmul_transpose_reshape_fuse_pass");
  config.SwitchUseFeedFetchOps(false);
  config.SwitchSpecifyInputNames(true);
  config.SwitchIrOptim(true);
  config.EnableMemoryOptim();
  config.DisableGlogInfo();
  return CreatePredictor(config);
}

std::vector<float> ArrayOf(const std::vector<int>& shape) {
  return std::vector<float>(std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<int>()));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 8) return 1;
  const auto predictor = Load(argv);
  std::vector<int> shape;
  for (int i = 4; i < argc; ++i) shape.push_back(std::stoi(argv[i]));
  std::vector<float> values = ArrayOf(shape);
  if (std::fread(values.data(), sizeof(float), values.size(), stdin) != values.size()) return 1;

  const auto input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
  input->Reshape(shape);
  input->CopyFromCpu(values.data());
  predictor->Run();
  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  values = ArrayOf(output->shape());
  output->CopyToCpu(values.data());
  return std::fwrite(values.data(), sizeof(float), values.size(), stdout) == values.size() ? 0 : 1;
}
