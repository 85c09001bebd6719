// Finds each stored variable's record, and checks it against the program. Only the records'
// headers are read here.
#pragma once

#include <filesystem>
#include <memory>

#include "formats/program.h"
#include "formats/source.h"

namespace skiff::formats {

// From records back to back, in the order of the variables' names.
void AttachCombinedWeights(Program& program, const std::shared_ptr<const Source>& source);

// Throws if the name would leave the folder.
std::filesystem::path FileOfWeight(const std::filesystem::path& folder, const std::string& name);

// From one file for each variable, named after it.
void AttachSeparateWeights(Program& program, const std::filesystem::path& folder);

// The elements at `offset`, which need not be aligned.
Tensor ReadTensor(const Source& source, int64_t offset, DType dtype, const Ints& shape);

}  // namespace skiff::formats
