// The task library's C API, against its C++ one.
#include "skiff/tasks_c.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "needs.h"
#include "skiff/ocr.h"
#include "skiff/task.h"

namespace skiff {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kPage[] = SKIFF_TEST_MODELS "/../../examples/ocr/page.png";

std::string InZoo(const std::string& name) { return std::getenv("SKIFF_ZOO") + ("/" + name); }

template <typename T, void (*kDestroy)(T*)>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { kDestroy(get); }

  T* get = nullptr;
};
using OwnedImage = Owned<SkiffImage, SkiffImageDestroy>;
using OwnedDocument = Owned<SkiffDocument, SkiffDocumentDestroy>;
using OwnedPipeline = Owned<SkiffPipeline, SkiffPipelineDestroy>;
using OwnedResult = Owned<SkiffResult, SkiffResultDestroy>;

std::vector<uint8_t> PixelsOf(const SkiffImage* image) {
  const uint8_t* pixels = SkiffImagePixels(image);
  return {pixels, pixels + 3 * SkiffImageWidth(image) * SkiffImageHeight(image)};
}

void ExpectFailure(SkiffStatus status, const std::string& cause, SkiffStatus kind = kSkiffError) {
  EXPECT_EQ(status, kind) << cause;
  EXPECT_THAT(SkiffLastError(), HasSubstr(cause));
}

TEST(TasksC, PixelsSurviveAPngFile) {
  const std::vector<uint8_t> bgr = {1, 2, 3, 0, 4, 5, 6, 0};
  OwnedImage image;
  ASSERT_EQ(SkiffImageCreate(bgr.data(), 1, 2, 4, kSkiffBgr, &image.get), kSkiffOk);
  size_t size = 0;
  void* png = nullptr;
  ASSERT_EQ(SkiffImageToPng(image.get, &size, &png), kSkiffOk);
  OwnedDocument document;
  EXPECT_EQ(SkiffDocumentFromMemory(png, size, nullptr, &document.get), kSkiffOk);
  std::free(png);
  EXPECT_EQ(SkiffDocumentPages(document.get), 1);
  OwnedImage decoded;
  ASSERT_EQ(SkiffDocumentDecode(document.get, 0, &decoded.get), kSkiffOk);
  EXPECT_THAT(PixelsOf(decoded.get), ElementsAre(3, 2, 1, 6, 5, 4));
}

TEST(TasksC, OptionsOfAnOlderProgramAreReadOnlyAsFarAsTheyGo) {
  SkiffDocumentOptions options = {offsetof(SkiffDocumentOptions, max_pages), 100, -1, -1};
  OwnedDocument document;
  ASSERT_EQ(SkiffDocumentOpen(kPage, &options, &document.get), kSkiffOk);
  SkiffImage* image = nullptr;
  ExpectFailure(SkiffDocumentDecode(document.get, 0, &image), "the limit is 100", kSkiffOverLimit);

  SkiffDocument* refused = document.get;
  for (const size_t size : {size_t{0}, sizeof options - 1, sizeof options + 8}) {
    options.size = size;
    ExpectFailure(SkiffDocumentOpen(kPage, &options, &refused), "SkiffDocumentOptions.size");
    EXPECT_EQ(refused, nullptr);
  }
}

TEST(TasksC, MistakesAreNamed) {
  SkiffImage* image = nullptr;
  SkiffDocument* document = nullptr;
  SkiffPipeline* pipeline = nullptr;
  SkiffResult* result = nullptr;
  ExpectFailure(SkiffImageCreate("abc", 1, 1, 3, 5, &image), "5 is no pixel format");
  ExpectFailure(SkiffImageCreate(nullptr, 1, 1, 3, kSkiffRgb, &image), "'pixels' is NULL");
  ExpectFailure(SkiffImageCreate("abc", 1, 1, 3, kSkiffRgb, nullptr), "handle is NULL");
  ExpectFailure(SkiffDocumentOpen("missing.png", nullptr, &document), "missing.png");
  ExpectFailure(SkiffDocumentFromMemory("text", 4, nullptr, &document), "not a PNG");
  ExpectFailure(SkiffDocumentDecode(nullptr, 0, &image), "'document' is NULL");
  ExpectFailure(SkiffOcrCreate(nullptr, &pipeline), "'detector' is NULL");
  const SkiffEngineOptions engine = {.size = sizeof engine, .device = 9};
  const SkiffTaskOptions task = {.size = sizeof task, .model = "model", .engine = &engine};
  ExpectFailure(SkiffTaskCreate(&task, &pipeline), "9 is no device");
  ExpectFailure(SkiffRun(nullptr, nullptr, nullptr, &result), "is NULL");
  ExpectFailure(SkiffDraw(nullptr, nullptr, &image), "is NULL");
  EXPECT_EQ(SkiffResultLine(nullptr, 0), nullptr);
}

