#include "ocr/characters.h"

#include "base/os/path.h"

namespace skiff::tasks {
namespace {

// PaddleOCR's lists have names such as ppocr_keys_v1.txt and en_dict.txt.
std::filesystem::path ListBeside(const LoadedModel& recognizer) {
  std::vector<std::filesystem::path> found;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(FolderOf(recognizer.path), ignored)) {
    const std::string name = os::ToText(entry.path().filename());
    const bool is_list =
        name.find("keys") != std::string::npos || name.find("dict") != std::string::npos;
    if (is_list && name.ends_with(".txt") && !name.starts_with('.')) found.push_back(entry.path());
  }
  Check(found.size() == 1,
        "{} has {} of characters: name the right one with --keys (the option `keys`)",
        os::ToText(FolderOf(recognizer.path)), found.empty() ? "no list" : "several lists");
  return found[0];
}

}  // namespace

std::vector<std::string> CharactersOf(const LoadedModel& recognizer,
                                      const std::filesystem::path& keys, int64_t classes) {
  const Setting listed = recognizer.config["PostProcess"]["character_dict"];
  const bool is_in_config = keys.empty() && listed.is_list();
  const std::filesystem::path file = is_in_config || !keys.empty() ? keys : ListBeside(recognizer);
  std::vector<std::string> characters = is_in_config ? listed.Texts() : ReadLines(file);
  const int64_t count = std::ssize(characters);
  // The first class is the blank, and most models have a last one for the space.
  Check(classes == count + 1 || classes == count + 2,
        "{} has {} characters, but the recogniser {} needs {} (or {} without a space)",
        is_in_config ? listed.path() : os::ToText(file), count, os::ToText(recognizer.path),
        classes - 2, classes - 1);
  characters.emplace(characters.begin());
  characters.resize(classes, " ");
  return characters;
}

}  // namespace skiff::tasks
