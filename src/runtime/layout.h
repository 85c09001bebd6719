// Where each value of a partition lies in memory, for all shapes at once.
//
// Reshape, Transpose, Slice and Expand become views and cost nothing. The parts of a Concat, and
// the partition's outputs, are written where they belong. A copy is left only where a kernel cannot
// take the strides that it would get.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.h"
#include "runtime/backend.h"

namespace skiff::runtime {

// One dense block of memory.
struct Storage : ir::Type {
  enum class Kind { kArena, kInput, kOutput, kConstant };
  Kind kind = Kind::kArena;
  int index = 0;                        // Its place among the partition's inputs or outputs.
  const ir::Value* constant = nullptr;  // It is valid only while the graph lives.
};

// Offset and strides count elements. The stride of an axis of extent 1 means nothing.
struct View : ir::Type {
  int storage = 0;
  ir::Dim offset;
  ir::Shape strides;
  friend bool operator==(const View&, const View&) = default;
};

// The strides that a kernel can take, from the most demanding to the least.
enum class Access {
  kDense,
  kRows,      // The last axis is contiguous, and its rows are evenly spaced and do not overlap.
  kLastAxis,  // The last axis is contiguous.
  kAny,
};

// The strides that a node's kernel needs of each kind of operand.
struct Needs {
  Access inputs = Access::kDense;
  Access epilogue = Access::kDense;
  Access outputs = Access::kDense;
  bool is_skipped = false;  // If set, no kernel runs: the first input stands for the result.
  // A result that may have any strides gets its rows padded to a multiple of this many elements.
  int row_multiple = 1;
};

// One kernel call or one strided copy.
struct Operation {
  const ir::Node* node = nullptr;  // For a copy, the node that it serves.
  bool is_copy = false;
  std::vector<View> inputs;
  std::vector<View> outputs;
};

struct Layout {
  std::vector<Storage> storages;
  std::vector<Operation> operations;
};

// Whether the layout makes views and copies of the node, so that it needs no kernel of its own.
bool IsMovement(const ir::Node& node);
bool Satisfies(const View& view, Access access);
// Broadcasts a view to a shape of its rank.
View Expanded(View view, const ir::Shape& shape);

// `needs_of` is asked about the nodes that compute something.
Layout LayOut(const Partition& partition, const std::function<Needs(const ir::Node&)>& needs_of);

// Describes an operation for listings and profiles.
StepRecord RecordOf(const Operation& operation, std::string_view device,
                    std::string_view kernel = {});

}  // namespace skiff::runtime
