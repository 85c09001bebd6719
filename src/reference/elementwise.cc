// The reference kernels for elementwise functions, casts and ranges.
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>
#include <type_traits>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/os/gamma.h"
#include "base/strided.h"
#include "reference/kernels.h"
#include "reference/special.h"

namespace skiff::reference {
namespace {

using ir::Fn;

template <typename T>
T Clamp(T x, T low, T high) {
  return x < low ? low : x > high ? high : x;
}

template <typename T>
T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

// Turns the remainder of a truncating division into that of a flooring one.
template <typename T>
T WithSignOf(T divisor, T remainder) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

// A function of one operand ignores y. A comparison gives 0 or 1.
template <typename T>
T FloatFormula(const ir::Function& function, T x, T y) {
  const T a = function.alpha;
  const T b = function.beta;
  const double wide = x;
  switch (function.fn) {
    case Fn::kAbs:
      return std::abs(x);
    case Fn::kAcos:
      return std::acos(wide);
    case Fn::kAcosh:
      return std::acosh(wide);
    case Fn::kAsin:
      return std::asin(wide);
    case Fn::kAsinh:
      return std::asinh(wide);
    case Fn::kAtan:
      return std::atan(wide);
    case Fn::kAtanh:
      return std::atanh(wide);
    case Fn::kCeil:
      return std::ceil(x);
    case Fn::kClamp:
      return Clamp(x, a, b);
    case Fn::kCos:
      return std::cos(x);
    case Fn::kCosh:
      return std::cosh(wide);
    case Fn::kErf:
      return std::erf(x);
    case Fn::kExp:
      return std::exp(x);
    case Fn::kExpm1:
      return std::expm1(wide);
    case Fn::kFloor:
      return std::floor(x);
    case Fn::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>);
    case Fn::kGeluTanh:
      return x / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<T>) * (x + T(0.044715) * x * x * x)));
    case Fn::kHardSigmoid:
      return Clamp<T>(a * x + b, 0, 1);
    case Fn::kHardSwish:
      return x * Clamp<T>(a * x + b, 0, 1);
    case Fn::kLeakyRelu:
      return x < 0 ? a * x : x;
    case Fn::kLog:
      return std::log(x);
    case Fn::kLog1p:
      return std::log1p(wide);
    case Fn::kBesselI0e:
      return BesselI0e(x);
    case Fn::kBesselI1e:
      return BesselI1e(x);
    case Fn::kErfInverse:
      return ErfInverse(x);
    case Fn::kGammaQ:
      return GammaQ(x, y);
    case Fn::kPolygamma:
      return Polygamma(x, y);
    case Fn::kNextAfter:
      return std::nextafter(x, y);
    case Fn::kLogGamma:
      return os::LogGamma(wide);
    case Fn::kQuantize:
      return b * Clamp<T>(std::nearbyint(a * x), INT8_MIN, INT8_MAX);
    case Fn::kRoundEven:
      return std::nearbyint(x);
    case Fn::kSigmoid:
      return Sigmoid(x);
    case Fn::kSin:
      return std::sin(x);
    case Fn::kSinh:
      return std::sinh(wide);
    case Fn::kSqrt:
      return std::sqrt(x);
    case Fn::kSwish:
      return x * Sigmoid(a * x);
    case Fn::kTan:
      return std::tan(wide);
    case Fn::kTanh:
      return std::tanh(x);
    case Fn::kAdd:
      return x + y;
    case Fn::kSub:
      return x - y;
    case Fn::kMul:
      return x * y;
    case Fn::kDiv:
      return x / y;
    case Fn::kFloorDiv:
      return std::floor(x / y);
    case Fn::kMod:
      return WithSignOf(y, std::fmod(x, y));
    case Fn::kMax:
      return std::isnan(y) ? y : std::max(x, y);
    case Fn::kMin:
      return std::isnan(y) ? y : std::min(x, y);
    case Fn::kPow:
      return std::pow(x, y);
    case Fn::kPRelu:
      return x < 0 ? x * y : x;
    case Fn::kEqual:
      return x == y;
    case Fn::kLess:
      return x < y;
    case Fn::kLessEqual:
      return x <= y;
    case Fn::kSelect:
      SKIFF_CASES_NOT_ON_FLOATS
      break;
  }
  Fail("{} is not defined on floats", NameOf(function.fn));
}

// Integers wrap around, so sums and products are taken unsigned.
int64_t Wrap(uint64_t value) { return static_cast<int64_t>(value); }

