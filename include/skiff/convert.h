// Writes a model in another of Paddle's formats. Skiff itself needs no conversion.
#pragma once

#include <filesystem>
#include <string_view>

#include "skiff/export.h"
#include "skiff/options.h"

namespace skiff {

enum class ModelFormat {
  kCombined,  // TARGET/model and TARGET/params
  kSeparate,  // TARGET/__model__, and a file for each weight
  kLite,      // TARGET is a .nb file
};

// The model is found as by Model::Load, and `weights` may be empty. Its operators are kept as they
// are, so a JSON program of Paddle 3 stays JSON and can only be kCombined. No file is replaced
// until all are complete.
SKIFF_API void ConvertModel(const std::filesystem::path& model,
                            const std::filesystem::path& weights,
                            const std::filesystem::path& target, ModelFormat format);
// Converts a model from the bytes that Model::FromMemory takes.
SKIFF_API void ConvertModelFromMemory(std::string_view program, std::string_view weights,
                                      const std::filesystem::path& target, ModelFormat format);

// Writes a copy of a model that runs in `precision` without being told to. Unless `keep_io_types`,
// its float32 inputs and outputs become float16 or bfloat16. The weights keep their type, and
// Paddle runs the copy as it runs the original.
SKIFF_API void ConvertToMixedPrecision(const std::filesystem::path& model,
                                       const std::filesystem::path& weights,
                                       const std::filesystem::path& target_program,
                                       const std::filesystem::path& target_weights,
                                       Precision precision, bool keep_io_types = true);

}  // namespace skiff
