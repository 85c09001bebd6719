// The two ends of a model that the native API can run on its device: SampleRegions and best_class.
#include <algorithm>
#include <cmath>
#include <random>

#include "lookup.h"
#include "needs.h"
#include "skiff/skiff.h"

namespace skiff {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Filter = Sampling::Filter;

template <typename T = float>
std::vector<T> Values(const Tensor& tensor) {
  const Tensor host = tensor.ToHost();
  return {host.data<T>(), host.data<T>() + host.size()};
}

Tensor Noise(int width, int height) {
  Tensor picture(DType::kUInt8, {height, width, 3});
  std::generate_n(picture.data<uint8_t>(), picture.size(), std::mt19937(width));
  return picture;
}

std::vector<float> Sample(std::vector<Region> regions, const Sampling& sampling, int width,
                          int height, bool on_gpu = false) {
  Tensor batch(DType::kFloat32, {std::ssize(regions), 3, height, width});
  if (on_gpu) {
    batch = batch.ToGpu();
    for (Region& region : regions) region.picture = region.picture.ToGpu();
  }
  SampleRegions(regions, sampling, batch);
  return Values(batch);
}

TEST(Regions, NormaliseReorderAndPad) {
  const std::array<uint8_t, 6> pixels = {10, 20, 30, 40, 50, 60};
  const Region region = {Tensor::Borrow({1, 2, 3}, pixels.data()), {1, 0, -1, 0, 1, 0}, 1, 0, 2, 1};
  const Sampling sampling = {
      .channels = {2, 1, 0}, .scale = {1, 2, 3}, .shift = {0, 0, 1}, .padding = {-1, -2, -3}};
  EXPECT_THAT(Sample({region}, sampling, 4, 1),
              ElementsAre(-1, 30, 60, -1, -2, 40, 100, -2, -3, 31, 121, -3));
}

TEST(Regions, EachFilterHasItsWeights) {
  const std::array<uint8_t, 12> pixels = {0, 0, 0, 64, 0, 0, 128, 0, 0, 0, 0, 0};
  const auto at = [&](double x, Filter filter, bool round = false) {
    const Region region = {
        Tensor::Borrow({1, 4, 3}, pixels.data()), {1, 0, x, 0, 1, 0}, 0, 0, 1, 1};
    return Sample({region}, {.filter = filter, .round = round}, 1, 1)[0];
  };
  EXPECT_EQ(at(1.75, Filter::kNearest), 64);
  EXPECT_EQ(at(std::nextafter(2.0, 0.0), Filter::kNearest), 64);
  EXPECT_EQ(at(1.25, Filter::kLinear), 80);
  EXPECT_EQ(at(1.5, Filter::kCubic), 0.59375F * (64 + 128));
  EXPECT_EQ(at(3.5, Filter::kCubic), -0.09375F * 128);
  EXPECT_EQ(at(3.5, Filter::kCubic, true), 0);
  EXPECT_EQ(at(1.01, Filter::kLinear, true), 65);
  EXPECT_EQ(at(-1e9, Filter::kLinear), 0);
}

TEST(Regions, TurnedAndUprightOnesAgree) {
  for (const Filter filter : {Filter::kNearest, Filter::kLinear, Filter::kCubic}) {
    for (const double scale : {0.3, 1.0, 2.7, -0.6}) {
      const Region upright = {Noise(37, 23), {scale, 0, 9.13, 0, scale, 7.21}, 2, 1, 30, 17};
      Region turned = upright;
      turned.to_picture[1] = 1e-12;
      const Sampling sampling = {.filter = filter, .round = false};
      EXPECT_THAT(Sample({upright}, sampling, 33, 19),
                  Pointwise(FloatNear(1e-3), Sample({turned}, sampling, 33, 19)));
    }
  }
}

TEST(Regions, RoundAsOpenCvDoes) {
  // The expected bytes are those of cv2.resize. Exact arithmetic gives one more for 6 of them.
  Tensor picture(DType::kUInt8, {2, 3, 3});
  for (int i = 0; i < 18; ++i) picture.data<uint8_t>()[i] = i * i * 12 % 256;
  const Region region = {picture, {0.75, 0, -0.125, 0, 0.4, -0.3}, 0, 0, 4, 5};
  std::vector<float> red = Sample({region}, {}, 4, 5);
  red.resize(20);
  EXPECT_THAT(red, ElementsAre(0, 67, 133, 176, 20, 80, 137, 172, 102, 132, 153, 158, 184, 184, 168,
                               143, 204, 196, 172, 140));
}

TEST(Regions, AGpuAgreesWithTheCpu) {
  SKIFF_NEEDS("cuda");
  std::vector<Region> regions;
  regions.reserve(95);
  for (int i = 0; i < 95; ++i)
    regions.push_back({Noise(1 + i, 40),
                       {0.71, i % 2 * 0.13, -1.3, i % 2 * -0.13, 1.9, 0.43},
                       i % 3,
                       1,
                       i % 31,
                       17});
  for (const Filter filter : {Filter::kNearest, Filter::kLinear, Filter::kCubic}) {
    const Sampling sampling = {filter, {2, 1, 0}, {1, 2, 3}, {4, 5, 6}, {7, 8, 9}, false};
    for (Region& region : regions) region.to_picture[2] += 1e-4;  // No sample lies on an edge.
    EXPECT_THAT(Sample(regions, sampling, 33, 19, true),
                Pointwise(FloatNear(1e-2), Sample(regions, sampling, 33, 19)));
  }
}

TEST(Regions, BadOnesAreRefused) {
  EXPECT_ERROR(Sample({{Noise(2, 2), {1, 0, 0, 0, 1, 0}, 1, 0, 2, 2}}, {}, 2, 2), "does not fit");
  EXPECT_ERROR(Sample({{Noise(2, 2), {NAN}, 0, 0, 2, 2}}, {}, 2, 2), "not finite");
  EXPECT_ERROR(Sample({{Noise(0, 2)}}, {}, 2, 2), "a picture must be");
  EXPECT_ERROR(Sample({{Noise(2, 2)}}, {.channels = {0, 1, 3}}, 2, 2), "channels");
}

void ExpectBestOf(const std::string& model, const std::vector<Tensor>& inputs) {
  Session plain(Model::Load(model));
  Session best(Model::Load(model, {.best_class = true}), {.threads = 1});
  const Tensor all = plain.Run(inputs)[0];
  const std::vector<Tensor>& outputs = best.Run(inputs);
  ASSERT_EQ(outputs.size(), 3);
  const int64_t classes = all.shape().back();
  EXPECT_THAT(Values<int64_t>(outputs[2]), ElementsAre(classes));
  for (int64_t row = 0; row < all.shape()[0]; ++row) {
    const float* scores = all.data<float>() + row * classes;
    const float* top = std::max_element(scores, scores + classes);
    EXPECT_NEAR(outputs[0].data<float>()[row], *top, 1e-6);
    EXPECT_EQ(outputs[1].data<int64_t>()[row], top - scores);
  }
}

TEST(BestClass, OfASoftmax) {
  Tensor images(DType::kFloat32, {5, 1, 8, 8});
  const Tensor noise = Noise(50, 50);
  for (int64_t i = 0; i < images.size(); ++i)
    images.data<float>()[i] = noise.data<uint8_t>()[i] / 255.0F;
  ExpectBestOf(SKIFF_DIGITS, {images});
  EXPECT_EQ(Model::Load(SKIFF_DIGITS, {.best_class = true}).steps().back().kernel, "best_class");
}

TEST(BestClass, OfOtherScores) {
  ExpectBestOf(lookup::kFolder, {Tensor::Borrow({2, 4}, lookup::kX.data()),
                                 Tensor::Borrow({2}, lookup::kIds.data())});
}

}  // namespace
}  // namespace skiff
