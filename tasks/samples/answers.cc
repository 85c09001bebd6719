// Implements skiff::CompareAnswers, which counts what a user would see change.
#include <algorithm>
#include <numeric>

#include "config.h"
#include "preprocess/steps.h"
#include "samples/selection.h"
#include "skiff/task.h"

namespace skiff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStage = "comparing answers";

// Each character's bytes are packed into one number. A run of white space is one space.
std::vector<uint32_t> CharactersOf(const OcrResult& result) {
  std::vector<uint32_t> characters;
  for (const unsigned char byte : result.Text()) {
    if (byte >> 6 == 2 && !characters.empty()) {
      characters.back() = characters.back() << 8 | byte;
    } else if (byte > ' ') {
      characters.push_back(byte);
    } else if (!characters.empty() && characters.back() != ' ') {
      characters.push_back(' ');
    }
  }
  return characters;
}

int64_t EditDistance(const std::vector<uint32_t>& from, const std::vector<uint32_t>& to) {
  std::vector<int64_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const uint32_t character : from) {
    int64_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const int64_t replaced = diagonal + (character != to[i - 1]);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

bool IsSameObject(const Box& a, const Box& b) {
  const auto area = [](const Box& box) { return (box.right - box.left) * (box.bottom - box.top); };
  const float shared = std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F) *
                       std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F);
  // Their intersection is at least half of their union.
  return a.label.id == b.label.id && 3 * shared >= area(a) + area(b);
}

void Tally(const TaskResult& expected, TaskResult actual, Agreement& agreement) {
  if (expected.kind == TaskKind::kClassifier) {
    const auto best = [](const TaskResult& result) {
      return result.labels.empty() ? -1 : result.labels[0].id;
    };
    agreement = {"labels", agreement.total + 1,
                 agreement.changed + (best(expected) != best(actual))};
  } else if (expected.kind == TaskKind::kDetector) {
    int64_t lost = 0;
    for (const Box& box : expected.boxes) {
      const auto twin = std::ranges::find_if(
          actual.boxes, [&](const Box& other) { return IsSameObject(box, other); });
      lost += twin == actual.boxes.end();
      if (twin != actual.boxes.end()) actual.boxes.erase(twin);
    }
    agreement = {"boxes", agreement.total + std::ssize(expected.boxes),
                 agreement.changed + std::max<int64_t>(lost, std::ssize(actual.boxes))};
  } else {
    const auto* classes = expected.mask.data<int32_t>();
    agreement = {
        "pixels", agreement.total + expected.mask.size(),
        std::inner_product(classes, classes + expected.mask.size(), actual.mask.data<int32_t>(),
                           agreement.changed, std::plus(), std::not_equal_to())};
  }
}

}  // namespace

std::optional<Agreement> CompareAnswers(const fs::path& model, const fs::path& other,
                                        const std::vector<Input>& pictures,
                                        const PictureOptions& options) {
  const fs::path& second = other.empty() ? model : other;
  const ShouldStop& should_stop = options.engine.should_stop;
  Agreement agreement;
  if (tasks::IsForOcr(options)) {
    const Ocr baseline(tasks::PipelineWith(model, options), {.engine = InFp32(options.engine)});
    const Ocr candidate(tasks::PipelineWith(second, options), {.engine = options.engine});
    tasks::ForEachPicture(pictures, options, kStage, [&](const Image& page) {
      const std::vector<uint32_t> expected = CharactersOf(baseline.Read(page, should_stop));
      agreement = {"characters", agreement.total + std::ssize(expected),
                   agreement.changed +
                       EditDistance(expected, CharactersOf(candidate.Read(page, should_stop)))};
    });
    return agreement;
  }
  // Task takes everything from the model's own files.
  if (tasks::ReplacesOwnFiles(options)) return {};
  for (const fs::path& path : {model, second}) {
    const tasks::Suite suite = tasks::SuiteOf(tasks::ReadConfig(path));
    if (suite == tasks::Suite::kNone || suite == tasks::Suite::kOcr) return {};
  }
  const Task baseline(model, {.engine = InFp32(options.engine)});
  const Task candidate(second, {.engine = options.engine});
  tasks::Check(baseline.kind() == candidate.kind(), "the two models are for different tasks");
  tasks::ForEachPicture(pictures, options, kStage, [&](const Image& picture) {
    Tally(baseline.Predict(picture, should_stop), candidate.Predict(picture, should_stop),
          agreement);
  });
  return agreement;
}

}  // namespace skiff
