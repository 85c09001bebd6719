// Keeps a quantised model's tensors in int8 from one layer to the next.
//
// The arena plans an int8 storage as if it held floats: four elements make one 32-bit word, and
// rows are padded to whole vectors. Its views keep their shapes, but their strides count words.
#pragma once

#include <functional>
#include <vector>

#include "runtime/layout.h"

namespace skiff::cpu {

class Int8Storages {
 public:
  // `preferred_by` gives the type in which a node would best get its first input.
  Int8Storages(runtime::Layout& layout, const std::function<DType(const ir::Node&)>& preferred_by);

  // Returns the type that all readers of the operation's result prefer, or float32 if they differ.
  DType WantedOf(const runtime::Operation& operation) const;
  // Changes the result to `type`, which WantedOf returned, for its writer and its readers.
  void Convert(runtime::Operation& operation, DType type);

 private:
  struct Use {
    runtime::Operation* operation;
    size_t input;
  };

  runtime::Layout& layout_;
  std::function<DType(const ir::Node&)> preferred_by_;
  std::vector<std::vector<Use>> uses_;  // The readers of each storage.
  // How many operations write each storage.
  std::vector<int> writers_;
};

}  // namespace skiff::cpu
