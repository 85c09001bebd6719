// Matches the usual form of an epilogue, and folds its constant factors into the columns' scales.
#include "backends/cpu/int8/epilogue.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "backends/cpu/host.h"
#include "backends/cpu/int8/plan.h"
#include "ir/quantization.h"
#include "reference/evaluate.h"

namespace skiff::cpu {
namespace {

using ir::Fn;
using Activation = kernels::Requantization::Activation;

// Factors are moved ahead of an activation only while their product stays within so many powers of
// two from 1, so that nothing leaves the floats' range.
constexpr float kMostOctaves = 48;

float OctavesOf(std::span<const float> factors) {
  float least = 1;
  float most = 1;
  for (const float factor : factors) {
    if (std::isnan(factor)) return INFINITY;
    least = std::min(least, std::abs(factor));
    most = std::max(most, std::abs(factor));
  }
  return std::max(std::log2(most), -std::log2(least));
}

std::span<const float> ElementsOf(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.size())};
}

// Whether the operand is a constant with one number for all channels, or one for each.
bool IsChannelConstant(const ir::Value* operand, const ir::Dim& channels) {
  const ir::Dim size = ir::Volume(operand->shape);
  return operand->is_constant && (size == 1 || (size == channels && operand->shape.back() == size));
}

// Whether the operand has one number for each channel, and perhaps for each image.
bool IsGain(const ir::Value* operand, const ir::Dim& channels) {
  return operand->rank() > 2 && operand->shape.back() == channels &&
         ir::Volume(std::span(operand->shape).subspan(1)) == channels;
}

Activation ActivationOf(const ir::Function& function) {
  if (function.fn == Fn::kClamp && function.alpha <= function.beta) return Activation::kClamp;
  if (function.fn == Fn::kHardSwish) return Activation::kHardSwish;
  if (function.fn == Fn::kSwish) return Activation::kSwish;
  return function.fn == Fn::kGelu ? Activation::kGelu : Activation::kNone;
}

// The constants of one column. A factor that follows the activation is moved ahead of it.
struct Column {
  void Multiply(double x) {
    for (double* constant : {&scale, &bias, &residual_scale, &shift, &moved}) *constant *= x;
  }

  // Returns alpha and beta for an activation that takes x * moved, and gives its result times that.
  std::pair<double, double> ParametersOf(const ir::Function& function) const {
    if (function.fn == Fn::kClamp)
      return std::minmax({function.alpha * moved, function.beta * moved});
    if (function.fn == Fn::kGelu) return {1 / moved, moved};
    return {function.alpha / moved, function.beta};
  }

  double scale = 1;
  double bias = 0;
  double residual_scale = 0;
  double shift = 0;
  double moved = 1;
};

}  // namespace

Int8EpilogueForm::Int8EpilogueForm(const ir::Node& node) : ops(ElementwiseOpsOf(node)) {
  const ir::Dim& channels = node.output()->shape.back();
  if (node.As<ir::Elementwise>() != nullptr && ops[0].function.fn == Fn::kMul &&
      IsGain(node.inputs[0], channels) && !node.inputs[1]->is_constant) {
    std::swap(x, ops[0].operand);
  }
  Activation& activation = requantization.activation;
  float octaves = 0;
  const auto take_factors = [&](std::span<const float> factors) {
    octaves += OctavesOf(factors);
    return octaves < kMostOctaves;
  };
  // A gain multiplies the bias too, so an addend after it needs an activation's shift.
  bool is_shifted = false;
  const auto take = [&](const ir::EpilogueOp& op) {
    const Fn fn = op.function.fn;
    const bool is_linear = activation == Activation::kNone && !is_shifted;
    if (fn != Fn::kAdd && fn != Fn::kMul) {
      if (is_linear) activation = ActivationOf(op.function);
      return is_linear && activation != Activation::kNone;
    }
    const ir::Value* operand = node.inputs[op.operand];
    if (IsChannelConstant(operand, channels)) {
      is_shifted = is_shifted || (fn == Fn::kAdd && gain >= 0);
      return fn == Fn::kAdd || take_factors(ElementsOf(reference::Evaluate(operand)));
    }
    if (residual >= 0 || operand->shape.back() != channels) return false;
    if (fn == Fn::kAdd) {
      residual = op.operand;
      requantization.adds_residual_last = activation != Activation::kNone;
      return true;
    }
    if (!is_linear || gain >= 0 || !IsGain(operand, channels)) return false;
    gain = op.operand;
    return true;
  };

  std::span<const ir::EpilogueOp> left = ops;
  size_t taken = 0;
  for (; !left.empty(); left = left.subspan(1), ++taken) {
    std::span<const ir::EpilogueOp> rest = left;
    if (const auto quantization = TakeFakeQuantize(rest)) {
      if (!take_factors({&quantization->inverse_scale, 1})) break;
      left = rest;
      requantization.rounds = true;
      requantization.quantization = *quantization;
      break;
    }
    if (!take(left[0])) break;
  }
  if (is_shifted && activation == Activation::kNone) activation = Activation::kClamp;
  operations = static_cast<int>(ops.size() - left.size());
  is_complete = left.empty();
  ops.resize(taken);
}

