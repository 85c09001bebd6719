// Paddle-Lite's ImagePreprocess.
#include "lite/api/paddle_image_preprocess.h"
#include "lookup.h"

namespace paddle::lite::utils::cv {
namespace {

using Bytes = std::vector<uint8_t>;

class LiteImages : public testing::Test {
 protected:
  Bytes Converted(const Bytes& pixel, ImageFormat from, ImageFormat to, size_t size) const {
    Bytes result(size);
    steps.image_convert(pixel.data(), result.data(), from, to, 1, 1);
    return result;
  }

  // It has two rows of three.
  const Bytes gray = {1, 2, 3, 4, 5, 6};
  Bytes out = Bytes(6);
  ImagePreprocess steps{GRAY, GRAY, {2, 3, 2, 3, Y, 90}};
};

TEST_F(LiteImages, ChangeTheirColors) {
  EXPECT_EQ(Converted({10, 20, 30}, RGB, BGRA, 4), (Bytes{30, 20, 10, 255}));
  EXPECT_EQ(Converted({10, 20, 30, 40}, RGBA, BGRA, 4), (Bytes{30, 20, 10, 40}));
  EXPECT_EQ(Converted({10, 20, 30}, BGR, BGR, 3), (Bytes{10, 20, 30}));
  EXPECT_EQ(Converted({7}, GRAY, RGB, 3), (Bytes{7, 7, 7}));
  EXPECT_EQ(Converted({128, 0, 0}, RGB, GRAY, 1), Bytes{38});
  EXPECT_EQ(Converted({128, 0, 0}, BGR, GRAY, 1), Bytes{15});

  const Bytes frame = {100, 100, 100, 250, 192, 128};
  Bytes colors(12);
  steps.image_convert(frame.data(), colors.data(), NV21, RGB, 2, 2);
  EXPECT_EQ(colors, (Bytes{189, 55, 100, 189, 55, 100, 189, 55, 100, 255, 205, 250}));
  steps.image_convert(frame.data(), colors.data(), NV12, BGR, 2, 2);
  EXPECT_EQ(colors, (Bytes{213, 78, 100, 213, 78, 100, 213, 78, 100, 255, 228, 250}));
  EXPECT_ERROR(Converted(frame, NV12, BGR, 3), "must be even");
  EXPECT_ERROR(Converted(frame, BGR, NV12, 3), "image format 12");
}

TEST_F(LiteImages, AreResizedAboutThePixelsCenters) {
  Bytes wide(8);
  steps.image_resize(Bytes{0, 100, 200, 200}.data(), wide.data(), GRAY, 2, 2, 4, 2);
  EXPECT_EQ(wide, (Bytes{0, 25, 75, 100, 200, 200, 200, 200}));
  const Bytes frame = {0, 2, 4, 6, 0, 2, 4, 6, 10, 100, 20, 200};
  steps.image_resize(frame.data(), out.data(), NV12, 4, 2, 2, 2);
  EXPECT_EQ(out, (Bytes{1, 5, 1, 5, 15, 150}));
  EXPECT_ERROR(steps.image_resize(gray.data(), out.data(), GRAY, 3, 2, 0, 2), "must be positive");
}

TEST_F(LiteImages, AreTurnedFlippedAndCropped) {
  steps.image_rotate(gray.data(), out.data());
  EXPECT_EQ(out, (Bytes{4, 1, 5, 2, 6, 3}));
  steps.image_rotate(gray.data(), out.data(), GRAY, 3, 2, 270);
  EXPECT_EQ(out, (Bytes{3, 6, 2, 5, 1, 4}));
  steps.image_rotate(gray.data(), out.data(), RGB, 2, 1, 180);
  EXPECT_EQ(out, (Bytes{4, 5, 6, 1, 2, 3}));
  steps.image_flip(gray.data(), out.data());
  EXPECT_EQ(out, (Bytes{3, 2, 1, 6, 5, 4}));
  steps.image_flip(gray.data(), out.data(), GRAY, 3, 2, X);
  EXPECT_EQ(out, (Bytes{4, 5, 6, 1, 2, 3}));
  Bytes part(4);
  steps.image_crop(gray.data(), part.data(), GRAY, 3, 2, 1, 0, 2, 2);
  EXPECT_EQ(part, (Bytes{2, 3, 5, 6}));
  EXPECT_ERROR(steps.image_crop(gray.data(), part.data(), GRAY, 3, 2, 0, 1, 2, 2), "not inside");
  EXPECT_ERROR(steps.image_rotate(gray.data(), out.data(), GRAY, 3, 2, 45), "90, 180 or 270");
}

TEST_F(LiteImages, FillATensorInEitherLayout) {
  lite_api::CxxConfig config;
  config.set_model_dir(lookup::kFolder);
  const std::unique_ptr<Tensor> x = CreatePaddlePredictor(config)->GetInput(0);
  const Bytes pixels = {1, 2, 3, 255, 4, 5, 6, 255};
  const std::vector<float> means = {1, 0, 0};
  const std::vector<float> scales = {1, 1, 10};
  const auto filled = [&](LayoutType layout) {
    steps.image_to_tensor(pixels.data(), x.get(), BGRA, 2, 1, layout, means.data(), scales.data());
    return std::vector(x->data<float>(), x->data<float>() + 6);
  };
  x->Resize({1, 3, 1, 2});
  EXPECT_THAT(filled(LayoutType::kNCHW), testing::ElementsAre(0, 3, 2, 5, 30, 60));
  EXPECT_THAT(filled(LayoutType::kNHWC), testing::ElementsAre(0, 2, 30, 3, 5, 60));
  x->Resize({1, 4});
  EXPECT_ERROR(filled(LayoutType::kNCHW), "too small");
}

}  // namespace
}  // namespace paddle::lite::utils::cv
