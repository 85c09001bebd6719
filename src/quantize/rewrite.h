// Puts quantisation into a program, as operators that Paddle runs too.
#pragma once

#include <span>
#include <vector>

#include "quantize/source_program.h"
#include "quantize/weights.h"

namespace skiff::quantize {

// All that is needed to make a site int8.
struct CalibratedSite {
  Site site;
  Coding coding;
  std::vector<float> means;  // Those of its channels in floats.
  std::vector<Int8Weights> weights;
};

// Which of a site's readers see it through its pair of operators.
struct Choice {
  bool layers = false;
  bool sharers = false;
};

// The result's new weights are in memory, and its others are still those of `source`.
SourceProgram Rewrite(const SourceProgram& source, std::span<const CalibratedSite> sites,
                      std::span<const Choice> choices);

// Whether the program is a result of Rewrite.
bool IsRewritten(const formats::Program& program);

}  // namespace skiff::quantize
