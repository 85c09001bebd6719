// Checks pictures that are made in memory: from pixels, by painting, and from results.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "image/painter.h"
#include "skiff/error.h"
#include "skiff/ocr.h"
#include "skiff/task.h"

namespace skiff::tasks {
namespace {

constexpr Colour kBlack = {0, 0, 0};
constexpr Colour kWhite = {255, 255, 255};

Image White(int width, int height) {
  Image image(width, height);
  std::memset(image.data(), 255, image.tensor().bytes());
  return image;
}

Colour At(const Image& image, int x, int y) {
  const uint8_t* pixel = image.data() + 3 * (y * image.width() + x);
  return {pixel[0], pixel[1], pixel[2]};
}

// Returns how many pixels' worth of black there is.
double InkOf(const Image& image) {
  double ink = 0;
  for (int64_t i = 0; i < image.tensor().size(); i += 3) ink += 1 - image.data()[i] / 255.0;
  return ink;
}

TEST(Image, TakesPixelsOfEachLayout) {
  const uint8_t pixels[] = {10, 20, 30, 255, 99, 0, 0, 0, 51, 99};
  const Image bgra = Image::FromPixels(pixels, 1, 2, 5, PixelFormat::kBgra);
  EXPECT_EQ(At(bgra, 0, 0), (Colour{30, 20, 10}));
  EXPECT_EQ(At(bgra, 0, 1), (Colour{204, 204, 204}));
  EXPECT_EQ(At(Image::FromPixels(pixels + 2, 1, 3, -1, PixelFormat::kGrey), 0, 2),
            (Colour{10, 10, 10}));
  EXPECT_THROW(Image::FromPixels(pixels, 2, 2, 5, PixelFormat::kRgb), Error);
  EXPECT_THROW(Image(Tensor(DType::kFloat32, {2, 2, 3})), Error);
  EXPECT_THROW(Image().ToPng(), Error);
}

TEST(Image, SurvivesPng) {
  Image image(37, 11);
  std::generate_n(image.data(), image.tensor().size(), std::mt19937());
  const Image read = Document::FromMemory(image.ToPng()).Page(0);
  ASSERT_EQ(read.tensor().shape(), image.tensor().shape());
  EXPECT_EQ(std::memcmp(read.data(), image.data(), image.tensor().bytes()), 0);
}

TEST(Image, AMaskKeepsItsClassesInPng) {
  const int32_t classes[] = {0, 7, 257 * 9, -1};
  const auto as_picture = [&](int64_t count) {
    return Document::FromMemory(MaskToPng(Tensor::Borrow({1, count}, classes))).Page(0);
  };
  EXPECT_EQ(At(as_picture(2), 1, 0), ColourOf(7));
  EXPECT_EQ(At(as_picture(3), 2, 0), (Colour{9, 9, 9}));
  EXPECT_THROW(as_picture(4), Error);
}

TEST(Painter, ATriangleTakesAsMuchInkAsItsArea) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> place(0, 40);
  for (int trial = 0; trial < 100; ++trial) {
    std::array<Point, 3> corners;
    for (Point& corner : corners) corner = {place(random), place(random)};
    const auto [a, b, c] = corners;
    Painter painter(White(40, 40));
    painter.Fill(corners, kBlack);
    EXPECT_NEAR(InkOf(painter.image()),
                std::abs((b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y)) / 2, 0.2);
  }
}

TEST(Painter, LeavesOutWhatIsOutsideOrNotANumber) {
  Painter painter(White(8, 8));
  for (const float wild : {NAN, INFINITY, -1e30F}) {
    const Quad box = {{{wild, -9}, {-5, -9}, {-5, -4}, {-9, -4}}};
    painter.Fill(box, kBlack);
    painter.Outline(box, 1, kBlack);
    painter.Text("a\xff\xe4", box, kBlack);
  }
  EXPECT_EQ(InkOf(painter.image()), 0);
  painter.Fill(Quad{{{-1e9F, -1e9F}, {4, -1e9F}, {4, 1e9F}, {-1e9F, 1e9F}}}, kBlack);
  EXPECT_EQ(InkOf(painter.image()), 32);
}

TEST(Draw, PutsTheTextBesideThePage) {
  const Image page = White(200, 60);
  const Quad box = {{{10, 10}, {190, 10}, {190, 40}, {10, 40}}};
  const Image drawn = Draw(page, OcrResult{{{"Total 合计", 1, box}}});
  ASSERT_EQ(drawn.width(), 400);
  EXPECT_NE(At(drawn, 100, 25), kWhite);
  EXPECT_EQ(At(drawn, 100, 50), kWhite);
  EXPECT_GT(InkOf(drawn), InkOf(Draw(page, OcrResult{{{"", 1, box}}})) + 100);
  EXPECT_EQ(InkOf(page), 0);
}

TEST(Draw, MarksBoxesAndMasks) {
  const Image picture = White(100, 100);
  TaskResult boxes = {.kind = TaskKind::kDetector, .boxes = {{{3, "cat", 0.5F}, 20, 30, 80, 90}}};
  EXPECT_EQ(At(Draw(picture, boxes), 20, 60), ColourOf(3));
  EXPECT_EQ(At(Draw(picture, boxes), 10, 60), kWhite);

  std::vector<int32_t> classes(size_t{100} * 100);
  classes.back() = 1;
  const TaskResult mask = {.kind = TaskKind::kSegmenter,
                           .mask = Tensor::Borrow({100, 100}, classes.data())};
  EXPECT_NE(At(Draw(picture, mask), 99, 99), At(Draw(picture, mask), 98, 99));
  EXPECT_THROW(Draw(White(9, 9), mask), Error);
}

}  // namespace
}  // namespace skiff::tasks
