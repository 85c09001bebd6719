// Keeping a quantised model's values as bytes from one layer to the next.
//
// A storage of bytes has rows of whole vectors, and is planned as if each four bytes were a float.
// Its views keep their shapes, but their strides count those words.
#pragma once

#include <functional>
#include <vector>

#include "runtime/layout.h"

namespace skiff::cpu {

class ByteStorages {
 public:
  // `preferred_by` gives the type in which a node would best get its first input.
  ByteStorages(runtime::Layout& layout, const std::function<DType(const ir::Node&)>& preferred_by);

  // The type that all readers of the operation's result prefer, or else float32.
  DType WantedOf(const runtime::Operation& operation) const;
  // Gives the result that type, for its writer and its readers.
  void Convert(runtime::Operation& operation);

 private:
  struct Use {
    runtime::Operation* operation;
    size_t input;
  };

  runtime::Layout& layout_;
  std::function<DType(const ir::Node&)> preferred_by_;
  std::vector<std::vector<Use>> uses_;  // Of each storage.
  std::vector<int> writers_;
};

}  // namespace skiff::cpu
