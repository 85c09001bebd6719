// Tests how outputs become labels, boxes and masks.
#include <cmath>

#include "predict/decoder.h"
#include "support.h"

namespace skiff::tasks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// The outputs for a picture of 100 by 50 pixels, whose image is half as large.
Outputs Given(std::vector<Tensor> batch, int index = 0, int count = 1) {
  Outputs given = {std::move(batch), index, count, 100, 50, {100, 50}};
  given.canvas.Scale(0.5);
  return given;
}

std::vector<TensorInfo> Declared(const Outputs& given) {
  std::vector<TensorInfo> outputs;
  for (const Tensor& output : given.batch) {
    outputs.push_back({"", output.dtype(), output.shape()});
    outputs.back().shape[0] = -1;
  }
  return outputs;
}

std::vector<int> Classify(const std::string& step, const std::vector<float>& scores,
                          const TaskOptions& options = {}) {
  const Outputs given = Given({Filled({1, std::ssize(scores)}, scores)});
  const Decoder decoder =
      MakeClassifier(Config("PostProcess: {" + step + "}"), ".", Declared(given), options);
  std::vector<int> ids;
  for (const Label& label : decoder.decode(given).labels) ids.push_back(label.id);
  return ids;
}

std::vector<Box> Detect(const std::string& yaml, const Outputs& given,
                        const TaskOptions& options = {}) {
  const Setting config = Config("Preprocess: [{type: Permute}]\n" + yaml);
  return MakeDetector(config, {}, Declared(given), options).decode(given).boxes;
}

std::vector<std::string> Texts(const std::vector<Box>& boxes) {
  std::vector<std::string> texts;
  texts.reserve(boxes.size());
  for (const Box& box : boxes) {
    texts.push_back(fmt::format("{} {:.2f}: {:.0f} {:.0f} {:.0f} {:.0f}", box.label.id,
                                box.label.score, box.left, box.top, box.right, box.bottom));
  }
  return texts;
}

TEST(Classifier, ChoosesAsItsStepSays) {
  const std::vector<float> scores = {0.1F, 0.7F, 0.4F, 0.9F};
  EXPECT_THAT(Classify("Topk: {topk: 2}", scores), ElementsAre(3, 1));
  EXPECT_THAT(Classify("Topk: {topk: 2}", scores, {.top_k = 9, .threshold = 0.2}),
              ElementsAre(3, 1, 2));
  EXPECT_THAT(Classify("main_indicator: Topk, SavePreLabel: {}, Topk: {}", scores), ElementsAre(3));
  EXPECT_THAT(Classify("MultiLabelThreshOutput: {threshold: 0.3}", scores), ElementsAre(3, 1, 2));
  EXPECT_THAT(Classify("MultiLabelThreshOutput: {threshold: {default: 0.8, 0: 0.05}}", scores),
              ElementsAre(3, 0));
  EXPECT_THAT(Classify("MultiLabelThreshOutput: {threshold: [1, 1, 0.3, 1]}", scores),
              ElementsAre(2));
  EXPECT_THAT(Classify("ThreshOutput: {threshold: 0.9}", {0.2F, 0.8F}), ElementsAre(0));
  EXPECT_THAT(Classify("ThreshOutput: {threshold: 0.1}", {0.8F, 0.2F}), ElementsAre(1));
}

TEST(Classifier, RefusesWhatItCannotRead) {
  EXPECT_THAT(Refusal([] { Classify("NormalizeFeatures: null", {1}); }),
              HasSubstr("NormalizeFeatures"));
  EXPECT_THAT(Refusal([] { Classify("Topk: {}", {1, NAN}); }), HasSubstr("not a number"));
}

