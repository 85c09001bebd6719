// The limits on compiling a model, whether at load or for a variant that a run needs.
#pragma once

#include <cstddef>

#include "base/limits.h"
#include "skiff/options.h"

namespace skiff {

// `file_bytes` is the size of the program and its weights.
Limits LoadLimits(const Options& options, size_t file_bytes);

}  // namespace skiff
