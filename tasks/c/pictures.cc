// The C API's images and documents.
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <new>

#include "base/os/path.h"
#include "c/boundary.h"

namespace skiff::tasks {

DocumentOptions ToDocumentOptions(const SkiffDocumentOptions* given) {
  const SkiffDocumentOptions read = ReadOptions(given, "SkiffDocumentOptions");
  Check(read.max_pixels >= 0 && read.max_pages >= 0 && read.dpi >= 0 && read.max_seconds >= 0,
        "max_pixels is {}, max_pages {}, dpi {} and max_seconds {}: none may be negative",
        read.max_pixels, read.max_pages, read.dpi, read.max_seconds);
  constexpr int64_t kMostPages = std::numeric_limits<int>::max();
  DocumentOptions options;
  if (read.max_pixels > 0) options.max_pixels = read.max_pixels;
  if (read.max_pages > 0)
    options.max_pages = static_cast<int>(std::min(read.max_pages, kMostPages));
  if (read.dpi > 0) options.dpi = read.dpi;
  if (read.max_seconds > 0) options.max_seconds = read.max_seconds;
  return options;
}

}  // namespace skiff::tasks

using namespace skiff;
using namespace skiff::tasks;

SkiffStatus SkiffImageCreate(const void* pixels, int width, int height, int64_t row_bytes,
                             int format, SkiffImage** image) {
  return Create(image, [&] {
    Check(pixels != nullptr, "'pixels' is NULL");
    return Image::FromPixels(pixels, width, height, row_bytes,
                             ToEnum(format, PixelFormat::kGrey, "pixel format"));
  });
}

void SkiffImageDestroy(SkiffImage* image) { delete image; }
int SkiffImageWidth(const SkiffImage* image) { return image ? image->image.width() : 0; }
int SkiffImageHeight(const SkiffImage* image) { return image ? image->image.height() : 0; }

const uint8_t* SkiffImagePixels(const SkiffImage* image) {
  return image ? image->image.data() : nullptr;
}

SkiffStatus SkiffImageToPng(const SkiffImage* image, size_t* size, void** bytes) {
  return Guard([&] {
    Required(bytes, "bytes") = nullptr;
    Required(size, "size") = 0;
    const std::string png = Required(image, "image").image.ToPng();
    *bytes = std::malloc(png.size());
    if (*bytes == nullptr) throw std::bad_alloc();
    *size = png.copy(static_cast<char*>(*bytes), png.size());
  });
}

SkiffStatus SkiffDocumentOpen(const char* path, const SkiffDocumentOptions* options,
                              SkiffDocument** document) {
  return Create(document, [&] {
    return Document::Open(os::ToPath(&Required(path, "path")), ToDocumentOptions(options));
  });
}

SkiffStatus SkiffDocumentFromMemory(const void* bytes, size_t size,
                                    const SkiffDocumentOptions* options, SkiffDocument** document) {
  return Create(document, [&] {
    const char& first = Required(static_cast<const char*>(bytes), "bytes");
    return Document::FromMemory({&first, size}, ToDocumentOptions(options));
  });
}

void SkiffDocumentDestroy(SkiffDocument* document) { delete document; }

int SkiffDocumentPages(const SkiffDocument* document) {
  return document ? document->document.pages() : 0;
}

SkiffStatus SkiffDocumentDecode(const SkiffDocument* document, int index, SkiffImage** image) {
  return Create(image, [&] { return Required(document, "document").document.Page(index); });
}
