// Imports the fused layers that Paddle's GPU builds and paddle.incubate emit for transformers. They
// are taken apart here, and the passes fuse them again as each device likes.
#include <cmath>

#include "import/ops/indices.h"
#include "import/ops/randomness.h"

namespace skiff::import {
namespace {

Expr Plus(const Op& op, const Expr& x, Op::Name name) {
  return op.Has(name) ? x + op.Input(name) : x;
}

Expr Times(const Op& op, const Expr& x, Op::Name name) {
  return op.Has(name) ? x * op.Input(name) : x;
}

Expr Activate(const Op& op, const Expr& x, Op::Name name, Fn gelu = Fn::kGelu) {
  enum { kNone, kRelu, kGelu, kGeGlu, kSwiGlu };
  const int kind = op.Choice(name, {"none", "relu", "gelu", "geglu", "swiglu"});
  if (kind < kGeGlu) return kind == kNone ? x : kind == kRelu ? Relu(x) : x.Apply(gelu);
  const Dim half = ir::FloorDiv(x.extent(-1), 2);
  const Expr gate = x.Slice(-1, 0, half);
  return (kind == kGeGlu ? gate.Apply(gelu) : gate.Apply(Fn::kSwish, 1)) * x.Slice(-1, half, half);
}

void RefuseQuantization(const Op& op) {
  Check(op.Float("quant_scale", 0) <= 0 && !op.Has("dequant_scales"),
        "its quantised form is not supported");
}

void RefuseModelParallelism(const Op& op) {
  Check(op.Int("ring_id", -1) == -1, "it is split among several devices");
}

// ---- Linear layers and norms

Expr Linear(Op& op) {
  const auto operand = [&](Op::Name name, Op::Name transposed) {
    const Expr x = op.Input(name);
    return op.Flag(transposed) && x.rank() > 1 ? x.SwapLastAxes() : x;
  };
  Check(!op.Flag("trans_x") || op.Input().rank() <= 2, "trans_x is supported for matrices only");
  const Expr y = MatMul(operand("X", "trans_x"), operand("Y", "trans_y|transpose_weight"));
  // This GELU is that of cuBLASLt.
  return Activate(op, Plus(op, y, "Bias"), "activation", Fn::kGeluTanh);
}

Expr BiasAndActivation(Op& op) {
  RefuseQuantization(op);
  const Expr y = Activate(op, Plus(op, op.Input("x"), "bias"), "act_method");
  return op.Has("shift") ? Times(op, y + op.Input("shift"), "smooth") : y;
}

Expr LayerNorm(const Op& op, const Expr& x, Op::Name epsilon, Op::Name gain, Op::Name bias) {
  const Expr y = x.Apply(ir::LayerNorm{static_cast<float>(op.Float(epsilon, 1e-5))});
  return Plus(op, Times(op, y, gain), bias);
}

Expr InverseRootMeanSquare(const Op& op, const Expr& rows) {
  return 1 / Sqrt((rows * rows).Reduce(Reduction::kMean, {-1}) + op.Float("epsilon", 1e-5));
}

// Adds the optional bias and residual, and then normalises the axes from begin_norm_axis on.
template <bool kSubtractsMean>
Expr ResidualNorm(Op& op) {
  RefuseQuantization(op);
  Expr x = op.Input("x");
  const double alpha = op.Float("residual_alpha", 1);
  if (op.Has("residual")) x = Plus(op, x + Affine(op.Input("residual"), alpha), "bias");
  op.Set("residual_out", x);
  const Expr rows = x.Merge(x.Axis(op.Int("begin_norm_axis", -1)), x.rank());
  Expr y = kSubtractsMean ? rows.Apply(ir::LayerNorm{static_cast<float>(op.Float("epsilon"))})
                          : rows * InverseRootMeanSquare(op, rows);
  if (!op.Has("norm_weight") && !op.Has("norm_bias") && op.Has("residual")) return x;
  if (op.Has("norm_weight")) y = y * op.Input("norm_weight").Flat();
  if (op.Has("norm_bias")) y = y + op.Input("norm_bias").Flat();
  return y.Reshape(x.shape());
}

// Paddle 3.3 gave the name rms_norm to this plain form, whose second operand is the weight.
Expr RmsNorm(Op& op) {
  if (op.Has("begin_norm_axis")) return ResidualNorm<false>(op);
  const Expr x = op.Input("x");
  const auto count = static_cast<int>(std::max<size_t>(op.IntList("normalized_shape").size(), 1));
  const Expr rows = x.Merge(x.Axis(-count), x.rank());
  const Expr factor = InverseRootMeanSquare(op, rows);
  op.Set("residual_out", factor.Squeeze(-1));
  const Expr weight = op.Optional("bias");
  return (weight.defined() ? rows * factor * weight.Flat() : rows * factor).Reshape(x.shape());
}

constexpr DropoutNames kOutputDropout = {"dropout_rate", "dropout_implementation",
                                         "dropout_fix_seed", "dropout_seed"};

Expr DropoutAndNorm(Op& op) {
  const Expr x = Dropout(op, Plus(op, op.Input(), "Bias"), kOutputDropout) + op.Input("Residual");
  return LayerNorm(op, x, "ln_epsilon", "LnScale", "LnBias");
}

Expr FeedForward(Op& op) {
  RefuseModelParallelism(op);
  const Expr x = op.Input();
  const bool norms_first = op.Flag("pre_layer_norm");
  const Expr normed = LayerNorm(op, x, "ln1_epsilon", "Ln1Scale", "Ln1Bias");
  Expr y = Plus(op, MatMul(norms_first ? normed : x, op.Input("Linear1Weight")), "Linear1Bias");
  y = Dropout(op, Activate(op, y, "act_method"),
              {"dropout1_rate|dropout1_prob", "dropout1_implementation", "dropout1_fix_seed",
               "dropout1_seed|dropout1_seed_val"});
  y = Dropout(op, Plus(op, MatMul(y, op.Input("Linear2Weight")), "Linear2Bias"),
              {"dropout2_rate|dropout2_prob", "dropout2_implementation", "dropout2_fix_seed",
               "dropout2_seed|dropout2_seed_val"});
  if (op.Flag("add_residual", true)) y = y + x;
  const Expr result = LayerNorm(op, y, "ln2_epsilon", "Ln2Scale", "Ln2Bias");
  return norms_first ? y : result;
}

// ---- Attention

// Each is [batch, heads, positions, width].
struct Heads {
  Expr queries;
  Expr keys;
  Expr values;

