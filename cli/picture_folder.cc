#include "picture_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <optional>

#include "console.h"
#include "text.h"

namespace skiff::cli {
namespace {

namespace fs = std::filesystem;

std::optional<std::pair<dev_t, ino_t>> IdentityOf(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return {};
  return std::pair(status.st_dev, status.st_ino);
}

std::string StemOf(const Page& page) {
  std::string stem = fs::path(page.file).stem();
  // A name has at most 255 bytes, and is cut between characters.
  size_t length = std::min<size_t>(stem.size(), 200);
  while (length > 0 && (stem[length] & 0xc0) == 0x80) --length;
  stem.resize(length);
  if (page.pages == 1) return stem;
  return fmt::format("{}-p{:0{}}", stem, page.number, std::to_string(page.pages).size());
}

void Replace(const fs::path& path, const std::string& bytes) {
  unlink(path.c_str());  // If it is a link, what it leads to stays as it is.
  std::FILE* file = std::fopen(path.c_str(), "wbx");
  if (file != nullptr) {
    const bool is_written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
    if (std::fclose(file) == 0 && is_written) return;
  }
  const int cause = errno;
  if (file != nullptr) unlink(path.c_str());
  Refuse("cannot write {}: {}", Printable(path.native()), std::strerror(cause));
}

}  // namespace

PictureFolder::PictureFolder(fs::path folder, std::string ending, const std::vector<Input>& inputs)
    : folder_(std::move(folder)), ending_(std::move(ending)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) Refuse("cannot make the folder {}: {}", Printable(folder_.native()), error.message());
  if (fs::is_empty(folder_, error)) return;
  for (const Input& input : inputs) Protect(std::get<fs::path>(input));
}

void PictureFolder::Protect(const fs::path& path) {
  const auto identity = IdentityOf(path);
  if (!identity || !protected_.insert(*identity).second) return;
  std::error_code error;
  for (fs::directory_iterator next(path, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    if (!next->path().filename().native().starts_with('.')) Protect(next->path());
  }
}

std::string PictureFolder::Write(const Page& page, const std::string& png) {
  const std::string stem = StemOf(page);
  while (true) {
    const int use = ++uses_of_stem_[stem];
    const fs::path path = folder_ / (stem + (use == 1 ? "" : fmt::format("-{}", use)) + ending_);
    const auto identity = IdentityOf(path);
    if (identity && protected_.contains(*identity)) continue;
    Replace(path, png);
    Protect(path);
    return path;
  }
}

}  // namespace skiff::cli
