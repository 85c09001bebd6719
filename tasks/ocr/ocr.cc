// Joins the stages of OCR. Each runs on the threads of the calls that need it, so the stages of
// different pages overlap.
#include "skiff/ocr.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "file_log.h"
#include "ocr/detector.h"
#include "ocr/geometry.h"
#include "ocr/orientation.h"
#include "ocr/reading_order.h"
#include "ocr/recognizer.h"
#include "run/job.h"

namespace skiff {
namespace {

using tasks::Call;
using tasks::HeightOf;
using tasks::LoadedModel;
using tasks::Orientation;
using tasks::Turned;
using tasks::WidthOf;

// A box that is this much taller than wide holds vertical text, as in PaddleOCR.
constexpr float kVertical = 1.5F;

// The ways to read a box. If the first gives doubtful text, the others get their turn.
struct Readings {
  Quad likely;
  std::vector<Quad> others;
};

Readings ReadingsOf(const Quad& box) {
  // A narrow character by itself, such as a 1 in a table, can be as tall as this.
  constexpr float kTallCharacter = 3;
  if (HeightOf(box) < kVertical * WidthOf(box)) return {box, {}};
  // A label on its side may run upward as well as downward.
  Readings readings = {Turned(box, 1), {Turned(box, 3)}};
  if (HeightOf(box) < kTallCharacter * WidthOf(box)) readings.others.push_back(box);
  return readings;
}

std::vector<Quad> LikelyBoxes(const std::vector<Readings>& readings) {
  std::vector<Quad> boxes(readings.size());
  std::ranges::transform(readings, boxes.begin(), &Readings::likely);
  return boxes;
}

void CheckMinScore(float score) {
  tasks::Check(score >= 0 && score <= 1, "min_score is {}, not from 0 to 1", score);
}

Options WithBestClass(Options options, bool best_class) {
  options.best_class = best_class;
  return options;
}

}  // namespace

struct Ocr::Settings {
  tasks::DetectorSettings detector;
  float min_score = 0;
  bool words = false;
  bool line_orientation = false;
  bool page_orientation = false;
};

struct Ocr::Impl {
  Impl(const OcrModels& models, const OcrOptions& options, const LoadedModel& loaded_detector,
       const LoadedModel& loaded_recognizer)
      : cores(tasks::RunsOnDevice(loaded_detector.model.options())
                  ? nullptr
                  : tasks::MakeSlots(loaded_detector.model)),
        detector(loaded_detector, options, SlotsFor(loaded_detector)),
        recognizer(loaded_recognizer, models.keys, SlotsFor(loaded_recognizer)) {
    const auto load = [&](std::optional<Orientation>& stage, const std::filesystem::path& path,
                          Orientation::Subject subject, std::string_view role) {
      if (path.empty()) return;
      const LoadedModel loaded(path, role, WithBestClass(options.engine, true));
      stage.emplace(loaded, subject, SlotsFor(loaded));
    };
    load(line_orientation, models.line_orientation, Orientation::Subject::kLine,
         "classifier of line orientation");
    load(page_orientation, models.page_orientation, Orientation::Subject::kPage,
         "classifier of page orientation");
  }

  // The stages share a CPU's cores, while on a device each has streams of its own.
  std::shared_ptr<tasks::Slots> SlotsFor(const LoadedModel& loaded) const {
    return cores ? cores : tasks::MakeSlots(loaded.model);
  }

  std::vector<Readings> PlanReadings(const Call& call, const Tensor& picture,
                                     const std::vector<Quad>& boxes,
                                     const Settings& settings) const {
    std::vector<Readings> readings(boxes.size());
    std::ranges::transform(boxes, readings.begin(), ReadingsOf);
    if (!settings.line_orientation) return readings;
    const std::vector<int> turns = line_orientation->Find(call, picture, LikelyBoxes(readings));
    for (size_t i = 0; i < readings.size(); ++i) {
      // The classifier errs on short and on long lines, so the recogniser may overrule it.
      if (readings[i].others.empty()) readings[i].others = {Turned(readings[i].likely, 2)};
      if (turns[i] != 0) std::swap(readings[i].likely, readings[i].others[0]);
    }
    return readings;
  }

  std::vector<TextLine> ReadLines(const Call& call, const Tensor& picture,
                                  const std::vector<Readings>& readings,
                                  const Settings& settings) const {
    constexpr float kDoubtful = 0.9F;
    std::vector<TextLine> lines =
        recognizer.Read(call, picture, LikelyBoxes(readings), settings.words);
    std::vector<Quad> boxes;
    std::vector<TextLine*> doubted;
    for (size_t i = 0; i < lines.size(); ++i) {
      if (lines[i].score >= kDoubtful) continue;
      boxes.insert(boxes.end(), readings[i].others.begin(), readings[i].others.end());
      doubted.resize(boxes.size(), &lines[i]);
    }
    std::vector<TextLine> others = recognizer.Read(call, picture, boxes, settings.words);
    for (size_t i = 0; i < others.size(); ++i) {
      if (others[i].score > doubted[i]->score) *doubted[i] = std::move(others[i]);
    }
    return lines;
  }

