// The one list of elementwise functions and their properties. It uses only the preprocessor, so
// that C++, CUDA and OpenCL C can all include it.
#ifndef SKIFF_IR_FUNCTION_TABLE_H_
#define SKIFF_IR_FUNCTION_TABLE_H_

// The columns, after the enumerator without its `k` and the name that listings show:
//   form       kUnary, kBinary, kComparison (two operands, giving bool), or kSelection.
//   floats     It is defined on floats.
//   integers   It is defined on integers and bool.
//   fusable    The CPU has a vector kernel for it, and an epilogue may hold it.
//   half_safe  Its results are about as large as its operands and as tolerant of rounding, so a GPU
//              may store them in half precision.
// In the formulas, x and y are the operands, and a and b are the alpha and beta of ir::Function.
// clang-format off
#define SKIFF_FUNCTIONS(X)                                                                        \
  /*                             form         floats, integers, fusable, half_safe */             \
  X(Abs,         "abs",          kUnary,      1, 1, 1, 1)                                         \
  X(Acos,        "acos",         kUnary,      1, 0, 0, 0)                                         \
  X(Acosh,       "acosh",        kUnary,      1, 0, 0, 0)                                         \
  X(Asin,        "asin",         kUnary,      1, 0, 0, 0)                                         \
  X(Asinh,       "asinh",        kUnary,      1, 0, 0, 1)                                         \
  X(Atan,        "atan",         kUnary,      1, 0, 0, 1)                                         \
  X(Atanh,       "atanh",        kUnary,      1, 0, 0, 0)                                         \
  X(BesselI0e,   "bessel_i0e",   kUnary,      1, 0, 0, 0) /* exp(-|x|) * I0(x) */                 \
  X(BesselI1e,   "bessel_i1e",   kUnary,      1, 0, 0, 0) /* exp(-|x|) * I1(x) */                 \
  X(Ceil,        "ceil",         kUnary,      1, 1, 1, 1)                                         \
  X(Clamp,       "clamp",        kUnary,      1, 1, 1, 1) /* To [a, b]. NaN stays NaN. */         \
  X(Cos,         "cos",          kUnary,      1, 0, 0, 1)                                         \
  X(Cosh,        "cosh",         kUnary,      1, 0, 0, 0)                                         \
  X(Erf,         "erf",          kUnary,      1, 0, 0, 1)                                         \
  X(ErfInverse,  "erf_inverse",  kUnary,      1, 0, 0, 0)                                         \
  X(Exp,         "exp",          kUnary,      1, 0, 1, 0)                                         \
  X(Expm1,       "expm1",        kUnary,      1, 0, 0, 0)                                         \
  X(Floor,       "floor",        kUnary,      1, 1, 1, 1)                                         \
  X(Gelu,        "gelu",         kUnary,      1, 0, 1, 1)                                         \
  X(GeluTanh,    "gelu_tanh",    kUnary,      1, 0, 1, 1)                                         \
  X(HardSigmoid, "hard_sigmoid", kUnary,      1, 0, 1, 1) /* clamp(a * x + b, 0, 1) */            \
  X(HardSwish,   "hard_swish",   kUnary,      1, 0, 1, 1) /* x * clamp(a * x + b, 0, 1) */        \
  X(LeakyRelu,   "leaky_relu",   kUnary,      1, 0, 1, 1) /* x < 0 ? a * x : x */                 \
  X(Log,         "log",          kUnary,      1, 0, 0, 0)                                         \
  X(Log1p,       "log1p",        kUnary,      1, 0, 0, 0)                                         \
  X(LogGamma,    "log_gamma",    kUnary,      1, 0, 0, 0)                                         \
  X(Quantize,    "quantize",     kUnary,      1, 0, 1, 1) /* b * round(a * x), within int8 */     \
  X(RoundEven,   "round",        kUnary,      1, 1, 1, 1)                                         \
  X(Sigmoid,     "sigmoid",      kUnary,      1, 0, 1, 1)                                         \
  X(Sin,         "sin",          kUnary,      1, 0, 0, 1)                                         \
  X(Sinh,        "sinh",         kUnary,      1, 0, 0, 0)                                         \
  X(Sqrt,        "sqrt",         kUnary,      1, 0, 1, 1)                                         \
  X(Swish,       "swish",        kUnary,      1, 0, 1, 1) /* x * sigmoid(a * x) */                \
  X(Tan,         "tan",          kUnary,      1, 0, 0, 0)                                         \
  X(Tanh,        "tanh",         kUnary,      1, 0, 1, 1)                                         \
  X(Add,         "add",          kBinary,     1, 1, 1, 1)                                         \
  X(Sub,         "sub",          kBinary,     1, 1, 1, 1)                                         \
  X(Mul,         "mul",          kBinary,     1, 1, 1, 1)                                         \
  X(Div,         "div",          kBinary,     1, 1, 1, 0) /* Integers truncate. */                \
  X(FloorDiv,    "floor_div",    kBinary,     1, 1, 0, 0)                                         \
  X(Mod,         "mod",          kBinary,     1, 1, 0, 0) /* It has the divisor's sign. */        \
  X(Max,         "max",          kBinary,     1, 1, 1, 1)                                         \
  X(Min,         "min",          kBinary,     1, 1, 1, 1)                                         \
  X(Pow,         "pow",          kBinary,     1, 1, 0, 0)                                         \
  X(PRelu,       "prelu",        kBinary,     1, 0, 1, 1) /* x < 0 ? x * y : x */                 \
  X(GammaQ,      "gamma_q",      kBinary,     1, 0, 0, 0) /* The upper gamma ratio, Q(x, y). */   \
  X(Polygamma,   "polygamma",    kBinary,     1, 0, 0, 0) /* x is the order. */                   \
  X(NextAfter,   "next_after",   kBinary,     1, 0, 0, 0)                                         \
  X(And,         "and",          kBinary,     0, 1, 0, 1) /* Bitwise, and so logical on bool. */  \
  X(Or,          "or",           kBinary,     0, 1, 0, 1)                                         \
  X(Xor,         "xor",          kBinary,     0, 1, 0, 1)                                         \
  X(Equal,       "equal",        kComparison, 1, 1, 0, 1)                                         \
  X(Less,        "less",         kComparison, 1, 1, 0, 1)                                         \
  X(LessEqual,   "less_equal",   kComparison, 1, 1, 0, 1)                                         \
  X(Select,      "select",       kSelection,  1, 1, 0, 1) /* (bool, x, y) */
// clang-format on

// SKIFF_IF_##column(text) keeps the text where that column of the table is 1, and SKIFF_UNLESS_
// where it is 0.
#define SKIFF_IF_0(text)
#define SKIFF_IF_1(text) text
#define SKIFF_UNLESS_0(text) text
#define SKIFF_UNLESS_1(text)

#endif  // SKIFF_IR_FUNCTION_TABLE_H_
