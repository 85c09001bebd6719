// Streams, threads, device memory and errors.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <random>
#include <thread>
#include <utility>

#include "paddle_inference_api.h"
#include "skiff/custom_op.h"
#include "zoo.h"

namespace {

using paddle_infer::PlaceType;
using paddle_infer::Predictor;
using skiff::Device;
using skiff::Model;
using skiff::Session;
using skiff::Tensor;

class Gpu : public testing::Test {
  void SetUp() override { SKIFF_NEEDS("cuda"); }
};

class GpuZoo : public testing::Test {
  void SetUp() override {
    SKIFF_NEEDS("cuda");
    SKIFF_NEEDS("zoo");
  }
};

int64_t UsedMegabytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return static_cast<int64_t>((total - free) >> 20);
}

paddle_infer::Config ConfigFor(const std::string& model) {
  paddle_infer::Config config(zoo::PathOf(model));
  config.EnableUseGpu(100, 0);
  config.EnableTensorRtEngine(1 << 20, 2, 50, paddle_infer::PrecisionType::kFloat32, false, false);
  return config;
}

std::vector<int> IntShape(const Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end()};
}

// `count` rows from `first` on, and around.
Tensor Rows(const Tensor& tensor, int64_t first, int64_t count) {
  std::vector<int64_t> shape = tensor.shape();
  const int64_t rows = std::exchange(shape[0], count);
  const int64_t size = tensor.size() / rows;
  Tensor result(tensor.dtype(), shape);
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(tensor.data<float>() + (first + i) % rows * size, size,
                result.data<float>() + i * size);
  }
  return result;
}

void ExpectAnswer(Predictor& predictor, const Tensor& input, const Tensor& expected) {
  const auto handle = predictor.GetInputHandle("x");
  handle->Reshape(IntShape(input));
  handle->CopyFromCpu(input.data<float>());
  ASSERT_TRUE(predictor.Run());
  const auto output = predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
  ASSERT_EQ(output->shape(), IntShape(expected));
  std::vector<float> actual(expected.size());
  output->CopyToCpu(actual.data());
  zoo::ExpectClose(zoo::Floats(expected), actual);
}

// Each has its own images, and its own turn of batch sizes.
void ExpectAnswersOnThreads(const std::vector<Predictor*>& predictors, const zoo::Case& test) {
  std::vector<std::jthread> threads;
  threads.reserve(predictors.size());
  for (int thread = 0; thread < std::ssize(predictors); ++thread) {
    threads.emplace_back([&, thread] {
      for (int run = 0; run < 24; ++run) {
        const int batch = 1 + (thread + run / 4) % 4;
        ExpectAnswer(*predictors[thread], Rows(test.input, thread + run, batch),
                     Rows(test.expected, thread + run, batch));
      }
    });
  }
}

