// Runs ir::Custom: the caller's function, on the host or on the session's CUDA stream.
#pragma once

#include <memory>

#include "runtime/backend.h"

namespace skiff::runtime {

std::unique_ptr<Executable> CompileCustom(const ir::Node& node);

}  // namespace skiff::runtime
