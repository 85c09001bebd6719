// Tests the geometry that a file's steps give. tests/cli/test_model_files.py tests the pixels.
#include <random>

#include "preprocess/preprocessing.h"
#include "support.h"

namespace skiff::tasks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Clas(const std::string& steps) {
  return "PreProcess: {transform_ops: [" + steps + "]}";
}
std::string Det(const std::string& steps) { return "Preprocess: [" + steps + "]"; }
std::string Seg(const std::string& steps) { return "Deploy: {transforms: [" + steps + "]}"; }
std::string Ocr(const std::string& steps) { return "PostProcess: {name: DB}\n" + Clas(steps); }
std::string ForPaddleX(const std::string& yaml) { return "Global: {model_name: M}\n" + yaml; }

// The image's width and height, and then the left, top, width and height of the picture in it.
std::vector<int> Layout(const std::string& yaml, int width = 300, int height = 200) {
  const Placement at = Preprocessing(Config(yaml)).Place(width, height);
  return {at.width, at.height, at.region.left, at.region.top, at.region.width, at.region.height};
}

TEST(Steps, EachSuiteReadsSizesInItsOwnOrder) {
  EXPECT_THAT(Layout(Clas("ResizeImage: {size: [160, 80]}")), ElementsAre(160, 80, 0, 0, 160, 80));
  EXPECT_THAT(Layout(Det("{type: Resize, target_size: [160, 80], keep_ratio: false}")),
              ElementsAre(80, 160, 0, 0, 80, 160));
  EXPECT_THAT(Layout(Seg("{type: Resize, target_size: [160, 80]}")),
              ElementsAre(160, 80, 0, 0, 160, 80));
}

TEST(Steps, PaddleXHasDefaultsOfItsOwn) {
  const std::string det = Det("{type: Resize, target_size: [100, 100]}");
  EXPECT_THAT(Layout(det), ElementsAre(100, 67, 0, 0, 100, 67));
  EXPECT_THAT(Layout(ForPaddleX(det)), ElementsAre(100, 100, 0, 0, 100, 100));
  EXPECT_THAT(Layout(ForPaddleX(Seg("{type: Resize, target_size: [100, 100]}"))),
              ElementsAre(128, 96, 0, 0, 128, 96));
}

TEST(Steps, PaddingSurroundsThePicture) {
  EXPECT_THAT(Layout(Det("{type: PadStride, stride: 32}")), ElementsAre(320, 224, 0, 0, 300, 200));
  EXPECT_THAT(Layout(Det("{type: LetterBoxResize, target_size: [105, 150]}")),
              ElementsAre(150, 105, 0, 2, 150, 100));
  EXPECT_THAT(Layout(Det("{type: WarpAffine, keep_res: true}")),
              ElementsAre(320, 224, 10, 12, 300, 200));
  EXPECT_THAT(Layout(Det("{type: WarpAffine, input_h: 60, input_w: 60}")),
              ElementsAre(60, 60, 0, 10, 60, 40));
  EXPECT_THAT(Layout(Seg("{type: PaddingByAspectRatio}, {type: ResizeByLong, long_size: 30}")),
              ElementsAre(30, 30, 0, 0, 30, 20));
  EXPECT_THAT(Layout(Ocr("RecResizeImg: {image_shape: [3, 48, 320]}")),
              ElementsAre(320, 48, 0, 0, 72, 48));
}

TEST(Steps, LimitsOnSidesHold) {
  EXPECT_EQ(Layout(Seg("{type: ResizeByShort, short_size: 400, max_size: 450}"))[0], 450);
  EXPECT_EQ(Layout(Seg("{type: LimitLong, min_long: 100, max_long: 400}"))[0], 300);
  EXPECT_EQ(Layout(Seg("{type: LimitLong, max_long: 150}"))[1], 100);
  EXPECT_EQ(Layout(Ocr("DetResizeForTest: {resize_long: 960}"), 2000, 1100)[1], 512);
  EXPECT_EQ(Layout("with_background: true\narch: RCNN\n" +
                   Det("{type: Resize, target_size: 800, max_size: 900}"))[1],
            600);
}