TEST(Detector, KeepsTheBestBoxesWithinThePicture) {
  const Outputs given = Given({Filled<float>({6, 6}, {0,  0.6, -5,  1,  20,  90,  //
                                                      1,  0.9, 10,  10, 20,  20,  //
                                                      1,  0.4, 10,  10, 20,  20,  //
                                                      -1, 0.9, 10,  10, 20,  20,  //
                                                      2,  0.9, 110, 10, 120, 20,  //
                                                      2,  0.9, NAN, 10, 20,  20})});
  EXPECT_THAT(Texts(Detect("", given)), ElementsAre("1 0.90: 10 10 20 20", "0 0.60: 0 1 20 50"));
  EXPECT_EQ(Detect("draw_threshold: 0.3", given).size(), 3);
  EXPECT_EQ(Detect("draw_threshold: 0.3", given, {.threshold = 0.7}).size(), 1);
  EXPECT_THAT(Texts(Detect("", given, {.top_k = 1})), ElementsAre("1 0.90: 10 10 20 20"));
}

TEST(Detector, TakesItsOwnRowsOfABatch) {
  const Tensor rows = Filled<float>({2, 6}, {0, 1, 0, 0, 9, 9, 1, 1, 0, 0, 8, 8});
  const Tensor counts = Filled<int32_t>({3}, {1, 0, 1});
  EXPECT_THAT(Detect("", Given({rows, counts}, 1, 3)), IsEmpty());
  EXPECT_THAT(Texts(Detect("", Given({rows, counts}, 2, 3))), ElementsAre("1 1.00: 0 0 8 8"));
}

TEST(Detector, ReadsOtherKindsOfRows) {
  EXPECT_THAT(Texts(Detect("arch: SSD\nwith_background: true",
                           Given({Filled<float>({1, 6}, {1, 1, 0.1, 0.2, 0.5, 1})}))),
              ElementsAre("1 1.00: 10 10 50 50"));
  const Tensor ordered = Filled<float>({2, 7}, {0, 0.9, 0, 0, 9, 9, 5, 1, 0.6, 0, 0, 9, 9, 2});
  EXPECT_THAT(Texts(Detect("", Given({ordered}))),
              ElementsAre("1 0.60: 0 0 9 9", "0 0.90: 0 0 9 9"));
  const auto rotated = Detect("", Given({Filled<float>({1, 10}, {0, 1, 5, -1, 9, 4, 5, 8, 1, 4})}));
  ASSERT_THAT(Texts(rotated), ElementsAre("0 1.00: 1 0 9 8"));
  EXPECT_EQ(rotated[0].corners.size(), 4);
}

TEST(Detector, DropsAnImageThatIsThePageAsPaddleXDoes) {
  const Outputs given = Given({Filled<float>({2, 6}, {1, 0.9, 0, 0, 99, 49, 0, 0.8, 0, 0, 9, 9})});
  const std::string yaml = "label_list: [text, image]\n";
  EXPECT_EQ(Detect(yaml, given).size(), 2);
  EXPECT_THAT(Texts(Detect(yaml + "Global: {model_name: M}", given)),
              ElementsAre("0 0.80: 0 0 9 9"));
}

TEST(Detector, CutsEachMaskToItsBox) {
  std::vector<int32_t> pixels(size_t{2} * 50 * 100);
  pixels[5000 + 3 * 100 + 11] = pixels[5000 + 4 * 100 + 12] = 1;
  const Tensor masks = Filled({2, 50, 100}, pixels);
  const Tensor count = Filled<int32_t>({1}, {2});
  const Tensor rows = Filled<float>({2, 6}, {0, 0.1, 0, 0, 9, 9, 0, 0.9, 10.5, 3, 12.5, 5});
  EXPECT_THAT(ElementsOf<uint8_t>(Detect("", Given({rows, count, masks})).at(0).mask),
              ElementsAre(0, 1, 0, 0, 0, 1));

  const auto solo =
      Detect("arch: SOLOv2",
             Given({masks, count, Filled<int64_t>({2}, {4, 7}), Filled<float>({2}, {0.9, 0.8})}));
  ASSERT_THAT(Texts(solo), ElementsAre("7 0.80: 11 3 13 5"));
  EXPECT_THAT(ElementsOf<uint8_t>(solo[0].mask), ElementsAre(1, 0, 0, 1));

  const Tensor coarse = Filled<float>({2, 1, 2}, {0, 0, 0, 1});
  const Tensor middle = Filled<float>({2, 6}, {0, 0, 0, 0, 0, 0, 0, 1, 48, 0, 52, 1});
  EXPECT_THAT(ElementsOf<uint8_t>(Detect("", Given({middle, count, coarse})).at(0).mask),
              ElementsAre(0, 0, 1, 1));
}

