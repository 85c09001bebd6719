// The CPU back end: the entry point to everything in this folder.
#pragma once

#include <memory>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff::cpu {

// The back end takes every node. One that has no vector kernel runs on its reference kernel.
std::unique_ptr<runtime::Backend> MakeBackend(int threads, Precision precision);

}  // namespace skiff::cpu