class TasksCOnAPage : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIFF_NEEDS("zoo");
    ASSERT_EQ(SkiffDocumentOpen(kPage, nullptr, &document_.get), kSkiffOk);
    ASSERT_EQ(SkiffDocumentDecode(document_.get, 0, &image_.get), kSkiffOk);
  }

  void CreateOcr() {
    const std::string detector = InZoo("ppocr-v4-det");
    const std::string recognizer = InZoo("ppocr-v4-rec");
    const SkiffOcrOptions options = {.size = sizeof options,
                                     .detector = detector.c_str(),
                                     .recognizer = recognizer.c_str(),
                                     .words = 1};
    ASSERT_EQ(SkiffOcrCreate(&options, &pipeline_.get), kSkiffOk) << SkiffLastError();
  }

  // Runs the model through both APIs, and returns the C++ one's result.
  TaskResult RunTask(const std::string& model, int kind) {
    const int top_k = 3;
    const float threshold = -1;  // This keeps scores of zero too.
    const SkiffTaskOptions options = {sizeof options, model.c_str(), nullptr, &top_k, &threshold};
    EXPECT_EQ(SkiffTaskCreate(&options, &pipeline_.get), kSkiffOk) << SkiffLastError();
    EXPECT_EQ(SkiffPipelineKind(pipeline_.get), kind);
    EXPECT_EQ(SkiffRun(pipeline_.get, image_.get, nullptr, &result_.get), kSkiffOk);
    return Task(model, {.top_k = top_k, .threshold = threshold}).Predict(page_);
  }

  Image page_ = Document::Open(kPage).Page(0);
  OwnedDocument document_;
  OwnedImage image_;
  OwnedPipeline pipeline_;
  OwnedResult result_;
};

TEST_F(TasksCOnAPage, OcrGivesWhatCppGives) {
  CreateOcr();
  ASSERT_EQ(SkiffRun(pipeline_.get, image_.get, nullptr, &result_.get), kSkiffOk);
  SkiffPipelineDestroy(std::exchange(pipeline_.get, nullptr));
  const OcrResult expected =
      Ocr({InZoo("ppocr-v4-det"), InZoo("ppocr-v4-rec")}, {.words = true}).Read(page_);
  EXPECT_EQ(SkiffResultText(result_.get), expected.Text());
  ASSERT_EQ(SkiffResultLineCount(result_.get), 10);
  for (int i = 0; i < 10; ++i) {
    const SkiffLine& line = *SkiffResultLine(result_.get, i);
    const TextLine& native = expected.lines.at(i);
    EXPECT_EQ(line.text, native.text);
    EXPECT_EQ(line.score, native.score);
    EXPECT_EQ(line.box[2].y, native.box[2].y);
    ASSERT_EQ(line.word_count, std::ssize(native.words));
    const SkiffWord& last = *SkiffResultWord(result_.get, i, line.word_count - 1);
    EXPECT_EQ(last.text, native.words.back().text);
    EXPECT_EQ(last.box[3].x, native.words.back().box[3].x);
    EXPECT_EQ(SkiffResultWord(result_.get, i, line.word_count), nullptr);
  }
  EXPECT_EQ(SkiffResultLine(result_.get, 10), nullptr);
  EXPECT_EQ(SkiffResultLine(result_.get, -1), nullptr);
  EXPECT_EQ(SkiffResultBoxCount(result_.get), 0);

  OwnedImage drawn;
  ASSERT_EQ(SkiffDraw(image_.get, result_.get, &drawn.get), kSkiffOk);
  const Image native = Draw(page_, expected);
  EXPECT_TRUE(PixelsOf(drawn.get) ==
              std::vector<uint8_t>(native.data(), native.data() + native.tensor().size()));
}

