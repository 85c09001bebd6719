// Finds a model's files and reads them into a Program. The format is told from a file's contents,
// never from its name.
#pragma once

#include <filesystem>
#include <string_view>

#include "formats/program.h"

namespace skiff::formats {

// `path` is a model's folder, its program file, or that file without its extension.
Program LoadProgram(const std::filesystem::path& path);

// `weights` is a combined file, a folder with a file for each variable, or empty to have them found
// beside the program.
Program LoadProgram(const std::filesystem::path& program, const std::filesystem::path& weights);

// Whether a file would count as a model, if its folder were loaded.
bool IsProgramFile(const std::filesystem::path& file);

// Returns the paths at which a program's combined weight file is looked for, in order.
std::vector<std::filesystem::path> CombinedWeightsOf(const std::filesystem::path& program);

// The bytes must outlive the program.
Program ProgramFromMemory(std::string_view program, std::string_view weights);

}  // namespace skiff::formats
