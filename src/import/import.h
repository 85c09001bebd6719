// Translates a program of Paddle's operators into a graph of the IR's primitives.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/program.h"
#include "import/assumptions.h"
#include "import/custom.h"
#include "ir/graph.h"
#include "skiff/model.h"

namespace skiff::import {

// The signature is what a caller sees of a program, whichever graph runs it.
struct Signature {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, int> operators;
  std::vector<size_t> sequence_inputs;  // These inputs have sequence offsets (LoD).
  std::vector<Tensor> buffers;          // These are the stored values (see buffers.h).
};

// The graph takes the inputs, then their sequence offsets as int64 vectors, and then the buffers.
// It gives the outputs, their offsets and the buffers' next values in the same order.
struct ImportedModel {
  Signature signature;
  ir::Graph graph;  // Its weights are still in the program's files.
  std::vector<size_t> sequence_outputs;
  Answers answers;  // The graph requires these (see assumptions.h).
  // If set, the graph gives only the answer to the next question, as a float64 vector.
  bool is_probe = false;
};

// Without `answers`, it guesses them from the shapes that the program declares. If operators are
// not supported, the error lists them all.
ImportedModel Import(const formats::Program& program, const std::optional<Answers>& answers = {},
                     const CustomOperators& custom = {});

}  // namespace skiff::import
