// Tests skiff::Task with a model that returns its image, so that the classes are the colours.
#include "skiff/task.h"

#include <fstream>
#include <future>

#include "support.h"

namespace skiff::tasks {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kClassifier = R"(
PreProcess: {transform_ops: [ResizeImage: {size: 1}, NormalizeImage: {mean: 0, std: 1}]}
PostProcess: {Topk: {topk: 2, class_id_map_file: ../utils/names.txt}})";
constexpr const char* kSegmenter = "Deploy: {transforms: [{type: Normalize}]}";

class TaskTest : public testing::Test {
 protected:
  TaskTest() { fs::create_directories(folder_); }
  ~TaskTest() override {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  void Write(const std::string& name, const std::string& text) {
    std::ofstream(folder_ / name) << text;
  }

  Task Load(const std::string& yaml, const std::string& shape = "[-1, 3, -1, -1]") {
    const std::string type =
        R"({"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, )" + shape + R"(, "NCHW", [], 0]})";
    Write("inference.json", R"({"base_code": {"magic": "pir", "trainable": false, "version": 1},
      "program": {"regions": [{"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": [
        {"#": "1.data", "I": [], "O": [{"%": 1, "TT": )" +
                                type + R"(}], "A": [
          {"N": "name", "AT": {"#": "0.a_str", "D": "x"}},
          {"N": "dtype", "AT": {"#": "1.a_dtype", "D": "float32"}},
          {"N": "shape", "AT": {"#": "1.a_intarray", "D": )" +
                                shape + R"(}}]},
        {"#": "1.fetch", "I": [{"%": 1}], "O": [{"%": 2, "TT": )" +
                                type + R"(}], "A": [
          {"N": "name", "AT": {"#": "0.a_str", "D": "y"}},
          {"N": "col", "AT": {"#": "0.a_i32", "D": 0}}]}]}]}]}})");
    if (!yaml.empty()) Write("inference.yml", yaml);
    return Task(folder_);
  }

 private:
  fs::path folder_ = fs::path(testing::TempDir()) / fmt::format("skiff-task-{}", getpid());
};

// Returns a row of pixels, each of which is red, green or blue.
Image Row(const std::vector<int32_t>& colours) {
  Image picture(static_cast<int>(colours.size()), 1);
  for (int i = 0; i < picture.width() * 3; ++i)
    picture.data()[i] = colours[i / 3] == i % 3 ? 255 : 0;
  return picture;
}

TEST_F(TaskTest, NamesClassesFromTheListBesideTheModel) {
  Write("names.txt", "0 deep red\r\n1 green\r\n");
  const Task task = Load(kClassifier);
  EXPECT_EQ(task.kind(), TaskKind::kClassifier);
  EXPECT_THAT(task.labels(), ElementsAre("deep red", "green"));
  const TaskResult result = task.Predict(Row({2, 2}));
  ASSERT_EQ(result.labels.size(), 2);
  EXPECT_EQ(result.labels[0].name, "2");
  EXPECT_FLOAT_EQ(result.labels[0].score, 1);
  EXPECT_EQ(result.labels[1].name, "deep red");
}

TEST_F(TaskTest, FitsAModelWhoseExtentsAreFixed) {
  const TaskResult result = Load(kSegmenter, "[4, 3, 2, 12]").Predict(Row({1, 2, 0}));
  EXPECT_EQ(result.kind, TaskKind::kSegmenter);
  EXPECT_THAT(result.mask.shape(), ElementsAre(1, 3));
  EXPECT_THAT(ElementsOf<int32_t>(result.mask), ElementsAre(1, 2, 0));
}

TEST_F(TaskTest, GivesEachOfManyThreadsItsOwnResult) {
  const Task task = Load(kSegmenter);
  std::vector<std::future<void>> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.push_back(std::async(std::launch::async, [&task, thread] {
      for (int round = 0; round < 20; ++round) {
        const std::vector<int32_t> colours = {thread % 3, thread / 3, round % 3};
        EXPECT_EQ(ElementsOf<int32_t>(task.Predict(Row(colours)).mask), colours);
      }
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST_F(TaskTest, GoesOnAfterABadInput) {
  std::vector<std::string> seen;
  Load(kClassifier)
      .Predict({Row({1}), fs::path("missing.png"), Row({0})},
               [&](const Page& page, const TaskResult& result) {
                 seen.push_back(page.error.empty() ? result.labels.at(0).name : "error");
               });
  EXPECT_THAT(seen, ElementsAre("1", "error", "0"));
}

TEST_F(TaskTest, SaysWhatAModelLacks) {
  EXPECT_THAT(Refusal([&] { Load(""); }), HasSubstr("has no inference.yml"));
  EXPECT_THAT(Refusal([&] { Load("PreProcess: {a: 1}\nPostProcess: {name: DBPostProcess}"); }),
              HasSubstr("`skiff ocr`"));
  EXPECT_THAT(Refusal([&] { Load(kSegmenter, "[-1, 1, 28, 28]"); }),
              HasSubstr("but float32 [-1, 1, 28, 28]"));
  EXPECT_THAT(Refusal([&] { Load(kSegmenter).Predict(Image()); }), HasSubstr("empty"));
  EXPECT_THAT(Refusal([] { Task("missing"); }), HasSubstr("cannot open 'missing'"));
}

}  // namespace
}  // namespace skiff::tasks
