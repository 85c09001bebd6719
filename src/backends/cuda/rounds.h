// Runs a While whose body is too large for one kernel or changes its shapes, such as a decoder with
// a KV cache. The states stay on the device, and those that the body appends to grow in place. The
// host launches each round before it learns whether the one before was the last, so the device
// never stands idle for that answer.
#pragma once

#include <memory>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff::cuda {

// Does what Backend::CompileLoop says.
std::unique_ptr<runtime::Executable> CompileRounds(const ir::Node& loop, int bound_symbols,
                                                   const Options& options);

}  // namespace skiff::cuda
