#include <cstdlib>
#include <filesystem>
#include <thread>

#include "lookup.h"
#include "paddle_inference_api.h"

// Outside Paddle's namespaces, as clients are.
namespace {

using namespace lookup;
using paddle_infer::Config;
using paddle_infer::DataType;
using paddle_infer::PlaceType;
using paddle_infer::Predictor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

template <typename T>
void Fill(Predictor& predictor, const std::string& name, const std::vector<int>& shape,
          const std::vector<T>& values) {
  const auto handle = predictor.GetInputHandle(name);
  handle->Reshape(shape);
  handle->CopyFromCpu(values.data());
}

void FillRequest(Predictor& predictor) {
  Fill(predictor, "x", {2, 4}, kX);
  Fill(predictor, "ids", {2}, kIds);
}

template <typename T>
std::vector<T> Read(const paddle_infer::Tensor& handle) {
  int size = 1;
  for (const int extent : handle.shape()) size *= extent;
  std::vector<T> values(size);
  handle.CopyToCpu(values.data());
  return values;
}

void ExpectAnswer(Predictor& predictor) {
  FillRequest(predictor);
  EXPECT_TRUE(predictor.Run());
  EXPECT_EQ(Read<float>(*predictor.GetOutputHandle("sum")), kSum);
  EXPECT_EQ(Read<int64_t>(*predictor.GetOutputHandle("next")), kNext);
}

TEST(PaddleConfig, NamesTheModelInEveryWay) {
  ExpectAnswer(*CreatePredictor(Config(kSeparateFolder)));
  ExpectAnswer(*CreatePredictor(Config(kProgram, kWeights)));
  ExpectAnswer(*CreatePredictor(Config(kFolder, "model")));

  Config config;
  EXPECT_ERROR(CreatePredictor(config), "SetModel");
  config.SetProgFile(kProgram);
  config.SetParamsFile(kWeights);
  ExpectAnswer(*CreatePredictor(config));
  {
    const std::string program = Contents(kProgram);
    const std::string weights = Contents(kWeights);
    config.SetModelBuffer(program.data(), program.size(), weights.data(), weights.size());
  }
  EXPECT_TRUE(config.model_from_memory());
  ExpectAnswer(*CreatePredictor(config));
  config.SetModel("no such folder");
  EXPECT_ERROR(CreatePredictor(config), "no such folder");
}

TEST(PaddleConfig, HasPaddlesDefaultsAndCopiesDeeply) {
  Config config(kFolder);
  EXPECT_EQ(config.cpu_math_library_num_threads(), 1);
  EXPECT_TRUE(config.ir_optim());
  EXPECT_FALSE(config.use_gpu());
  config.pass_builder()->SetPasses({"a", "b"});
  Config copy = config;
  copy.DeletePass("a");
  copy.DeletePass("unknown");
  copy.pass_builder()->InsertPass(9, "c");
  copy.SwitchIrOptim(false);
  copy.SetCpuMathLibraryNumThreads(10);
  EXPECT_THAT(copy.pass_builder()->AllPasses(), ElementsAre("b", "c"));
  EXPECT_THAT(config.pass_builder()->AllPasses(), ElementsAre("a", "b"));
  EXPECT_THAT(copy.Summary(), HasSubstr("cpu_math_thread: 10"));
  ExpectAnswer(*CreatePredictor(copy));
}

TEST(PaddleConfig, NeverRunsOnAnotherDeviceThanAsked) {
  Config config(kFolder);
  config.EnableUseGpu(100, 99);
  EXPECT_THROW(CreatePredictor(config), std::runtime_error);
  config.EnableTensorRtEngine();
  config.DisableGpu();
  ExpectAnswer(*CreatePredictor(config));
  config.EnableXpu();
  EXPECT_ERROR(CreatePredictor(config), "xpu");
  config.EnableCustomDevice("mlu");
  EXPECT_ERROR(CreatePredictor(config), "mlu");
}

TEST(PaddleConfig, RefusesAnUnknownPrecisionInTheEnvironment) {
  setenv("SKIFF_PRECISION", "fp8", 1);
  EXPECT_ERROR(CreatePredictor(Config(kFolder)), "SKIFF_PRECISION is 'fp8'");
  unsetenv("SKIFF_PRECISION");
}

TEST(PaddleConfig, WritesShapeRangesButKeepsAnExistingFile) {
  const std::string path = testing::TempDir() + "ranges" + std::to_string(getpid());
  Config config(kFolder);
  config.CollectShapeRangeInfo(path);
  CreatePredictor(config);
  EXPECT_TRUE(std::filesystem::exists(path));
  std::ofstream(path) << "mine";
  CreatePredictor(config);
  EXPECT_EQ(Contents(path), "mine");
  std::filesystem::remove(path);
}

class PaddlePredictor : public testing::Test {
 protected:
  std::shared_ptr<Predictor> predictor = CreatePredictor(Config(kFolder));
  std::unique_ptr<paddle_infer::Tensor> x = predictor->GetInputHandle("x");
  std::unique_ptr<paddle_infer::Tensor> sum = predictor->GetOutputHandle("sum");
};

TEST_F(PaddlePredictor, DescribesTheModelBeforeAnyRun) {
  EXPECT_THAT(predictor->GetInputNames(), ElementsAre("x", "ids"));
  EXPECT_THAT(predictor->GetOutputNames(), ElementsAre("sum", "next"));
  EXPECT_THAT(predictor->GetInputTensorShape().at("x"), ElementsAre(-1, 4));
  EXPECT_THAT(predictor->GetOutputTypes(),
              ElementsAre(Pair("next", DataType::INT64), Pair("sum", DataType::FLOAT32)));
  EXPECT_EQ(predictor->GetInputHandle("ids")->type(), DataType::INT64);
  EXPECT_EQ(x->name(), "x");
  EXPECT_ERROR(predictor->GetInputHandle("y"), "no input 'y'; it has: 'x' 'ids'");
}

TEST_F(PaddlePredictor, HandlesAreLiveAndInputsStaySet) {
  FillRequest(*predictor);
  predictor->Run();
  predictor->TryShrinkMemory();
  EXPECT_EQ(Read<float>(*sum), kSum);
  predictor->Run();
  EXPECT_EQ(Read<float>(*sum), kSum);

  Fill<float>(*predictor, "x", {1, 4}, {0, 0, 0, 0});
  Fill<int64_t>(*predictor, "ids", {1}, {4});
  predictor->Run();
  predictor.reset();
  EXPECT_THAT(sum->shape(), ElementsAre(1, 4));
  EXPECT_THAT(Read<float>(*sum), ElementsAre(40, 41, 42, 43));
}

TEST_F(PaddlePredictor, ReadsSharedMemoryAtEachRunAndNeverWritesIt) {
  FillRequest(*predictor);
  std::vector<float> shared(8);
  x->ShareExternalData(shared.data(), {2, 4}, PlaceType::kCPU);
  shared[0] = 7;
  predictor->Run();
  EXPECT_EQ(Read<float>(*sum)[0], 37);
  ExpectAnswer(*predictor);
  EXPECT_THAT(shared, ElementsAre(7, 0, 0, 0, 0, 0, 0, 0));
  EXPECT_ERROR(
      x->ShareExternalData(shared.data(), {2, 4}, PlaceType::kCPU, paddle_infer::DataLayout::kNHWC),
      "layout");
}

TEST_F(PaddlePredictor, GivesPointersThatStayPut) {
  FillRequest(*predictor);
  float* input = x->mutable_data<float>(PlaceType::kCPU);
  x->Reshape({2, 4});
  input[7] = 0;
  predictor->Run();
  EXPECT_EQ(x->mutable_data<float>(PlaceType::kCPU), input);
  PlaceType place = PlaceType::kUNK;
  int size = 0;
  EXPECT_EQ(sum->data<float>(&place, &size)[7], 13);
  EXPECT_EQ(place, PlaceType::kCPU);
  EXPECT_EQ(size, 8);
}

TEST_F(PaddlePredictor, NamesMistakesAndRecovers) {
  EXPECT_ERROR(x->CopyFromCpu(kX.data()), "call Reshape");
  EXPECT_ERROR(x->Reshape({-1, 4}), "negative");
  EXPECT_ERROR(sum->Reshape({1}), "is an output");
  EXPECT_ERROR(predictor->Run(), "'x' is not set");
  ExpectAnswer(*predictor);
  EXPECT_ERROR(Read<int32_t>(*sum), "'sum' holds float32, not int32");
  x->Reshape({3, 4});
  EXPECT_ERROR(predictor->Run(), "CopyFromCpu after Reshape");
  EXPECT_ERROR(x->CopyFromCpu<float>(nullptr), "null");
  EXPECT_ERROR(predictor->Run(), "'x' is not set");
  ExpectAnswer(*predictor);
}

TEST_F(PaddlePredictor, AFailedRunLeavesNoEarlierResult) {
  ExpectAnswer(*predictor);
  Fill<int32_t>(*predictor, "ids", {2}, {0, 1});
  EXPECT_ERROR(predictor->Run(), "'ids' is int32");
  std::vector<float> values(8);
  EXPECT_ERROR(sum->CopyToCpu(values.data()), "call Run first");
}

TEST_F(PaddlePredictor, ClearingDropsInputsAndOutputs) {
  ExpectAnswer(*predictor);
  predictor->ClearIntermediateTensor();
  EXPECT_ERROR(sum->data<float>(nullptr, nullptr), "call Run first");
  EXPECT_ERROR(predictor->Run(), "not set");
  ExpectAnswer(*predictor);
}

TEST_F(PaddlePredictor, KeepsOffsetsSetBeforeTheElements) {
  x->SetLoD({{0, 1, 2}});
  FillRequest(*predictor);
  EXPECT_THAT(x->lod(), ElementsAre(ElementsAre(0, 1, 2)));
}

TEST_F(PaddlePredictor, RunsListsByPositionOrByName) {
  std::vector<float> x_values = kX;
  std::vector<paddle::Tensor> inputs = {
      paddle::from_blob(x_values.data(), {2, 4}, DataType::FLOAT32),
      paddle::empty({2}, DataType::INT64)};
  std::ranges::copy(kIds, inputs[1].data<int64_t>());
  std::vector<paddle::Tensor> first;
  predictor->Run(inputs, &first);

  inputs[0].set_name("x");
  inputs[1].set_name("ids");
  x_values[0] = 0;
  std::vector<paddle::Tensor> second;
  predictor->Run({inputs[1], inputs[0]}, &second);
  EXPECT_EQ(first.at(0).data<float>()[0], 30.5);
  EXPECT_EQ(second.at(0).data<float>()[0], 30);
  EXPECT_EQ(second.at(1).name(), "next");
}

TEST_F(PaddlePredictor, HooksSeeInputsAndOutputs) {
  std::vector<std::string> seen;
  const auto note = [&](const std::string& op, const std::string& name,
                        const paddle::Tensor& tensor) {
    seen.push_back(op + " " + name + " " + std::to_string(tensor.numel()));
  };
  predictor->RegisterInputHook(note);
  predictor->RegisterOutputHook(note);
  ExpectAnswer(*predictor);
  EXPECT_THAT(seen, ElementsAre("feed x 8", "feed ids 2", "fetch sum 8", "fetch next 2"));
}

TEST_F(PaddlePredictor, RefusesASecondThreadDuringARun) {
  int intrusions = 0;
  predictor->RegisterInputHook([&](const auto&, const auto&, const auto&) {
    std::jthread([&] { EXPECT_ERROR(x->CopyFromCpu(kSum.data()), "two threads"); }).join();
    ++intrusions;
  });
  ExpectAnswer(*predictor);
  EXPECT_EQ(intrusions, 2);
}

TEST_F(PaddlePredictor, ClonesHaveTheirOwnInputsAndOutliveTheOriginal) {
  FillRequest(*predictor);
  const auto clone = predictor->Clone();
  int stream = 0;
  EXPECT_ERROR(predictor->Clone(&stream), "SetExecStream");
  predictor.reset();
  EXPECT_ERROR(clone->Run(), "not set");
  ExpectAnswer(*clone);
}

TEST(PaddlePool, ServesAThreadEach) {
  constexpr int kThreads = 5;
  EXPECT_ERROR(paddle_infer::services::PredictorPool(Config(kFolder), 0), "at least one");
  paddle_infer::services::PredictorPool pool(Config(kFolder), kThreads);
  EXPECT_ERROR(pool.Retrieve(kThreads), "pool of 5");
  EXPECT_EQ(pool.Retrive(1), pool.Retrieve(1));
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int id = 0; id < kThreads; ++id) {
    threads.emplace_back([&predictor = *pool.Retrieve(id), id] {
      for (int i = 0; i < 200; ++i) {
        Fill(predictor, "x", {1, 4}, std::vector<float>(4, i));
        Fill<int64_t>(predictor, "ids", {1}, {id});
        predictor.Run();
        ASSERT_EQ(Read<float>(*predictor.GetOutputHandle("sum"))[0], 10 * id + i);
      }
    });
  }
}

