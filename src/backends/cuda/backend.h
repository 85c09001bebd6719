// The CUDA back end's entry point.
#pragma once

#include <memory>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff::cuda {

std::unique_ptr<runtime::Backend> MakeBackend(const Options& options);

}  // namespace skiff::cuda
