// InfRT's predictor and programs that are built by hand, on the CPU and on a GPU.
#include <cmath>
#include <filesystem>
#include <random>

#include "paddle/fluid/operators/tensorrt/tensorrt_engine_op.h"
#include "paddle/infrt/api/infrt_api.h"
#include "paddle/infrt/backends/host/phi_allocator.h"
#include "zoo.h"

namespace {

namespace framework = paddle::framework;
namespace platform = paddle::platform;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

void ExpectPaddlesAnswers(const std::string& model, const std::string& stem, bool tensorrt) {
  infrt::InfRtConfig config;
  config.set_model_dir(zoo::PathOf(model + "/" + stem + ".pdmodel"));
  config.set_param_dir(zoo::PathOf(model + "/" + stem + ".pdiparams"));
  if (tensorrt) config.enable_tensorrt();
  const auto predictor = infrt::CreateInfRtPredictor(config);
  EXPECT_ERROR(predictor->Run(), "is not set");
  EXPECT_ERROR(predictor->GetInput(1), "no input 1");
  phi::DenseTensor* input = predictor->GetInput(0);
  const phi::DenseTensor* output = predictor->GetOutput(0);
  for (const char* request : {"cases/0", "cases/1", "cases/0"}) {
    const zoo::Case test(model, request);
    infrt::backends::CpuPhiAllocator allocator;
    input->Resize(phi::make_ddim(test.input.shape()));
    test.input.CopyTo(input->AllocateFrom(&allocator, phi::DataType::FLOAT32));
    predictor->Run();
    EXPECT_EQ(phi::vectorize(output->dims()), test.expected.shape());
    zoo::ExpectClose(zoo::Floats(test.expected), zoo::Floats(output->native()));
  }
}

TEST(InfRt, GivesPaddlesAnswersOnTheCpu) {
  SKIFF_NEEDS("zoo");
  ExpectPaddlesAnswers("linear", "linear", false);
}

TEST(InfRt, GivesPaddlesAnswersOnTheGpu) {
  SKIFF_NEEDS("zoo");
  SKIFF_NEEDS("cuda");
  ExpectPaddlesAnswers("resnet50-logits", "model", true);
}

Floats Multiply(const Floats& a, const Floats& b, size_t depth) {
  const size_t columns = b.size() / depth;
  Floats product(a.size() / depth * columns);
  for (size_t i = 0; i < product.size(); ++i) {
    double sum = 0;
    for (size_t k = 0; k < depth; ++k)
      sum += double{a[i / columns * depth + k]} * b[k * columns + i % columns];
    product[i] = static_cast<float>(sum);
  }
  return product;
}

// z = x w0 w1, in an engine of the program's first block. The parameter says whether on a GPU.
class HandBuilt : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) {
      SKIFF_NEEDS("cuda");
      place_ = platform::CUDAPlace();
    }
    framework::BlockDesc* inner = program_.AppendBlock(program_.Block(0));
    Append(*inner, "fc", {{"X", {"x"}}, {"Y", {"w0"}}}, {{"Out", {"y"}}});
    Append(*inner, "mul", {{"X", {"y"}}, {"Y", {"w1"}}}, {{"Out", {"z"}}});
    engine_ = Append(*program_.MutableBlock(0), "tensorrt_engine", {{"Xs", {"x", "w0"}}},
                     {{"Ys", {"z"}}});
    engine_->SetBlockAttr("sub_block", inner);
    engine_->SetAttr("parameters", Names{"w0"});
    engine_->SetAttr("max_batch_size", 2);
    w0_ = Randomize("w0", {28, 6});
    w1_ = Randomize("w1", {6, 9});
  }

  static framework::OpDesc* Append(framework::BlockDesc& block, const std::string& type,
                                   const framework::VariableNameMap& inputs,
                                   const framework::VariableNameMap& outputs) {
    framework::OpDesc* op = block.AppendOp();
    op->SetType(type);
    for (const auto& [slot, names] : inputs) op->SetInput(slot, names);
    for (const auto& [slot, names] : outputs) op->SetOutput(slot, names);
    return op;
  }

  Floats Randomize(const std::string& name, const framework::DDim& dims) {
    Floats values(product(dims));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    auto* tensor = scope_.Var(name)->GetMutable<framework::LoDTensor>();
    framework::TensorFromVector(values, platform::DeviceContext(place_), tensor);
    tensor->Resize(dims);
    return values;
  }

  Floats Fetch(const std::string& name) {
    const auto& tensor = scope_.FindVar(name)->Get<framework::LoDTensor>();
    EXPECT_EQ(platform::is_gpu_place(tensor.place()), GetParam());
    Floats values;
    framework::TensorToVector(tensor, platform::DeviceContext(place_), &values);
    return values;
  }

  std::mt19937 random_{1};
  platform::Place place_;
  framework::ProgramDesc program_;
  framework::Scope scope_;
  framework::OpDesc* engine_ = nullptr;
  Floats w0_;
  Floats w1_;
};

