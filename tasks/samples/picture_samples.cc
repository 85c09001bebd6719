// Implements skiff::PictureSamples.
#include "skiff/picture_samples.h"

#include <algorithm>

#include "base/evenly_spaced.h"
#include "config.h"
#include "ocr/detector.h"
#include "ocr/recognizer.h"
#include "preprocess/steps.h"
#include "samples/selection.h"

namespace skiff {
namespace {

namespace fs = std::filesystem;
using tasks::ForEachPicture;
using tasks::LoadedModel;

constexpr std::string_view kStage = "reading pictures";
constexpr int kTallestLine = 128;

std::vector<Sample> LineSamples(const fs::path& model, const std::vector<Input>& pages,
                                const PictureOptions& options) {
  constexpr int kLines = 512;
  const Options engine = InFp32(options.engine);
  const Ocr ocr(tasks::PipelineWith(model, options), {.engine = engine});
  const LoadedModel recognizer(model, "recogniser", engine);
  std::vector<std::pair<Image, Quad>> lines;
  ForEachPicture(pages, options, kStage, [&](const Image& page) {
    for (const TextLine& line : ocr.Read(page, engine.should_stop).lines)
      lines.emplace_back(page, line.box);
  });
  tasks::Check(!lines.empty(), "the pages have no text");
  std::vector<Sample> samples;
  for (const auto& [page, box] :
       EvenlySpaced(lines, options.max_samples > 0 ? options.max_samples : kLines)) {
    samples.push_back({tasks::LineInput(recognizer, page, box)});
  }
  return samples;
}

std::vector<Sample> PageSamples(const fs::path& model, const std::vector<Input>& pages,
                                const PictureOptions& options) {
  const LoadedModel detector(model, "detector", options.engine);
  std::vector<Sample> samples;
  ForEachPicture(pages, options, kStage,
                 [&](const Image& page) { samples.push_back({tasks::PageInput(detector, page)}); });
  return samples;
}

// Whether an input is for one line of text. A negative extent is free.
bool IsStrip(const std::vector<int64_t>& shape) {
  constexpr int kTallestStrip = 80;
  return shape[2] > 0 && shape[2] <= kTallestStrip && (shape[3] < 0 || shape[3] >= 2 * shape[2]);
}

}  // namespace

std::vector<Sample> PictureSamples(const fs::path& model, const std::vector<Input>& pictures,
                                   const PictureOptions& options) {
  if (tasks::IsForOcr(options))
    return (options.detector.empty() ? PageSamples : LineSamples)(model, pictures, options);
  const Model loaded = options.weights.empty()
                           ? Model::Load(model, options.engine)
                           : Model::Load(model, options.weights, options.engine);
  const std::vector<TensorInfo>& declared = loaded.inputs();
  const auto image = std::ranges::find_if(
      declared, [](const TensorInfo& input) { return input.shape.size() == 4; });
  tasks::Check(image != declared.end(),
               "the model takes no image, so its samples must be tensors, not pictures");
  // Samples unlike the real inputs give ranges that clip those, and yet show a small error.
  const bool has_arithmetic = !options.image.mean.empty() || !options.image.deviation.empty();
  tasks::Check(
      has_arithmetic ||
          tasks::SuiteOf(tasks::ReadConfig(loaded.files().front())) != tasks::Suite::kNone,
      "no file beside the model says how it takes pictures: for OCR, name the pipeline's other "
      "model with --det or --rec; else give the mean and deviation (0 and 1 for pixels from 0 to "
      "1)");
  std::vector<Sample> samples;
  size_t pages = 0;
  ForEachPicture(pictures, options, kStage, [&](const Image& picture) {
    samples.push_back(ImageInputs(loaded, image - declared.begin(), picture, options.image));
    for (size_t i = 0; i < declared.size(); ++i) {
      tasks::Check(samples.back()[i].defined(),
                   "the input '{}' does not follow from a picture: give the samples as tensors",
                   declared[i].name);
    }
    pages += picture.height() > kTallestLine && picture.width() < 3 * picture.height() &&
             (IsStrip(image->shape) || IsStrip(samples.back()[image - declared.begin()].shape()));
  });
  tasks::Check(2 * pages <= samples.size(),
               "the model reads lines, but the pictures are as tall as pages: give crops of "
               "lines, or for a recogniser name a detector with --det (the option `det`)");
  return samples;
}

}  // namespace skiff
