// Builds an OpenVINO model from a subgraph, for one shape.
#include "backends/npu/openvino_graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <openvino/core/model.hpp>
#include <openvino/op/ops.hpp>

#include "backends/gpu/rearrangements.h"

namespace skiff::npu {
namespace {

namespace v0 = ov::op::v0;
namespace v1 = ov::op::v1;
using ir::Fn;
using Port = ov::Output<ov::Node>;

template <typename Op, typename... Args>
Port Make(const Args&... args) {
  return std::shared_ptr<ov::Node>(new Op(args...))->output(0);
}

ov::Shape ToSizes(const Ints& values) { return {values.begin(), values.end()}; }
Ints ShapeOf(const Port& x) { return {x.get_shape().begin(), x.get_shape().end()}; }
int RankOf(const Port& x) { return static_cast<int>(x.get_shape().size()); }

Port Integers(const Ints& values) {
  return Make<v0::Constant>(ov::element::i64, ov::Shape{values.size()}, values);
}
Port Floats(const std::vector<float>& values, const Ints& shape = {}) {
  return Make<v0::Constant>(ov::element::f32, ToSizes(shape), values);
}

Port Reshaped(const Port& x, const Ints& shape) {
  return Make<v1::Reshape>(x, Integers(shape), false);
}
Port Transposed(const Port& x, const Ints& order) {
  return Make<v1::Transpose>(x, Integers(order));
}

Port Sliced(const Port& x, int axis, int64_t start, int64_t count, int64_t step = 1) {
  if (start == 0 && count == ShapeOf(x)[axis]) return x;
  const int64_t end = start + count * step;
  return Make<ov::op::v8::Slice>(x, Integers({start}), Integers({end < 0 ? INT32_MIN : end}),
                                 Integers({step}), Integers({axis}));
}

// OpenVINO's images have their channels first. Its compiler cancels these transposes between
// layers.
Port WithChannelsMoved(const Port& x, bool to_front) {
  Ints order(RankOf(x));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_front ? order.end() - 1 : order.begin() + 2, order.end());
  return Transposed(x, order);
}

// ---- Elementwise

// A function of one operand ignores y.
using Formula = Port (*)(const Port& x, const Port& y, float a, float b);

template <typename Operator>
Port Unary(const Port& x, const Port&, float, float) {
  return Make<Operator>(x);
}

template <typename Operator>
Port Binary(const Port& x, const Port& y, float, float) {
  return Make<Operator>(x, y);
}

Port Clamp(const Port& x, const Port&, float a, float b) {
  return a == 0 && b == INFINITY ? Make<v0::Relu>(x) : Make<v0::Clamp>(x, a, b);
}

template <ov::op::GeluApproximationMode kMode>
Port Gelu(const Port& x, const Port&, float, float) {
  return Make<ov::op::v7::Gelu>(x, kMode);
}

Port HardSigmoid(const Port& x, const Port&, float a, float b) {
  return Make<v0::HardSigmoid>(x, Floats({a}), Floats({b}));
}

Port HardSwish(const Port& x, const Port& y, float a, float b) {
  if (a == 1 / 6.0F && b == 0.5F) return Make<ov::op::v4::HSwish>(x);
  return Make<v1::Multiply>(x, HardSigmoid(x, y, a, b));
}

Port LeakyRelu(const Port& x, const Port&, float a, float) {
  return Make<v0::PRelu>(x, Floats({a}, {1}));
}

Port RoundEven(const Port& x, const Port&, float, float) {
  return Make<ov::op::v5::Round>(x, ov::op::v5::Round::RoundMode::HALF_TO_EVEN);
}

Port Quantize(const Port& x, const Port& y, float a, float b) {
  const Port steps = Clamp(Make<v1::Multiply>(x, Floats({a})), y, INT8_MIN, INT8_MAX);
  return Make<v1::Multiply>(RoundEven(steps, y, a, b), Floats({b}));
}

Port Swish(const Port& x, const Port&, float a, float) {
  return Make<ov::op::v4::Swish>(x, Floats({a}));
}

// OpenVINO's own PRelu broadcasts only its slope.
Port PRelu(const Port& x, const Port& y, float, float) {
  return Make<v1::Add>(Make<v0::Relu>(x), Make<v1::Multiply>(Make<v1::Minimum>(x, Floats({0})), y));
}

// A function that is not listed here stays on the CPU.
const std::map<Fn, Formula> kFormulas = {
    {Fn::kAbs, Unary<v0::Abs>},
    {Fn::kCeil, Unary<v0::Ceiling>},
    {Fn::kClamp, Clamp},
    {Fn::kExp, Unary<v0::Exp>},
    {Fn::kFloor, Unary<v0::Floor>},
    {Fn::kGelu, Gelu<ov::op::GeluApproximationMode::ERF>},
    {Fn::kGeluTanh, Gelu<ov::op::GeluApproximationMode::TANH>},
    {Fn::kHardSigmoid, HardSigmoid},
    {Fn::kHardSwish, HardSwish},
    {Fn::kLeakyRelu, LeakyRelu},
    {Fn::kQuantize, Quantize},
    {Fn::kRoundEven, RoundEven},
    {Fn::kSigmoid, Unary<v0::Sigmoid>},
    {Fn::kSqrt, Unary<v0::Sqrt>},
    {Fn::kSwish, Swish},
    {Fn::kTanh, Unary<v0::Tanh>},
    {Fn::kAdd, Binary<v1::Add>},
    {Fn::kSub, Binary<v1::Subtract>},
    {Fn::kMul, Binary<v1::Multiply>},
    {Fn::kDiv, Binary<v1::Divide>},
    {Fn::kMax, Binary<v1::Maximum>},
    {Fn::kMin, Binary<v1::Minimum>},
    {Fn::kPRelu, PRelu},
};

Port Apply(const ir::Function& function, const Port& x, const Port& y) {
  return kFormulas.at(function.fn)(x, y, function.alpha, function.beta);
}

// ---- Images

// A window's input with explicit padding at both ends. Where the padding would be negative, the
// input is cropped instead.
struct Framed {
  Framed(const Port& image, const ir::Window& window, const ir::Bindings& bind) : x(image) {
    for (int i = 0; i < std::ssize(window.size); ++i) {
      const int64_t extent = ShapeOf(x)[i + 1];
      const int64_t start = -bind(window.pad_before[i]);
      const int64_t end = start + (bind(window.output[i]) - 1) * window.stride[i] +
                          (window.size[i] - 1) * window.dilation[i] + 1;
      const int64_t first = std::max<int64_t>(start, 0);
      x = Sliced(x, i + 1, first, (extent - end < window.stride[i] ? extent : end) - first);
      before.push_back(first - start);
      after.push_back(std::max<int64_t>(end - extent, 0));
    }
    x = WithChannelsMoved(x, true);
  }