  std::shared_ptr<tasks::Slots> cores;
  tasks::Detector detector;
  tasks::Recognizer recognizer;
  std::optional<Orientation> line_orientation;
  std::optional<Orientation> page_orientation;
  std::vector<std::filesystem::path> files;
};

std::string OcrResult::Text() const {
  std::string text;
  for (const TextLine& line : lines) text += line.text + '\n';
  return text;
}

Ocr::Ocr(const OcrModels& models, const OcrOptions& options) {
  tasks::Check(!models.detector.empty() && !models.recognizer.empty(),
               "OCR needs a detector and a recogniser");
  CheckMinScore(options.min_score);
  tasks::FileLog log;
  const LoadedModel detector(models.detector, "detector", WithBestClass(options.engine, false));
  const LoadedModel recognizer(models.recognizer, "recogniser",
                               WithBestClass(options.engine, true));
  const auto impl = std::make_shared<Impl>(models, options, detector, recognizer);
  impl->files = log.files();
  impl_ = impl;
  settings_ = std::make_shared<Settings>(
      Settings{impl_->detector.settings(), options.min_score, options.words,
               impl_->line_orientation.has_value(), impl_->page_orientation.has_value()});
}

Ocr Ocr::Tuned(const OcrTuning& changes) const {
  Settings settings = {settings_->detector, changes.min_score.value_or(settings_->min_score),
                       changes.words.value_or(settings_->words),
                       changes.line_orientation.value_or(settings_->line_orientation),
                       changes.page_orientation.value_or(settings_->page_orientation)};
  settings.detector.Tune(changes);
  CheckMinScore(settings.min_score);
  tasks::Check(!settings.line_orientation || impl_->line_orientation,
               "no classifier of line orientation is loaded");
  tasks::Check(!settings.page_orientation || impl_->page_orientation,
               "no classifier of page orientation is loaded");
  Ocr tuned = *this;
  tuned.settings_ = std::make_shared<Settings>(settings);
  return tuned;
}

OcrTuning Ocr::tuning() const {
  const auto& [detector, min_score, words, line_orientation, page_orientation] = *settings_;
  return {detector.size.min_side,
          detector.size.max_side,
          detector.boxes.pixel_threshold,
          detector.boxes.box_threshold,
          detector.boxes.unclip_ratio,
          min_score,
          words,
          line_orientation,
          page_orientation};
}

OcrResult Ocr::Read(const Image& page, const ShouldStop& should_stop) const {
  const Call call(should_stop);
  const std::shared_ptr<const Tensor> picture = impl_->detector.model().Upload(page);
  const Quad outline = tasks::UprightRectangle(page.width(), page.height());
  const int quarters = settings_->page_orientation
                           ? impl_->page_orientation->Find(call, *picture, {&outline, 1})[0]
                           : 0;
  const std::vector<Quad> boxes =
      impl_->detector.Find(call, *picture, Turned(outline, quarters), settings_->detector);
  const std::vector<Readings> readings = impl_->PlanReadings(call, *picture, boxes, *settings_);
  OcrResult result = {impl_->ReadLines(call, *picture, readings, *settings_), 90 * quarters};
  std::erase_if(result.lines, [&](const TextLine& line) {
    return line.text.empty() || !(line.score >= settings_->min_score);
  });
  tasks::SortForReading(result.lines);
  for (TextLine& line : result.lines) {
    tasks::ClampToPicture(line.box, page);
    for (Word& word : line.words) tasks::ClampToPicture(word.box, page);
  }
  return result;
}

void Ocr::Read(const std::vector<Input>& inputs,
               const std::function<void(const Page&, const OcrResult&)>& deliver,
               const JobOptions& options) const {
  tasks::RunJob(
      inputs, options, concurrency(),
      [&](const Image& image, const ShouldStop& should_stop) -> tasks::Delivery {
        return [&deliver, result = Read(image, should_stop)](const Page& page) {
          deliver(page, result);
        };
      },
      [&](const Page& page) { deliver(page, {}); });
}

const std::vector<std::filesystem::path>& Ocr::files() const { return impl_->files; }

int Ocr::concurrency() const {
  const int threads = impl_->detector.model().model().options().threads;
  // One page keeps several cores busy. A device needs many, to make batches of like lines.
  return impl_->cores ? threads / 2 + 1 : std::clamp(2 * threads, 8, 32);
}

}  // namespace skiff
