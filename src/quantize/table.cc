#include "quantize/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>

namespace skiff::quantize {
namespace {

struct Header {
  std::array<char, 8> magic = {'S', 'K', 'I', 'F', 'F', 'C', 'A', 'L'};
  uint64_t version = 1;
  uint64_t key = 0;
  uint64_t checksum = 0;
  uint64_t program_size = 0;
};

uint64_t ChecksumOf(std::string_view file) {
  return Hash(0, file.substr(offsetof(Header, program_size)));
}

}  // namespace

std::string BytesOf(const Table& table) {
  Header header = {.key = table.key, .program_size = table.program.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  bytes.append(table.program).append(table.weights);
  header.checksum = ChecksumOf(bytes);
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

std::optional<Table> ParseTable(std::string_view bytes) {
  Header header;
  if (bytes.size() < sizeof(header)) return {};
  std::memcpy(&header, bytes.data(), sizeof(header));
  const std::string_view rest = bytes.substr(sizeof(header));
  if (header.magic != Header().magic || header.version != Header().version ||
      header.program_size > rest.size() || header.checksum != ChecksumOf(bytes)) {
    return {};
  }
  return Table{header.key, rest.substr(0, header.program_size), rest.substr(header.program_size)};
}

uint64_t Hash(uint64_t hash, std::string_view bytes) {
  // Each step can be undone, so a change to one word always changes the hash.
  const auto mix = [&](uint64_t word) {
    hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15U, 29);
  };
  mix(bytes.size() + 1);
  uint64_t word = 0;
  for (; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    mix(word);
  }
  for (const unsigned char byte : bytes) mix(byte);
  return hash;
}

}  // namespace skiff::quantize