  Port x;
  Ints before;
  Ints after;
};

// Does any pool or resize along one axis. It gathers the first tap of every cell at once, then the
// second, and so on, and combines them.
Port Sampled(const Port& x, int axis, const reference::AxisTaps& taps, bool max) {
  const int64_t cells = std::ssize(taps.starts) - 1;
  size_t most = 1;
  for (int64_t cell = 0; cell < cells; ++cell) most = std::max(most, taps[cell].size());
  Ints shape(RankOf(x), 1);
  shape[axis] = cells;
  Port result;
  for (size_t turn = 0; turn < most; ++turn) {
    Ints indices(cells);
    std::vector<float> weights(cells);
    for (int64_t cell = 0; cell < cells; ++cell) {
      if (taps[cell].empty()) continue;
      indices[cell] = taps[cell][std::min(turn, taps[cell].size() - 1)].index;
      weights[cell] = max ? 1 : turn < taps[cell].size() ? taps[cell][turn].weight : 0;
    }
    Port term = Make<ov::op::v8::Gather>(x, Integers(indices), Integers({axis}));
    if (std::ranges::count(weights, 1) < cells)
      term = Apply({Fn::kMul}, term, Floats(weights, shape));
    result = turn == 0 ? term : Apply({max ? Fn::kMax : Fn::kAdd}, result, term);
  }
  return result;
}

// There is one overload for each primitive that OpenVINO takes.
struct Translator {
  Port operator()(const ir::Elementwise& op) const {
    return Apply(op.function, in[0], in[ArityOf(op.function.fn) - 1]);
  }

