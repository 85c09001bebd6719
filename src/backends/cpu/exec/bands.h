// Depth-first execution. Large images do not fit a core's cache, so layer after layer would move
// each of them out to memory and back. A chain of steps instead runs in turns, a band of rows at a
// time, and of the images inside it only the last few rows exist, in a ring.
//
// Threads take strips of the chain's results, and each computes for itself the rows that its strip
// shares with the next. So a chain has no barrier, and gives the same bits as its steps do one by
// one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

struct BoundStep {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<std::unique_ptr<Task>> tasks;  // Nearly always one; none if the outputs are empty.
};

struct BoundStorage {
  Ints shape;
  bool may_be_ring = false;
  Range steps;  // From the first that touches it to the last.
};

struct Band {
  int64_t step;
  Range rows;
};

// Each thread has its own copy.
struct Ring {
  int storage;
  int64_t rows;
  int64_t bytes;
};

struct Chain {
  Range steps;
  std::vector<std::vector<Band>> strips;
  std::vector<Ring> rings;
};

// The chains that save the most time, in order.
std::vector<Chain> PlanChains(std::span<const BoundStep> steps,
                              std::span<const BoundStorage> storages, int threads);

}  // namespace skiff::cpu
