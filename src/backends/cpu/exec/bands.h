// Depth-first execution. Large images do not fit a core's cache, so running layer after layer would
// move each of them out to memory and back. The steps of a chain instead take turns, each computing
// a band of a few rows. Of an image that is made and used within the chain, only the last few rows
// exist, in a ring buffer.
//
// Each thread takes a strip: a horizontal slice of the chain's results. It recomputes the rows that
// its strip shares with the next one. So a chain needs no barrier, and gives the same bits as its
// steps do one by one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

// A step, for one set of input shapes.
struct BoundStep {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  // There is one task, unless the outputs are empty (none) or the epilogue broadcasts (several).
  std::vector<std::unique_ptr<Task>> tasks;
};

struct BoundStorage {
  Ints shape;
  bool may_be_ring = false;
  Range steps;  // From the first step that touches the storage to the last.
};

struct Band {
  int64_t step;
  Range rows;
};

// The ring buffer that stands in for a storage. Each thread has its own, of this size.
struct Ring {
  int storage;
  int64_t rows;
  int64_t bytes;
};

struct Chain {
  Range steps;
  // Each strip lists its bands in the order in which they run.
  std::vector<std::vector<Band>> strips;
  std::vector<Ring> rings;
};

// Returns the chains that together save the most time, in the order of their steps.
std::vector<Chain> PlanChains(std::span<const BoundStep> steps,
                              std::span<const BoundStorage> storages, int threads);

}  // namespace skiff::cpu