  Port operator()(const ir::Reshape&) const { return Reshaped(in[0], shape); }
  Port operator()(const ir::Transpose& op) const {
    return Transposed(in[0], {op.order.begin(), op.order.end()});
  }
  Port operator()(const ir::Slice& op) const {
    return Sliced(in[0], op.axis, bind(op.start), bind(op.count), op.step);
  }
  Port operator()(const ir::Expand&) const {
    return Make<ov::op::v3::Broadcast>(in[0], Integers(shape));
  }
  Port operator()(const ir::Concat& op) const { return Make<v0::Concat>(in, op.axis); }

  Port operator()(const ir::Pad& op) const {
    return Make<ov::op::v12::Pad>(in[0], Integers(bind(op.before)), Integers(bind(op.after)),
                                  Floats({static_cast<float>(op.value)}),
                                  ov::op::PadMode::CONSTANT);
  }

  Port operator()(const ir::DepthToSpace& op) const {
    const Ints x = ShapeOf(in[0]);
    const Port rows = Reshaped(in[0], {x[0] * x[1], x[2], op.block[0], x[3] / op.block[0]});
    return Reshaped(Transposed(rows, {0, 2, 1, 3}), shape);
  }

  Port operator()(const ir::Conv& op) const {
    const Framed framed(in[0], op.window, bind);
    const ov::Strides stride(op.window.stride.begin(), op.window.stride.end());
    const ov::Strides dilation(op.window.dilation.begin(), op.window.dilation.end());
    const ov::CoordinateDiff before(framed.before);
    const ov::CoordinateDiff after(framed.after);
    Ints grouped = ShapeOf(in[1]);
    grouped[0] /= op.groups;
    grouped.insert(grouped.begin(), op.groups);
    return WithChannelsMoved(
        op.groups == 1 ? Make<v1::Convolution>(framed.x, in[1], stride, before, after, dilation)
                       : Make<v1::GroupConvolution>(framed.x, Reshaped(in[1], grouped), stride,
                                                    before, after, dilation),
        false);
  }

  Port operator()(const ir::Pool& op) const {
    const Framed framed(in[0], op.window, bind);
    const Ints& size = op.window.size;
    const bool is_plain = op.kind != ir::Pool::Kind::kAverageWithPadding &&
                          std::ranges::count(op.window.dilation, 1) == std::ssize(size) &&
                          std::ranges::equal(framed.after, size, std::less()) &&
                          std::ranges::equal(framed.before, size, std::less());
    if (!is_plain) return Sample(op);
    const ov::Strides stride(op.window.stride.begin(), op.window.stride.end());
    const ov::Shape before = ToSizes(framed.before);
    const ov::Shape after = ToSizes(framed.after);
    return WithChannelsMoved(
        op.kind == ir::Pool::Kind::kMax
            ? Make<v1::MaxPool>(framed.x, stride, before, after, ToSizes(size))
            : Make<v1::AvgPool>(framed.x, stride, before, after, ToSizes(size), true),
        false);
  }
  Port operator()(const ir::AdaptivePool& op) const { return Sample(op); }
  Port operator()(const ir::Resize& op) const { return Sample(op); }

  Port operator()(const ir::MatMul&) const { return Make<v0::MatMul>(in[0], in[1]); }

  Port operator()(const ir::Attention& op) const {
    Port scores =
        Apply({Fn::kMul}, Make<v0::MatMul>(in[0], in[1], false, true), Floats({op.scale}));
    if (in.size() > 3) scores = Apply({Fn::kAdd}, scores, in[3]);
    return Transposed(Make<v0::MatMul>(Make<ov::op::v8::Softmax>(scores, 3), in[2]), {0, 2, 1, 3});
  }

