// Calibrates a program, and keeps those layers out of int8 that add most error for the time that
// they would save, until the outputs are close enough.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "quantize/rewrite.h"
#include "skiff/quantize.h"

namespace skiff::quantize {

// The program's files are read as by Model::Load.
SourceProgram OpenProgram(const std::filesystem::path& model, const std::filesystem::path& weights);

// Returns why a program cannot be quantised, if that can be told without samples.
std::optional<std::string> ObstacleIn(const formats::Program& program);

struct Quantized {
  SourceProgram result;
  QuantizeReport report;  // Its `int8_work` is 0 if no layer meets the error.
};
Quantized QuantizeProgram(const SourceProgram& source, const std::vector<Sample>& samples,
                          const QuantizeOptions& options);

// Passes the bytes of the program's combined weight file to `append`, piece by piece.
void WriteWeights(const formats::Program& program,
                  const std::function<void(std::string_view)>& append);

}  // namespace skiff::quantize