TEST(PaddleLibrary, AnswersQuestions) {
  EXPECT_THAT(paddle_infer::GetVersion(),
              testing::MatchesRegex("version: 3.*\ncommit: skiff-.*\nbranch: .*\n"));
  EXPECT_EQ(paddle_infer::GetNumBytesOfDataType(DataType::INT64), 8);
  EXPECT_EQ(paddle_infer::GetNumBytesOfDataType(DataType::FLOAT16), 2);
  EXPECT_THAT(paddle_infer::UpdateDllFlag("conv_workspace_size_limit", "4000"), HasSubstr("4000"));
  EXPECT_ERROR(paddle_infer::UpdateDllFlag("no_such_flag", "1"), "no_such_flag");
}

TEST(PaddleOutput, FillsTheCallersMemoryForAsLongAsItFits) {
  const auto cpu = paddle_infer::PlaceType::kCPU;
  paddle_infer::Predictor predictor{paddle_infer::Config(kFolder)};
  const auto run = [&](int rows) {
    predictor.GetInputHandle("x")->ShareExternalData(kX.data(), {rows, 4}, cpu);
    predictor.GetInputHandle("ids")->ShareExternalData(kIds.data(), {rows}, cpu);
    predictor.Run();
  };
  const auto sum = predictor.GetOutputHandle("sum");
  EXPECT_ERROR(sum->ShareExternalData(kIds.data(), {2}, cpu), "the memory is for int64");
  std::vector<float> mine(8);
  sum->ShareExternalData(mine.data(), {5}, cpu);
  run(1);
  EXPECT_THAT(mine, testing::ElementsAre(30.5, 31.5, 32.5, 33.5, 0, 0, 0, 0));
  std::ranges::fill(mine, 0);
  run(2);
  run(1);
  EXPECT_THAT(mine, testing::Each(0));
  sum->ShareExternalData(mine.data(), {2, 4}, cpu);
  run(2);
  EXPECT_EQ(mine, kSum);
}

}  // namespace
