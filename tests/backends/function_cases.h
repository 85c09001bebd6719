// A case for each elementwise function, made by walking the table so that none can be left out.
#pragma once

#include <vector>

#include "backends/gpu/formulas.h"
#include "harness.h"

namespace skiff::testing {

// One function on operands of one type. The inputs are uniform in
// [-2, 2], so a function with a smaller domain must give NaN where the reference does.
inline Case FunctionCase(const ir::FunctionTraits& traits, DType type) {
  return {Format("{}_of_{}", traits.name, NameOf(type)),
          {{{5, 37}, {5, 37}}, {{1, 1}, {1, 1}}},
          [=](Net& n) -> std::vector<Value*> {
            Value* x = n.Input(0);
            Value* y = n.Input(1);
            const bool on_floats = type == DType::kFloat32;
            if (!on_floats) {
              x = n.Cast(n.Binary(Fn::kMul, x, 10), type);
              // An odd divisor is never zero.
              y = n.Binary(Fn::kOr, n.Cast(n.Binary(Fn::kMul, y, 4), type), 1);
            }
            if (traits.fn == Fn::kSelect) return {n.Select(n.Binary(Fn::kLess, x, y), x, y)};
            if (ArityOf(traits.fn) == 1)
              return {n.Unary(traits.fn, x, on_floats ? 0.3F : -3, on_floats ? 0.625F : 10)};
            // The last has equal operands, which random floats never are.
            return {n.Binary(traits.fn, x, y), n.Binary(traits.fn, x, -3),
                    n.Binary(traits.fn, y, y)};
          }};
}

// Every function on every kind of operand that it is defined on, except for those that the GPUs
// leave to the CPU.
inline std::vector<Case> GpuFunctionCases() {
  std::vector<Case> cases;
  for (const ir::FunctionTraits& traits : ir::kFunctions) {
    if (gpu::HasFormula(traits.fn, true)) cases.push_back(FunctionCase(traits, DType::kFloat32));
    if (!gpu::HasFormula(traits.fn, false)) continue;
    for (const DType type : {DType::kInt64, DType::kInt32, DType::kInt8})
      cases.push_back(FunctionCase(traits, type));
  }
  return cases;
}

}  // namespace skiff::testing
