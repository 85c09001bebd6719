// Reads a program so that it can be edited, and writes its weights back.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "formats/program.h"

namespace skiff::quantize {

// A program, and the bytes that it was read from.
struct SourceProgram {
  formats::Program program;
  std::string bytes;
};

// The program's files are read as by Model::Load.
SourceProgram OpenProgram(const std::filesystem::path& model, const std::filesystem::path& weights);

// Passes the bytes of the program's combined weight file to `append`, piece by piece.
void WriteWeights(const formats::Program& program,
                  const std::function<void(std::string_view)>& append);

}  // namespace skiff::quantize