TEST(Detector, DecodesAPyramid) {
  // The image has 2 by 1 cells of the stride 32, and one of the stride 64. Even logits put each
  // side half a cell from the centre.
  const Outputs given =
      Given({Filled<float>({1, 2, 2}, {0.9, 0.1, 0.2, 0.7}), Filled<float>({1, 1, 2}, {0.8, 0}),
             Filled({1, 2, 8}, std::vector<float>(16)), Filled({1, 1, 8}, std::vector<float>(8))});
  const std::string yaml = "fpn_stride: [32, 64]\n";
  EXPECT_THAT(Texts(Detect(yaml, given)),
              ElementsAre("0 0.90: 0 0 64 50", "0 0.80: 0 0 100 50", "1 0.70: 64 0 100 50"));
  EXPECT_EQ(Detect(yaml + "NMS: {nms_threshold: 0.2}", given).size(), 2);
  EXPECT_THAT(Refusal([&] { Detect("fpn_stride: [8, 16]", given); }), HasSubstr("do not fit"));
}

TEST(Detector, SuppressesCandidates) {
  const Outputs given = Given({Filled<float>({1, 2, 4}, {0, 0, 10, 10, 1, 0, 11, 10}),
                               Filled<float>({1, 2, 2}, {0.6, 0.9, 0.7, 0.1})});
  EXPECT_THAT(Texts(Detect("", given)), ElementsAre("0 0.90: 2 0 22 20", "1 0.70: 0 0 20 20"));
}

TEST(Detector, DecodesQueries) {
  const Outputs given =
      Given({Filled<float>({1, 1, 4}, {0.5, 0.5, 0.2, 0.4}), Filled<float>({1, 1, 2}, {2, -1})});
  EXPECT_THAT(Texts(Detect("arch: DETR\nlabel_list: [a, b]", given)),
              ElementsAre("0 0.88: 40 15 60 35"));
  EXPECT_THAT(Texts(Detect("arch: DETR\nlabel_list: [a]", given)),
              ElementsAre("0 0.95: 40 15 60 35"));
}

TEST(Detector, RefusesWhatItCannotRead) {
  const Outputs given = Given({Tensor(DType::kFloat32, {1, 17, 2, 2})});
  EXPECT_THAT(Refusal([&] { Detect("arch: HRNet", given); }),
              HasSubstr("this HRNet model: float32 [-1, 17, 2, 2]"));
  EXPECT_THAT(Refusal([&] { Detect("tracker: {}", given); }), HasSubstr("tracker is a setting"));
}

TaskResult Segment(const Tensor& output) {
  // The picture has 4 by 1 pixels. It is halved, and then padded to 3 by 1.
  Outputs given = {{output}, 1, 2, 4, 1, {4, 1}};
  given.canvas.across.Resize(2);
  given.canvas.PadTo(3, 1);
  return MakeSegmenter(Config("Deploy: {}"), Declared(given)).decode(given);
}

TEST(Segmenter, MapsClassesBackWithoutThePadding) {
  const TaskResult result = Segment(Filled<int64_t>({2, 1, 3}, {0, 0, 0, 5, 6, 7}));
  EXPECT_THAT(ElementsOf<int32_t>(result.mask), ElementsAre(5, 5, 6, 6));
}

TEST(Segmenter, ResizesScoresBeforeItChooses) {
  const TaskResult result =
      Segment(Filled<float>({2, 2, 1, 3}, {0, 0, 0, 0, 0, 0, 1, 0, 99, 0, 9, 0}));
  EXPECT_THAT(ElementsOf<int32_t>(result.mask), ElementsAre(0, 1, 1, 1));
  ASSERT_EQ(result.labels.size(), 2);
  EXPECT_EQ(result.labels[0].id, 1);
  EXPECT_EQ(result.labels[0].score, 0.75);
  EXPECT_THAT(Refusal([] { Segment(Tensor(DType::kFloat32, {2, 1, 1, 3})); }),
              HasSubstr("two classes or more"));
}

}  // namespace
}  // namespace skiff::tasks
