// The body of a loop that runs round by round (see rounds.h), cut into partitions and branches.
// What passes between them lies in numbered slots.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "backends/cuda/partition.h"

namespace skiff::cuda {

struct RoundsPlan {
  // The shapes of a While's states or an If's results, which bind the symbols from `first_symbol`
  // on.
  struct Extents {
    std::vector<ir::Shape> shapes;
    int first_symbol = 0;
  };
  struct Stage;
  struct Block {
    std::vector<Stage> stages;
    std::vector<int> outputs;
    std::vector<ir::Requirement> last_requirements;
  };
  // It is one of the partitions or, if it has branches, an If, whose one input is the condition.
  struct Stage {
    std::vector<ir::Requirement> requirements;  // These are verified before it runs.
    std::vector<int> inputs;
    std::vector<int> outputs;
    int partition = -1;
    std::vector<runtime::Partition::Growth> growths;
    std::vector<ir::Dim> grown_extents;  // There is one for each growth.
    std::vector<Block> branches;
    std::optional<ir::Dim> condition;  // It takes the input's place, if the shapes alone decide.
    Extents extents;
  };

  // Whether there are kernels for all of the body.
  static bool Covers(const ir::Graph& body);
  RoundsPlan(const ir::While& loop, int bound_symbols, const Options& options);

  int device;
  int slots = 0;                    // The body's inputs come first.
  std::map<int, Tensor> constants;  // These slots never change.
  std::deque<CompiledPartition> partitions;
  Block body;
  Extents states;
};

}  // namespace skiff::cuda
