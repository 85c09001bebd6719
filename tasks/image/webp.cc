// Decodes WebP, with libwebp. Of an animation, it gives the first frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "errors.h"
#include "image/exif.h"
#include "image/formats.h"

namespace skiff::tasks {
namespace {

void CheckIntact(bool holds) { Check(holds, "the WebP file is damaged"); }

int OrientationOf(const WebPData& data) {
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  WebPChunkIterator exif;
  if (!chunks || !WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif)) return 1;
  const std::string_view bytes(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  return ExifOrientation(bytes);
}

Image DecodeOpaque(const WebPData& data, int width, int height) {
  Image image(width, height);
  CheckIntact(WebPDecodeRGBInto(data.bytes, data.size, image.data(), image.tensor().bytes(),
                                3 * width) != nullptr);
  return image;
}

// A still picture counts as an animation of one frame.
Image DecodeFirstFrame(const WebPData& data, int width, int height) {
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas;
  uint8_t* rgba = nullptr;
  int time = 0;
  CheckIntact(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) &&
              std::cmp_equal(canvas.canvas_width, width) &&
              std::cmp_equal(canvas.canvas_height, height) &&
              WebPAnimDecoderGetNext(decoder.get(), &rgba, &time));
  return Image::FromPixels(rgba, width, height, int64_t{4} * width, PixelFormat::kRgba);
}

}  // namespace

Image DecodeWebp(std::string_view file, const DocumentOptions& options) {
  Check(size_t{8} + LittleEndian(file, 4, 4) <= file.size(), "the WebP file is cut short");
  const WebPData data = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  WebPBitstreamFeatures features;
  CheckIntact(WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK);
  CheckPixels(features.width, features.height, options);
  const auto decode =
      features.has_alpha || features.has_animation ? DecodeFirstFrame : DecodeOpaque;
  return Upright(decode(data, features.width, features.height), OrientationOf(data));
}

}  // namespace skiff::tasks
