#pragma once

#include <memory>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff::cpu {

// It takes every node: what has no vector kernel runs on its reference kernel.
std::unique_ptr<runtime::Backend> MakeBackend(int threads, Precision precision);

}  // namespace skiff::cpu
