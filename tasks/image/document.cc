// Tells a file's format, and hands it to that format's decoder.
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <fstream>
#include <utility>

#include "base/os/path.h"
#include "errors.h"
#include "image/formats.h"

namespace skiff {
namespace tasks {
namespace {

using namespace std::string_view_literals;
using Opener = Pages (*)(const Source&, const DocumentOptions&, const ShouldStop&);

// Coordinates are ints and floats, and three times a side must fit the former.
constexpr int64_t kLongestSide = 1 << 24;

template <typename... Args>
void CheckLimit(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw LimitError(fmt::format(format, std::forward<Args>(args)...));
}

template <Image (*kDecode)(std::string_view, const DocumentOptions&)>
Pages OpenPicture(const Source& source, const DocumentOptions& options,
                  const ShouldStop& /*should_stop*/) {
  // The widest pixel takes 8 bytes. The rest is room for metadata.
  CheckLimit(source.size() < (64 << 20) || std::cmp_less(source.size() / 16, options.max_pixels),
             "the file has {} bytes, which is too many for the limit of {} pixels", source.size(),
             options.max_pixels);
  return {1,
          [source, options](int, const ShouldStop&) { return kDecode(*source.Whole(), options); }};
}

bool HasAt(std::string_view head, size_t offset, std::string_view magic) {
  return head.size() >= offset && head.substr(offset).starts_with(magic);
}

// Returns null for any other format.
Opener FindOpener(std::string_view head) {
  if (head.starts_with("\x89PNG")) return OpenPicture<DecodePng>;
  if (head.starts_with("\xff\xd8\xff")) return OpenPicture<DecodeJpeg>;
  if (head.starts_with("RIFF") && HasAt(head, 8, "WEBP")) return OpenPicture<DecodeWebp>;
  // Text may start with "BM" too, but has no zeros where the header's length is.
  if (head.starts_with("BM") && HasAt(head, 15, "\0\0\0"sv)) return OpenPicture<DecodeBmp>;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (head.starts_with(magic)) return OpenTiff;
  }
  return head.starts_with("%PDF-") ? OpenPdf : nullptr;
}

Opener OpenerOf(std::string_view head) {
  if (const Opener open = FindOpener(head)) return open;
  Check(!head.empty(), "the file is empty");
  if (head.find("%PDF-") != std::string_view::npos) return OpenPdf;  // Viewers allow a preamble.
  constexpr std::string_view kKnown = "PNG, JPEG, BMP, WebP, TIFF or PDF";
  Check(!head.starts_with("GIF8"), "GIF is not supported; convert it to {}", kKnown);
  Check(!HasAt(head, 4, "ftyp"), "HEIC, AVIF and video are not supported; convert to {}", kKnown);
  Fail("not a {} file", kKnown);
}

// Runs `action`, and puts the name of the file, if there is one, before its error.
template <typename Action>
auto NamingFile(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const LimitError& error) {
    if (name.empty()) throw;
    throw LimitError(fmt::format("{}: {}", name, error.what()));
  } catch (const Error& error) {
    if (name.empty()) throw;
    Fail("{}: {}", name, error.what());
  }
}

}  // namespace

Pages OpenPages(const std::filesystem::path& file, const DocumentOptions& options,
                const ShouldStop& should_stop) {
  CheckOptions(options);
  const Source source(file, [](std::string_view head) { OpenerOf(head); });
  return OpenerOf(source.Part(0, kHeadBytes))(source, options, should_stop);
}

bool LooksLikeDocument(const std::filesystem::path& file) {
  // Pictures that cannot be read count too, so that they are reported and not passed over.
  constexpr std::array kExtensions = {".avif"sv, ".bmp"sv, ".gif"sv,  ".heic"sv, ".heif"sv,
                                      ".jp2"sv,  ".jpg"sv, ".jpeg"sv, ".jxl"sv,  ".pdf"sv,
                                      ".png"sv,  ".tif"sv, ".tiff"sv, ".webp"sv};
  std::string extension = os::ToText(file.extension());
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  if (std::ranges::count(kExtensions, extension) > 0) return true;
  std::array<char, 32> head = {};
  std::ifstream stream(file, std::ios::binary);
  stream.read(head.data(), head.size());
  return FindOpener({head.data(), static_cast<size_t>(stream.gcount())}) != nullptr;
}

void CheckOptions(const DocumentOptions& options) {
  Check(options.max_pixels > 0, "max_pixels must be positive, not {}", options.max_pixels);
  Check(options.max_pages > 0, "max_pages must be positive, not {}", options.max_pages);
  Check(options.max_seconds > 0, "max_seconds must be positive, not {}", options.max_seconds);
  Check(std::isfinite(options.dpi) && options.dpi > 0, "dpi must be positive, not {}", options.dpi);
}

void CheckPixels(int64_t width, int64_t height, const DocumentOptions& options) {
  Check(width > 0 && height > 0, "the picture has no pixels");
  CheckLimit(width <= options.max_pixels / height, "the page has {}x{} pixels, and the limit is {}",
             width, height, options.max_pixels);
  CheckLimit(std::max(width, height) <= kLongestSide,
             "the page has {}x{} pixels, and the limit for a side is {}", width, height,
             kLongestSide);
}

void CheckPages(int64_t count, const DocumentOptions& options) {
  Check(count > 0, "the file has no pages");
  CheckLimit(count <= options.max_pages, "the file has more pages than the limit of {}",
             options.max_pages);
}

}  // namespace tasks

struct Document::Impl {
  std::string name;
  tasks::Pages pages;
};

Document::Document(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Document Document::Open(const std::filesystem::path& file, const DocumentOptions& options,
                        const ShouldStop& should_stop) {
  const std::string name = os::ToText(file);
  return Document(std::make_shared<const Impl>(
      Impl{name,
           tasks::NamingFile(name, [&] { return tasks::OpenPages(file, options, should_stop); })}));
}

Document Document::FromMemory(std::string bytes, const DocumentOptions& options,
                              const ShouldStop& should_stop) {
  tasks::CheckOptions(options);
  const tasks::Source source(std::move(bytes));
  const tasks::Opener open = tasks::OpenerOf(source.Part(0, tasks::kHeadBytes));
  return Document(std::make_shared<const Impl>(Impl{"", open(source, options, should_stop)}));
}

int Document::pages() const { return impl_->pages.count; }

Image Document::Page(int index, const ShouldStop& should_stop) const {
  return tasks::NamingFile(impl_->name, [&] {
    tasks::Check(index >= 0 && index < pages(), "there is no page with the index {}, among {}",
                 index, pages());
    return impl_->pages.decode(index, should_stop);
  });
}

}  // namespace skiff
