// The entry point of libFuzzer for the decoders of pictures.
#include <libdeflate.h>

#include <cstdint>
#include <string>

#include "image/source.h"
#include "skiff/image.h"

namespace {

void AppendNumber(uint32_t number, std::string& bytes) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
}

std::string Deflate(std::string_view bytes) {
  static libdeflate_compressor* const deflater = libdeflate_alloc_compressor(1);
  std::string deflated(libdeflate_zlib_compress_bound(deflater, bytes.size()), '\0');
  deflated.resize(libdeflate_zlib_compress(deflater, bytes.data(), bytes.size(), deflated.data(),
                                           deflated.size()));
  return deflated;
}

// A mutation would not get past PNG's checksums. So they are put right, and a chunk named "ROWS"
// is deflated into an "IDAT".
std::string SealPng(std::string_view file) {
  std::string sealed(file.substr(0, 8));
  for (size_t at = 8; at + 12 <= file.size();) {
    const size_t length = skiff::tasks::BigEndian(file, at, 4);
    std::string chunk(file.substr(at + 4, length + 4));
    if (chunk.starts_with("ROWS")) chunk = "IDAT" + Deflate(chunk.substr(4));
    AppendNumber(chunk.size() - 4, sealed);
    sealed += chunk;
    AppendNumber(libdeflate_crc32(0, chunk.data(), chunk.size()), sealed);
    at += length + 12;
  }
  return sealed;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int LLVMFuzzerTestOneInput(const uint8_t* data,
                                                                             size_t size) {
  std::string file(data, data + size);
  if (file.starts_with("\x89PNG")) file = SealPng(file);
  try {
    const auto document =
        skiff::Document::FromMemory(file, {.max_pixels = 1 << 16, .max_pages = 4});
    for (int index = 0; index < document.pages(); ++index) document.Page(index);
  } catch (const skiff::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
