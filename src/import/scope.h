// What each of a program's variables holds, at one point of one graph that is being built.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "formats/program.h"
#include "import/expr.h"
#include "import/folding.h"
#include "import/ops/tensor_array.h"
#include "import/subgraph.h"
#include "import/usage.h"

namespace skiff::import {

// A tensor or an array.
struct Content {
  Expr tensor;
  Expr offsets;  // Paddle's LoD, if it has any: where each sequence of rows starts, then the end.
  std::optional<TensorArray> array;
};

// What all the scopes of a model share.
struct Translation {
  explicit Translation(const formats::Program& source);

  const formats::Program& program;
  const Usage usage;
  int input_symbols = 0;
  // A loop's operators are emitted again until its shapes settle, and so many times over in a nest.
  int64_t emissions_left;
  FoldingBudget folding;
};

class Scope {
 public:
  Scope(Translation& translation, ir::Builder& builder)
      : translation_(translation), builder_(builder) {}
  // What an inner scope has not written, it captures from the outer one.
  Scope(Scope& outer, Subgraph& subgraph)
      : translation_(outer.translation_),
        builder_(subgraph.builder()),
        outer_(&outer),
        subgraph_(&subgraph) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const formats::Program& program() const { return translation_.program; }
  const Usage& usage() const { return translation_.usage; }
  ir::Builder& builder() const { return builder_; }

  bool IsSet(int variable) const;
  // Throws unless it is set. An array starts empty.
  const Content& Read(int variable);
  void Write(int variable, Content content) { contents_[variable] = std::move(content); }
  // The offsets of a variable that has been read or written here, if it has any.
  Expr OffsetsOf(int variable) const;

  void Emit(const formats::Operator& op);
  void Emit(const formats::Block& block);

  // The elements of a small integer tensor. Those that depend on data become symbols.
  std::vector<Dim> ReadExtents(const Expr& x, bool non_negative = false);
  bool DependsOnData(const Dim& extent) const {
    return extent.NewestSymbol() >= translation_.input_symbols;
  }

 private:
  Content Fetch(int variable);
  // Before anything evaluates them.
  void PayForNewNodes();

  Translation& translation_;
  ir::Builder& builder_;
  Scope* outer_ = nullptr;
  Subgraph* subgraph_ = nullptr;
  size_t paid_nodes_ = 0;
  std::unordered_map<int, Content> contents_;
  std::unordered_map<const ir::Value*, std::vector<Dim>> read_extents_;
};

// The tensors that x's elements were joined from, in order; x itself if there are none.
std::vector<Expr> JoinedParts(const Expr& x);
// Whether the elements follow from constants and shapes.
bool IsKnownFromShapes(const Expr& x);

// 16-bit floats are storage types: what a program does in them is done in float32.
constexpr DType ComputeType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

}  // namespace skiff::import
