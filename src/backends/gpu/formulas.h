// The GPUs' formula for each elementwise function, in the common subset of CUDA and OpenCL C.
//
// The kernels' switches are generated from ir/function_table.h, and look up each formula here by
// the function's name. The host's compiler reads this file too, and refuses it if a formula is
// missing; OpenCL's own compiler would notice only at run time.
#ifndef SKIFF_BACKENDS_GPU_FORMULAS_H_
#define SKIFF_BACKENDS_GPU_FORMULAS_H_

// x and y are the operands, and a and b are the function's alpha and beta. OpenCL also evaluates
// the float formula of a fusable function on vectors, so it must not call a function on scalars.
//
// Each device defines these in the way that is quickest on it, in its common.cuh or common.cl:
// MaxOrNan, MinOrNan, HardSigmoid, Sigmoid, Swish, Gelu and GeluTanh.
// The formula kLeftToCpu keeps a function off the GPUs.
// NOLINTBEGIN(readability-identifier-naming)
// clang-format off
#define SKIFF_FLOAT_Abs         fabs(x)
#define SKIFF_FLOAT_Acos        acos(x)
#define SKIFF_FLOAT_Acosh       acosh(x)
#define SKIFF_FLOAT_Asin        asin(x)
#define SKIFF_FLOAT_Asinh       asinh(x)
#define SKIFF_FLOAT_Atan        atan(x)
#define SKIFF_FLOAT_Atanh       atanh(x)
#define SKIFF_FLOAT_Ceil        ceil(x)
#define SKIFF_FLOAT_Clamp       (x < a ? a : x > b ? b : x)
#define SKIFF_FLOAT_Cos         cos(x)
#define SKIFF_FLOAT_Cosh        cosh(x)
#define SKIFF_FLOAT_Erf         erf(x)
#define SKIFF_FLOAT_Exp         exp(x)
#define SKIFF_FLOAT_Expm1       expm1(x)
#define SKIFF_FLOAT_Floor       floor(x)
#define SKIFF_FLOAT_Gelu        Gelu(x)
#define SKIFF_FLOAT_GeluTanh    GeluTanh(x)
#define SKIFF_FLOAT_HardSigmoid HardSigmoid(x, a, b)
#define SKIFF_FLOAT_HardSwish   (x * HardSigmoid(x, a, b))
#define SKIFF_FLOAT_LeakyRelu   (x < 0 ? a * x : x)
#define SKIFF_FLOAT_Log         log(x)
#define SKIFF_FLOAT_Log1p       log1p(x)
#define SKIFF_FLOAT_LogGamma    lgamma(x)
#define SKIFF_FLOAT_Quantize    (b * rint(a * x < -128 ? -128.0F : a * x > 127 ? 127.0F : a * x))
#define SKIFF_FLOAT_RoundEven   rint(x)
#define SKIFF_FLOAT_Sigmoid     Sigmoid(x)
#define SKIFF_FLOAT_Sin         sin(x)
#define SKIFF_FLOAT_Sinh        sinh(x)
#define SKIFF_FLOAT_Sqrt        sqrt(x)
#define SKIFF_FLOAT_Swish       Swish(x, a)
#define SKIFF_FLOAT_Tan         tan(x)
#define SKIFF_FLOAT_Tanh        tanh(x)
#define SKIFF_FLOAT_Add         (x + y)
#define SKIFF_FLOAT_Sub         (x - y)
#define SKIFF_FLOAT_Mul         (x * y)
#define SKIFF_FLOAT_Div         (x / y)
#define SKIFF_FLOAT_FloorDiv    floor(x / y)
#define SKIFF_FLOAT_Mod         FloatModulo(x, y)
#define SKIFF_FLOAT_Max         MaxOrNan(x, y)
#define SKIFF_FLOAT_Min         MinOrNan(x, y)
#define SKIFF_FLOAT_Pow         pow(x, y)
#define SKIFF_FLOAT_PRelu       (x < 0 ? x * y : x)
#define SKIFF_FLOAT_BesselI0e   kLeftToCpu
#define SKIFF_FLOAT_BesselI1e   kLeftToCpu
#define SKIFF_FLOAT_ErfInverse  kLeftToCpu
#define SKIFF_FLOAT_GammaQ      kLeftToCpu
#define SKIFF_FLOAT_Polygamma   kLeftToCpu
#define SKIFF_FLOAT_NextAfter   kLeftToCpu
#define SKIFF_FLOAT_Equal       (x == y)
#define SKIFF_FLOAT_Less        (x < y)
#define SKIFF_FLOAT_LessEqual   (x <= y)
#define SKIFF_FLOAT_Select      y  // The kernel loads only the operand that x chooses.

