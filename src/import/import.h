// Translates a program of Paddle's operators into a graph of the IR's primitives.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/program.h"
#include "ir/graph.h"
#include "skiff/model.h"

namespace skiff::import {

struct ImportedModel {
  ir::Graph graph;  // Its weights are still in the program's files.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, int> operators;
  // These list the inputs and outputs that have sequence offsets (LoD). The graph takes and gives
  // the offsets as int64 vectors, in this order, after all its other inputs and outputs.
  std::vector<size_t> sequence_inputs;
  std::vector<size_t> sequence_outputs;
};

// If operators are not supported, the error lists them all.
ImportedModel Import(const formats::Program& program);

}  // namespace skiff::import
