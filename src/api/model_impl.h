// What a Model holds, which Session needs to see too.
#pragma once

#include <filesystem>
#include <vector>

#include "api/compiled_program.h"
#include "skiff/model.h"

namespace skiff {

struct Model::Impl {
  Impl(formats::Program source, Options resolved_options, size_t file_bytes);

  std::vector<std::filesystem::path> files;
  CompiledProgram program;
};

}  // namespace skiff