int64_t IntegerFormula(const ir::Function& function, int64_t x, int64_t y) {
  const Fn fn = function.fn;
  const auto bits = static_cast<uint64_t>(x);
  if (fn == Fn::kDiv || fn == Fn::kFloorDiv || fn == Fn::kMod) {
    Check(y != 0, "an integer is divided by zero");
    if (y == -1) return fn == Fn::kMod ? 0 : Wrap(0 - bits);
  }
  switch (fn) {
    case Fn::kCeil:
    case Fn::kFloor:
    case Fn::kRoundEven:
      return x;
    case Fn::kAbs:
      return x < 0 ? Wrap(0 - bits) : x;
    case Fn::kClamp:
      return Clamp(x, ConvertElement<int64_t>(function.alpha),
                   ConvertElement<int64_t>(function.beta));
    case Fn::kAdd:
      return Wrap(bits + y);
    case Fn::kSub:
      return Wrap(bits - y);
    case Fn::kMul:
      return Wrap(bits * y);
    case Fn::kDiv:
      return x / y;
    case Fn::kFloorDiv:
      return FloorDiv(x, y);
    case Fn::kMod:
      return WithSignOf(y, x % y);
    case Fn::kMax:
      return std::max(x, y);
    case Fn::kMin:
      return std::min(x, y);
    case Fn::kPow:
      return ConvertElement<int64_t>(std::round(std::pow(x, y)));
    case Fn::kAnd:
      return x & y;
    case Fn::kOr:
      return x | y;
    case Fn::kXor:
      return x ^ y;
    case Fn::kEqual:
      return x == y;
    case Fn::kLess:
      return x < y;
    case Fn::kLessEqual:
      return x <= y;
    case Fn::kSelect:
      SKIFF_CASES_NOT_ON_INTEGERS
      break;
  }
  Fail("{} is not defined on integers", NameOf(fn));
}

template <typename T, typename Function>
void MapOne(const Call& call, Function function) {
  const T* x = call.in[0].data<T>();
  const StridedLoops<2> loops(call.out[0].shape(), {BroadcastStrides(call.in[0].shape()),
                                                    DenseStrides(call.out[0].shape())});
  T* out = call.out[0].data<T>();
  const auto row = loops.row();
  loops.ForRows([&](const auto& at) {
    for (int64_t i = 0; i < row.extent; ++i)
      out[at[1] + i] = static_cast<T>(function(x[at[0] + i * row.strides[0]]));
  });
}

// Calls visit(x, y), whose arguments give each element of a row of two operands. Such a row either
// is contiguous or repeats one element, and with that known the compiler vectorises the loop.
template <typename T, typename Visitor>
void VisitRows(const T* x, int64_t x_stride, const T* y, int64_t y_stride, Visitor visit) {
  const auto each = [](const T* row) { return [row](int64_t i) { return row[i]; }; };
  const auto same = [](const T* row) { return [element = *row](int64_t) { return element; }; };
  if (x_stride == 0)
    y_stride == 0 ? visit(same(x), same(y)) : visit(same(x), each(y));
  else
    y_stride == 0 ? visit(each(x), same(y)) : visit(each(x), each(y));
}

template <typename T, typename Result = T, bool IsCheap = true, typename Function>
void MapTwo(const Call& call, Function function) {
  const StridedLoops<3> loops(call.out[0].shape(), {BroadcastStrides(call.in[0].shape()),
                                                    BroadcastStrides(call.in[1].shape()),
                                                    DenseStrides(call.out[0].shape())});
  const T* x = call.in[0].data<T>();
  const T* y = call.in[1].data<T>();
  Result* out = call.out[0].data<Result>();
  const auto row = loops.row();
  loops.ForRows([&](const auto& at) {
    const auto map = [&function, to = out + at[2], count = row.extent](auto left, auto right) {
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Result>(function(left(i), right(i)));
    };
    if constexpr (IsCheap) {
      VisitRows(x + at[0], row.strides[0], y + at[1], row.strides[1], map);
    } else {
      map([&](int64_t i) { return x[at[0] + i * row.strides[0]]; },
          [&](int64_t i) { return y[at[1] + i * row.strides[1]]; });
    }
  });
}

// Runs the functions that are a single instruction, through which weights pass at load and masks
// and indices in a run. Returns false for any other.
template <typename T>
bool MapCheaply(Fn fn, const Call& call) {
  const auto map = [&](auto function) { return MapTwo<T>(call, function), true; };
  const auto compare = [&](auto function) { return MapTwo<T, bool>(call, function), true; };
  if constexpr (std::is_same_v<T, bool>) {
    if (fn == Fn::kAnd || fn == Fn::kMul) return map(std::bit_and<>());
    if (fn == Fn::kOr) return map(std::bit_or<>());
    if (fn == Fn::kXor) return map(std::bit_xor<>());
  } else if constexpr (sizeof(T) >= 4) {
    using Wrapping = typename std::conditional_t<std::is_floating_point_v<T>, std::type_identity<T>,
                                                 std::make_unsigned<T>>::type;
    if (fn == Fn::kAdd) return map(std::plus<Wrapping>());
    if (fn == Fn::kSub) return map(std::minus<Wrapping>());
    if (fn == Fn::kMul) return map(std::multiplies<Wrapping>());
    if (fn == Fn::kEqual) return compare(std::equal_to<>());
    if (fn == Fn::kLess) return compare(std::less<>());
    if (fn == Fn::kLessEqual) return compare(std::less_equal<>());
  }
  return false;
}

