#include "samples/selection.h"

#include <numeric>
#include <system_error>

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

// A file's name is added to the errors of decoding it, and to no others.
template <typename Decode>
auto Naming(const Input& input, const Decode& decode) try {
  return decode();
} catch (const Error& error) {
  const auto* path = std::get_if<std::filesystem::path>(&input);
  if (path == nullptr) throw;
  Fail("{}: {}", os::ToText(*path), error.what());
}

}  // namespace

bool IsForOcr(const PictureOptions& options) {
  Check(options.detector.empty() || options.recognizer.empty(),
        "name a detector or a recogniser, not both: the model is the other one");
  return !options.detector.empty() || !options.recognizer.empty();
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
  const std::vector<Input> files = Spaced(Listed(inputs, should_stop), wanted);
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
    const Document document = Naming(files[i], [&] {
      const auto* path = std::get_if<std::filesystem::path>(&files[i]);
      return path != nullptr ? Document::Open(*path) : std::get<Document>(files[i]);
    });
    std::vector<int> pages(document.pages());
    std::iota(pages.begin(), pages.end(), 0);
    for (const int page : Spaced(pages, (wanted - taken) / (files.size() - i)))
      take(Naming(files[i], [&] { return document.Page(page); }), 1.0 * page / document.pages());
  }
}

}  // namespace skiff::tasks