// Integers of every type are computed in 64 bits. They wrap around, so arithmetic is unsigned.
#define SKIFF_INTEGER_Abs         (x < 0 ? 0 - (uint64_t)x : x)
#define SKIFF_INTEGER_Ceil        x
#define SKIFF_INTEGER_Clamp       (x < a ? a : x > b ? b : x)
#define SKIFF_INTEGER_Floor       x
#define SKIFF_INTEGER_RoundEven   x
#define SKIFF_INTEGER_Add         ((uint64_t)x + y)
#define SKIFF_INTEGER_Sub         ((uint64_t)x - y)
#define SKIFF_INTEGER_Mul         ((uint64_t)x * y)
#define SKIFF_INTEGER_Div         Quotient(x, y, divided_by_zero)
#define SKIFF_INTEGER_FloorDiv    FloorQuotient(x, y, divided_by_zero)
#define SKIFF_INTEGER_Mod         (x - (uint64_t)FloorQuotient(x, y, divided_by_zero) * y)
#define SKIFF_INTEGER_Max         max(x, y)
#define SKIFF_INTEGER_Min         min(x, y)
#define SKIFF_INTEGER_Pow         kLeftToCpu  // It is defined on doubles, which many GPUs lack.
#define SKIFF_INTEGER_And         (x & y)
#define SKIFF_INTEGER_Or          (x | y)
#define SKIFF_INTEGER_Xor         (x ^ y)
#define SKIFF_INTEGER_Equal       (x == y)
#define SKIFF_INTEGER_Less        (x < y)
#define SKIFF_INTEGER_LessEqual   (x <= y)
#define SKIFF_INTEGER_Select      y
// clang-format on
// NOLINTEND(readability-identifier-naming)

// OpenCL has no include path here: the build puts the table's text before this file's.
#ifdef __OPENCL_VERSION__
#define SKIFF_DEVICE_FUNCTION INLINE
#define SKIFF_FN(id) FN_##id
#define SKIFF_FN_ENUMERATOR(id, name, form, floats, integers, fusable, half_safe) FN_##id,
typedef enum { SKIFF_FUNCTIONS(SKIFF_FN_ENUMERATOR) } Fn;
typedef long int64_t;
typedef ulong uint64_t;
#else
#include <cstdint>
#include <string_view>

#include "ir/function.h"

#define SKIFF_DEVICE_FUNCTION __device__ inline
#define SKIFF_FN(id) ir::Fn::k##id

// A formula that is not defined expands to its own name.
#define SKIFF_QUOTE(text) #text
#define SKIFF_EXPANSION(macro) std::string_view(SKIFF_QUOTE(macro))
#define SKIFF_REQUIRE_FORMULAS(id, name, form, floats, integers, fusable, half_safe)        \
  static_assert(!(floats) || SKIFF_EXPANSION(SKIFF_FLOAT_##id) != "SKIFF_FLOAT_" #id,       \
                "define SKIFF_FLOAT_" #id);                                                 \
  static_assert(!(integers) || SKIFF_EXPANSION(SKIFF_INTEGER_##id) != "SKIFF_INTEGER_" #id, \
                "define SKIFF_INTEGER_" #id);
SKIFF_FUNCTIONS(SKIFF_REQUIRE_FORMULAS)

namespace skiff::gpu {

// Whether the GPUs compute the function on floats or, if `on_floats` is false, on integers.
constexpr bool HasFormula(ir::Fn fn, bool on_floats) {
#define SKIFF_HAS_FORMULA(id, name, form, floats, integers, fusable, half_safe)          \
  case SKIFF_FN(id):                                                                     \
    if (on_floats) return (floats) && SKIFF_EXPANSION(SKIFF_FLOAT_##id) != "kLeftToCpu"; \
    return (integers) && SKIFF_EXPANSION(SKIFF_INTEGER_##id) != "kLeftToCpu";
  switch (fn) { SKIFF_FUNCTIONS(SKIFF_HAS_FORMULA) }
  return false;
}

}  // namespace skiff::gpu
#endif

#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#ifdef __CUDACC__
namespace skiff::cuda {
using ir::Fn;
#endif

// The remainder has the divisor's sign.
SKIFF_DEVICE_FUNCTION float FloatModulo(float x, float y) {
  const float rest = fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

// Rounds towards zero. Dividing the lowest integer by -1 would overflow, so that is a negation.
SKIFF_DEVICE_FUNCTION int64_t Quotient(int64_t x, int64_t y, bool* divided_by_zero) {
  *divided_by_zero = y == 0;
  return y == 0 ? 0 : y == -1 ? 0 - (uint64_t)x : x / y;
}

SKIFF_DEVICE_FUNCTION int64_t FloorQuotient(int64_t x, int64_t y, bool* divided_by_zero) {
  const uint64_t quotient = Quotient(x, y, divided_by_zero);
  return quotient - (quotient * y != (uint64_t)x && (x < 0) != (y < 0));
}

enum { kLeftToCpu };

#define SKIFF_FLOAT_CASE(id, name, form, floats, integers, fusable, half_safe) \
  case SKIFF_FN(id):                                                           \
    SKIFF_IF_##floats(return SKIFF_FLOAT_##id;) SKIFF_UNLESS_##floats(break;)
#define SKIFF_INTEGER_CASE(id, name, form, floats, integers, fusable, half_safe) \
  case SKIFF_FN(id):                                                             \
    SKIFF_IF_##integers(return SKIFF_INTEGER_##id;) SKIFF_UNLESS_##integers(break;)

// Neither of these reaches its last line: gpu::HasFormula keeps such nodes off the GPU.
SKIFF_DEVICE_FUNCTION float OnFloats(Fn fn, float a, float b, float x, float y) {
  switch (fn) { SKIFF_FUNCTIONS(SKIFF_FLOAT_CASE) }
  return NAN;
}

SKIFF_DEVICE_FUNCTION int64_t OnIntegers(Fn fn, int64_t a, int64_t b, int64_t x, int64_t y,
                                         bool* divided_by_zero) {
  switch (fn) { SKIFF_FUNCTIONS(SKIFF_INTEGER_CASE) }
  return 0;
}

#ifdef __CUDACC__
}  // namespace skiff::cuda
#endif
#endif

#endif  // SKIFF_BACKENDS_GPU_FORMULAS_H_
