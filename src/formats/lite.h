// Reads Paddle-Lite's .nb files, which hold a program and its weights.
#pragma once

#include <memory>

#include "formats/program.h"
#include "formats/source.h"

namespace skiff::formats {

Program ReadLiteProgram(const std::shared_ptr<const Source>& source);

}  // namespace skiff::formats
