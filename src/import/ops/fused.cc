// A fused operator is a standard one with more work folded in. It is split up here, and the passes
// fuse it again.
//
// Paddle-Lite's int8 tensors are kept dequantised, as floats.
#include "import/ops/fused.h"

#include "import/ops/image.h"
#include "ir/quantization.h"

namespace skiff::import {
namespace {

Expr Standard(Op& op, std::string_view type) {
  return FindRule(formats::Dialect::kFluid, type)->emit(op);
}

// Applies a fused activation. Each operator has its own names for the parameters.
Expr Activate(Op& op, const std::string& kind, const Expr& x) {
  if (kind.empty()) return x;
  op.Flag("fuse_" + kind);  // Most fusers also set this flag, which says the same.
  if (kind == "gelu") return x.Apply(Fn::kGelu);
  if (kind == "relu") return Relu(x);
  if (kind == "relu6")
    return x.Apply(Fn::kClamp, 0, op.Float("fuse_brelu_threshold|alpha|threshold", 6));
  if (kind == "leaky_relu") return x.Apply(Fn::kLeakyRelu, op.Float("leaky_relu_alpha|alpha"));
  if (kind == "sigmoid") return Sigmoid(x);
  if (kind == "tanh") return Tanh(x);
  if (kind == "abs") return Abs(x);
  if (kind == "swish") return x.Apply(Fn::kSwish, op.Float("swish_scale", 1));
  if (kind == "hard_sigmoid")
    return x.Apply(Fn::kHardSigmoid, op.Float("slope"), op.Float("offset"));
  if (kind == "hard_swish") {
    const double threshold = op.Float("hard_swish_threshold", 6);
    return Affine(
        x.Apply(Fn::kHardSwish, 1 / threshold, op.Float("hard_swish_offset", 3) / threshold),
        threshold / op.Float("hard_swish_scale", 6));
  }
  Check(kind == "prelu", "the fused activation '{}' is not supported", kind);
  const Expr slope = op.Input("Prelu_alpha|Alpha");
  const bool is_per_element = op.String("prelu_mode") == "element";
  return Binary(Fn::kPRelu, x,
                is_per_element ? slope.Reshape(x.Extents(1, x.rank())) : PerChannel(op, x, slope));
}

// Paddle-Lite names each operator's kernel, as in "conv2d/int8_out/4/2/1". The second part of that
// name is the variant.
bool IsVariant(Op& op, std::string_view part) {
  return op.String("__@kernel_type_attr@__").find(part) != std::string::npos;
}

Expr FakeQuantizeInt8(const Expr& x, double scale) {
  const auto factor = static_cast<float>(1 / scale);
  Check(scale > 0 && std::isnormal(factor), "the scale {} cannot be used for int8", scale);
  return x.Sibling(ir::AddQuantize(x.builder(), x.Cast(DType::kFloat32).value(), factor,
                                   static_cast<float>(scale), -INT8_MAX));
}

Expr Requantize(Op& op, const Expr& y) {
  const bool gives_int8 = IsVariant(op, "/int8_out/") || IsVariant(op, "/int8out/");
  return gives_int8 ? FakeQuantizeInt8(y, op.Float("Output0_scale|Out0_scale|output_scale")) : y;
}

Expr Conv(Op& op) {
  const std::string activation = op.Flag("with_act")    ? op.String("act_type")
                                 : op.Flag("fuse_relu") ? "relu"
                                                        : "";
  Expr y = Activate(op, activation, Standard(op, op.type()));
  // A scale that followed has been folded into the weights, all but its activation.
  if (op.Choice("scale_activation_type", {"", "relu6"}) == 1) y = y.Apply(Fn::kClamp, 0, 6);
  if (op.Has("SecondInput")) {
    const bool rectifies = op.Choice("fuse_elementwise_op_type",
                                     {"elementwise_add", "fusion_elementwise_add_activation"}) == 1;
    y = Activate(op, rectifies ? "relu" : "", y + op.Input("SecondInput"));
  }
  return Requantize(op, y);
}

Expr FullyConnected(Op& op) {
  constexpr int64_t kPadding = 4;
  const Expr x = op.Input("Input|X");
  Expr weights = op.Input("W|Y").ExpectRank(2);
  const int split = op.String("op_type").starts_with("matmul")
                        ? x.Axis(-1)
                        : x.Axis(op.Int("in_num_col_dims", 1));
  const Expr rows = x.Merge(split, x.rank());
  if (op.Flag("padding_weights"))
    weights =
        weights.Slice(0, 0, weights.extent(0) - kPadding).Slice(1, 0, weights.extent(1) - kPadding);
  Expr y = MatMul(rows, weights);
  if (op.Has("Bias")) y = y + op.Input("Bias").Flat();
  return Requantize(op, Activate(op, op.String("activation_type"), y));
}

// A product may have taken in the scale that followed it, and later an activation as well.
Expr WithScale(Op& op, const Expr& y) {
  if (!op.Flag("fuse_scale")) return y;
  return Activate(op, op.String("activation_type"), Affine(y, op.Float("scale"), op.Float("bias")));
}

Expr ElementwiseActivation(Op& op) {
  // The standard operator's name is the middle of one such as "fusion_elementwise_add_activation".
  const std::string_view type = op.type();
  const Expr y = WithScale(
      op, Standard(op, type.substr(type.find('_') + 1, type.rfind('_') - type.find('_') - 1)));
  // This activation has no parameters. An `alpha` belongs to the scale's.
  const std::string kind = op.String("act_type");
  return kind == "relu6" ? y.Apply(Fn::kClamp, 0, 6) : Activate(op, kind, y);
}

Expr WithActivation(Op& op) {
  const Expr y = Activate(op, op.String("activation_type"), Standard(op, op.type()));
  return op.Flag("fuse_scaleact") ? Affine(y, op.Float("scale1"), op.Float("bias1")) : y;
}

// The flag stands for a cast of the result to float.
Expr GreaterThan(Op& op) {
  const Expr y = Standard(op, op.type());
  return op.Flag("fuse_greater_than") ? y.Cast(DType::kFloat32) : y;
}

// Without a result for the norm, this has replaced x / max(norm, epsilon), from F.normalize.
Expr Normalize(Op& op) {
  if (!op.OutputVariables("Norm").empty()) return Standard(op, op.type());
  const Expr x = op.Input();
  return x / Max(Sqrt((x * x).Sum(x.Axis(op.Int("axis")))), op.Float("epsilon", 1e-10));
}

Expr Convert(Op& op) {
  const Expr x = op.Input("Input");
  if (IsVariant(op, "_to_int8/")) return FakeQuantizeInt8(x, op.Float("scale"));
  if (IsVariant(op, "_to_int32/")) return x.Cast(DType::kInt32);
  if (IsVariant(op, "_to_int64/")) return x.Cast(DType::kInt64);
  return x.Cast(DType::kFloat32);
}

Expr Transfer(Op& op) {
  Check(op.Int("process_type", 0) != 1, "image processing inside the model is not supported");
  if (!op.Has("InputArray")) return op.Input("Input");
  const Content array = op.scope().Read(op.InputVariables("InputArray")[0]);
  for (int target : op.OutputVariables("OutArray")) op.scope().Write(target, array);
  return {};
}

// The block holds the operators that Paddle handed to TensorRT.
Expr Inline(Op& op) {
  Check(op.source().blocks.size() == 1, "it lacks its block");
  op.scope().Emit(op.scope().program().blocks[op.source().blocks[0]]);
  return {};
}

constexpr Rule kRules[] = {
    {"tensorrt_engine", "", "", Inline},
    {"fc", "", "", FullyConnected},
    {"fusion_elementwise_add_activation fusion_elementwise_sub_activation "
     "fusion_elementwise_mul_activation fusion_elementwise_div_activation "
     "fusion_elementwise_max_activation fusion_elementwise_min_activation",
     "", "", ElementwiseActivation},
    {"calib calib_once calib_inplace", "", "", Convert},
    {"io_copy io_copy_once layout layout_once", "", "", Transfer},
    {"conv2d depthwise_conv2d conv2d_transpose depthwise_conv2d_transpose", "", "Input > Output",
     Conv},
    {"scale", "", "", WithActivation},
    {"instance_norm", "", "X > Y", WithActivation},
    {"elementwise_mul", "", "", [](Op& op) { return WithScale(op, Standard(op, op.type())); }},
    {"greater_than", "", "", GreaterThan},
    {"norm", "", "", Normalize},
    {"mul matmul matmul_v2", "", "",
     [](Op& op) { return Requantize(op, Standard(op, op.type())); }},
};

}  // namespace

Family Fused() { return {"Written by optimisers", kRules}; }

}  // namespace skiff::import
