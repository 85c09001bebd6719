// What each of a program's variables holds, at one point of one graph that is being built.
#pragma once

#include <unordered_map>
#include <vector>

#include "formats/program.h"
#include "import/expr.h"

namespace skiff::import {

struct Content {
  Expr tensor;
  Expr offsets;  // Paddle's LoD, if it has any: where each sequence of rows starts, then the end.
};

class Scope {
 public:
  Scope(const formats::Program& program, ir::Graph& graph) : program_(program), builder_(graph) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const formats::Program& program() const { return program_; }
  ir::Builder& builder() { return builder_; }

  // Throws if nothing has been assigned to it.
  const Content& Read(int variable);
  void Write(int variable, Content content) { contents_[variable] = content; }

  // Emits the block's operators.
  void Run(const formats::Block& block);

  // The elements of a small integer tensor. Those that depend on data become symbols.
  std::vector<Dim> ReadExtents(const Expr& x, bool non_negative = false);

 private:
  const formats::Program& program_;
  ir::Builder builder_;
  std::unordered_map<int, Content> contents_;
  std::unordered_map<const ir::Value*, std::vector<Dim>> read_extents_;
};

// 16-bit floats are storage types: what a program does in them is done in float32.
constexpr DType ComputeType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

}  // namespace skiff::import
