// Reads and writes the cache's files, each of which is a checksum and a program's binary.
#include "backends/opencl/program_cache.h"

#include <functional>
#include <utility>

#include "base/check.h"
#include "base/draft_file.h"
#include "base/os/folders.h"
#include "base/os/path.h"
#include "formats/source.h"

namespace skiff::opencl {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestFile = 256 << 20;

fs::path DefaultFolder() {
  const fs::path cache = os::CacheFolder();
  return cache.empty() ? cache : cache / "skiff/opencl";
}

}  // namespace

ProgramCache::ProgramCache(const std::string& folder, std::string key)
    : key_(std::move(key)), file_(folder.empty() ? DefaultFolder() : os::ToPath(folder)) {
  if (!file_.empty()) file_ /= Format("skiff-{:016x}.clbin", std::hash<std::string>()(key_));
}

size_t ProgramCache::ChecksumOf(std::span<const unsigned char> binary) const {
  return std::hash<std::string>()(std::string(binary.begin(), binary.end()) + key_);
}

std::optional<ProgramCache::Binary> ProgramCache::Read() const try {
  const formats::Source file(file_);
  size_t checksum = 0;
  file.Read(0, sizeof(checksum), &checksum);
  if (file.size() > kLargestFile) return std::nullopt;
  Binary binary(file.size() - sizeof(checksum));
  file.Read(sizeof(checksum), std::ssize(binary), binary.data());
  if (checksum != ChecksumOf(binary)) return std::nullopt;
  return binary;
} catch (const Error&) {
  return std::nullopt;
}

void ProgramCache::Write(const Binary& binary) const try {
  if (file_.empty()) return;
  DraftFile draft(file_);
  draft.AppendValue(ChecksumOf(binary));
  draft.Append(binary.data(), binary.size());
  draft.Commit();
} catch (const Error&) {
  return;
}

}  // namespace skiff::opencl
