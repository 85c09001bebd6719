// The elementwise functions of function_table.h, as C++ types. Vector kernels include this, so it
// needs no library template.
#pragma once

#include <cstdint>

#include "ir/function_table.h"

namespace skiff::ir {

#define SKIFF_ENUMERATOR(id, ...) k##id,
enum class Fn : uint8_t { SKIFF_FUNCTIONS(SKIFF_ENUMERATOR) };
#undef SKIFF_ENUMERATOR

struct Function {
  Fn fn;
  float alpha = 0;
  float beta = 0;
  friend bool operator==(const Function&, const Function&) = default;
};

// One row of the table, whose heading explains the columns.
struct FunctionTraits {
  enum class Form : uint8_t { kUnary, kBinary, kComparison, kSelection };
  Fn fn;
  const char* name;
  Form form;
  bool on_floats;
  bool on_integers;
  bool fusable;
  bool half_safe;
};

#define SKIFF_ROW(id, name, form, ...) {Fn::k##id, name, FunctionTraits::Form::form, __VA_ARGS__},
inline constexpr FunctionTraits kFunctions[] = {SKIFF_FUNCTIONS(SKIFF_ROW)};
#undef SKIFF_ROW

constexpr const FunctionTraits& TraitsOf(Fn fn) { return kFunctions[static_cast<int>(fn)]; }
constexpr bool IsFusable(Fn fn) { return TraitsOf(fn).fusable; }
constexpr bool IsComparison(Fn fn) {
  return TraitsOf(fn).form == FunctionTraits::Form::kComparison;
}
constexpr int ArityOf(Fn fn) {
  using Form = FunctionTraits::Form;
  return TraitsOf(fn).form == Form::kUnary ? 1 : TraitsOf(fn).form == Form::kSelection ? 3 : 2;
}

// A switch over Fn has no `default`. It ends with one of these lists of case labels, for the
// functions that the table excuses it from, so a formula that is missing does not compile.
#define SKIFF_CASES_NOT_ON_FLOATS SKIFF_FUNCTIONS(SKIFF_CASE_UNLESS_FLOATS)
#define SKIFF_CASES_NOT_ON_INTEGERS SKIFF_FUNCTIONS(SKIFF_CASE_UNLESS_INTEGERS)
#define SKIFF_CASES_NOT_FUSABLE SKIFF_FUNCTIONS(SKIFF_CASE_UNLESS_FUSABLE)

#define SKIFF_CASE_UNLESS_FLOATS(id, name, form, floats, ...) \
  SKIFF_UNLESS_##floats(case ::skiff::ir::Fn::k##id:)
#define SKIFF_CASE_UNLESS_INTEGERS(id, name, form, floats, integers, ...) \
  SKIFF_UNLESS_##integers(case ::skiff::ir::Fn::k##id:)
#define SKIFF_CASE_UNLESS_FUSABLE(id, name, form, floats, integers, fusable, ...) \
  SKIFF_UNLESS_##fusable(case ::skiff::ir::Fn::k##id:)

}  // namespace skiff::ir