  Port operator()(const ir::Reduce& op) const {
    using enum ir::Reduce::Kind;
    const Port axes = Integers({op.axes.begin(), op.axes.end()});
    return op.kind == kSum       ? Make<v1::ReduceSum>(in[0], axes, true)
           : op.kind == kMean    ? Make<v1::ReduceMean>(in[0], axes, true)
           : op.kind == kProduct ? Make<v1::ReduceProd>(in[0], axes, true)
           : op.kind == kMax     ? Make<v1::ReduceMax>(in[0], axes, true)
                                 : Make<v1::ReduceMin>(in[0], axes, true);
  }

  Port operator()(const ir::Softmax& op) const { return Make<ov::op::v8::Softmax>(in[0], op.axis); }
  Port operator()(const ir::LayerNorm& op) const {
    return Make<ov::op::v6::MVN>(in[0], Integers({-1}), true, op.epsilon,
                                 ov::op::MVNEpsMode::INSIDE_SQRT);
  }

  template <typename Op>
  Port Sample(const Op& op) const {
    Port x = in[0];
    for (int axis = 1; axis + 1 < RankOf(x); ++axis) {
      x = Sampled(x, axis, reference::TapsOf(op, axis - 1, ShapeOf(x)[axis], shape[axis], bind),
                  reference::BlendingOf(op) == reference::Blending::kMaximum);
    }
    return x;
  }

  const ov::OutputVector& in;  // The primitive's own operands.
  const Ints& shape;           // It is the result's.
  const ir::Bindings& bind;
};

Port Translate(const Subgraph::Node& node, const std::vector<Port>& values,
               const ir::Bindings& bind) {
  ov::OutputVector in(node.arity);
  for (int i = 0; i < node.arity; ++i) in[i] = values[node.inputs[i]];
  const Ints shape = bind(node.shape_before_epilogue);
  Port x = std::visit(
      [&]<typename Op>(const Op& op) -> Port {
        if constexpr (std::invocable<Translator, Op>) return Translator{in, shape, bind}(op);
        Fail("OpenVINO has no operator for {}", Op::kName);
      },
      node.op);
  for (const ir::EpilogueOp& fused : node.epilogue) {
    const Port y = fused.operand < 0 ? x : values[node.inputs[fused.operand]];
    x = fused.operand_first ? Apply(fused.function, y, x) : Apply(fused.function, x, y);
  }
  return x;
}

bool HasForm(const ir::Function& function) {
  return kFormulas.contains(function.fn) &&
         (function.fn != Fn::kClamp || function.alpha <= function.beta);
}

}  // namespace

bool HasOpenVinoForm(const ir::Node& node) {
  const int rank = node.output()->rank();
  if (!std::ranges::all_of(node.epilogue, HasForm, &ir::EpilogueOp::function)) return false;
  if (const auto* op = node.As<ir::Elementwise>()) return HasForm(op->function);
  if (const auto* op = node.As<ir::Pad>()) return op->mode == ir::Pad::Mode::kConstant;
  if (node.As<ir::DepthToSpace>() != nullptr) return rank == 4;
  if (node.As<ir::Conv>() != nullptr || node.As<ir::Pool>() != nullptr)
    return rank == 3 || rank == 4;
  return std::visit([]<typename Op>(const Op&) { return std::invocable<Translator, Op>; }, node.op);
}

std::shared_ptr<ov::Model> ToOpenVino(const Subgraph& subgraph, const ir::Bindings& bind) {
  std::vector<Port> values(subgraph.values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor& constant = subgraph.values[i].constant;
    if (!constant.defined()) continue;
    values[i] = Make<v0::Constant>(ov::element::f32, ToSizes(constant.shape()), constant.raw(),
                                   std::make_shared<Tensor>(constant));
  }
  ov::ParameterVector inputs;
  for (const int input : subgraph.inputs) {
    values[input] = inputs.emplace_back(std::make_shared<v0::Parameter>(
        ov::element::f32, ToSizes(bind(subgraph.values[input].shape))));
  }
  for (const Subgraph::Node& node : subgraph.nodes)
    values[node.output] = Translate(node, values, bind);
  ov::ResultVector results;
  for (const int output : subgraph.outputs)
    results.push_back(std::make_shared<v0::Result>(values[output]));
  return std::make_shared<ov::Model>(results, inputs);
}

}  // namespace skiff::npu
