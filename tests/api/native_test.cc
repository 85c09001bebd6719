#include <filesystem>
#include <thread>

#include "lookup.h"
#include "skiff/skiff.h"

namespace skiff {
namespace {

using namespace lookup;
using testing::ElementsAre;

std::vector<Tensor> Request() {
  return {Tensor::Borrow({2, 4}, kX.data()), Tensor::Borrow({2}, kIds.data())};
}

template <typename T>
std::vector<T> Values(const Tensor& tensor) {
  return {tensor.data<T>(), tensor.data<T>() + tensor.size()};
}

void ExpectAnswer(Session& session) {
  const std::vector<Tensor>& outputs = session.Run(Request());
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_THAT(outputs[0].shape(), ElementsAre(2, 4));
  EXPECT_EQ(Values<float>(outputs[0]), kSum);
  EXPECT_EQ(Values<int64_t>(outputs[1]), kNext);
}

void ExpectAnswer(const Model& model) {
  Session session(model);
  ExpectAnswer(session);
}

TEST(NativeApi, LoadsFromFoldersFilesAndMemory) {
  ExpectAnswer(Model::Load(kFolder));
  ExpectAnswer(Model::Load(kSeparateFolder));
  ExpectAnswer(Model::Load(kProgram));
  ExpectAnswer(Model::Load(kProgram, kWeights));
  ExpectAnswer(Model::FromMemory(Contents(kProgram), Contents(kWeights)));
}

TEST(NativeApi, DescribesTheModel) {
  const Model model = Model::Load(kFolder);
  ASSERT_EQ(model.inputs().size(), 2);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_THAT(model.inputs()[0].shape, ElementsAre(-1, 4));
  EXPECT_EQ(model.inputs()[1].dtype, DType::kInt64);
  EXPECT_EQ(model.outputs().at(1).name, "next");
  EXPECT_EQ(model.operators().at("gather"), 1);
  EXPECT_FALSE(model.steps().empty());
}

TEST(NativeApi, HonoursOptions) {
  ExpectAnswer(Model::Load(kFolder, {.optimize = false}));
  ExpectAnswer(Model::Load(kFolder, {.device = Device::kReference}));
  EXPECT_EQ(Model::Load(kFolder, {.threads = 1}).options().threads, 1);
  EXPECT_EQ(Model::Load(kFolder, {.threads = 100000}).options().threads, AvailableThreads());
  EXPECT_ERROR(Model::Load(kFolder, {.threads = -1}), "threads");
  EXPECT_ERROR(Model::Load(kFolder, {.device = Device::kNpu}), "NPU");
}

TEST(NativeApi, NeedsNoFilesAfterLoading) {
  const std::filesystem::path copy = testing::TempDir() + "模型 " + std::to_string(getpid());
  std::filesystem::copy(kFolder, copy);
  const Model model = Model::Load(copy);
  std::filesystem::resize_file(copy / "model.pdiparams", 0);
  std::filesystem::remove_all(copy);
  ExpectAnswer(model);
}

TEST(NativeApi, NamesBadInputsAndRecovers) {
  Session session(Model::Load(kFolder));
  const Tensor x = Request()[0];
  const Tensor ids = Request()[1];
  const std::vector<int64_t> outside = {0, 5};
  EXPECT_ERROR(session.Run({x}), "takes 2 inputs");
  EXPECT_ERROR(session.Run({x, Tensor()}), "'ids' is not set");
  EXPECT_ERROR(session.Run({x, x}), "'ids' is float32, but the model takes int64");
  EXPECT_ERROR(session.Run({x.Reshaped({8}), ids}), "'x' has the shape [8]");
  EXPECT_ERROR(session.Run({Tensor::Borrow({2, 3}, kX.data()), ids}), "'x' is [2, 3]");
  EXPECT_ERROR(session.Run({x, Tensor::Borrow({2}, outside.data())}), "index");
  ExpectAnswer(session);
}

TEST(NativeApi, KeptResultsOutliveLaterRunsAndTheSession) {
  Tensor kept;
  {
    Session session(Model::Load(kFolder));
    kept = session.Run(Request())[0];
    const std::vector<Tensor>& later = session.Run({kept, Request()[1]});
    session.ReleaseMemory();
    EXPECT_THAT(Values<float>(later[0]), ElementsAre(60.5, 62.5, 64.5, 66.5, 19, 20, 21, 22));
    ExpectAnswer(session);
  }
  EXPECT_EQ(Values<float>(kept), kSum);
}

TEST(NativeApi, SessionsOfOneModelRunAtOnce) {
  const Model model = Model::Load(kFolder);
  std::vector<std::jthread> threads;
  threads.reserve(5);
  for (int64_t id = 0; id < 5; ++id) {
    threads.emplace_back([&model, id] {
      Session session(model);
      const std::vector<Tensor> inputs = {Tensor::Borrow({1, 4}, kX.data()),
                                          Tensor::Borrow({1}, &id)};
      for (int i = 0; i < 200; ++i) {
        ASSERT_EQ(session.Run(inputs)[0].data<float>()[3], 10 * id + 3.5);
      }
    });
  }
}

TEST(NativeApi, ListsItsFilesInTheOrderOfACombinedOne) {
  EXPECT_THAT(Model::Load(kFolder).files(), ElementsAre(kProgram, kWeights));
  const std::vector<std::filesystem::path> files = Model::Load(kSeparateFolder).files();
  ASSERT_EQ(files.size(), 3);
  EXPECT_EQ(Contents(files[1]) + Contents(files[2]), Contents(kWeights));
}

TEST(NativeApi, ProfilesEveryStep) {
  Session session(Model::Load(kFolder));
  const std::vector<StepProfile> profile = session.Profile(Request());
  const std::vector<StepInfo> steps = session.model().steps();
  ASSERT_EQ(profile.size(), steps.size());
  for (size_t i = 0; i < steps.size(); ++i) EXPECT_EQ(profile[i].step.kernel, steps[i].kernel);
}

TEST(NativeApi, TensorsShareUntilCloned) {
  Tensor tensor(DType::kInt32, {2, 1});
  tensor.data<int32_t>()[0] = tensor.data<int32_t>()[1] = 1;
  const Tensor view = tensor.Reshaped({2});
  const Tensor clone = tensor.Clone();
  tensor.data<int32_t>()[1] = 2;
  EXPECT_THAT(Values<int32_t>(view), ElementsAre(1, 2));
  EXPECT_THAT(Values<int32_t>(clone), ElementsAre(1, 1));
  EXPECT_ERROR(tensor.data<float>(), "holds int32");
  EXPECT_ERROR(tensor.Reshaped({3}), "cannot reshape");
  EXPECT_ERROR(Tensor(DType::kInt8, {-1}), "negative");
}

}  // namespace
}  // namespace skiff
