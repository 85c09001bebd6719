// Checks the samples that a user gives.
#pragma once

#include <vector>

#include "formats/program.h"
#include "skiff/quantize.h"

namespace skiff::quantize {

// Throws unless there are samples, and each has the types and ranks of the program's inputs.
void CheckSamples(const formats::Program& program, const std::vector<Sample>& samples);

// It looks only at float32 in host memory.
bool HoldsNan(const Sample& sample);

// Whether each input repeats one value, as in a request that only warms a model up.
bool IsBlank(const Sample& sample);

}  // namespace skiff::quantize
