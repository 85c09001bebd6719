// The decoders of the file formats. Each gives a page upright and over white, or throws.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "image/source.h"
#include "skiff/image.h"

namespace skiff::tasks {

// An open file. Any number of threads may call `decode` at once. Its errors do not name the file.
struct Pages {
  int count = 1;
  std::function<Image(int index, const ShouldStop&)> decode;
};

Pages OpenPages(const std::filesystem::path& file, const DocumentOptions& options,
                const ShouldStop& should_stop);
// Whether the file's extension or its first bytes are those of a picture or a PDF.
bool LooksLikeDocument(const std::filesystem::path& file);

void CheckOptions(const DocumentOptions& options);
void CheckPixels(int64_t width, int64_t height, const DocumentOptions& options);
void CheckPages(int64_t count, const DocumentOptions& options);

Image DecodeBmp(std::string_view file, const DocumentOptions& options);
Image DecodeJpeg(std::string_view file, const DocumentOptions& options);
Image DecodePng(std::string_view file, const DocumentOptions& options);
Image DecodeWebp(std::string_view file, const DocumentOptions& options);
Pages OpenPdf(const Source& source, const DocumentOptions& options, const ShouldStop& should_stop);
Pages OpenTiff(const Source& source, const DocumentOptions& options, const ShouldStop& should_stop);

}  // namespace skiff::tasks