TEST(Steps, ATextDetectorsSizeHasSeveralForms) {
  const auto size = [](const std::string& settings) {
    const std::vector<int> layout = Layout(Ocr("DetResizeForTest: {" + settings + "}"), 300, 200);
    return std::vector{layout[0], layout[1]};
  };
  EXPECT_THAT(size("limit_side_len: 736"), ElementsAre(1088, 736));
  EXPECT_THAT(size("limit_side_len: 736, max_side_limit: 480"), ElementsAre(480, 320));
  EXPECT_THAT(size("limit_side_len: 960, limit_type: max"), ElementsAre(288, 192));
  EXPECT_THAT(size("limit_side_len: 960, limit_type: resize_long"), ElementsAre(960, 640));
  EXPECT_THAT(size("image_shape: [96, 64]"), ElementsAre(64, 96));
  EXPECT_THAT(size("image_shape: [96, 64], keep_ratio: true"), ElementsAre(160, 96));
}

TEST(Config, CharactersSurviveTheWaysThatYamlSpellsThem) {
  EXPECT_THAT(Config(R"(["\N", "\_", "é\_\_中", "\xE9", "\L", "\U0001F6A8", '~', 'null', '=', "'",
                        \, 　, ' ', ''])")
                  .Texts(),
              ElementsAre("\u0085", "\u00A0", "é\u00A0\u00A0中", "é", "\u2028", "\U0001F6A8", "~",
                          "null", "=", "'", "\\", "\u3000", " ", ""));
  EXPECT_THAT(Config("- '\u0085    '\n- '\u2028  '").Texts(), ElementsAre("\u0085", "\u2028"));
}

