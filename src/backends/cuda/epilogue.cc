// Encodes epilogues for the kernels, and launches the maps and copies.
#include "backends/cuda/epilogue.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

namespace skiff::cuda {
namespace {

using ir::Fn;
using Kind = EpilogueArgs::Kind;

// Only the commonest activations run in registers. RunMap gives any other function a kernel of its
// own, which takes the formula from gpu/formulas.h.
std::optional<EpilogueArgs::Op> Encode(const ir::Function& function) {
  const auto [fn, a, b] = function;
  if (fn == Fn::kClamp && a <= b) return {{Kind::kClamp, 0, a, b}};
  if (fn == Fn::kHardSigmoid) return {{Kind::kHardSigmoid, 0, a, b}};
  if (fn == Fn::kHardSwish) return {{Kind::kHardSwish, 0, a, b}};
  if (fn == Fn::kLeakyRelu) return {{Kind::kLeakyRelu, 0, a}};
  if (fn == Fn::kSigmoid) return {{Kind::kSigmoid, 0, 1}};
  if (fn == Fn::kSwish) return {{Kind::kSwish, 0, a}};
  if (fn == Fn::kGelu) return {{Kind::kGelu}};
  if (fn == Fn::kQuantize) return {{Kind::kQuantize, 0, a, b}};
  return {};
}

// Appends the functions of an epilogue to a kernel's EpilogueArgs for as long as they fit.
class EpilogueBuilder {
 public:
  EpilogueBuilder(Call& call, const ResultForm& form) : call_(call), form_(form) {}

  size_t Append(std::span<const EpilogueOp> epilogue) {
    return std::ranges::find_if_not(epilogue, [&](const EpilogueOp& op) { return Append(op); }) -
           epilogue.begin();
  }

  std::optional<Matrix> MatrixOf(const Operand& x) const {
    std::optional<Matrix> matrix = AsMatrix(x.BroadcastTo(form_.shape), form_.column_axis);
    if (matrix && form_.group_width % kVectorSize != 0) matrix->aligned = false;
    return matrix;
  }

  const EpilogueArgs& Into(const Operand& out) {
    args_.out = *MatrixOf(out);
    TakeQuantizedCopy(out);
    TakeTail(out.scale);
    args_.is_residual_first = args_.op_count > 0 && args_.ops[0].kind == Kind::kAddResidual;
    if (args_.is_residual_first) std::shift_left(args_.ops, args_.ops + args_.op_count--, 1);
    return args_;
  }

 private:
  // Moves the last functions to the tail. A store with a scale rounds anyway, and so can stand for
  // a kQuantize.
  void TakeTail(float scale) {
    const auto take = [&](Kind kind) -> std::optional<EpilogueArgs::Op> {
      const EpilogueArgs::Op& last = args_.ops[std::max(args_.op_count - 1, 0)];
      const bool is_other_scale = kind == Kind::kQuantize && (last.b != scale || !(last.a > 0));
      if (args_.op_count == 0 || last.kind != kind || is_other_scale) return {};
      args_.has_tail = true;
      return args_.ops[--args_.op_count];
    };
    const auto quantize = scale != 0 ? take(Kind::kQuantize) : std::nullopt;
    auto& [a, b, low, high] = args_.tail;
    if (const auto op = take(Kind::kHardSigmoid)) {
      args_.tail = {op->a, op->b, 0, 1};
    } else {
      if (const auto clamp = take(Kind::kClamp))
        std::tie(low, high) = std::pair(clamp->a, clamp->b);
      if (const auto affine = take(Kind::kAffine)) std::tie(a, b) = std::pair(affine->a, affine->b);
    }
    if (scale == 0) return;
    args_.has_tail = true;
    for (float* number : {&a, &b, &low, &high}) *number *= quantize ? quantize->a : 1 / scale;
    for (float* end : {&low, &high}) *end = std::clamp<float>(*end, INT8_MIN, INT8_MAX);
  }

