// Pictures, and the files that hold them. This is part of the task library, Skiff::tasks.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "skiff/error.h"
#include "skiff/export.h"
#include "skiff/tensor.h"

namespace skiff {

// In pixels, from the top left corner of the upright picture.
struct Point {
  float x = 0;
  float y = 0;
};

enum class PixelFormat { kRgb, kBgr, kRgba, kBgra, kGrey };

// A picture with a byte each for red, green and blue. Copies share their pixels.
class SKIFF_API Image {
 public:
  Image() = default;
  // Allocates, and leaves the pixels unset.
  Image(int width, int height);
  // Shares a tensor in host memory, which is uint8 [height, width, 3].
  explicit Image(Tensor rgb);
  // Copies pixels whose rows are `row_bytes` apart, and puts transparent ones over white.
  static Image FromPixels(const void* pixels, int width, int height, int64_t row_bytes,
                          PixelFormat format);

  int width() const { return rgb_.defined() ? static_cast<int>(rgb_.shape()[1]) : 0; }
  int height() const { return rgb_.defined() ? static_cast<int>(rgb_.shape()[0]) : 0; }
  const uint8_t* data() const { return static_cast<const uint8_t*>(rgb_.raw()); }
  uint8_t* data() { return static_cast<uint8_t*>(rgb_.raw()); }
  const Tensor& tensor() const { return rgb_; }

  // Returns the bytes of a PNG file.
  std::string ToPng() const;

 private:
  Tensor rgb_;
};

// What a document throws if it is only too large or slow, so that a server can tell that from
// damage.
class SKIFF_API LimitError : public Error {
 public:
  using Error::Error;
};

// Returns the bytes of a PNG file whose pixels are the classes of a mask, which is int32
// [height, width]. It has a palette, or 16 bits of grey if a class is over 255.
SKIFF_API std::string MaskToPng(const Tensor& mask);

// Asked now and then, from any thread of a call. If it returns true, the call throws.
using ShouldStop = std::function<bool()>;

struct DocumentOptions {
  // A page with more pixels, or a file with more pages, is refused before it is decoded.
  int64_t max_pixels = 100'000'000;
  int max_pages = 2000;
  // The resolution at which a PDF is drawn.
  double dpi = 144;
  // A PDF that takes longer to open, or a page of it that takes longer to draw, is refused.
  double max_seconds = 60;
};

// A PNG, JPEG, BMP, WebP, TIFF or PDF file, whose format is told from its contents. Copies are
// cheap, and any number of threads may share one.
class SKIFF_API Document {
 public:
  // Only a PDF asks `should_stop`, since the time for other formats is bounded by their pixels.
  static Document Open(const std::filesystem::path& file, const DocumentOptions& options = {},
                       const ShouldStop& should_stop = {});
  static Document FromMemory(std::string bytes, const DocumentOptions& options = {},
                             const ShouldStop& should_stop = {});

  int pages() const;
  // Decodes a page as a viewer shows it: upright, and over white. The first has the index 0.
  Image Page(int index, const ShouldStop& should_stop = {}) const;

  struct Impl;

 private:
  explicit Document(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

// PDFs are drawn by PDFium, which is loaded when the first one is opened: from this file if one has
// been named by then, or else the one in $SKIFF_PDFIUM, or else libpdfium.so from beside this
// library or from the system.
SKIFF_API void SetPdfiumPath(const std::filesystem::path& library);

}  // namespace skiff
