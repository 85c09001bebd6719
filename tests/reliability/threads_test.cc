// scripts/sanitize also runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <functional>
#include <memory>
#include <random>
#include <semaphore>
#include <string>
#include <thread>
#include <utility>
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

// A thread that does what it is told, while the caller waits.
class Helper {
 public:
  ~Helper() { Do({}); }

  // Returns the message of the error, if there is one.
  std::string Do(std::function<void()> job) {
    job_ = std::move(job);
    start_.release();
    done_.acquire();
    return std::exchange(error_, {});
  }

 private:
  void Serve() {
    for (bool goes_on = true; goes_on; done_.release()) {
      start_.acquire();
      goes_on = job_ != nullptr;
      try {
        if (goes_on) job_();
      } catch (const skiff::Error& error) {
        error_ = error.what();
      }
    }
  }

  std::function<void()> job_;
  std::string error_;
  std::binary_semaphore start_{0};
  std::binary_semaphore done_{0};
  std::jthread thread_{[this] { Serve(); }};
};

class SharedPredictor : public testing::Test {
 protected:
  using Step = std::function<void()>;

  SharedPredictor() {
    for (const Floats& batch : batches) serial.push_back(Predict(predictor, batch));
  }

  Step Reshape(size_t k) {
    return [this, k] { input->Reshape({static_cast<int>(batches[k].size()) / kPixels, 1, 8, 8}); };
  }
  Step Copy(size_t k) {
    return [this, k] { input->CopyFromCpu(batches[k].data()); };
  }
  Step Infer() {
    return [this] { predictor.Run(); };
  }
  Step Read(size_t k) {
    return [this, k] {
      Floats scores(serial[k].size());
      output->CopyToCpu(scores.data());
      EXPECT_EQ(scores, serial[k]);
    };
  }
  static void Succeed(Helper& helper, const std::vector<Step>& steps) {
    for (const Step& step : steps) EXPECT_EQ(helper.Do(step), "");
  }
  static bool Loses(Helper& helper, const Step& step) {
    return helper.Do(step).starts_with("another thread has replaced");
  }

  paddle_infer::Predictor predictor{paddle_infer::Config(kDigits)};
  std::unique_ptr<paddle_infer::Tensor> input =
      predictor.GetInputHandle(predictor.GetInputNames()[0]);
  std::unique_ptr<paddle_infer::Tensor> output =
      predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
  std::vector<Floats> batches = Batches();
  std::vector<Floats> serial;
  Helper a;
  Helper b;
};

TEST_F(SharedPredictor, MayBeHandedFromAnyThreadToAnyOther) {
  std::array<Helper, 3> helpers;
  std::mt19937 random(1);
  for (int request = 0; request < 300; ++request) {
    const size_t k = random() % batches.size();
    for (const Step& step : {Reshape(k), Copy(k), Infer(), Read(k), Read(k)})
      Succeed(helpers.at(random() % helpers.size()), {step});
  }
}

TEST_F(SharedPredictor, RefusesAThreadWhoseShapeWasReplaced) {
  Succeed(a, {Reshape(0)});
  Succeed(b, {Reshape(0), Copy(2), Infer(), Read(2), Reshape(1)});
  EXPECT_TRUE(Loses(a, Copy(0)));
  Succeed(b, {Copy(1), Infer(), Read(1)});
}

TEST_F(SharedPredictor, RefusesAThreadWhoseInputWasReplaced) {
  Succeed(a, {Reshape(0), Copy(0)});
  Succeed(b, {Reshape(2), Copy(2), Infer()});
  EXPECT_TRUE(Loses(a, Infer()));
  EXPECT_TRUE(Loses(a, Infer()));
  Succeed(b, {Read(2)});
  Succeed(a, {Reshape(0), Copy(0), Infer(), Read(0)});
}

TEST_F(SharedPredictor, RefusesAThreadWhoseResultWasReplaced) {
  Helper executor;
  Succeed(a, {Reshape(0), Copy(0)});
  Succeed(executor, {Infer()});
  Succeed(b, {Reshape(2), Copy(2)});
  Succeed(executor, {Infer()});
  EXPECT_TRUE(Loses(a, Read(0)));
  Succeed(b, {Read(2)});
}

TEST_F(SharedPredictor, NeverLendsTwoThreadsTheSameMemory) {
  constexpr auto kCpu = paddle_infer::PlaceType::kCPU;
  float* first = nullptr;
  float* second = nullptr;
  const float* scores = nullptr;
  Succeed(a, {Reshape(0), [&] { first = input->mutable_data<float>(kCpu); }});
  Succeed(b, {Reshape(2), [&] { second = input->mutable_data<float>(kCpu); }});
  std::ranges::copy(batches[2], second);
  std::ranges::copy(batches[0], first);
  Succeed(b, {Infer(), [&] { scores = output->data<float>(nullptr, nullptr); }});
  Succeed(a, {Reshape(0), Copy(0), Infer(), Read(0)});
  EXPECT_EQ(Floats(scores, scores + serial[2].size()), serial[2]);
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
