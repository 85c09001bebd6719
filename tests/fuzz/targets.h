// What is fuzzed: each reader, and behind it import, the passes, planning and a few runs.
#pragma once

#include <random>
#include <span>
#include <string_view>

namespace skiff::fuzz {

struct Target {
  std::string_view name;
  // Throws skiff::Error if the input is refused. Any other way of failing is a finding.
  void (*consume)(std::string_view input);
  // How many bytes at the end of an input are edits and settings, and no part of the file.
  size_t trailer_bytes;
};

// "protobuf", "json", "lite", "weights", "npy" or "calibration".
const Target& FindTarget(std::string_view name);

// False if the input is refused.
bool Try(const Target& target, std::string_view input);

// Makes, changes or undoes one edit, or changes a setting.
void MutateTrailer(std::span<char> trailer, std::mt19937& random);

}  // namespace skiff::fuzz
