// Reads the text in lines of a page.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ocr/stage.h"

namespace skiff::tasks {

class Recognizer {
 public:
  // The model must be loaded with Options::best_class.
  Recognizer(const LoadedModel& loaded, const std::filesystem::path& keys,
             std::shared_ptr<Slots> slots);

  // Returns a line for each box, which is read along its first edge.
  std::vector<TextLine> Read(const Call& call, const Tensor& picture, std::span<const Quad> boxes,
                             bool with_words) const;

 private:
  int height_;
  ImageModel model_;
  std::vector<std::string> characters_;
};

// Returns the batch of one that the recogniser gets for a line.
Tensor LineInput(const LoadedModel& loaded, const Image& page, const Quad& box);

}  // namespace skiff::tasks
