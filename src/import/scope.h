// Tracks what each of a program's variables holds while a graph is being built.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/program.h"
#include "import/assumptions.h"
#include "import/custom.h"
#include "import/expr.h"
#include "import/folding.h"
#include "import/ops/tensor_array.h"
#include "import/subgraph.h"
#include "import/usage.h"

namespace skiff::import {

// A variable holds either a tensor or an array of tensors.
struct Content {
  Expr tensor;
  // A tensor with LoD has the row at which each sequence starts, and then the end of the last.
  Expr offsets;
  std::optional<TensorArray> array;
  // A tensor of complex numbers has its real parts in `tensor`, and the others here.
  Expr imaginary;
};

// All the scopes of a model share this state.
struct Translation {
  Translation(const formats::Program& source, std::optional<Answers> answers);

  const formats::Program& program;
  const Usage usage;
  int input_symbols = 0;
  // The symbols below this were bound before the outermost graph reached its present operator.
  int outermost_symbols = 0;
  Assumptions assumptions;
  // A loop's operators are emitted again until its shapes settle. That multiplies in nested loops,
  // so the total is limited.
  int64_t emissions_left;
  FoldingBudget folding;
  // These attributes and operands would have been ignored (see unread.h).
  std::set<std::string> unread;
  CustomOperators custom;
};

class Scope {
 public:
  Scope(Translation& translation, ir::Builder& builder)
      : translation_(translation), builder_(builder) {}
  // Makes an inner scope, which captures from the outer one whatever it has not written itself.
  Scope(Scope& outer, Subgraph& subgraph, bool is_loop)
      : translation_(outer.translation_),
        builder_(subgraph.builder()),
        outer_(&outer),
        subgraph_(&subgraph),
        is_in_loop_(is_loop || outer.is_in_loop_) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const formats::Program& program() const { return translation_.program; }
  const Usage& usage() const { return translation_.usage; }
  ir::Builder& builder() const { return builder_; }

  void NoteUnread(std::string what) { translation_.unread.insert(std::move(what)); }

  bool IsSet(int variable) const;
  bool HoldsComplex(int variable) const;
  // Throws unless the variable is set. An array starts empty.
  const Content& Read(int variable);
  void Write(int variable, Content content) { contents_[variable] = std::move(content); }
  // Returns the sequence offsets of a variable that has been read or written here, if it has any.
  Expr OffsetsOf(int variable) const;

  void Emit(const formats::Operator& op);
  void Emit(const formats::Block& block);

  // Returns the elements of a constant, and charges the work to the folding budget.
  Tensor Evaluate(const Expr& x) { return translation_.folding.Evaluate(x.value()); }
  // Returns the elements of a small integer tensor as extents. Those that depend on data become
  // symbols.
  std::vector<Dim> ReadExtents(const Expr& x, bool non_negative = false);
  bool DependsOnData(const Dim& extent) const {
    return extent.NewestSymbol() >= translation_.input_symbols;
  }

  // ---- Values that must be known to build the graph (see assumptions.h)

  // Tells whether a probe can compute the value. It cannot look into a branch or a loop.
  bool CanAssume(const Expr& x) const;
  // These return the value for this variant of the graph, and require it of every run.
  Answer AssumeElements(const Expr& x);
  int64_t AssumeExtent(const Dim& extent, std::string_view subject);
  // The first variant takes the guess, and so do all if a loop computes the extent.
  bool AssumeIsOne(const Dim& extent, bool guess, std::string_view subject);

 private:
  bool CanAssume(const Dim& extent) const;
  Scope& Outermost() { return outer_ != nullptr ? outer_->Outermost() : *this; }
  // Returns a value of the outermost graph with x's elements, or else an undefined one.
  Expr InOutermost(Expr x) const;
  Content Fetch(int variable);

  Translation& translation_;
  ir::Builder& builder_;
  Scope* outer_ = nullptr;
  Subgraph* subgraph_ = nullptr;
  bool is_in_loop_ = false;
  std::unordered_map<int, Content> contents_;
  std::unordered_map<const ir::Value*, std::vector<Dim>> read_extents_;
};

// Returns the tensors that x was concatenated from, in order, or x itself if it was not.
std::vector<Expr> JoinedParts(const Expr& x);
// Tells whether the elements follow from constants and shapes alone.
bool IsKnownFromShapes(const Expr& x);

// 16-bit floats are storage types: what a program does in them is done in float32.
constexpr DType ComputeType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

}  // namespace skiff::import