TEST(Steps, ACropOfAVeryNarrowPictureCostsOnlyItsOwnPixels) {
  Image picture(1, 100'000);
  std::fill_n(picture.data(), 300'000, 7);
  Preprocessing(
      Config(Clas("ResizeImage: {resize_short: 256, backend: pil}, CropImage: {size: 8}")))
      .Prepare(picture);
  EXPECT_EQ(ElementsOf<uint8_t>(picture.tensor()), std::vector<uint8_t>(size_t{8} * 8 * 3, 7));
  EXPECT_THAT(Refusal([] { Layout(Clas("ResizeImage: {resize_short: 256}"), 1, 100'000); }),
              HasSubstr("the limit is"));
}

TEST(Steps, CommonFilesLeaveAllToTheDevice) {
  for (const std::string& yaml :
       {Clas("ResizeImage: {resize_short: 256}, CropImage: {size: 224}, NormalizeImage: {}"),
        Det("{type: Resize, target_size: 64, interp: 2}, {type: Pad, size: 64}, {type: PadStride, "
            "stride: 32}")}) {
    const Image picture(300, 200);
    Image prepared = picture;
    Preprocessing(Config(yaml)).Prepare(prepared);
    EXPECT_EQ(prepared.data(), picture.data()) << yaml;
  }
}

TEST(Steps, WhatIsUnknownIsRefusedByName) {
  const auto refusal = [](const std::string& yaml) { return Refusal([&] { Layout(yaml); }); };
  EXPECT_THAT(refusal(Det("{type: TopDownEvalAffine}")), HasSubstr("the step 'TopDownEvalAffine'"));
  EXPECT_THAT(refusal(Clas("CropImage: {size: 9, corner: top}")),
              HasSubstr("CropImage.corner is a setting"));
  EXPECT_THAT(refusal(Seg("{type: Resize, interp: RANDOM}")), HasSubstr("interp is 'RANDOM'"));
  EXPECT_THAT(refusal(Clas("NormalizeImage: {std: [1, 0, 1]}")), HasSubstr("a deviation of 0"));
  EXPECT_THAT(refusal(Clas("CropImage: {size: 224}")), HasSubstr("only 300 by 200"));
  EXPECT_THAT(refusal(Det("{type: Pad, size: 224}")), HasSubstr("has 300 by 200"));
  EXPECT_THAT(refusal(Seg("")), HasSubstr("lists no steps"));
}

// Returns a file with up to four steps of one suite, whose values are often wrong.
std::string RandomFile(std::mt19937& random) {
  using Texts = std::vector<std::string>;
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  // S stands for a size, F for a filter and B for a flag.
  static const std::vector<std::pair<std::string (*)(const std::string&), Texts>> kSuites = {
      {Clas,
       {"ResizeImage: {size: [S, S], interpolation: F}", "CropImage: {size: S}",
        "ResizeImage: {resize_short: S, backend: pil, interpolation: F}",
        "NormalizeImage: {scale: S, std: S}", "DecodeImage: {to_rgb: B}"}},
      {Det,
       {"{type: Resize, target_size: [S, S], keep_ratio: B, interp: F}",
        "{type: Pad, size: S, fill_value: S}", "{type: PadStride, stride: S}",
        "{type: LetterBoxResize, target_size: [S, S]}", "{type: NormalizeImage, is_scale: B}",
        "{type: WarpAffine, keep_res: B, input_h: S, input_w: S, pad: S}"}},
      {Seg,
       {"{type: Resize, target_size: [S, S], keep_ratio: B, size_divisor: S, interp: F}",
        "{type: ResizeByShort, short_size: S, max_size: S}", "{type: LimitLong, max_long: S}",
        "{type: Padding, target_size: [S, S]}", "{type: PaddingByAspectRatio, aspect_ratio: S}"}},
      {Ocr,
       {"DetResizeForTest: {limit_side_len: S}", "RecResizeImg: {image_shape: [3, S, S]}",
        "ResizeTableImage: {max_len: S}", "PaddingTableImage: {size: S}"}}};
  static const Texts kWrong = {"0",    "-1", "1e30", "0.5",    ".nan",
                               "null", "x",  "[]",   "{a: 1}", "1/0"};
  const auto [wrap, steps] = pick(kSuites);
  std::string list;
  for (size_t count = 1 + random() % 4; count > 0; --count) {
    const std::string step = pick(steps);
    for (size_t i = 0; i < step.size(); ++i) {
      const bool is_value =
          i + 1 < step.size() && std::string_view(",]}").find(step[i + 1]) != std::string::npos;
      if (!is_value || std::string_view("SFB").find(step[i]) == std::string::npos) {
        list += step[i];
      } else if (random() % 16 == 0) {
        list += pick(kWrong);
      } else if (step[i] == 'B') {
        list += pick(Texts{"true", "false"});
      } else {
        list += std::to_string(step[i] == 'F' ? random() % 6 : 1 + random() % 24);
      }
    }
    list += ", ";
  }
  return random() % 2 == 0 ? wrap(list) : ForPaddleX(wrap(list));
}

TEST(Steps, AnyFileIsRefusedOrGivesARegionThatCanBeSampled) {
  std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  int sampled = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::string yaml = RandomFile(random);
    const auto width = static_cast<int>(1 + random() % 16);
    const auto height = static_cast<int>(1 + random() % 16);
    SCOPED_TRACE(fmt::format("{} by {}: {}", width, height, yaml));
    std::optional<Preprocessing> preprocessing;
    Placement placed;
    try {
      placed = preprocessing.emplace(Config(yaml)).Place(width, height);
    } catch (const Error&) {
      continue;
    }
    Image picture(width, height);
    std::generate_n(picture.data(), width * height * 3, [&] { return random() % 256; });
    Placement prepared = preprocessing->Prepare(picture);
    ASSERT_EQ(std::pair(prepared.width, prepared.height), std::pair(placed.width, placed.height));
    prepared.region.picture = picture.tensor();
    placed.region.picture = picture.tensor();
    Tensor images(DType::kFloat32, {2, 3, placed.height, placed.width});
    SampleRegions({prepared.region, placed.region}, preprocessing->sampling(), images);
    ASSERT_TRUE(
        std::ranges::all_of(ElementsOf<float>(images), [](float x) { return std::isfinite(x); }));
    ++sampled;
  }
  EXPECT_GT(sampled, 1000);
}

}  // namespace
}  // namespace skiff::tasks
