// Decodes TIFF, with libtiff. Each page is read through a handle of its own, so that threads can
// share a file.
#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "errors.h"
#include "image/exif.h"
#include "image/formats.h"
#include "image/pixels.h"

namespace skiff::tasks {
namespace {

class TiffFile {
 public:
  TiffFile(const Source& source, const DocumentOptions& limits) : source_(source) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), OnWarning, this);
    // The widest pixel takes 8 bytes.
    TIFFOpenOptionsSetMaxSingleMemAlloc(
        options.get(), 8 * std::clamp(limits.max_pixels, int64_t{1} << 23, int64_t{1} << 40));
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "rm", this, Read, [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; }, Seek,
        [](thandle_t) { return 0; }, [](thandle_t self) { return Of(self).source_.size(); },
        nullptr, nullptr, options.get()));
    CheckIntact(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() = default;

  TIFF* get() const { return tiff_.get(); }

  template <typename T>
  T Field(uint32_t tag, T absent) const {
    TIFFGetField(get(), tag, &absent);
    return absent;
  }

  void CheckIntact(bool holds) const {
    // The library does without a field that is cut off, even the palette.
    Check(!has_read_past_end_, "the TIFF file is cut short");
    Check(holds, "the TIFF file is damaged or unsupported{}",
          error_[0] == '\0' ? "" : fmt::format(" ({})", error_));
  }

  // Some releases refuse uncompressed tiles unless the buffer has just their size, and yet round up
  // the size of their own.
  void UseExactTileBuffer() {
    const uint64_t bytes = TIFFTileSize64(get());
    CheckIntact(bytes > 0 && bytes <= source_.size());
    tile_.resize(bytes);
    CheckIntact(TIFFReadBufferSetup(get(), tile_.data(), std::ssize(tile_)));
  }

  // Some codecs report lost pixels and yet go on.
  void ForgetErrors() { error_[0] = '\0'; }
  bool has_error() const { return error_[0] != '\0'; }

 private:
  static TiffFile& Of(void* self) { return *static_cast<TiffFile*>(self); }

  static int OnError(TIFF*, void* self, const char*, const char* format, va_list arguments) {
    if (!Of(self).has_error()) std::vsnprintf(Of(self).error_, sizeof(error_), format, arguments);
    return 1;
  }

  static int OnWarning(TIFF* tiff, void* self, const char* module, const char* format,
                       va_list arguments) {
    char text[sizeof(error_)];
    va_list copy;
    va_copy(copy, arguments);
    std::vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    for (const char* loss : {"Premature EOF", "Premature end", "premature end"}) {
      if (std::strstr(text, loss) != nullptr) return OnError(tiff, self, module, format, arguments);
    }
    return 1;
  }

  static tmsize_t Read(thandle_t self, void* bytes, tmsize_t count) {
    const size_t got = Of(self).source_.Read(Of(self).position_, bytes, count);
    Of(self).position_ += got;
    if (std::cmp_less(got, count)) Of(self).has_read_past_end_ = true;
    return static_cast<tmsize_t>(got);
  }

  static toff_t Seek(thandle_t self, toff_t offset, int from) {
    TiffFile& file = Of(self);
    if (from != SEEK_SET) offset += from == SEEK_CUR ? file.position_ : file.source_.size();
    return file.position_ = offset;
  }

  Source source_;
  uint64_t position_ = 0;
  bool has_read_past_end_ = false;
  char error_[256] = {};
  std::vector<uint8_t> tile_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

// Returns where each page's directory is.
std::vector<uint64_t> FindPages(TiffFile& file, const DocumentOptions& options) {
  const uint64_t first = TIFFCurrentDirOffset(file.get());
  std::vector<uint64_t> pages;
  while (true) {
    if ((file.Field<uint32_t>(TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) ==
        0) {
      pages.push_back(TIFFCurrentDirOffset(file.get()));
      CheckPages(std::ssize(pages), options);
    }
    if (TIFFLastDirectory(file.get())) break;
    file.ForgetErrors();
    file.CheckIntact(TIFFReadDirectory(file.get()));
  }
  if (pages.empty()) pages.push_back(first);
  return pages;
}

enum class Alpha { kNone, kStraight, kPremultiplied };

// Says what libtiff's conversion to RGBA gives. It premultiplies all but interleaved grey.
Alpha AlphaOf(const TiffFile& file, const TIFFRGBAImage& reader) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (count == 0 || kinds[0] == EXTRASAMPLE_UNSPECIFIED) return Alpha::kNone;
  const bool is_grey = reader.photometric <= PHOTOMETRIC_MINISBLACK;
  return is_grey && reader.isContig && kinds[0] == EXTRASAMPLE_UNASSALPHA ? Alpha::kStraight
                                                                          : Alpha::kPremultiplied;
}

void ConvertBand(const uint32_t* band, size_t count, Alpha alpha, uint8_t* rgb) {
  for (size_t i = 0; i < count; ++i) {
    const unsigned opacity = alpha == Alpha::kNone ? 255 : TIFFGetA(band[i]);
    for (const unsigned level : {TIFFGetR(band[i]), TIFFGetG(band[i]), TIFFGetB(band[i])}) {
      *rgb++ = alpha == Alpha::kStraight ? OverWhite(level, opacity)
                                         : std::min(level + 255 - opacity, 255U);
    }
  }
}

Image DecodeStored(TiffFile& file, uint32_t width, uint32_t height,
                   const DocumentOptions& options) {
  uint32_t band_rows = file.Field<uint32_t>(TIFFTAG_ROWSPERSTRIP, height);
  if (TIFFIsTiled(file.get())) {
    band_rows = file.Field<uint32_t>(TIFFTAG_TILELENGTH, 0);
    const uint64_t tile = uint64_t{band_rows} * file.Field<uint32_t>(TIFFTAG_TILEWIDTH, 0);
    file.CheckIntact(std::cmp_less_equal(tile, std::max<int64_t>(options.max_pixels, 1 << 20)));
    if (file.Field<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE) {
      file.UseExactTileBuffer();
    }
  }
  band_rows = std::clamp(band_rows, 1U, height);

  TIFFRGBAImage reader = {};
  char reason[1024] = {};
  const bool has_begun = TIFFRGBAImageBegin(&reader, file.get(), 1, reason);
  Check(has_begun, "this kind of TIFF is not supported ({})", reason);
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> end(&reader, TIFFRGBAImageEnd);
  // The library can mirror a picture but not turn it, so it is left to do neither.
  reader.orientation = reader.req_orientation = ORIENTATION_TOPLEFT;
  const Alpha alpha = AlphaOf(file, reader);

  Image image(width, height);
  Tensor band(DType::kInt32, {band_rows, width});
  auto* rgba = static_cast<uint32_t*>(band.raw());
  file.ForgetErrors();
  for (uint32_t top = 0; top < height; top += band_rows) {
    const uint32_t rows = std::min(band_rows, height - top);
    reader.row_offset = static_cast<int>(top);
    file.CheckIntact(TIFFRGBAImageGet(&reader, rgba, width, rows) && !file.has_error());
    ConvertBand(rgba, size_t{rows} * width, alpha, image.data() + size_t{3} * width * top);
  }
  return image;
}

// Enlarges by linear interpolation along one axis. The other must keep its extent.
Image Stretched(const Image& image, int width, int height) {
  const bool is_vertical = height != image.height();
  const int from = is_vertical ? image.height() : image.width();
  const int to = is_vertical ? height : width;
  const size_t unit = is_vertical ? size_t{3} * width : 3;
  Image stretched(width, height);
  uint8_t* target = stretched.data();
  for (int line = 0; line < (is_vertical ? 1 : height); ++line) {
    const uint8_t* source = image.data() + line * unit * from;
    for (int i = 0; i < to; ++i) {
      const double position = std::max((i + 0.5) * from / to - 0.5, 0.0);
      const int first = static_cast<int>(position);
      const uint8_t* before = source + first * unit;
      const uint8_t* after = source + std::min(first + 1, from - 1) * unit;
      const auto share = static_cast<unsigned>(std::lrint(255 * (position - first)));
      for (size_t k = 0; k < unit; ++k) *target++ = Blend(before[k], after[k], share);
    }
  }
  return stretched;
}

Image DecodePage(TiffFile& file, const DocumentOptions& options) {
  const auto width = file.Field<uint32_t>(TIFFTAG_IMAGEWIDTH, 0);
  const auto height = file.Field<uint32_t>(TIFFTAG_IMAGELENGTH, 0);
  // A fax's pixels are twice as tall as wide. Ratios far beyond that are a writer's mistakes.
  double tallness = file.Field(TIFFTAG_XRESOLUTION, 0.0F) / file.Field(TIFFTAG_YRESOLUTION, 0.0F);
  if (!(tallness > 0.2 && tallness < 5) || std::abs(tallness - 1) < 0.01) tallness = 1;
  const int64_t shown_width = std::llround(width / std::min(tallness, 1.0));
  const int64_t shown_height = std::llround(height * std::max(tallness, 1.0));
  CheckPixels(shown_width, shown_height, options);
  const int orientation = file.Field<uint16_t>(TIFFTAG_ORIENTATION, 1);
  Image image = DecodeStored(file, width, height, options);
  if (tallness != 1) image = Stretched(image, shown_width, shown_height);
  return Upright(image, orientation);
}

}  // namespace

Pages OpenTiff(const Source& source, const DocumentOptions& options,
               const ShouldStop& /*should_stop*/) {
  TiffFile index(source, options);
  const std::vector<uint64_t> pages = FindPages(index, options);
  return {static_cast<int>(pages.size()), [source, options, pages](int page, const ShouldStop&) {
            TiffFile file(source, options);
            file.CheckIntact(pages[page] == TIFFCurrentDirOffset(file.get()) ||
                             TIFFSetSubDirectory(file.get(), pages[page]));
            return DecodePage(file, options);
          }};
}

}  // namespace skiff::tasks
