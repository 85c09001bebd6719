// The back end of Device::kReference, which the other back ends are tested against.
#pragma once

#include <memory>

#include "runtime/backend.h"

namespace skiff::runtime {

// Runs each node on its naive kernel, with no plan for memory.
std::unique_ptr<Backend> MakeReferenceBackend();

}  // namespace skiff::runtime
