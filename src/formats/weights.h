// Finds each weight's record (a header and then the elements) in Paddle's weight files, and checks
// it against the program. The elements are read later, when the weight is loaded.
#pragma once

#include <filesystem>
#include <memory>

#include "formats/program.h"
#include "formats/source.h"

namespace skiff::formats {

// Attaches the weights from one file, which holds their records in the order of their names.
void AttachCombinedWeights(Program& program, const std::shared_ptr<const Source>& source);

// Returns the weights in the order that they have in a combined file.
std::vector<const Variable*> StoredVariables(const Program& program);

// Returns the path of a weight's own file. Throws if the name would lead out of the folder.
std::filesystem::path FileOfWeight(const std::filesystem::path& folder, const std::string& name);

// Attaches the weights from a folder, which has a file named after each.
void AttachSeparateWeights(Program& program, const std::filesystem::path& folder);

// Reads a tensor's elements from `offset`, which need not be aligned.
Tensor ReadTensor(const Source& source, int64_t offset, DType dtype, const Ints& shape);

// A complex weight loads as floats, with its two parts along one more axis than it declares.
bool IsComplexWeight(const Variable& variable);

}  // namespace skiff::formats
