// Paddle 1's PaddlePredictor, and InternalUtils.
#include "lookup.h"
#include "paddle_inference_api.h"

namespace {

using namespace lookup;
using paddle::PaddleDType;
using paddle::PaddleTensor;
using testing::ElementsAre;

template <typename T>
PaddleTensor TensorOf(const std::string& name, const std::vector<int>& shape, PaddleDType dtype,
                      const std::vector<T>& values) {
  PaddleTensor tensor{name, shape, paddle::PaddleBuf(values.size() * sizeof(T)), dtype};
  std::ranges::copy(values, static_cast<T*>(tensor.data.data()));
  return tensor;
}

std::vector<float> FloatsOf(const PaddleTensor& tensor) {
  const auto* first = static_cast<const float*>(tensor.data.data());
  return {first, first + tensor.data.length() / sizeof(float)};
}

class Paddle1 : public testing::Test {
 protected:
  paddle::AnalysisConfig config{kProgram, kWeights};
  PaddleTensor x = TensorOf("x", {2, 4}, PaddleDType::FLOAT32, kX);
  PaddleTensor ids = TensorOf("ids", {2}, PaddleDType::INT64, kIds);
  std::vector<PaddleTensor> outputs;
};

TEST_F(Paddle1, GivesItsProgramFromAFileOrFromMemory) {
  const std::string program = Contents(kProgram);
  const std::string weights = Contents(kWeights);
  EXPECT_EQ(paddle::CreatePaddlePredictor(config)->GetSerializedProgram(), program);
  config.SetModelBuffer(program.data(), program.size(), weights.data(), weights.size());
  EXPECT_EQ(paddle::CreatePaddlePredictor(config)->Clone()->GetSerializedProgram(), program);
}

TEST_F(Paddle1, BindsTensorsByPosition) {
  std::swap(x.name, ids.name);
  EXPECT_TRUE(paddle::CreatePaddlePredictor(config)->Run({x, ids}, &outputs));
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].name, "sum");
  EXPECT_THAT(outputs[0].shape, ElementsAre(2, 4));
  EXPECT_EQ(FloatsOf(outputs[0]), kSum);
  EXPECT_EQ(outputs[1].dtype, PaddleDType::INT64);
}

TEST_F(Paddle1, BindsByNameOnRequestAlsoFromANativeConfig) {
  config.SwitchSpecifyInputNames();
  const auto predictor =
      paddle::CreatePaddlePredictor<paddle::NativeConfig, paddle::PaddleEngineKind::kNative>(
          config.ToNativeConfig())
          ->Clone();
  predictor->Run({ids, x}, &outputs);
  EXPECT_EQ(FloatsOf(outputs[0]), kSum);
  x.name = "y";
  EXPECT_ERROR(predictor->Run({x, ids}, &outputs), "'y'");
}

TEST_F(Paddle1, KeepsWithinTheCallersBuffers) {
  const auto predictor = paddle::CreatePaddlePredictor<paddle::AnalysisConfig>(config);
  std::vector<float> mine(8);
  outputs.emplace_back().data.Reset(mine.data(), 32);
  predictor->Run({x, ids}, &outputs);
  EXPECT_EQ(mine, kSum);
  outputs[0].data.Reset(mine.data(), 16);
  EXPECT_ERROR(predictor->Run({x, ids}, &outputs), "needs 32 bytes");
  x.data.Resize(28);
  EXPECT_ERROR(predictor->Run({x, ids}, &outputs), "has 28 bytes, but its shape needs 32");
}

TEST_F(Paddle1, RunsOnZeroCopyTensors) {
  const auto predictor = paddle::CreatePaddlePredictor(config);
  const auto first = predictor->GetInputTensor(predictor->GetInputNames()[0]);
  first->Reshape({2, 4});
  first->copy_from_cpu(kX.data());
  const auto second = predictor->GetInputTensor("ids");
  second->Reshape({2});
  std::ranges::copy(kIds, second->mutable_data<int64_t>(paddle::PaddlePlace::kCPU));
  EXPECT_TRUE(predictor->ZeroCopyRun());
  std::vector<float> sum(8);
  predictor->GetOutputTensor("sum")->copy_to_cpu(sum.data());
  EXPECT_EQ(sum, kSum);
}

TEST_F(Paddle1, InternalUtilsNeedNoStreamOnTheCpu) {
  using paddle_infer::experimental::InternalUtils;
  InternalUtils::SetTransformerMaskid(&config, "ids");
  paddle_infer::Predictor predictor(config);
  predictor.GetInputHandle("x")->Reshape({2, 4});
  predictor.GetInputHandle("ids")->Reshape({2});
  InternalUtils::CopyFromCpuWithIoStream(predictor.GetInputHandle("x").get(), kX.data(), nullptr);
  predictor.GetInputHandle("ids")->CopyFromCpu(kIds.data());
  EXPECT_TRUE(InternalUtils::RunWithExternalStream(&predictor, nullptr));
  InternalUtils::SyncStream(&predictor);
  std::vector<float> sum(8);
  InternalUtils::CopyToCpuWithIoStream(predictor.GetOutputHandle("sum").get(), sum.data(), nullptr);
  EXPECT_EQ(sum, kSum);
}

}  // namespace
