// Finds a program's buffers: the stored variables that it overwrites, and whose values therefore
// pass from one run to the next.
#pragma once

#include <vector>

#include "formats/program.h"

namespace skiff::import {

// Returns the variables in ascending order. One that every run sets before reading it is left out.
std::vector<int> FindBuffers(const formats::Program& program);

}  // namespace skiff::import
