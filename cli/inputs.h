// Gathers a request's inputs from files, folders, text and --shape.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "arguments.h"

namespace skiff::cli {

// Parses a shape such as "1x3x224x224" or "1,3,224,224".
std::vector<int64_t> ParseShape(std::string_view text);

ImageInputOptions ImageOptionsOf(const Arguments& arguments);

// Each subfolder of `stream` is a request. Its files are in that subfolder, or in a folder "in"
// there.
std::vector<std::filesystem::path> RequestsOf(const std::filesystem::path& stream);

// Returns the inputs in the model's order. `folder`, if not empty, supplies those that --input and
// --shape do not. A detector's sizes and scales follow from its picture, unless they are given.
std::vector<Tensor> GatherInputs(const Model& model, const Arguments& arguments,
                                 const std::filesystem::path& folder);

// Returns random inputs of the declared shapes, with a batch of 1.
std::vector<Tensor> DeclaredInputs(const Model& model);

}  // namespace skiff::cli
