// Calibrates a program, and keeps those layers out of int8 that add most error for the time that
// they would save, until the outputs are close enough.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "quantize/source_program.h"
#include "skiff/quantize.h"

namespace skiff::quantize {

// Returns why a program cannot be quantised, if that can be told without samples.
std::optional<std::string> ObstacleIn(const formats::Program& program);

struct Quantized {
  SourceProgram result;
  QuantizeReport report;  // Its `int8_work` is 0 if no layer meets the error.
};
Quantized QuantizeProgram(const SourceProgram& source, const std::vector<Sample>& samples,
                          const QuantizeOptions& options);

}  // namespace skiff::quantize
