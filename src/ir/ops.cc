#include "ir/ops.h"

#include <array>

namespace skiff::ir {

std::string_view NameOf(Fn fn) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"abs",   "ceil",  "clamp",     "cos",          "erf",        "exp",
       "floor", "gelu",  "gelu_tanh", "hard_sigmoid", "hard_swish", "leaky_relu",
       "log",   "round", "sigmoid",   "sin",          "sqrt",       "swish",
       "tanh",  "add",   "sub",       "mul",          "div",        "floor_div",
       "mod",   "max",   "min",       "pow",          "prelu",      "and",
       "or",    "xor",   "equal",     "less",         "less_equal", "select"});
  static_assert(kNames.size() == static_cast<size_t>(Fn::kSelect) + 1);
  return kNames[static_cast<size_t>(fn)];
}

const Nested* NestedOf(const Op& op) {
  if (const auto* branch = std::get_if<If>(&op)) return branch;
  if (const auto* loop = std::get_if<While>(&op)) return loop;
  return std::get_if<Recur>(&op);
}

std::string_view NameOf(const Op& op) {
  if (const auto* elementwise = std::get_if<Elementwise>(&op))
    return NameOf(elementwise->function.fn);
  return std::visit([](const auto& primitive) { return primitive.kName; }, op);
}

}  // namespace skiff::ir