template <typename T>
void Map(const ir::Function& function, const Call& call) {
  const Fn fn = function.fn;
  if (MapCheaply<T>(fn, call)) return;
  DeadlineTicker ticker;
  const auto formula = [&](T x, T y = 0) {
    ticker.Tick();
    if constexpr (std::is_integral_v<T>) {
      return IntegerFormula(function, x, y);
    } else {
      return FloatFormula(function, x, y);
    }
  };
  if (IsComparison(fn)) return MapTwo<T, bool, false>(call, formula);
  if (ArityOf(fn) == 1) return MapOne<T>(call, formula);
  MapTwo<T, T, false>(call, formula);
}

void Select(const Call& call) {
  const Ints& shape = call.out[0].shape();
  const StridedLoops<4> loops(
      shape, {BroadcastStrides(call.in[0].shape()), BroadcastStrides(call.in[1].shape()),
              BroadcastStrides(call.in[2].shape()), DenseStrides(shape)});
  const auto* condition = static_cast<const uint8_t*>(call.in[0].raw());
  VisitSize(SizeOf(call.out[0].dtype()), [&]<typename T>(T) {
    const auto* x = static_cast<const T*>(call.in[1].raw());
    const auto* y = static_cast<const T*>(call.in[2].raw());
    auto* out = static_cast<T*>(call.out[0].raw());
    const auto step = loops.row().strides;
    loops.ForRows([&](const auto& at) {
      VisitRows(x + at[1], step[1], y + at[2], step[2],
                [picks = condition + at[0], varies = step[0] != 0, to = out + at[3],
                 count = loops.row().extent](auto left, auto right) {
                  const auto fill = [&](auto picks_left) {
                    for (int64_t i = 0; i < count; ++i) {
                      const T a = left(i);
                      const T b = right(i);
                      to[i] = picks_left(i) ? a : b;
                    }
                  };
                  if (varies)
                    fill([picks](int64_t i) { return picks[i] != 0; });
                  else
                    fill([pick = *picks != 0](int64_t) { return pick; });
                });
    });
  });
}

#ifdef __aarch64__  // g++ 12 for AArch64 has the type only under this name.
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif

bool IsNarrowFloat(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

float Widen(uint16_t bits, DType from) {
  if (from == DType::kFloat16) return static_cast<float>(std::bit_cast<Float16>(bits));
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

uint16_t Narrow(float value, DType to) {
  if (to == DType::kFloat16) return std::bit_cast<uint16_t>(static_cast<Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void Convert(const Tensor& in, Tensor& out) {
  if (IsNarrowFloat(in.dtype())) {
    Tensor wide(DType::kFloat32, in.shape());
    const auto* bits = static_cast<const uint16_t*>(in.raw());
    std::transform(bits, bits + in.size(), wide.data<float>(),
                   [&](uint16_t x) { return Widen(x, in.dtype()); });
    Convert(wide, out);
  } else if (IsNarrowFloat(out.dtype())) {
    Tensor wide(DType::kFloat32, in.shape());
    Convert(in, wide);
    std::transform(wide.data<float>(), wide.data<float>() + in.size(),
                   static_cast<uint16_t*>(out.raw()),
                   [&](float x) { return Narrow(x, out.dtype()); });
  } else {
    VisitType(in.dtype(), [&]<typename From>(From) {
      VisitType(out.dtype(), [&]<typename To>(To) {
        // Compilers vectorise loads of bytes, but not of bools.
        using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
        const auto* from = static_cast<const Stored*>(in.raw());
        std::transform(from, from + in.size(), out.data<To>(),
                       [](Stored x) { return ConvertElement<To>(x); });
      });
    });
  }
}

}  // namespace

void Run(const ir::Elementwise& op, const Call& call) {
  if (op.function.fn == Fn::kSelect) return Select(call);
  VisitType(call.in[0].dtype(), [&]<typename T>(T) { Map<T>(op.function, call); });
}

void Run(const ir::Cast&, const Call& call) { Convert(call.in[0], call.out[0]); }

void Run(const ir::Dequantize& op, const Call& call) {
  const AroundAxis around(call.in[0].shape(), op.axis);
  const int8_t* in = call.in[0].data<int8_t>();
  const float* scales = call.in[1].data<float>();
  float* out = call.out[0].data<float>();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (const float scale : std::span(scales, around.extent)) {
      out = std::transform(in, in + around.inner, out,
                           [=](int8_t q) { return static_cast<float>(q) * scale; });
      in += around.inner;
    }
  }
}

void Run(const ir::Extents& op, const Call& call) {
  const Ints elements = call.bind(op.elements);
  Convert(Tensor::Borrow(op.shape, elements.data()), call.out[0]);
}

void Run(const ir::Iota& op, const Call& call) {
  VisitType(op.dtype, [&]<typename T>(T) {
    T* out = call.out[0].data<T>();
    for (int64_t i = 0; i < call.out[0].size(); ++i) out[i] = static_cast<T>(i);
  });
}

}  // namespace skiff::reference
