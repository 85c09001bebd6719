// The file in which a Calibration keeps its result. All numbers are little-endian.
//
//   8 bytes  "SKIFFCAL"
//   uint64   the format's version, 1
//   uint64   the key: a hash of the float model's program and weights
//   uint64   a hash of all that follows
//   uint64   the size of the program
//   bytes    the quantised program, and then its combined weights
//
// Both parts are empty if no layer could be int8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace skiff::quantize {

struct Table {
  uint64_t key = 0;
  std::string_view program;
  std::string_view weights;
};

std::string BytesOf(const Table& table);
// Returns nothing if the bytes are damaged, or of another version. The result refers to them.
std::optional<Table> ParseTable(std::string_view bytes);

// Folds more bytes into a hash. It guards against accidents, not against forgery.
uint64_t Hash(uint64_t hash, std::string_view bytes);

}  // namespace skiff::quantize
