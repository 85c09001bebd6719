// Makes a model's inputs from files of pictures.
#pragma once

#include <string>
#include <vector>

#include "skiff/image_inputs.h"
#include "skiff/picture_samples.h"

namespace skiff::cli {

// Gives what ImageInputs does, for the file's first page.
std::vector<Tensor> PictureInputs(const Model& model, size_t input, std::string&& file,
                                  const ImageInputOptions& options);

// These give what PictureSamples and CompareAnswers do, for the pictures in a folder.
std::vector<Sample> SamplesOfPictures(const std::filesystem::path& model,
                                      const std::filesystem::path& folder,
                                      const PictureOptions& options);
std::optional<Agreement> AnswersOnPictures(const std::filesystem::path& model,
                                           const std::filesystem::path& other,
                                           const std::filesystem::path& folder,
                                           const PictureOptions& options);

}  // namespace skiff::cli
