// Twins of Paddle-Lite's MobileNetV1 test, which would pass on the CPU alone: these also assert
// where the steps ran.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "lite/api/cxx_api.h"
#include "lookup.h"
#include "needs.h"
#include "paddle_inference_api.h"
#include "skiff/skiff.h"

namespace paddle::lite_api {
namespace {

using skiff::Device;
using skiff::Precision;
using testing::ElementsAre;

template <Device kDevice>
class On : public testing::Test {
  void SetUp() override {
    SKIFF_NEEDS(kDevice == Device::kNpu ? "npu" : "opencl");
    SKIFF_NEEDS("zoo");
  }
};
using OnOpenCl = On<Device::kOpenCl>;
using OnNpu = On<Device::kNpu>;

std::string InZoo(const std::string& name) { return std::getenv("SKIFF_ZOO") + ("/" + name); }
std::string MobileNet() { return InZoo("mobilenetv1-fluid-pervar"); }

std::set<std::string> DevicesOf(const skiff::Model& model) {
  std::set<std::string> devices;
  for (const skiff::StepInfo& step : model.steps()) devices.insert(step.device);
  return devices;
}

std::vector<float> ScoresOfOnes(lite::Predictor& predictor) {
  lite::Tensor& input = *predictor.GetInput(0);
  input.Resize({1, 3, 224, 224});
  std::fill_n(input.mutable_data<float>(), input.numel(), 1);
  predictor.Run();
  const lite::Tensor& output = *predictor.GetOutput(0);
  return {output.data<float>(), output.data<float>() + output.numel()};
}

void ExpectTheCpusScores(lite::Predictor& predictor, double relative_error) {
  lite::Predictor on_cpu;
  on_cpu.Build(MobileNet(), "", "", {TARGET(kARM)});
  const std::vector<float> expected = ScoresOfOnes(on_cpu);
  const std::vector<float> actual = ScoresOfOnes(predictor);
  ASSERT_EQ(actual.size(), 1000);
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i] / expected[i], 1, relative_error);
}

TEST_F(OnOpenCl, MobileNetRunsWhollyThereInHalves) {
  EXPECT_TRUE(IsOpenCLBackendValid(true));
  lite::Predictor predictor;
  predictor.Build(MobileNet(), "", "",
                  {{TARGET(kOpenCL), PRECISION(kFP16), DATALAYOUT(kImageDefault)},
                   {TARGET(kOpenCL), PRECISION(kFloat)},
                   TARGET(kARM)});
  EXPECT_THAT(DevicesOf(predictor.native_model()), ElementsAre("opencl"));
  const std::vector<skiff::Place>& places = predictor.native_model().options().places;
  ASSERT_EQ(places.size(), 2);
  EXPECT_EQ(places[0].precision, Precision::kHalf);
  EXPECT_EQ(places[1].precision, Precision::kFp32);
  ExpectTheCpusScores(predictor, 1e-2);
}

TEST_F(OnOpenCl, MobileDetectorsLeaveNoStepOnTheCpu) {
  for (const char* name : {"ppocr-v3-det", "ppocr-v4-det", "ppocr-v5-mobile-det-pir",
                           "ppocr-v6-small-det-pir", "nb-ppocr-v2-0-det-slim-arm"}) {
    MobileConfig config;
    config.set_model_dir(InZoo(name));
    config.set_valid_places({TARGET(kOpenCL)});
    EXPECT_THAT(DevicesOf(CreatePaddlePredictor(config)->native_model()), ElementsAre("opencl"))
        << name;
  }
}

TEST_F(OnOpenCl, TheOrderOfPlacesDecides) {
  CxxConfig config;
  config.set_model_dir(lookup::kFolder);
  config.set_valid_places({TARGET(kX86), TARGET(kOpenCL)});
  EXPECT_THAT(DevicesOf(CreatePaddlePredictor(config)->native_model()), ElementsAre("cpu"));

  config.set_valid_places({TARGET(kMetal), {TARGET(kOpenCL), PRECISION(kFP16)}, TARGET(kX86)});
  config.set_opencl_precision(CL_PRECISION_FP32);
  const skiff::Model model = CreatePaddlePredictor(config)->native_model();
  EXPECT_THAT(DevicesOf(model), ElementsAre("opencl"));
  EXPECT_EQ(model.options().precision, Precision::kFp32);

  config.set_valid_places({{TARGET(kOpenCL), PRECISION(kFloat), DATALAYOUT(kNCHW), 99}});
  EXPECT_ERROR(CreatePaddlePredictor(config), "no OpenCL device 99");
}

TEST_F(OnOpenCl, PaddleInferenceHasASwitch) {
  paddle_infer::Config config(lookup::kFolder);
  config.EnableOpenCL();
  EXPECT_THAT(DevicesOf(paddle_infer::Predictor(config).native_model()), ElementsAre("opencl"));
}

TEST_F(OnNpu, MobileNetRunsWhollyThereBeforeAndAfterSaving) {
  const std::string saved = testing::TempDir() + "npu" + std::to_string(getpid());
  for (const std::string& folder : {MobileNet(), saved}) {
    lite::Predictor predictor;
    predictor.Build(folder, "", "", {TARGET(kARM), TARGET(kNPU)});
    EXPECT_THAT(DevicesOf(predictor.native_model()), ElementsAre("npu"));
    ExpectTheCpusScores(predictor, 1e-4);
    predictor.SaveModel(saved);
  }
  std::filesystem::remove_all(saved);
}

TEST_F(OnNpu, PaddleInferenceHasASwitch) {
  paddle_infer::Config config(MobileNet());
  config.EnableNpu();
  EXPECT_THAT(DevicesOf(paddle_infer::Predictor(config).native_model()), ElementsAre("npu"));
}

}  // namespace
}  // namespace paddle::lite_api
