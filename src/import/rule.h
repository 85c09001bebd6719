// The table that maps each Paddle operator to the function that imports it. Each family of
// operators has a file in ops/, with its functions and its rows of the table.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/program.h"
#include "import/expr.h"

namespace skiff::import {

class Op;

struct Rule {
  // These list the operator's names, separated by spaces: first in protobuf and .nb programs, and
  // then in JSON ones.
  std::string_view fluid_names;
  std::string_view pir_names;
  // This names Paddle 3's positional operands and, after ">", its results. The names are those of
  // the protobuf slots where there are any. Without ">", the only result is "Out".
  std::string_view slots;
  // The function returns the first result, or an undefined Expr if it has set that itself.
  Expr (*emit)(Op&);
};

struct Family {
  std::string_view title;
  std::span<const Rule> rules;
};

Family Activations();
Family Arithmetic();
Family Boxes();
Family ComplexNumbers();
Family ControlFlow();
Family Convolutions();
Family Creation();
Family FourierTransforms();
Family Functions();
Family Indexing();
Family LinearAlgebra();
Family Losses();
Family MatrixMultiplication();
Family NmsAndProposals();
Family Normalization();
Family Ordering();
Family Quantization();
Family Randomness();
Family Rearrangements();
Family Recurrent();
Family Reductions();
Family Regions();
Family Resampling();
Family Segments();
Family Sequences();
Family Shaping();
Family Slicing();
Family SpecialFunctions();
Family Statistics();
Family TensorArrays();
Family Transformers();
Family Windows();

std::span<const Family> Families();
// Returns null if the operator is not supported.
const Rule* FindRule(formats::Dialect dialect, std::string_view type);

// Splits `text` at the separator, and drops the empty parts.
std::vector<std::string_view> Words(std::string_view text, char separator = ' ');

}  // namespace skiff::import
