// Imports quantisation operators: q = clamp(round(x / scale)) and x = q * scale, with q in floats.
// The zero point is always 0. What Paddle stores under the name "scale" is the largest magnitude s,
// so the scale proper is s / R, where R is the largest integer.
#include "ir/quantization.h"

#include <cmath>

#include "import/op.h"

namespace skiff::import {
namespace {

double LargestInteger(int64_t bits) {
  Check(bits >= 2 && bits <= 16, "{} bits are not supported", bits);
  return std::ldexp(1, static_cast<int>(bits) - 1) - 1;
}

double LargestInteger(Op& op) { return op.Float("qmax", LargestInteger(op.Int("bit_length", 8))); }

// Shapes a scale to broadcast to x. There is one for the whole tensor, or one for each index of an
// axis.
Expr AlongAxis(const Expr& scale, const Expr& x, int64_t axis) {
  const Expr real = scale.Cast(DType::kFloat32);
  return scale.size() == 1 || axis < 0 ? real.Reshape({}) : real.Flat().AlignedAt(axis, x.rank());
}

// Returns clamp(round(x * factor), low, high). It is a kQuantize, which back ends can turn into
// int8, if x is an activation with one stored scale.
Expr RoundToRange(Op& op, const Expr& x, const Expr& factor, double low, double high) {
  const auto fits = [](double bound) {
    return bound >= INT8_MIN && bound <= INT8_MAX && bound == std::rint(bound);
  };
  if (!x.value()->is_constant && x.dtype() == DType::kFloat32 && factor.value()->is_constant &&
      factor.rank() == 0 && fits(low) && fits(high) && low <= high) {
    const float number = *op.scope().Evaluate(factor).data<float>();
    if (number > 0 && std::isnormal(number) && std::isfinite(INT8_MIN / number)) {
      return x.Sibling(ir::AddQuantize(x.builder(), x.value(), number, 1.0F, static_cast<int>(low),
                                       static_cast<int>(high)));
    }
  }
  return (x * factor).Apply(Fn::kRoundEven).Apply(Fn::kClamp, low, high);
}

Expr Quantize(Op& op, const Expr& x, const Expr& scale, int default_rounding = 1) {
  const double top = LargestInteger(op);
  const bool ties_to_even = op.Int("round_type", default_rounding) == 0;
  const Expr factor = 1 / Select(scale <= 1e-30, scale + 1e-6, scale) * top;
  if (ties_to_even) return RoundToRange(op, x, factor, op.Float("qmin", -top - 1), top);
  // Training leaves weights exactly halfway between integers, so constants are rounded just as
  // Paddle does. For activations, raising the factor by one unit in the last place sends ties away
  // from zero.
  if (x.value()->is_constant) return RoundHalfAway(x * factor).Apply(Fn::kClamp, -top, top);
  return RoundToRange(op, x, factor * (1 + 0x1p-23), -top, top);
}

enum class Scale { kStored, kOfTensor, kOfChannels };

template <Scale kScale, bool kRestores>
Expr FakeQuantize(Op& op) {
  const Expr x = op.Input();
  Expr scale;
  if (kScale == Scale::kStored) {
    scale = op.Input("InScale").Reshape({});
  } else if (const std::vector<int>& kept = op.OutputVariables("OutScale");
             kScale == Scale::kOfChannels && !kRestores && op.Flag("is_test") && !kept.empty() &&
             op.scope().IsSet(kept[0])) {
    // Training left the scales in the variable that it wrote them to.
    const Expr stored = op.scope().Read(kept[0]).tensor;
    Check(stored.defined(), "the scales are not a tensor");
    scale = AlongAxis(stored, x, op.Int("quant_axis", 0));
  } else {
    Axes axes = x.AllAxes();
    if (kScale == Scale::kOfChannels) std::erase(axes, x.Axis(op.Int("quant_axis", 0)));
    scale = Abs(x).Reduce(Reduction::kMax, axes);
  }
  op.Set("OutScale", scale.Flat());
  const Expr q = Quantize(op, x, scale);
  return kRestores ? q * (scale / LargestInteger(op)) : q;
}

Expr Integers(Op& op) { return op.Input().Cast(DType::kFloat32); }

Expr DequantizeChannels(Op& op) {
  const Expr x = Integers(op);
  const std::vector<Expr> scales = op.Inputs("Scales");
  const Ints bits = op.IntList("quant_bits", {8});
  Check(scales.size() == bits.size() && (scales.size() == 1 || scales.size() == 2),
        "it takes one or two scales, each with its number of bits");
  if (scales.size() == 1)
    return x * (AlongAxis(scales[0], x, op.Int("quant_axis", 0)) / LargestInteger(bits[0]));
  return x * (AlongAxis(scales[0], x, op.Int("x_num_col_dims", 1)) * scales[1].Reshape({}) /
              (LargestInteger(bits[0]) * LargestInteger(bits[1])));
}

template <bool kQuantizes>
Expr Linear(Op& op) {
  if (op.Flag("only_observer")) return op.Input();
  const Expr x = Integers(op);
  const Expr scale = AlongAxis(op.Input("Scale"), x, op.Int("quant_axis", 0));
  return kQuantizes ? Quantize(op, x, scale, 0) : x * (scale / LargestInteger(op));
}

constexpr std::string_view kLinearSlots = "X Scale ZeroPoint InAccum InState > Y";

constexpr Rule kRules[] = {
    {"quantize_linear", "quantize_linear", kLinearSlots, Linear<true>},
    {"dequantize_linear", "dequantize_linear", kLinearSlots, Linear<false>},
    {"fake_quantize_abs_max", "fake_quantize_abs_max", "X > Out OutScale",
     FakeQuantize<Scale::kOfTensor, false>},
    {"fake_quantize_dequantize_abs_max", "fake_quantize_dequantize_abs_max", "X > Out OutScale",
     FakeQuantize<Scale::kOfTensor, true>},
    {"fake_channel_wise_quantize_abs_max", "fake_channel_wise_quantize_abs_max", "X > Out OutScale",
     FakeQuantize<Scale::kOfChannels, false>},
    {"fake_channel_wise_quantize_dequantize_abs_max",
     "fake_channel_wise_quantize_dequantize_abs_max", "X > Out OutScale",
     FakeQuantize<Scale::kOfChannels, true>},
    {"fake_quantize_moving_average_abs_max fake_quantize_range_abs_max", "",
     "X InScale > Out OutScale", FakeQuantize<Scale::kStored, false>},
    {"fake_quantize_dequantize_moving_average_abs_max",
     "fake_quantize_dequantize_moving_average_abs_max", "X InScale InAccum InState > Out OutScale",
     FakeQuantize<Scale::kStored, true>},
    {"fake_dequantize_max_abs dequantize_abs_max", "fake_dequantize_max_abs", "X Scale",
     [](Op& op) { return Integers(op) * (op.Input("Scale").Reshape({}) / op.Float("max_range")); }},
    {"fake_channel_wise_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs", "X Scales",
     DequantizeChannels},
    {"moving_average_abs_max_scale", "", "X", [](Op& op) { return op.Input(); }},
};

}  // namespace

Family Quantization() { return {"Quantisation", kRules}; }

}  // namespace skiff::import
