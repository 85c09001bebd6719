// Counts how often a block, with the blocks inside it, reads and writes each variable.
#pragma once

#include <unordered_map>
#include <vector>

#include "formats/program.h"

namespace skiff::import {

class Usage {
 public:
  // The first block's reads include the model's outputs.
  Usage(const formats::Program& program, int block);

  int reads(int variable) const { return Of(variable).reads; }
  // Returns the written variables, in the order in which they are first written.
  const std::vector<int>& written() const { return written_; }

 private:
  struct Counts {
    int reads = 0;
    int writes = 0;
  };

  Counts Of(int variable) const;
  void Add(const formats::Program& program, const formats::Block& block, int depth);

  std::unordered_map<int, Counts> counts_;
  std::vector<int> written_;
};

}  // namespace skiff::import
