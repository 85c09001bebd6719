// Takes an even selection of the pictures that a user offers as samples.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "skiff/ocr.h"
#include "skiff/picture_samples.h"

namespace skiff::tasks {

// Returns at most `wanted` of the items, evenly spaced.
template <typename T>
std::vector<T> Spaced(std::vector<T> items, size_t wanted) {
  if (items.size() <= wanted) return items;
  std::vector<T> chosen;
  chosen.reserve(wanted);
  for (size_t i = 0; i < wanted; ++i)
    chosen.push_back(std::move(items[(2 * i + 1) * items.size() / (2 * wanted)]));
  return chosen;
}

bool IsForOcr(const PictureOptions& options);
// Returns the pipeline in which `model` is the part that the options do not name.
OcrModels PipelineWith(const std::filesystem::path& model, const PictureOptions& options);

// Visits the chosen pages, and reports progress as `stage`.
void ForEachPicture(const std::vector<Input>& inputs, const PictureOptions& options,
                    std::string_view stage, const std::function<void(const Image&)>& visit);

}  // namespace skiff::tasks
