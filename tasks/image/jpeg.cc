// Decodes JPEG, with libjpeg-turbo.
#include <csetjmp>
#include <cstdio>
#include <vector>

// These need <cstdio> before them, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "errors.h"
#include "image/exif.h"
#include "image/formats.h"
#include "image/pixels.h"

namespace skiff::tasks {
namespace {

// Each scan is a pass over the whole picture, yet may take only a few bytes. Writers use about ten.
constexpr int kMaxScans = 100;

class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = Abandon;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Image Read(std::string_view file, const DocumentOptions& options) {
    Guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
      may_lack_end_marker_ = !jpeg_has_multiple_scans(&info_) && !info_.arith_code;
    });
    CheckPixels(info_.image_width, info_.image_height, options);
    Image image(info_.image_width, info_.image_height);
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    std::vector<uint8_t> inks(is_cmyk ? 4 * image.width() : 0);
    Guarded([&] {
      jpeg_start_decompress(&info_);
      while (info_.output_scanline < info_.output_height) {
        uint8_t* rgb = image.data() + size_t{3} * image.width() * info_.output_scanline;
        uint8_t* row = is_cmyk ? inks.data() : rgb;
        jpeg_read_scanlines(&info_, &row, 1);
        if (is_cmyk) ConvertInks(row, rgb);
      }
    });
    return Upright(image, Orientation());
  }

 private:
  static JpegReader& Of(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  [[noreturn]] static void Abandon(j_common_ptr info) { std::longjmp(Of(info).on_error_, 1); }

  // The library only warns of lost pixels, and would fill them with grey.
  static void OnMessage(j_common_ptr info, int level) {
    if (level >= 0) return;
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF) Of(info).has_ended_ = true;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                             (code == JWRN_JPEG_EOF && Of(info).may_lack_end_marker_);
    if (!is_harmless) Abandon(info);
  }

  static void OnProgress(j_common_ptr info) {
    if (Of(info).info_.input_scan_number > kMaxScans) Abandon(info);
  }

  // An error jumps out of `calls`, which therefore must hold nothing that has a destructor.
  template <typename Calls>
  void Guarded(const Calls& calls) {
    if (setjmp(on_error_) == 0) return calls();
    Check(!has_ended_, "the JPEG file is cut short");
    Check(info_.input_scan_number <= kMaxScans, "the JPEG file has more scans than the limit of {}",
          kMaxScans);
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message);
    Fail("the JPEG file is damaged or unsupported ({})", message);
  }

  void ConvertInks(const uint8_t* inks, uint8_t* rgb) const {
    const unsigned flip = info_.saw_Adobe_marker ? 0 : 255;  // Adobe stores 255 for no ink.
    for (JDIMENSION x = 0; x < info_.output_width; ++x, inks += 4, rgb += 3) {
      for (int c = 0; c < 3; ++c) rgb[c] = Blend(0, inks[c] ^ flip, inks[3] ^ flip);
    }
  }

  int Orientation() const {
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif")) return ExifOrientation(data);
    }
    return 1;
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf on_error_ = {};
  // In a lone Huffman scan, lost pixels have a warning of their own.
  bool may_lack_end_marker_ = false;
  bool has_ended_ = false;
};

}  // namespace

Image DecodeJpeg(std::string_view file, const DocumentOptions& options) {
  return JpegReader().Read(file, options);
}

}  // namespace skiff::tasks
