// Checks the samples that a user gives, and chooses among them.
#pragma once

#include <vector>

#include "formats/program.h"
#include "skiff/quantize.h"

namespace skiff::quantize {

// Throws unless there are samples, and each has the types and ranks of the program's inputs.
void CheckSamples(const formats::Program& program, const std::vector<Sample>& samples);

// It looks only at float32 in host memory.
bool HoldsNan(const Sample& sample);

// Returns at most `wanted` of the numbers below `count`, evenly spaced, and at least one.
std::vector<size_t> EvenlySpaced(size_t count, double wanted);

}  // namespace skiff::quantize
