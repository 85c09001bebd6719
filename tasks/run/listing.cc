// Finds the pictures and PDFs in a folder.
#include <algorithm>
#include <set>
#include <system_error>
#include <utility>

#include "base/os/path.h"
#include "image/formats.h"
#include "run/slots.h"
#include "skiff/pages.h"

namespace skiff {
namespace {

namespace fs = std::filesystem;

// Keys sort as names should: whatever their case, and with numbers by their value.
std::string NaturalKey(const std::string& name) {
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    if (end == at) {
      const char c = name[at++];
      key += c == '.' ? '\1' : c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    } else {
      const size_t start = std::min(name.find_first_not_of('0', at), end);
      key += {'0', static_cast<char>(end - start)};
      key.append(name, start, end - start);
      at = end;
    }
  }
  return key;
}

void Walk(const fs::path& folder, const tasks::Call& call, std::set<fs::path>& entered,
          std::vector<ListedFile>& found) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (!error && !entered.insert(real).second) return;
  std::vector<std::pair<std::string, fs::directory_entry>> entries;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const std::string name = os::ToText(next->path().filename());
    if (!name.starts_with('.')) entries.emplace_back(NaturalKey(name), *next);
  }
  if (error) found.push_back({folder, "cannot read the folder (" + error.message() + ")"});
  std::ranges::sort(entries);
  for (const auto& [key, entry] : entries) {
    call.ThrowIfStopped();
    // A pipe or a device could block for ever. A broken link is listed, so that it is reported.
    if (entry.is_directory(error)) {
      Walk(entry.path(), call, entered, found);
    } else if (!entry.is_other(error) && tasks::LooksLikeDocument(entry.path())) {
      found.push_back({entry.path()});
    }
  }
}

}  // namespace

std::vector<ListedFile> ListDocuments(const fs::path& folder, const ShouldStop& should_stop) {
  std::set<fs::path> entered;
  std::vector<ListedFile> found;
  Walk(folder, tasks::Call(should_stop), entered, found);
  if (found.empty()) found.push_back({folder, "the folder has no pictures or PDF files"});
  return found;
}

}  // namespace skiff