  void TakeQuantizedCopy(const Operand& out) {
    if (!call_.quantized_copy) return;
    const auto& [from, to, rescale, channels, quantization] = *call_.quantized_copy;
    if (from.data != out.data || from.shape != out.shape || from.strides != out.strides) return;
    const std::optional<Matrix> matrix = MatrixOf(to);
    if (!matrix || !matrix->aligned || columns() % kVectorSize != 0 ||
        (rescale && columns() != channels) || !Push({Kind::kStoreQuantized})) {
      return;
    }
    args_.quantized = {rescale, quantization, *matrix};
    call_.quantized_copy.reset();
  }

  int64_t columns() const { return Volume(std::span(form_.shape).subspan(form_.column_axis)); }

  bool Append(const EpilogueOp& op) {
    const Fn fn = op.function.fn;
    if (op.operand < 0) {
      const std::optional<EpilogueArgs::Op> encoded = Encode(op.function);
      return encoded && Push(*encoded);
    }
    if (fn != Fn::kAdd && fn != Fn::kSub && fn != Fn::kMul) return false;
    const float own_sign = fn == Fn::kSub && op.operand_first ? -1 : 1;
    const float other_sign = fn == Fn::kSub && !op.operand_first ? -1 : 1;
    if (op.scalar) {
      return fn == Fn::kMul ? Push({Kind::kAffine, 0, *op.scalar, -0.0F})
                            : AddScalar(own_sign, other_sign * *op.scalar);
    }
    const Operand& operand = call_.in[op.operand];
    const std::optional<Matrix> matrix = MatrixOf(operand);
    if (!matrix) return false;
    if (operand.is_constant && fn != Fn::kSub && matrix->aligned && matrix->inner_stride == 0 &&
        matrix->outer_stride == 0) {
      const auto* constants = static_cast<const float*>(matrix->data);
      if (TakeAsScaleOrBias(fn, constants) || TakeAsRescale(fn, constants)) return true;
    }
    if (fn == Fn::kAdd && TakeAsResidual(operand, *matrix)) return true;
    if (operands_ == EpilogueArgs::kMaxOperands ||
        !Push({fn == Fn::kMul ? Kind::kMultiply : Kind::kAdd, operands_, own_sign, other_sign})) {
      return false;
    }
    args_.operands[operands_++] = *matrix;
    return true;
  }

  bool Push(const EpilogueArgs::Op& encoded) {
    if (args_.op_count == EpilogueArgs::kMaxOps) return false;
    args_.ops[args_.op_count++] = encoded;
    return true;
  }

  bool AddScalar(float own_sign, float addend) {
    EpilogueArgs::Op& last = args_.ops[std::max(args_.op_count - 1, 0)];
    if (args_.op_count == 0 || last.kind != Kind::kAffine || last.b != 0)
      return Push({Kind::kAffine, 0, own_sign, addend});
    last = {Kind::kAffine, 0, own_sign * last.a, addend};
    return true;
  }

  bool TakeAsScaleOrBias(Fn fn, const float* constants) {
    if (args_.op_count > 0 || args_.bias != nullptr) return false;
    const float*& slot = fn == Fn::kAdd ? args_.bias : args_.scale;
    if (slot != nullptr || (fn == Fn::kMul && (form_.residual || form_.is_scaled))) return false;
    slot = constants;
    return true;
  }

  bool TakeAsRescale(Fn fn, const float* constants) {
    Rescale& rescale = args_.rescale;
    const bool fits = rescale ? fn == Fn::kAdd && rescale.bias == nullptr &&
                                    args_.ops[args_.op_count - 1].kind == Kind::kRescale
                              : Push({Kind::kRescale});
    if (fits) (fn == Fn::kAdd ? rescale.bias : rescale.scale) = constants;
    return fits;
  }