TEST_F(GpuZoo, ClonesGivePaddlesAnswersOnTheirOwnStreams) {
  std::vector<cudaStream_t> streams(4);
  for (cudaStream_t& stream : streams) ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  {
    paddle_infer::Config config = ConfigFor("levit-128s");
    config.SetExecStream(streams[0]);
    std::vector<std::shared_ptr<Predictor>> owners = {CreatePredictor(config)};
    std::vector<Predictor*> predictors;
    for (size_t i = 0; i < streams.size(); ++i) {
      if (i > 0) owners.push_back(owners[0]->Clone(streams[i]));
      EXPECT_EQ(owners[i]->GetExecStream(), streams[i]);
      predictors.push_back(owners[i].get());
    }
    ExpectAnswersOnThreads(predictors, {"levit-128s", "cases/2"});
  }
  for (cudaStream_t stream : streams) EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST_F(GpuZoo, APoolGivesPaddlesAnswersWithOneCopyOfTheWeights) {
  const int64_t before = UsedMegabytes();
  const auto one = CreatePredictor(ConfigFor("resnet50-logits"));
  const int64_t for_one = UsedMegabytes() - before;
  paddle_infer::services::PredictorPool pool(ConfigFor("resnet50-logits"), 4);
  EXPECT_LT(UsedMegabytes() - before - for_one, for_one * 5 / 4);
  EXPECT_NE(pool.Retrieve(0)->GetExecStream(), pool.Retrieve(1)->GetExecStream());
  ExpectAnswersOnThreads({pool.Retrieve(0), pool.Retrieve(1), pool.Retrieve(2), pool.Retrieve(3)},
                         {"resnet50-logits", "cases/0"});
  const zoo::Case odd("resnet50-logits", "cases/1");
  ExpectAnswer(*one, odd.input, odd.expected);
}

TEST_F(GpuZoo, APredictorIsMadeRunAndDestroyedOnThreeThreads) {
  const zoo::Case test("linear", "cases/0");
  std::shared_ptr<Predictor> predictor;
  std::thread([&] { predictor = CreatePredictor(ConfigFor("linear")); }).join();
  std::thread([&] { ExpectAnswer(*predictor, test.input, test.expected); }).join();
  std::thread([&] { predictor.reset(); }).join();
}

TEST_F(GpuZoo, HandlesTakeAndGiveDeviceMemory) {
  const zoo::Case test("linear", "cases/0");
  const auto predictor = CreatePredictor(ConfigFor("linear"));
  const auto input = predictor->GetInputHandle("x");
  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  const auto expect_on_device = [&](const Tensor& expected) {
    ASSERT_TRUE(predictor->Run());
    PlaceType place = PlaceType::kUNK;
    int size = 0;
    const float* data = output->data<float>(&place, &size);
    EXPECT_EQ(place, PlaceType::kGPU);
    std::vector<float> actual(size);
    ASSERT_EQ(cudaMemcpy(actual.data(), data, size * sizeof(float), cudaMemcpyDeviceToHost),
              cudaSuccess);
    zoo::ExpectClose(zoo::Floats(expected), actual);
  };

  input->Reshape(IntShape(test.input));
  ASSERT_EQ(cudaMemcpy(input->mutable_data<float>(PlaceType::kGPU), test.input.raw(),
                       test.input.bytes(), cudaMemcpyHostToDevice),
            cudaSuccess);
  expect_on_device(test.expected);

  const Tensor shared = Rows(test.input, 3, 5).ToGpu();
  input->ShareExternalData(shared.data<float>(), IntShape(shared), PlaceType::kGPU);
  expect_on_device(Rows(test.expected, 3, 5));
}

TEST_F(GpuZoo, ASmallerRequestWorksAfterMemoryRanOut) {
  const zoo::Case test("ppocr-v4-det", "cases/1");
  Session session(Model::Load(zoo::PathOf("ppocr-v4-det"), {.device = Device::kCuda}));
  const Tensor before = session.Run({test.input})[0];
  size_t free = 0;
  size_t total = 0;
  ASSERT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  Tensor ballast;
  ballast.ResetOnGpu(skiff::DType::kUInt8, {static_cast<int64_t>(free) - (256 << 20)});
  EXPECT_ERROR(session.Run({Rows(test.input, 0, 200)}), "out of memory");
  EXPECT_TRUE(std::ranges::equal(zoo::Floats(before), zoo::Floats(session.Run({test.input})[0])));
}

TEST_F(GpuZoo, MemoryStopsGrowingAfterTheLargestShape) {
  Session session(Model::Load(zoo::PathOf("ppocr-v4-det"), {.device = Device::kCuda}));
  const std::vector<float> pixels(size_t{3} * 960 * 960, 0.5F);
  const auto run = [&](int64_t height, int64_t width) {
    for (int i = 0; i < 2; ++i) session.Run({Tensor::Borrow({1, 3, height, width}, pixels.data())});
  };
  run(960, 960);
  const int64_t level = UsedMegabytes();
  for (int64_t height = 320; height <= 960; height += 32) {
    for (int64_t width = 320; width <= 960; width += 64) run(height, width);
  }
  EXPECT_LE(UsedMegabytes(), level + 4);
}

TEST_F(Gpu, ABadIndexIsAnErrorAndTheNextRunWorks) {
  Session session(Model::Load(lookup::kFolder, {.device = Device::kCuda}),
                  {.outputs_on_gpu = true});
  const Tensor x = Tensor::Borrow({2, 4}, lookup::kX.data()).ToGpu();
  const std::vector<int64_t> bad = {1, 1'000'000'000'000};
  for (int run = 0; run < 3; ++run) {
    EXPECT_ERROR(session.Run({x, Tensor::Borrow({2}, bad.data())}),
                 "1000000000000 is out of range");
    const Tensor sum = session.Run({x, Tensor::Borrow({2}, lookup::kIds.data())})[0];
    ASSERT_TRUE(sum.on_gpu());
    EXPECT_TRUE(std::ranges::equal(zoo::Floats(sum.Clone().ToHost()), lookup::kSum));
  }
}

// Threads that find the pinned buffers taken go through the driver's.
TEST_F(Gpu, LargeTensorsOfAnySizeComeBackWhole) {
  std::vector<std::jthread> threads;
  for (const unsigned seed : {1, 2, 3}) {
    threads.emplace_back([seed] {
      std::minstd_rand random(seed);
      for (const int64_t bytes : {(2 << 20) - 1, 2 << 20, (4 << 20) + 1, 9'999'999, 41'000'003}) {
        std::vector<uint8_t> sent(bytes + 1);
        std::ranges::generate(sent, std::ref(random));
        std::vector<uint8_t> back(bytes + 2, sent[0]);
        Tensor::Borrow(skiff::DType::kUInt8, {bytes}, &sent[1]).ToGpu().CopyTo(&back[1]);
        sent.push_back(sent[0]);
        EXPECT_TRUE(sent == back) << bytes;
      }
    });
  }
}

TEST_F(GpuZoo, ALargeInputGoesToTheDeviceAndCanBeReadBack) {
  const zoo::Case test("resnet50-logits", "cases/0");
  const auto predictor = CreatePredictor(ConfigFor("resnet50-logits"));
  ExpectAnswer(*predictor, test.input, test.expected);
  const auto input = predictor->GetInputHandle("x");
  EXPECT_EQ(input->place(), PlaceType::kGPU);
  std::vector<float> elements(test.input.size());
  input->CopyToCpu(elements.data());
  EXPECT_TRUE(std::ranges::equal(elements, zoo::Floats(test.input)));
}

TEST_F(Gpu, ACpuModelTakesTensorsFromTheGpu) {
  Session session(Model::Load(lookup::kFolder));
  const Tensor sum = session.Run({Tensor::Borrow({2, 4}, lookup::kX.data()).ToGpu(),
                                  Tensor::Borrow({2}, lookup::kIds.data()).ToGpu()})[0];
  EXPECT_TRUE(std::ranges::equal(zoo::Floats(sum), lookup::kSum));
}

// A call that left a context behind would, with another device chosen, have made it on device 0.
TEST_F(Gpu, AThreadWithoutAContextIsLeftWithoutOne) {
  decltype(cuCtxGetCurrent)* get_context = nullptr;
  ASSERT_EQ(
      cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", reinterpret_cast<void**>(&get_context),
                                       12000, cudaEnableDefault),
      cudaSuccess);
  std::jthread([&] {
    EXPECT_GT(skiff::GpuCount(), 0);
    {
      Session session(Model::Load(lookup::kFolder, {.device = Device::kCuda}),
                      {.outputs_on_gpu = true});
      for (int run = 0; run < 3; ++run) {
        const Tensor sum = session
                               .Run({Tensor::Borrow({2, 4}, lookup::kX.data()).ToGpu(),
                                     Tensor::Borrow({2}, lookup::kIds.data())})[0]
                               .ToHost();
        EXPECT_TRUE(std::ranges::equal(zoo::Floats(sum), lookup::kSum));
      }
      skiff::WaitForStream(session.stream());
    }
    skiff::WaitForStream(nullptr);
    CUcontext context = nullptr;
    EXPECT_EQ(get_context(&context), CUDA_SUCCESS);
    EXPECT_EQ(context, nullptr);
  }).join();
}

