#include "picture_folder.h"

#include <algorithm>
#include <system_error>

#include "console.h"
#include "text.h"

namespace skiff::cli {
namespace {

namespace fs = std::filesystem;

std::string StemOf(const Page& page) {
  std::string stem = fs::path(page.file).stem().string();
  // A name has at most 255 bytes, and is cut between characters.
  size_t length = std::min<size_t>(stem.size(), 200);
  while (length > 0 && (stem[length] & 0xc0) == 0x80) --length;
  stem.resize(length);
  if (page.pages == 1) return stem;
  return fmt::format("{}-p{:0{}}", stem, page.number, std::to_string(page.pages).size());
}

void Replace(const fs::path& path, const std::string& bytes) {
  std::error_code ignored;
  // If it is a link, what it leads to stays as it is.
  const auto remove = [&] {
    if (!fs::is_directory(fs::symlink_status(path, ignored))) fs::remove(path, ignored);
  };
  remove();
  try {
    os::File file = os::File::Create(path);
    file.Write(bytes.data(), bytes.size());
    file.Close();
  } catch (const std::system_error& error) {
    remove();
    Refuse("cannot write {}: {}", Printable(path.string()), error.code().message());
  }
}

}  // namespace

PictureFolder::PictureFolder(fs::path folder, std::string ending, const std::vector<Input>& inputs)
    : folder_(std::move(folder)), ending_(std::move(ending)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) Refuse("cannot make the folder {}: {}", Printable(folder_.string()), error.message());
  is_input_ = std::ranges::any_of(inputs, [&](const Input& input) {
    return fs::equivalent(std::get<fs::path>(input), folder_, error);
  });
  if (fs::is_empty(folder_, error)) return;
  for (const Input& input : inputs) Protect(std::get<fs::path>(input));
}

void PictureFolder::Protect(const fs::path& path) {
  const auto identity = os::IdentityOf(path);
  if (!identity || !protected_.insert(*identity).second) return;
  std::error_code error;
  for (fs::directory_iterator next(path, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const fs::path& entry = next->path();
    if (!entry.filename().string().starts_with('.') && !HasWritten(entry)) Protect(entry);
  }
}

bool PictureFolder::HasWritten(const fs::path& file) const {
  std::error_code ignored;
  return !is_input_ && file.filename().string().ends_with(ending_) &&
         fs::equivalent(file.parent_path(), folder_, ignored);
}

std::string PictureFolder::Write(const Page& page, const std::string& png) {
  const std::string stem = StemOf(page);
  while (true) {
    const int use = ++uses_of_stem_[stem];
    const fs::path path = folder_ / (stem + (use == 1 ? "" : fmt::format("-{}", use)) + ending_);
    const auto identity = os::IdentityOf(path);
    if (identity && protected_.contains(*identity)) continue;
    Replace(path, png);
    Protect(path);
    return path.string();
  }
}

}  // namespace skiff::cli