TEST_F(TasksCOnAPage, AClassifierGivesWhatCppGives) {
  const TaskResult expected = RunTask(InZoo("pplcnet-doc-ori-pir"), kSkiffClassifier);
  ASSERT_EQ(SkiffResultLabelCount(result_.get), 3);
  const SkiffLabel& label = *SkiffResultLabel(result_.get, 2);
  EXPECT_EQ(label.score, expected.labels.at(2).score);
  EXPECT_EQ(label.name, expected.labels.at(2).name);
  EXPECT_STREQ(SkiffPipelineLabel(pipeline_.get, label.id), label.name);
  EXPECT_EQ(SkiffPipelineLabel(pipeline_.get, 4), nullptr);
}

TEST_F(TasksCOnAPage, ADetectorGivesWhatCppGives) {
  const TaskResult expected = RunTask(InZoo("picodet-layout"), kSkiffDetector);
  ASSERT_EQ(SkiffResultBoxCount(result_.get), 3);
  for (int i = 0; i < 3; ++i) {
    const SkiffBox& box = *SkiffResultBox(result_.get, i);
    const Box& native = expected.boxes.at(i);
    EXPECT_EQ(box.label->name, native.label.name);
    EXPECT_THAT((std::vector{box.left, box.top, box.right, box.bottom}),
                ElementsAre(native.left, native.top, native.right, native.bottom));
    EXPECT_EQ(box.corners, nullptr);
    EXPECT_EQ(box.mask, nullptr);
  }
}

TEST_F(TasksCOnAPage, AJobReportsABadFileAndGoesOn) {
  CreateOcr();
  const std::vector<SkiffInput> inputs = {
      {.path = kPage}, {.path = "missing.png"}, {.document = document_.get}, {.image = image_.get}};
  const auto count_lines = [](const SkiffPage* page, void* counts) {
    EXPECT_EQ(page->error != nullptr, page->image == nullptr);
    static_cast<std::vector<int>*>(counts)->push_back(SkiffResultLineCount(page->result));
    return 0;
  };
  std::vector<int> counts;
  EXPECT_EQ(SkiffRunAll(pipeline_.get, inputs.data(), 4, nullptr, count_lines, &counts), kSkiffOk);
  EXPECT_THAT(counts, ElementsAre(10, 0, 10, 10));

  const SkiffInput empty = {};
  ExpectFailure(SkiffRunAll(pipeline_.get, &empty, 1, nullptr, count_lines, &counts),
                "exactly one");
}

TEST_F(TasksCOnAPage, TheCallerStopsACall) {
  CreateOcr();
  const SkiffRunOptions stopping = {.size = sizeof stopping,
                                    .should_stop = [](void*) { return 1; }};
  ExpectFailure(SkiffRun(pipeline_.get, image_.get, &stopping, &result_.get), "stopped",
                kSkiffStopped);
  const std::vector<SkiffInput> inputs(50, {.image = image_.get});
  int calls = 0;
  const auto stop = [](const SkiffPage*, void* count) { return ++*static_cast<int*>(count); };
  EXPECT_EQ(SkiffRunAll(pipeline_.get, inputs.data(), 50, &stopping, stop, &calls), kSkiffStopped);
  EXPECT_EQ(SkiffRunAll(pipeline_.get, inputs.data(), 50, nullptr, stop, &calls), kSkiffStopped);
  EXPECT_EQ(calls, 1);
  const auto throwing = [](const SkiffPage*, void*) -> int { throw 7; };
  ExpectFailure(SkiffRunAll(pipeline_.get, inputs.data(), 1, nullptr, throwing, nullptr), "thrown");
}

}  // namespace
}  // namespace skiff