  // Repeats each head of keys or values for its group of queries.
  Expr ForEachQuery(const Expr& x) const {
    if (x.extent(1) == queries.extent(1)) return x;
    const Expr grouped = x.Unsqueeze(2);
    return grouped.Expand(grouped.ShapeWith(2, ir::FloorDiv(queries.extent(1), x.extent(1))))
        .Reshape(x.ShapeWith(1, queries.extent(1)));
  }

  // Returns how far each key lies after each query.
  Expr Lead() const { return keys.Iota(keys.extent(2)) - queries.Positions(2); }

  // A negative scale stands for 1 / sqrt(width). The bias and `allowed` are optional.
  Expr Weights(double scale, Expr bias, const Expr& allowed) const {
    const Expr scores = MatMul(queries, ForEachQuery(keys).SwapLastAxes());
    const Expr scaled = scale >= 0 ? scores * scale : scores / Sqrt(scores.Like(queries.extent(3)));
    if (allowed.defined())
      bias = Select(allowed, bias.defined() ? bias : scores.Like(0), -kInfinity);
    return (bias.defined() ? scaled + bias : scaled).Apply(ir::Softmax{3});
  }

  Expr Blend(const Expr& weights) const { return MatMul(weights, ForEachQuery(values)); }
};

// Converts between [batch, positions, heads, width] and the order of Heads.
Expr SwapHeads(const Expr& x) { return x.ExpectRank(4).MoveAxis(2, 1); }

Expr AttendWithDropout(const Op& op, const Heads& heads, const Expr& weights) {
  const double dropout = op.Float("dropout|dropout_p", 0);
  return SwapHeads(heads.Blend(IsTraining(op) ? DropAtRandom(op, weights, dropout) : weights));
}

Expr FlashAttend(const Op& op, const Expr& queries, const Expr& keys, const Expr& values) {
  const Heads heads{SwapHeads(queries), SwapHeads(keys), SwapHeads(values)};
  const bool is_causal = op.Flag("causal");
  Check(!op.Wants("softmax"), "its softmax result is not supported");
  // Otherwise, FlashAttention's releases disagree on which corner the triangle is aligned with.
  if (is_causal)
    op.builder().RequireEqual(keys.extent(1), queries.extent(1),
                              "with a causal mask, the keys' length");
  const Expr weights =
      heads.Weights(-1, op.Optional("attn_mask"), is_causal ? heads.Lead() <= 0 : Expr());
  return AttendWithDropout(op, heads, weights);
}

// The operand is [batch, positions, queries of a group + 2, groups, width]. Paddle only merges the
// queries' two axes, so the second of them does not tell a head's group.
Expr PackedFlashAttention(Op& op) {
  const Expr x = op.Input("qkv").ExpectRank(5);
  const Dim count = x.extent(2) - 2;
  return FlashAttend(op, x.Slice(2, 0, count).Merge(2, 4), x.At(2, count), x.At(2, count + 1));
}

// The sequences lie one after another in [positions, heads, width], and attend only to themselves.
Expr UnpaddedFlashAttention(Op& op) {
  const auto heads_of = [&](Op::Name name) { return SwapHeads(op.Input(name).Unsqueeze(0)); };
  const Heads heads{heads_of("q"), heads_of("k"), heads_of("v")};
  const Expr query_offsets = op.Input("cu_seqlens_q").Cast(DType::kInt64);
  const Expr key_offsets = op.Input("cu_seqlens_k").Cast(DType::kInt64);
  Check(!op.Has("attn_mask") && !op.Flag("return_softmax"),
        "masks and weights of padded sequences are not supported");
  Check(op.Float("scale") >= 0, "a negative scale is not supported");
  Expr allowed = Equal(SequenceOfEachRow(query_offsets, heads.queries.extent(2)).Unsqueeze(1),
                       SequenceOfEachRow(key_offsets, heads.keys.extent(2)));
  if (op.Flag("causal")) {
    RequireAll(op, Equal(query_offsets, key_offsets),
               "with a causal mask, the number of offsets in which keys and queries differ");
    allowed = allowed & (heads.Lead() <= 0);
  }
  return AttendWithDropout(op, heads, heads.Weights(op.Float("scale"), {}, allowed)).Squeeze(0);
}

Expr MemoryEfficientAttention(Op& op) {
  for (Op::Name name : {"cu_seqlens_q", "cu_seqlens_k", "causal_diagonal", "seqlen_k"})
    Check(!op.Has(name), "block-diagonal masks are not supported");
  const Heads heads{SwapHeads(op.Input("query")), SwapHeads(op.Input("key")),
                    SwapHeads(op.Input("value"))};
  const Expr allowed = op.Flag("causal") ? heads.Lead() <= 0 : Expr();
  return AttendWithDropout(op, heads,
                           heads.Weights(op.Float("scale"), op.Optional("bias"), allowed));
}

Expr FusedAttention(Op& op) {
  RefuseModelParallelism(op);
  const Expr x = op.Input().ExpectRank(3);
  const bool norms_first = op.Flag("pre_layer_norm");
  const Expr normed = LayerNorm(op, x, "epsilon", "LnScale", "LnBias");
  // The weights are [3, heads, width, channels], or already the matrix to multiply by.
  const Expr weights = op.Input("QKVW");
  const bool is_matrix = op.Flag("transpose_qkv_wb");
  const Dim given_count = op.Int("num_heads", -1);
  const Dim count = is_matrix ? given_count : weights.ExpectRank(4).extent(1);
  Expr y =
      MatMul(norms_first ? normed : x, is_matrix ? weights : weights.Merge(0, 3).SwapLastAxes());
  if (op.Has("QKVBias")) y = y + op.Input("QKVBias").Flat();
  y = y.Unmerge(2, {3, count, ir::FloorDiv(y.extent(2), count * 3)});
  Heads heads{SwapHeads(y.At(2, 0)), SwapHeads(y.At(2, 1)), SwapHeads(y.At(2, 2))};
  if (const Expr cache = op.Optional("CacheKV"); cache.defined()) {
    heads.keys = Concat({cache.At(0, 0), heads.keys}, 2);
    heads.values = Concat({cache.At(0, 1), heads.values}, 2);
    op.Set("CacheKVOut", Stack({heads.keys, heads.values}, 0));
  }
  y = heads.Blend(Dropout(op, heads.Weights(-1, op.Optional("SrcMask"), {}),
                          {"attn_dropout_rate", "attn_dropout_implementation",
                           "attn_dropout_fix_seed", "attn_dropout_seed"}));
  y = Plus(op, MatMul(SwapHeads(y).Merge(2, 4), op.Input("OutLinearW")), "OutLinearBias");
  y = Dropout(op, y, kOutputDropout);
  if (op.Flag("add_residual", true)) y = y + x;
  const Expr result = LayerNorm(op, y, "ln_epsilon", "Ln2Scale", "Ln2Bias");
  op.Set("Y", norms_first ? y : result);
  return {};
}

// Paddle does not read the upper triangle, so NaN there must not spread, as it would through a sum.
Expr CausalSoftmax(Op& op) {
  const Expr x = op.Input();
  return Select(x.Positions(-1) <= x.Positions(-2), x, -kInfinity).Apply(ir::Softmax{x.Axis(-1)});
}

// Returns the sines or cosines of the rotation, as [batch or 1, positions, 1, width].
Expr RotationTable(const Op& op, const Expr& x, Op::Name name, Fn function) {
  const double base = op.Float("rotary_emb_base", 10000);
  const Dim& width = x.extent(3);
  const Expr given = op.Optional(name);
  if (!given.defined()) {
    const Expr pair = Floor(x.Iota(width, x.dtype()) / 2);
    return (x.Positions(1, x.dtype()) / Pow(x.Like(base), pair * 2 / width)).Apply(function);
  }
  const Expr table = given.rank() == 2 ? given.Unsqueeze(1).Unsqueeze(0) : given.ExpectRank(4);
  if (!op.Has("position_ids")) return table.Slice(1, 0, x.extent(1));
  return table.Squeeze(0).Gather(op.Input("position_ids"));
}

// What Paddle calls the NeoX style pairs neighbours. The other style pairs the two halves.
Expr RotaryEmbedding(Op& op) {
  const bool is_time_major = op.Flag("time_major");
  const bool pairs_neighbours = op.Flag("use_neox_rotary_style", true);
  Check(op.Has("sin") == op.Has("cos"), "it needs both sin and cos, or neither");
  // Paddle's own function refuses these, and its kernels disagree on them.
  Check(op.Has("sin") || (pairs_neighbours && !op.Has("position_ids")),
        "position_ids and the rotation of halves need sin and cos");
  for (const std::string name : {"q", "k", "v"}) {
    if (!op.Has(name)) continue;
    const Expr x = op.Input(name).ExpectRank(4).MoveAxis(0, is_time_major ? 1 : 0);
    const Dim half = ir::FloorDiv(x.extent(3), 2);
    const int axis = pairs_neighbours ? 4 : 3;
    const Expr pairs = x.Unmerge(3, pairs_neighbours ? Shape{half, 2} : Shape{2, half});
    const Expr turned = Concat({-pairs.Slice(axis, 1, 1), pairs.Slice(axis, 0, 1)}, axis);
    const Expr y = x * RotationTable(op, x, "cos", Fn::kCos) +
                   turned.Reshape(x.shape()) * RotationTable(op, x, "sin", Fn::kSin);
    op.Set("out_" + name, y.MoveAxis(0, is_time_major ? 1 : 0));
  }
  return {};
}

constexpr Rule kRules[] = {
    {"fused_gemm_epilogue", "linear_v2 fused_gemm_epilogue", "X Y Bias", Linear},
    {"fused_bias_act", "fused_bias_act", "x bias dequant_scales shift smooth > out",
     BiasAndActivation},
    {"rms_norm", "rms_norm fused_rms_norm_quant fused_rms_norm_ext fast_rms_norm",
     "x bias residual norm_weight norm_bias > out residual_out", RmsNorm},
    {"fused_bias_residual_layernorm", "fused_bias_residual_layernorm",
     "x bias residual norm_weight norm_bias > out residual_out", ResidualNorm<true>},
    {"", "fast_ln", "X Scale Bias",
     [](Op& op) { return LayerNorm(op, op.Input(), "epsilon", "Scale", "Bias"); }},
    {"fused_dropout_add", "fused_dropout_add", "x y seed_tensor > out",
     [](Op& op) {
       return Dropout(op, op.Input("x"), {"PTensor|p", "mode", "fix_seed", "seed"}) + op.Input("y");
     }},
    {"fused_bias_dropout_residual_layer_norm", "fused_bias_dropout_residual_layer_norm",
     "X Residual Bias LnScale LnBias > Y", DropoutAndNorm},
    {"fused_feedforward", "fused_feedforward",
     "X Dropout1Seed Dropout2Seed Linear1Weight Linear1Bias Linear2Weight Linear2Bias Ln1Scale "
     "Ln1Bias Ln2Scale Ln2Bias",
     FeedForward},
    {"flash_attn", "flash_attn", "q k v fixed_seed_offset attn_mask > out softmax",
     [](Op& op) { return FlashAttend(op, op.Input("q"), op.Input("k"), op.Input("v")); }},
    {"", "flash_attn_qkvpacked", "qkv fixed_seed_offset attn_mask > out softmax",
     PackedFlashAttention},
    {"flash_attn_unpadded", "flash_attn_unpadded",
     "q k v cu_seqlens_q cu_seqlens_k fixed_seed_offset attn_mask max_seqlen_q max_seqlen_k > out",
     UnpaddedFlashAttention},
    {"memory_efficient_attention", "memory_efficient_attention",
     "query key value bias cu_seqlens_q cu_seqlens_k causal_diagonal seqlen_k max_seqlen_q "
     "max_seqlen_k > output",
     MemoryEfficientAttention},
    {"fused_attention", "fused_attention",
     "X LnScale LnBias QKVW QKVBias CacheKV SrcMask OutLinearW OutLinearBias Ln2Scale Ln2Bias > "
     "LnMean LnVariance LnOut QKVOut QKVBiasOut TransposeOut2 QKOut QKTVOut SoftmaxOut "
     "AttnDropoutMaskOut AttnDropoutOut SrcMaskOut FMHAOut OutLinearOut DropoutMaskOut Ln2Mean "
     "Ln2Variance BiasDropoutResidualOut CacheKVOut Y",
     FusedAttention},
    {"fused_softmax_mask", "fused_softmax_mask", "X Mask",
     [](Op& op) {
       return (op.Input() + op.Input("Mask")).Apply(ir::Softmax{op.Input().Axis(-1)});
     }},
    {"fused_softmax_mask_upper_triangle", "fused_softmax_mask_upper_triangle", "X", CausalSoftmax},
    {"fused_rotary_position_embedding", "fused_rotary_position_embedding",
     "q k v sin cos position_ids > out_q out_k out_v", RotaryEmbedding},
};

}  // namespace

Family Transformers() { return {"Fused layers of transformers", kRules}; }

}  // namespace skiff::import
