// The table of operators. Each family has a file with its functions and its rows.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/program.h"
#include "import/expr.h"

namespace skiff::import {

class Op;

struct Rule {
  // The operator's names in protobuf and .nb programs, and in JSON ones, with spaces between.
  std::string_view fluid_names;
  std::string_view pir_names;
  // Names for Paddle 3's positional operands, and after ">" for the results. They are those of the
  // protobuf slots where there are any. Without ">" the one result is "Out".
  std::string_view slots;
  // Returns the first result, unless it has set that itself.
  Expr (*emit)(Op&);
};

struct Family {
  std::string_view title;
  std::span<const Rule> rules;
};

Family Activations();
Family Arithmetic();
Family Boxes();
Family ControlFlow();
Family Convolutions();
Family Creation();
Family Functions();
Family Indexing();
Family Normalization();
Family Ordering();
Family MatrixMultiplication();
Family Quantization();
Family Recurrent();
Family Reductions();
Family Regions();
Family Resampling();
Family Sequences();
Family Shaping();
Family Slicing();
Family NmsAndProposals();
Family TensorArrays();
Family Windows();

std::span<const Family> Families();
// Null if the operator is not supported.
const Rule* FindRule(formats::Dialect dialect, std::string_view type);

// The parts of `text` between separators, without empty ones.
std::vector<std::string_view> Words(std::string_view text, char separator = ' ');

}  // namespace skiff::import
