// Finds the characters that a recogniser's classes stand for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ocr/stage.h"

namespace skiff::tasks {

// Returns the text of each of `classes` classes, from `keys` unless that is empty. Throws if the
// list does not fit the model, since a wrong one would give wrong text and no other sign.
std::vector<std::string> CharactersOf(const LoadedModel& recognizer,
                                      const std::filesystem::path& keys, int64_t classes);

}  // namespace skiff::tasks
