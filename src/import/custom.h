// Imports an operator that the caller supplies (skiff/custom_op.h), as an ir::Custom.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/program.h"

namespace skiff {
struct CustomOp;
}  // namespace skiff

namespace skiff::import {

class Scope;

struct CustomOperators {
  std::vector<std::shared_ptr<const CustomOp>> ops;
  int gpu = -1;  // This is the CUDA device of the model, if it has one.

  // Returns null unless one of these is to run operators of the type. It takes the place of Skiff's
  // own of that name, except where the program tells the two apart, as Paddle 3's does.
  std::shared_ptr<const CustomOp> Find(formats::Dialect dialect, std::string_view type) const;
};

// Returns the name of an operator that the program marks as custom, and else an empty one.
std::string_view MarkedAsCustom(std::string_view type);

void EmitCustom(Scope& scope, const formats::Operator& source, std::shared_ptr<const CustomOp> op,
                int gpu);

}  // namespace skiff::import