  bool TakeAsResidual(const Operand& operand, const Matrix& matrix) {
    if (!form_.residual ||
        (operand.dtype == DType::kFloat32) != (form_.residual == DType::kFloat32) ||
        args_.residual.data != nullptr || !matrix.aligned || columns() % kVectorSize != 0 ||
        !Push({Kind::kAddResidual})) {
      return false;
    }
    args_.residual = matrix;
    return true;
  }

  Call& call_;
  const ResultForm& form_;
  EpilogueArgs args_;
  uint8_t operands_ = 0;
};

void CopyElements(Call& call, const Operand& from, const Operand& to) {
  Copy args;
  args.space = Place(to.shape, {{from, args.in}, {to, args.out}});
  args.vectors = from.data != nullptr && WidenToVectors(args.space, args.in, args.out);
  if (from.data != nullptr && !args.vectors &&
      WidenToVectors(args.space, args.in, args.out, sizeof(int64_t))) {
    args.in.dtype = args.out.dtype = DType::kInt64;
    args.in.scale = args.out.scale = 0;
  }
  Launch(call.queue, args);
}

}  // namespace

std::optional<Quantizer> AsQuantizer(const ir::Node& node) {
  if (node.As<ir::Elementwise>() == nullptr) return {};
  const ir::Epilogue all = ElementwiseOpsOf(node);
  std::span ops(all);
  const auto take = [&](Fn fn) {
    const bool matches = !ops.empty() && ops.front().function.fn == fn;
    return matches ? &std::exchange(ops, ops.subspan(1)).front() : nullptr;
  };
  const ir::EpilogueOp* scale = take(Fn::kMul);
  const ir::EpilogueOp* bias = take(Fn::kAdd);
  const ir::EpilogueOp* clamp = take(Fn::kClamp);
  const ir::EpilogueOp* quantize = take(Fn::kQuantize);
  if (quantize == nullptr || !ops.empty() || !(quantize->function.alpha > 0)) return {};
  const ir::Shape& shape = node.output()->shape;
  if (node.inputs[0]->shape != shape) return {};
  for (const ir::EpilogueOp* op : {scale, bias}) {
    if (op == nullptr) continue;
    const ir::Value* constant = node.inputs[op->operand];
    if (!constant->is_constant || constant->rank() == 0 || constant->shape.back() != shape.back() ||
        ir::Volume(constant->shape) != shape.back()) {
      return {};
    }
  }
  Quantization quantization = {quantize->function.alpha};
  if (clamp != nullptr) {
    const auto [fn, low, high] = clamp->function;
    if (!(low <= high)) return {};
    quantization.low = std::clamp<float>(low * quantization.factor, INT8_MIN, INT8_MAX);
    quantization.high = std::clamp<float>(high * quantization.factor, INT8_MIN, INT8_MAX);
  }
  return {{quantization, quantize->function.beta, scale != nullptr ? scale->operand : 0,
           bias != nullptr ? bias->operand : 0}};
}

std::optional<FixedEpilogue> AsFixed(const EpilogueArgs& epilogue) {
  std::span ops(epilogue.ops, epilogue.op_count);
  const auto take = [&](std::initializer_list<Kind> kinds) -> std::optional<EpilogueArgs::Op> {
    if (ops.empty() || std::ranges::find(kinds, ops.front().kind) == kinds.end()) return {};
    return std::exchange(ops, ops.subspan(1)).front();
  };
  const auto activation = take({Kind::kClamp, Kind::kHardSwish, Kind::kSwish, Kind::kGelu});
  FixedEpilogue fixed = {activation.value_or(EpilogueArgs::Op{}), epilogue.tail};
  Tail& tail = fixed.tail;
  if (epilogue.rescale) {
    const auto affine = take({Kind::kAffine});
    if (!take({Kind::kRescale}) || tail.b != 0) return {};
    fixed.rescale = epilogue.rescale;
    fixed.rescale_unit = tail.a;
    if (affine) std::tie(tail.a, tail.b) = std::pair(tail.a * affine->a, tail.a * affine->b);
  }
  if (!ops.empty()) return {};
  if (epilogue.out.type.dtype != DType::kInt8) return fixed;
  // The conversion to int8 saturates by itself.
  if (tail.low < INT8_MIN + 0.5F) tail.low = -INFINITY;
  if (tail.high > INT8_MAX - 0.5F) tail.high = INFINITY;
  return fixed;
}

void WithEpilogue(Call& call, const Epilogue& epilogue, const ResultForm& form, const Operand& out,
                  const std::function<void(const EpilogueArgs&)>& launch) {
  EpilogueBuilder builder(call, form);
  const bool same_shape = form.shape == out.shape;
  const size_t taken = same_shape ? builder.Append(epilogue) : 0;
  if (same_shape && taken == epilogue.size() && builder.MatrixOf(out))
    return launch(builder.Into(out));
  const Operand partial = call.Scratch(DType::kFloat32, form.shape);
  launch(builder.Into(partial));
  RunMap(call, partial, std::span(epilogue).subspan(taken), out);
}

void RunMap(Call& call, const Operand& x, std::span<const EpilogueOp> epilogue,
            const Operand& out) {
  Operand current = x;
  std::optional<Operand> partial;
  do {
    const ResultForm form = {out.shape, ColumnAxisOfMap(current, epilogue, call.in, out)};
    EpilogueBuilder builder(call, form);
    const std::optional<Matrix> source = builder.MatrixOf(current);
    const size_t taken = source && builder.MatrixOf(out) ? builder.Append(epilogue) : 0;
    if (epilogue.empty() && !(source && source->aligned && builder.MatrixOf(out)))
      return CopyElements(call, current, out);

    const std::span<const EpilogueOp> rest =
        epilogue.subspan(epilogue.empty() || taken > 0 ? taken : 1);
    if (!rest.empty() && !partial) partial = call.Scratch(DType::kFloat32, out.shape);
    const Operand& target = rest.empty() ? out : *partial;
    if (epilogue.empty() || taken > 0) {
      const int64_t columns = Volume(std::span(out.shape).subspan(form.column_axis));
      const Map map = {*source, static_cast<int>(out.size() / columns), static_cast<int>(columns),
                       builder.Into(target)};
      call.joint != nullptr&& rest.empty() ? call.joint->maps.push_back({map})
                                           : Launch(call.queue, map);
    } else {
      const EpilogueOp& op = epilogue.front();
      std::vector<Operand> in = {current};
      if (op.operand >= 0) in.insert(op.operand_first ? in.begin() : in.end(), call.in[op.operand]);
      RunFunction(call, op.function, in, target);
    }
    current = target;
    epilogue = rest;
  } while (!epilogue.empty());
}

void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out) {
  std::array<Operand, 3> operands;
  std::ranges::copy(in, operands.begin());
  Apply args = {{}, function.fn, function.alpha, function.beta, static_cast<int>(in.size())};
  args.space = Place(out.shape, {{operands[0], args.in[0]},
                                 {operands[1], args.in[1]},
                                 {operands[2], args.in[2]},
                                 {out, args.out}});
  args.sink = call.sink;
  Launch(call.queue, args);
}

void RunCopy(Call& call, const Operand& from, const Operand& to) {
  if (to.size() == 0) return;
  const bool is_map = from.data != nullptr && from.holds_floats() && to.holds_floats() &&
                      (EncodingOf(from) != EncodingOf(to) || call.joint != nullptr);
  is_map ? RunMap(call, from, {}, to) : CopyElements(call, from, to);
}

Operand Densified(Call& call, const Operand& x, DType dtype, float scale) {
  Operand dense = call.Scratch(dtype, x.shape);
  dense.scale = scale;
  RunCopy(call, x, dense);
  return dense;
}

}  // namespace skiff::cuda
