#include <filesystem>

#include "lite/api/cxx_api.h"
#include "lookup.h"
#include "needs.h"
#include "skiff/model.h"

namespace paddle::lite_api {
namespace {

namespace fs = std::filesystem;
using namespace lookup;
using testing::ElementsAre;

void ExpectAnswer(PaddlePredictor& predictor) {
  const std::unique_ptr<const Tensor> sum = predictor.GetOutput(0);
  predictor.GetInput(0)->Resize({2, 4});
  std::ranges::copy(kX, predictor.GetInput(0)->mutable_data<float>());
  predictor.GetInputByName("ids")->Resize({2});
  predictor.GetInputByName("ids")->CopyFromCpu(kIds.data());
  predictor.Run();
  EXPECT_THAT(sum->shape(), ElementsAre(2, 4));
  EXPECT_EQ(std::vector(sum->data<float>(), sum->data<float>() + 8), kSum);
  std::vector<int64_t> next(2);
  predictor.GetTensor("next")->CopyToCpu(next.data());
  EXPECT_EQ(next, kNext);
}

std::shared_ptr<PaddlePredictor> FromFolder(const std::string& folder,
                                            const std::vector<Place>& places = {}) {
  CxxConfig config;
  config.set_model_dir(folder);
  config.set_valid_places(places);
  return CreatePaddlePredictor<CxxConfig>(config);
}

TEST(LiteApi, LoadsThroughBothConfigs) {
  MobileConfig mobile;
  mobile.set_model_from_file(kProgram);
  mobile.set_threads(2);
  ExpectAnswer(*CreatePaddlePredictor(mobile)->Clone());

  CxxConfig cxx;
  cxx.set_model_file(kProgram);
  cxx.set_param_file(kWeights);
  ExpectAnswer(*CreatePaddlePredictor(cxx));
}

TEST(LiteApi, NeedsAListedDeviceToBePresent) {
  ExpectAnswer(*FromFolder(kFolder, {TARGET(kMetal), {TARGET(kARM), PRECISION(kFloat)}}));
  EXPECT_ERROR(FromFolder(kFolder, {TARGET(kMetal)}), "metal/float/NCHW");
}

TEST(LiteApi, GivesHostMemoryOnAGpu) {
  SKIFF_NEEDS("cuda");
  const auto predictor = FromFolder(kFolder, {TARGET(kCUDA), TARGET(kX86)});
  EXPECT_EQ(predictor->native_model().steps().front().device, "cuda");
  ExpectAnswer(*predictor);
}

TEST(LiteApi, PassesOnThePowerMode) {
  lite::DeviceInfo::Global().SetRunMode(LITE_POWER_LOW, 1);
  lite::Predictor predictor;
  predictor.Build(kFolder, "", "", {TARGET(kARM)});
  lite::DeviceInfo::Global().SetRunMode(LITE_POWER_NO_BIND, 1);
  EXPECT_EQ(predictor.native_model().options().cores, skiff::Cores::kLittle);

  MobileConfig config;
  config.set_model_dir(kFolder);
  config.set_power_mode(LITE_POWER_HIGH);
  const auto on_big_cores = CreatePaddlePredictor(config);
  EXPECT_EQ(on_big_cores->native_model().options().cores, skiff::Cores::kBig);
  ExpectAnswer(*on_big_cores);
}

TEST(LiteApi, SharesMemoryAndNamesMistakes) {
  const auto predictor = FromFolder(kFolder);
  const std::unique_ptr<Tensor> ids = predictor->GetInput(1);
  EXPECT_FALSE(ids->IsInitialized());
  ExpectAnswer(*predictor);
  EXPECT_TRUE(ids->IsInitialized());

  std::vector<int64_t> shared = {0, 0};
  EXPECT_ERROR(ids->ShareExternalMemory(shared.data(), 8, TARGET(kHost)), "smaller");
  ids->ShareExternalMemory(shared.data(), 16, TARGET(kHost));
  ids->SetPrecision(PRECISION(kInt64));
  shared[1] = 2;
  predictor->Run();
  EXPECT_EQ(predictor->GetOutput(1)->data<int64_t>()[1], 3);

  EXPECT_ERROR(ids->SetPrecision(PRECISION(kInt32)), "another element type");
  EXPECT_ERROR(ids->Resize({int64_t{1} << 32}), "too large");
  EXPECT_ERROR(predictor->GetInput(2), "no tensor 2");
  EXPECT_ERROR(lite::Predictor().Run(), "call Build");
}

TEST(LiteApi, SavesWhatReloadsAndAFailedSaveLosesNothing) {
  const fs::path scratch = testing::TempDir() + "lite" + std::to_string(getpid());
  const fs::path saved = scratch / "saved";
  fs::create_directories(scratch);
  fs::copy(kSeparateFolder, scratch / "source");
  lite::Predictor predictor;
  predictor.Build(scratch / "source", "", "", {TARGET(kX86)});
  predictor.SaveModel(saved);
  ExpectAnswer(*FromFolder(saved));

  predictor.SaveModel(saved, LiteModelType::kNaiveBuffer);
  MobileConfig mobile;
  mobile.set_model_from_buffer(Contents(scratch / "saved.nb"));
  CreatePaddlePredictor(mobile)->SaveOptimizedModel(scratch / "from_lite");
  ExpectAnswer(*FromFolder(scratch / "from_lite"));
  lite::Predictor again;
  again.Build(saved, "", "", {TARGET(kX86)}, {}, LiteModelType::kNaiveBuffer);
  EXPECT_THAT(again.native_model().files(), ElementsAre(scratch / "saved.nb"));

  fs::remove(scratch / "source/tens");
  EXPECT_ERROR(predictor.SaveModel(saved), "changed since it was loaded");
  EXPECT_EQ(std::distance(fs::directory_iterator(saved), {}), 2);
  ExpectAnswer(*FromFolder(saved));

  const std::string program = Contents(kProgram);
  const std::string weights = Contents(kWeights);
  CxxConfig in_memory;
  in_memory.set_model_buffer(program.data(), program.size(), weights.data(), weights.size());
  CreatePaddlePredictor(in_memory)->SaveOptimizedModel(scratch / "again");
  ExpectAnswer(*FromFolder(scratch / "again"));
  fs::remove_all(scratch);
}

}  // namespace
TEST(LiteConfig, RunsWhateverNnAdapterIsTold) {
  paddle::lite_api::CxxConfig config;
  config.set_model_dir(lookup::kFolder);
  config.set_nnadapter_device_names({"rockchip_npu"});
  config.set_nnadapter_context_properties("A=1");
  config.set_nnadapter_model_cache_dir("missing");
  config.set_nnadapter_dynamic_shape_info({{"x", {{1, 4}, {2, 4}}}});
  config.set_nnadapter_subgraph_partition_config_buffer("gather");
  EXPECT_THAT(config.nnadapter_device_names(), testing::ElementsAre("rockchip_npu"));
  EXPECT_EQ(config.nnadapter_subgraph_partition_config_buffer(), "gather");
  EXPECT_FALSE(config.check_nnadapter_device_name("rockchip_npu"));
  EXPECT_EQ(CreatePaddlePredictor(config)->GetInputNames().size(), 2);
}

}  // namespace paddle::lite_api
