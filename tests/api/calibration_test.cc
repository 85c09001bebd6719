// TensorRT's calibration flow in Paddle's API. The CPU stands in for the GPU.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#include "lookup.h"
#include "needs.h"
#include "paddle_inference_api.h"
#include "skiff/quantize.h"

namespace {

namespace fs = std::filesystem;
using paddle_infer::Config;
using paddle_infer::PrecisionType;
using paddle_infer::Predictor;
using Floats = std::vector<float>;

std::string Contents(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

void Overwrite(const fs::path& file, const std::string& bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

bool IsInt8(const Predictor& predictor) {
  return predictor.native_model().operators().contains("quantize_linear");
}

class Calibrating : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = fs::path(testing::TempDir()) / ("skiff-" + std::to_string(std::random_device()()));
    fs::copy(SKIFF_TEST_MODELS "/../../examples/digits/model", folder_);
    config_.SetModel(folder_.string());
    config_.EnableTensorRtEngine(1 << 20, 1, 3, PrecisionType::kInt8, false, true);
    std::mt19937 random(1);
    for (float& pixel : images_) pixel = std::uniform_real_distribution<float>(0, 1)(random);
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::unique_ptr<Predictor> Make() const {
    return std::make_unique<Predictor>(
        config_, [](skiff::Options& options) { options.device = skiff::Device::kCpu; });
  }

  Floats Scores(Predictor& predictor) const {
    const auto input = predictor.GetInputHandle("image");
    input->Reshape({kBatch, 1, 8, 8});
    input->CopyFromCpu(images_.data());
    predictor.Run();
    Floats scores(size_t{kBatch} * 10);
    predictor.GetOutputHandle(predictor.GetOutputNames()[0])->CopyToCpu(scores.data());
    return scores;
  }

  std::vector<fs::path> Tables(const char* name = "_opt_cache") const {
    std::error_code ignored;
    return {fs::directory_iterator(folder_ / name, ignored), {}};
  }

  static constexpr int kBatch = 32;
  fs::path folder_;
  Config config_;
  Floats images_ = Floats(size_t{kBatch} * 64);
};

TEST_F(Calibrating, ALateRequestJoinsTheEarlierOnes) {
  const auto table = [&](const char* name, bool finishes_early) {
    {
      auto calibration = skiff::Calibration::Load(folder_, {}, folder_ / name, {});
      calibration.Observe({skiff::Tensor::Borrow({kBatch, 1, 8, 8}, images_.data())});
      if (finishes_early) calibration.Finish();
      calibration.Observe({skiff::Tensor::Borrow({1, 1, 8, 8}, images_.data())});
    }
    return Contents(Tables(name).at(0));
  };
  EXPECT_TRUE(table("twice", true) == table("once", false));
}

TEST_F(Calibrating, RunsInFloatsAndTheNextPredictorIsInt8) {
  Predictor plain{Config(folder_.string())};
  const Floats expected = Scores(plain);
  Make();
  EXPECT_TRUE(Tables().empty()) << "nothing has run";

  auto first = Make();
  auto clone = first->Clone();
  EXPECT_FALSE(IsInt8(*first));
  EXPECT_EQ(Scores(*clone), expected);
  first.reset();
  EXPECT_TRUE(Tables().empty()) << "the clone may still collect";
  clone.reset();
  ASSERT_EQ(Tables().size(), 1);

  const auto second = Make();
  EXPECT_TRUE(IsInt8(*second));
  const Floats actual = Scores(*second);
  double difference = 0, size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  EXPECT_GT(difference, 0);
  EXPECT_LE(std::sqrt(difference / size), skiff::QuantizeOptions().max_error);
}

TEST_F(Calibrating, WarmingUpWritesNoTable) {
  for (const float pixel : {0.0F, 1.0F}) {
    images_.assign(images_.size(), pixel);
    Scores(*Make());
  }
  EXPECT_TRUE(Tables().empty());
}

TEST_F(Calibrating, ADamagedTableIsIgnoredAndReplaced) {
  Scores(*Make());
  const fs::path table = Tables().at(0);
  const std::string sound = Contents(table);
  for (const size_t at : {size_t{0}, size_t{8}, size_t{16}, size_t{24}, size_t{32}, size_t{39},
                          sound.size() / 2, sound.size() - 1}) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, sound.substr(0, at)}) {
      Overwrite(table, damaged);
      EXPECT_FALSE(IsInt8(*Make())) << "at byte " << at;
    }
  }
  Scores(*Make());
  EXPECT_EQ(Contents(table), sound);
}

TEST_F(Calibrating, TheTableOfOtherWeightsIsIgnored) {
  Scores(*Make());
  const fs::path old_table = Tables().at(0);
  std::string weights = Contents(folder_ / "digits.pdiparams");
  weights[weights.size() - 4] ^= 1;
  Overwrite(folder_ / "digits.pdiparams", weights);
  EXPECT_FALSE(IsInt8(*Make()));
  Scores(*Make());
  ASSERT_EQ(Tables().size(), 2);
  for (const fs::path& table : Tables()) Overwrite(table, Contents(old_table));
  EXPECT_FALSE(IsInt8(*Make()));
}

TEST_F(Calibrating, AModelFromMemoryKeepsItsTableWhereItIsTold) {
  const std::string program = Contents(folder_ / "digits.json");
  const std::string weights = Contents(folder_ / "digits.pdiparams");
  config_.SetModelBuffer(program.data(), program.size(), weights.data(), weights.size());
  const fs::path working_folder = fs::current_path();
  fs::current_path(folder_);
  config_.SetOptimCacheDir("tables");
  auto first = Make();
  fs::current_path(working_folder);
  Scores(*first);
  first.reset();
  EXPECT_EQ(Tables("tables").size(), 1);
  config_.SetOptimCacheDir((folder_ / "tables").string());
  EXPECT_TRUE(IsInt8(*Make()));
}

TEST_F(Calibrating, NothingIsCollectedUnlessATableIsWantedAndCanBeKept) {
  config_.SetOptimCacheDir((folder_ / "digits.json/tables").string());
  EXPECT_EQ(Make()->native_model().options().precision, skiff::Precision::kHalf);
  config_.SetOptimCacheDir("");
  config_.EnableTensorRtEngine(1 << 20, 1, 3, PrecisionType::kInt8, false, false);
  Scores(*Make());
  config_.EnableTensorRtEngine(1 << 20, 1, 3, PrecisionType::kHalf, false, true);
  Scores(*Make());
  EXPECT_TRUE(Tables().empty());
}

TEST_F(Calibrating, AQuantisedModelRunsInInt8AsItIs) {
  SKIFF_NEEDS("int8");
  const skiff::Sample sample = {skiff::Tensor::Borrow({kBatch, 1, 8, 8}, images_.data())};
  skiff::Quantize(folder_, folder_ / "int8", {sample}, {.max_error = 1});
  config_.SetModel((folder_ / "int8").string());
  const Floats scores = Scores(*Make());
  EXPECT_TRUE(Tables("int8/_opt_cache").empty());

  Config config((folder_ / "int8").string());
  config.EnableMkldnnInt8();
  Predictor predictor(config);
  EXPECT_THAT(Scores(predictor), testing::Pointwise(testing::FloatNear(1e-2F), scores));
  EXPECT_THAT(
      predictor.native_model().steps(),
      testing::Contains(testing::Field(&skiff::StepInfo::kernel, testing::HasSubstr("int8"))));
}

}  // namespace
