// Turns the best class of each of a recogniser's steps into text and words.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "skiff/ocr.h"

namespace skiff::tasks {

struct Steps {
  std::vector<int64_t> classes;
  std::vector<float> scores;
};

// `characters` has the text of each class. Class 0 is CTC's blank.
TextLine DecodeLine(const Steps& steps, std::span<const std::string> characters, const Quad& box,
                    bool with_words);

}  // namespace skiff::tasks
