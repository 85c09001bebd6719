// What a Model holds, which Session needs to see too.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "api/compiled_graph.h"
#include "skiff/model.h"

namespace skiff {

struct Model::Impl {
  Options options;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, int> operators;
  std::vector<std::filesystem::path> files;
  std::vector<size_t> sequence_inputs;  // See sequences.h.
  std::vector<size_t> sequence_outputs;
  CompiledGraph graph;
};

}  // namespace skiff
