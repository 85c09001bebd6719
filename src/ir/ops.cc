#include "ir/ops.h"

namespace skiff::ir {

const Nested* NestedOf(const Op& op) {
  if (const auto* branch = std::get_if<If>(&op)) return branch;
  if (const auto* loop = std::get_if<While>(&op)) return loop;
  if (const auto* custom = std::get_if<Custom>(&op)) return custom;
  return std::get_if<Recur>(&op);
}

std::string_view NameOf(const Op& op) {
  if (const auto* elementwise = std::get_if<Elementwise>(&op))
    return NameOf(elementwise->function.fn);
  return std::visit([](const auto& primitive) { return primitive.kName; }, op);
}

}  // namespace skiff::ir