TEST_P(HandBuilt, EngineRunsItsSubBlockAtAnyBatch) {
  const auto op = framework::OpRegistry::CreateOp(*engine_);
  EXPECT_ERROR(op->Run(scope_, place_), "no tensor 'x'");
  for (const int64_t batch : {2, 40, 1}) {
    const Floats x = Randomize("x", {batch, 28});
    op->Run(scope_, place_);
    zoo::ExpectClose(Multiply(Multiply(x, w0_, 28), w1_, 6), Fetch("z"));
  }
}

TEST_P(HandBuilt, EngineWithInt8IsCalibratedByItsFirstOperator) {
  const auto folder = std::filesystem::path(testing::TempDir()) /
                      ("skiff-" + std::to_string(std::random_device()()));
  engine_->SetAttr("enable_int8", true);
  engine_->SetAttr("use_calib_mode", true);
  engine_->SetAttr("model_opt_cache_dir", folder.string());
  const Floats expected = Multiply(Multiply(Randomize("x", {40, 28}), w0_, 28), w1_, 6);
  const auto error_of_a_new_operator = [&] {
    framework::OpRegistry::CreateOp(*engine_)->Run(scope_, place_);
    const Floats z = Fetch("z");
    double difference = 0, size = 0;
    for (size_t i = 0; i < z.size(); ++i) {
      difference += std::pow(z[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    return std::sqrt(difference / size);
  };
  EXPECT_LT(error_of_a_new_operator(), 1e-5);
  const double error = error_of_a_new_operator();
  EXPECT_GT(error, 2e-3) << "half would be closer";
  EXPECT_LT(error, 0.05);
  EXPECT_EQ(std::filesystem::remove_all(folder), 2);
}

TEST_P(HandBuilt, OneOperatorSeesItsOperandsChange) {
  const auto op = framework::OpRegistry::CreateOp(*program_.MutableBlock(1)->Op(1));
  for (int run = 0; run < 2; ++run) {
    const Floats y = Randomize("y", {3, 6});
    const Floats w1 = Randomize("w1", {6, 9});
    op->Run(scope_, place_);
    zoo::ExpectClose(Multiply(y, w1, 6), Fetch("z"));
  }
}

TEST_P(HandBuilt, SavedProgramWithAnEngineRuns) {
  const Floats x = Randomize("x", {5, 28});
  framework::BlockDesc& block = *program_.MutableBlock(0);
  std::vector<skiff::Tensor> inputs;
  for (const std::string& name : Names{"x", "w0", "w1"}) {
    Append(block, "feed", {}, {{"Out", {name}}})->SetAttr("col", static_cast<int>(inputs.size()));
    inputs.push_back(scope_.FindVar(name)->Get<framework::LoDTensor>().native());
    block.Var(name)->SetShape(inputs.back().shape());
  }
  Append(block, "fetch", {{"X", {"z"}}}, {})->SetAttr("col", 0);
  skiff::Session session(skiff::Model::FromMemory(
      program_.Proto()->SerializeAsString(), "",
      {.device = GetParam() ? skiff::Device::kCuda : skiff::Device::kCpu}));
  zoo::ExpectClose(Multiply(Multiply(x, w0_, 28), w1_, 6), zoo::Floats(session.Run(inputs)[0]));
}

INSTANTIATE_TEST_SUITE_P(On, HandBuilt, testing::Bool(),
                         [](const auto& test) { return test.param ? "Gpu" : "Cpu"; });

TEST(NoGpu, AskingForOneSaysWhatIsMissing) {
  if (skiff::GpuCount() > 0) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT([] { skiff::Model::Load(lookup::kFolder, {.device = skiff::Device::kCuda}); },
              testing::ThrowsMessage<skiff::Error>(
                  testing::ContainsRegex("NVIDIA driver|no CUDA back end|looking for a GPU")));
}

}  // namespace
