// Takes an even selection of the pictures that a user offers as samples.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "skiff/ocr.h"
#include "skiff/picture_samples.h"

namespace skiff::tasks {

// Whether the options name other weights or pre-processing than the model's folder has.
bool ReplacesOwnFiles(const PictureOptions& options);
bool IsForOcr(const PictureOptions& options);
// Returns the pipeline in which `model` is the part that the options do not name.
OcrModels PipelineWith(const std::filesystem::path& model, const PictureOptions& options);

// Visits the chosen pages, and reports progress as `stage`.
void ForEachPicture(const std::vector<Input>& inputs, const PictureOptions& options,
                    std::string_view stage, const std::function<void(const Image&)>& visit);

}  // namespace skiff::tasks
