#include "samples/selection.h"

#include <numeric>
#include <system_error>

#include "base/evenly_spaced.h"
#include "base/os/path.h"
#include "errors.h"

namespace skiff::tasks {
namespace {

constexpr int kPictures = 128;
constexpr int kOcrPages = 32;

// Replaces each folder with its files.
std::vector<Input> Listed(const std::vector<Input>& inputs, const ShouldStop& should_stop) {
  std::vector<Input> listed;
  for (const Input& input : inputs) {
    const auto* path = std::get_if<std::filesystem::path>(&input);
    std::error_code ignored;  // Opening the file tells of it.
    if (path == nullptr || !std::filesystem::is_directory(*path, ignored)) {
      listed.push_back(input);
      continue;
    }
    for (const ListedFile& file : ListDocuments(*path, should_stop)) {
      Check(file.error.empty(), "{}: {}", os::ToText(file.path), file.error);
      listed.emplace_back(file.path);
    }
  }
  return listed;
}

}  // namespace

bool ReplacesOwnFiles(const PictureOptions& options) {
  const ImageInputOptions& image = options.image;
  return !options.weights.empty() || image.width != 0 || !image.mean.empty() ||
         !image.deviation.empty() || image.bgr;
}

bool IsForOcr(const PictureOptions& options) {
  Check(options.detector.empty() || options.recognizer.empty(),
        "name a detector or a recogniser, not both: the model is the other one");
  const bool is_for_ocr = !options.detector.empty() || !options.recognizer.empty();
  Check(!is_for_ocr || !ReplacesOwnFiles(options),
        "OCR takes its weights and pre-processing from the models' folders, and no others");
  return is_for_ocr;
}

OcrModels PipelineWith(const std::filesystem::path& model, const PictureOptions& options) {
  return {.detector = options.detector.empty() ? model : options.detector,
          .recognizer = options.detector.empty() ? options.recognizer : model,
          .keys = options.keys};
}

void ForEachPicture(const std::vector<Input>& inputs, const PictureOptions& options,
                    std::string_view stage, const std::function<void(const Image&)>& visit) {
  Check(options.max_samples >= 0, "the number of samples is {}", options.max_samples);
  const ShouldStop& should_stop = options.engine.should_stop;
  const int usual = IsForOcr(options) ? kOcrPages : kPictures;
  const size_t wanted = options.max_samples > 0 ? options.max_samples : usual;
  const std::vector<Input> files = EvenlySpaced(Listed(inputs, should_stop), wanted);
  Check(!files.empty(), "there are no pictures");
  size_t taken = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto take = [&](const Image& picture, double part) {
      Check(!should_stop || !should_stop(), "the work was stopped");
      if (options.on_progress)
        options.on_progress(stage, (static_cast<double>(i) + part) / files.size());
      visit(picture);
      ++taken;
    };
    if (const auto* image = std::get_if<Image>(&files[i])) {
      take(*image, 0);
      continue;
    }
    const auto* path = std::get_if<std::filesystem::path>(&files[i]);
    const Document document =
        path != nullptr ? Document::Open(*path, {}, should_stop) : std::get<Document>(files[i]);
    std::vector<int> pages(document.pages());
    std::iota(pages.begin(), pages.end(), 0);
    for (const int page : EvenlySpaced(pages, (wanted - taken) / (files.size() - i)))
      take(document.Page(page, should_stop), 1.0 * page / document.pages());
  }
}

}  // namespace skiff::tasks
