// scripts/sanitize also runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "paddle_inference_api.h"
#include "skiff/skiff.h"

namespace {

using Floats = std::vector<float>;

constexpr const char* kDigits = SKIFF_SOURCE "/examples/digits/model";
constexpr int kPixels = 64;

// The last is large enough for the workers to share.
std::vector<Floats> Batches() {
  std::mt19937 random(1);
  std::vector<Floats> batches;
  for (size_t images : {1, 2, 1, 3, 1, 2, 1, 1, 5, 1, 24}) {
    for (float& pixel : batches.emplace_back(images * kPixels))
      pixel = std::uniform_real_distribution<float>()(random);
  }
  return batches;
}

Floats Predict(paddle_infer::Predictor& predictor, const Floats& pixels) {
  const int images = static_cast<int>(pixels.size()) / kPixels;
  const auto input = predictor.GetInputHandle(predictor.GetInputNames()[0]);
  input->Reshape({images, 1, 8, 8});
  input->CopyFromCpu(pixels.data());
  predictor.Run();
  Floats scores(size_t{10} * images);
  predictor.GetOutputHandle(predictor.GetOutputNames()[0])->CopyToCpu(scores.data());
  return scores;
}

Floats Predict(skiff::Session& session, const Floats& pixels) {
  const skiff::Tensor& scores = session.Run(
      {skiff::Tensor::Borrow({std::ssize(pixels) / kPixels, 1, 8, 8}, pixels.data())})[0];
  return {scores.data<float>(), scores.data<float>() + scores.size()};
}

TEST(Threads, SixteenClonesGiveTheSerialResults) {
  paddle_infer::Config config(kDigits);
  config.SetCpuMathLibraryNumThreads(2);
  paddle_infer::Predictor original(config);
  const std::vector<Floats> batches = Batches();
  std::vector<Floats> serial;
  serial.reserve(batches.size());
  for (const Floats& batch : batches) serial.push_back(Predict(original, batch));

  std::atomic<int> right = 0;
  std::vector<std::jthread> threads(16);
  for (size_t id = 0; id < threads.size(); ++id) {
    threads[id] = std::jthread([&, id] {
      const std::unique_ptr<paddle_infer::Predictor> clone = original.Clone();
      for (size_t call = 0; call < 1000; ++call) {
        const size_t batch = (id + call) % batches.size();
        right += Predict(*clone, batches[batch]) == serial[batch] ? 1 : 0;
        if (call % 100 == id) clone->TryShrinkMemory();
      }
    });
  }
  threads.clear();
  EXPECT_EQ(right, 16 * 1000);
}

TEST(Threads, ResultsMayBeFreedElsewhereUnderAMemoryLimit) {
  skiff::Session session(skiff::Model::Load(kDigits), {.memory_limit = 1 << 20});
  const Floats pixels = Batches().back();
  const Floats expected = Predict(session, pixels);
  std::vector<std::jthread> threads(50);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&expected, scores = session.Run({skiff::Tensor::Borrow(
                                          {24, 1, 8, 8}, pixels.data())})[0]] {
      EXPECT_EQ(Floats(scores.data<float>(), scores.data<float>() + scores.size()), expected);
    });
  }
}

TEST(FloatMode, OfTheCallerIsKeptAndChangesNoResult) {
  const skiff::Model model = skiff::Model::Load(kDigits);
  const Floats pixels = Batches().back();
  skiff::Session plain(model);
  const Floats expected = Predict(plain, pixels);

  std::fesetround(FE_UPWARD);
  skiff::Session session(model);
  EXPECT_EQ(Predict(session, pixels), expected);
  skiff::Session hurried(model, {.time_limit = 1e-5});
  EXPECT_THROW(Predict(hurried, Floats(size_t{10'000} * kPixels)), skiff::Error);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  const volatile float one = 1;
  const volatile float tiny = 1e-38F;
  EXPECT_GT(one + tiny / 16, 1);  // Rounded up, and not flushed to zero.
  std::fesetround(FE_TONEAREST);
}

}  // namespace