TEST_F(Gpu, ADeviceThatIsNotThereIsNamed) {
  EXPECT_ERROR(Model::Load(lookup::kFolder, {.device = Device::kCuda, .gpu = 99}), "no GPU 99");
}

// Runs the lookup model with the caller's own gather, which copies rows.
void ExpectLookupWith(const skiff::CustomOp& gather) {
  skiff::Options options = {.device = Device::kCuda};
  options.custom_ops = {std::make_shared<skiff::CustomOp>(gather)};
  Session session(Model::Load(lookup::kFolder, options));
  for (int run = 0; run < 3; ++run) {
    const auto& results = session.Run(
        {Tensor::Borrow({2, 4}, lookup::kX.data()), Tensor::Borrow({2}, lookup::kIds.data())});
    zoo::ExpectClose(lookup::kSum, zoo::Floats(results[0]));
  }
}

TEST_F(Gpu, RunsACustomOperatorOnItsStreamOrElseOnTheHost) {
  skiff::CustomOp gather = {"gather", {"X", "Index", "Axis"}};
  gather.shapes = [](const skiff::CustomCall& call) {
    return std::vector<std::vector<int64_t>>{{call.inputs[1].size(), 1}};
  };
  gather.cpu = [](skiff::CustomCall& call) {
    for (int64_t i = 0; i < call.outputs[0].size(); ++i)
      call.outputs[0].data<float>()[i] =
          call.inputs[0].data<float>()[call.inputs[1].data<int64_t>()[i]];
  };
  ExpectLookupWith(gather);

  gather.cpu = [](skiff::CustomCall&) { ADD_FAILURE() << "it ran on the host"; };
  gather.cuda = [](skiff::CustomCall& call) {
    ASSERT_TRUE(call.inputs[0].on_gpu() && call.inputs[1].on_gpu() && call.outputs[0].on_gpu());
    auto* stream = static_cast<cudaStream_t>(call.stream);
    ASSERT_NE(stream, nullptr);
    const Tensor ids = call.inputs[1].ToHost();
    // The copies are still to come when the function returns.
    const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    EXPECT_EQ(cudaMemsetAsync(call.outputs[0].raw(), 0, call.outputs[0].bytes(), stream),
              cudaSuccess);
    EXPECT_EQ(cudaLaunchHostFunc(stream, pause, nullptr), cudaSuccess);
    for (int64_t i = 0; i < ids.size(); ++i) {
      EXPECT_EQ(cudaMemcpyAsync(call.outputs[0].data<float>() + i,
                                call.inputs[0].data<float>() + ids.data<int64_t>()[i],
                                sizeof(float), cudaMemcpyDeviceToDevice, stream),
                cudaSuccess);
    }
  };
  ExpectLookupWith(gather);
}