Int8Epilogue::Int8Epilogue(const Source& source, float input_scale,
                           std::span<const float> filter_scales)
    : form(source.node), rest(Epilogue::AsPasses(source, form.operations)) {
  const ir::Node& node = source.node;
  std::vector<Column> columns(node.output()->shape.back().value(), {.scale = input_scale});
  for (size_t i = 0; i < filter_scales.size(); ++i) columns[i].scale *= filter_scales[i];
  ir::Function activation{Fn::kClamp, -INFINITY, INFINITY};
  bool is_bias_open = true;
  for (const ir::EpilogueOp& op : form.ops) {
    if (op.operand < 0) {
      activation = op.function;
      is_bias_open = false;
      for (Column& column : columns) column.moved = 1;
    } else if (op.operand == form.gain) {
      is_bias_open = false;
    } else if (op.operand == form.residual) {
      const float scale = StoredScaleOf(source, op.operand);
      for (Column& column : columns) column.residual_scale = scale;
    } else {
      const Tensor constant = source.Constant(packed_inputs.emplace_back(op.operand));
      const std::span<const float> values = ElementsOf(constant);
      for (size_t i = 0; i < columns.size(); ++i) {
        const float value = values[values.size() == 1 ? 0 : i];
        if (op.function.fn == Fn::kMul)
          columns[i].Multiply(value);
        else
          (is_bias_open ? columns[i].bias : columns[i].shift) += value;
      }
    }
  }

  using enum kernels::Requantization::Constant;
  const int64_t pitch = RoundUp(std::ssize(columns), kernels::kMaxLanes);
  form.requantization.constants_pitch = pitch;
  float* table = source.store.Allocate(pitch * int64_t{kConstants} + kernels::kMaxLanes);
  constants = table;
  for (Column& column : columns) {
    column.Multiply(form.requantization.quantization.inverse_scale);
    const auto set = [&](int64_t constant, double value) {
      table[constant * pitch] = static_cast<float>(value);
    };
    const auto [alpha, beta] = column.ParametersOf(activation);
    set(kScale, column.scale);
    set(kBias, column.bias);
    set(kResidualScale, column.residual_scale);
    set(kAlpha, alpha);
    set(kBeta, beta);
    set(kShift, column.shift);
    ++table;
  }
}

Int8Epilogue Int8Epilogue::OfLayer(const Source& source, float input_scale) {
  const Tensor scales = source.store.Evaluate(source.node.inputs[1]->Operand(1));
  Int8Epilogue epilogue(source, input_scale, ElementsOf(scales));
  epilogue.packed_inputs.push_back(1);
  return epilogue;
}

float StoredScaleOf(const Source& source, int input) {
  if (source.input_types[input] == DType::kFloat32) return 1;
  return ir::Int8ScaleOf(source.node.inputs[input]).value_or(1);
}

Int8Output::Int8Output(const Int8Epilogue& epilogue, const Call& call)
    : epilogue_(epilogue),
      rest_(epilogue.rest, call),
      out_(call.outputs[0]),
      writes_int8_(call.outputs[0].holds_int8()) {
  const Ints& shape = call.outputs[0].shape;
  if (epilogue.form.gain >= 0) gain_ = Rows(call.inputs[epilogue.form.gain], shape);
  if (epilogue.form.residual < 0) return;
  const Operand& residual = call.inputs[epilogue.form.residual];
  residual_ = Rows(residual, shape);
  has_int8_residual_ = residual.holds_int8();
}

double Int8Output::Cycles() const {
  constexpr double kVectorCycles = 5;
  return static_cast<double>(rows()) * CeilDiv(columns(), Kernels().lanes) *
         (kVectorCycles + rest_.PassCycles());
}

Int8Output::Run Int8Output::At(const ThreadContext& context, int64_t row, Range columns) const {
  const int64_t column = columns.begin;
  Run run{{.requantization = &epilogue_.form.requantization,
           .constants = epilogue_.constants + column,
           .columns = columns.size()},
          INT64_MAX};
  const auto locate = [&](const Rows& rows, bool holds_int8) {
    const Rows::Run at = rows.At(context, row);
    run.count = std::min(run.count, at.count);
    return kernels::TypedRows{at.data + (holds_int8 ? column / 4 : column), rows.pitch(),
                              holds_int8};
  };
  run.target.out = locate(out_, writes_int8_);
  if (epilogue_.form.residual >= 0) run.target.residual = locate(residual_, has_int8_residual_);
  if (epilogue_.form.gain >= 0) {
    run.target.gain = locate(gain_, false).data;
    if (gain_.pitch() != 0) run.count = 1;
  }
  return run;
}

}  // namespace skiff::cpu