TEST_F(Gpu, RunsAfterTheWorkOnAnExternalStream) {
  paddle_infer::Config config(lookup::kFolder);
  config.EnableUseGpu(100, 0);
  Predictor predictor(config);
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const Tensor source = Tensor::Borrow({2, 4}, lookup::kX.data()).ToGpu();
  Tensor x = Tensor::Borrow({2, 4}, lookup::kSum.data()).ToGpu();
  predictor.GetInputHandle("x")->ShareExternalData(x.data<float>(), {2, 4}, PlaceType::kGPU);
  predictor.GetInputHandle("ids")->ShareExternalData(lookup::kIds.data(), {2}, PlaceType::kCPU);
  predictor.Run();
  const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  EXPECT_EQ(cudaLaunchHostFunc(stream, pause, nullptr), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(x.raw(), source.raw(), x.bytes(), cudaMemcpyDeviceToDevice, stream),
            cudaSuccess);
  using paddle_infer::experimental::InternalUtils;
  InternalUtils::RunWithExternalStream(&predictor, stream);
  std::vector<float> sum(8);
  InternalUtils::CopyToCpuWithIoStream(predictor.GetOutputHandle("sum").get(), sum.data(), stream);
  EXPECT_EQ(sum, lookup::kSum);
  cudaStreamDestroy(stream);
}

}  // namespace
