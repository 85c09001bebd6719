#include "import/unread.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <unordered_map>

#include "import/rule.h"

namespace skiff::import {
namespace {

// The table has been compared with the operators of each release before this one.
constexpr int64_t kFirstUnknownRelease = formats::Release(3, 4);

// Both lists are separated by spaces, and a * in a word stands for any text.
struct Harmless {
  std::string_view operators;
  std::string_view names;
  // If set, no other value is harmless. Empty text and an empty list count as 0.
  std::optional<double> only;
};

constexpr std::string_view kRoundingOperators =
    "fake_* *quantize_linear moving_average_abs_max_scale";

constexpr Harmless kHarmless[] = {
    // ---- These choose a device, a kernel or a place in memory.
    {"*",
     "use_cudnn use_mkldnn use_onednn mkldnn_data_type onednn_data_type use_quantizer use_addto "
     "exhaustive_search workspace_size_MB force_cpu place place_type dst_place_type inplace "
     "use_gpudnn use_seq im2col_step skip_eager_deletion_vars __@kernel_type_attr@__ *_fp16 "
     "input_data_names @ENABLE_CACHE_RUNTIME_CONTEXT@"},
    {"softmax sequence_softmax transpose* elementwise_* fusion_elementwise_* fc",
     "data_format x_data_format y_data_format"},
    {"*cross_entropy*", "numeric_stable_mode"},
    {"flash_attn_unpadded memory_efficient_attention", "max_seqlen_* MaxSeqlen*"},
    {"flash_attn*", "return_softmax"},  // A program that reads that result is refused.
    {"fused_bias_act", "compute_dtype"},
    // The block holds the same computation in standard operators.
    {"tensorrt_engine", "*"},

    // ---- These matter only in training.
    {"*", "is_test stop_gradient persistable op_dist_attr chunk_id"},
    {"*batch_norm", "momentum MomentumTensor trainable_statistics"},
    {"dropout*", "Seed seed fix_seed axis"},
    {"fused_* flash_attn*", "Dropout1Seed Dropout2Seed seed_tensor fixed_seed_offset rng_name"},
    {"rnn", "dropout_prob seed fix_seed DropoutStateIn"},
    {"lookup_table* embedding",
     "is_sparse sparse is_distributed remote_prefetch grad_inplace entry entry_config epmap "
     "height_sections table_class table_names trainer_id slot"},
    {"gather", "overwrite"},
    {"cvm", "CVM"},
    {"p_norm", "epsilon"},
    {"read_from_array", "X_W"},
    {"pylayer", "backward_function_id"},
    {kRoundingOperators, "InAccum InState Iter moving_rate window_size"},

    // ---- These say again what the operands, the results or the operator's name say.
    {"cast reduce_* frobenius_norm", "in_dtype"},
    {"slice strided_slice", "infer_flags"},
    {"split* unstack", "num"},
    {"*_interp *_interp_v2", "interp_method"},
    {"set_value* create_array*", "dtype"},
    {"rnn", "input_size hidden_size"},
    {"unique*", "return_index return_inverse return_counts"},
    {"repeat_interleave*", "output_size"},
    {"lp_pool2d", "pooling_type exclusive"},
    {"unpool*", "unpooling_type"},
    {"accuracy", "Out"},
    {"sequence_expand", "ref_level"},  // There is only one level.
    {"assign_out assign_value", "Overwritten"},
    {"while conditional_block* pylayer",
     "X Input"},  // The block's own operators tell what it reads.

    // ---- A stable, sorted result is right for either value.
    {"top_k_v2 topk argsort", "sorted stable"},

    // ---- These only shape a message.
    {"print", "first_n message summarize is_forward print_*"},
    {"assert", "Data summarize"},

    // ---- These are read, unless another attribute or operand makes them void.
    {"pool* max_pool*",
     "ksize kernel_size strides paddings padding_algorithm ceil_mode exclusive dilations"},
    {"*_interp *_interp_v2 interp_antialias", "OutSize Scale scale out_d out_h out_w align_mode"},
    {"*conv*_transpose", "output_padding"},
    {"unpool*", "ksize strides paddings padding"},
    {"*batch_norm", "Mean Variance"},
    {"fill_constant* fill_any*", "value"},
    {"assign_value set_value", "shape values *_values"},
    {"expand_as*", "target_shape"},
    {"crop*", "shape Shape ShapeTensor"},
    {"dropout*", "dropout_prob p"},
    {"prelu", "data_format"},
    {"softmax log_softmax arg_m* argm*", "axis"},
    {"reduce_* prod logsumexp p_norm frobenius_norm", "reduce_all asvector"},
    {"flatten* squeeze*", "start_axis stop_axis axes axis"},  // A scalar has no axes.
    {"scale", "scale bias"},
    {"repeat_interleave", "Repeats"},
    {"write_to_array array_write", "X I"},  // Nothing reads the array.
    {"round", "decimals"},
    {"diag diag_v2", "padding_value"},
    {"isclose allclose", "rtol atol"},
    {"*conv*", "fuse_brelu_threshold fuse_alpha fuse_beta"},
    {"lod_reset", "target_lod"},
    {"*cross_entropy*", "ignore_index"},
    {"matrix_rank*", "use_default_tol"},
    {"fused_* rms_norm", "quant_round_type quant_max_bound quant_min_bound"},
    {"*rms_norm* fused_bias_residual_layernorm", "bias"},  // It goes with the residual.
    {"ctc_align", "padding_value"},
    {"im2sequence", "out_stride"},
    {"sequence_conv", "PaddingData"},
    {"box_coder", "axis variance"},
    {"yolo_box", "iou_aware_factor"},
    {"prior_box", "flip min_max_aspect_ratios_order"},
    {"multiclass_nms3", "RoisNum"},
    {"slice", "axes ends EndsTensor EndsTensorList decrease_axis"},  // These are of an array.
    {kRoundingOperators, "Scale quant_axis x_num_col_dims bit_length round_type qmin qmax"},

    // ---- Paddle's kernels take the zero point to be 0, whatever is stored.
    {"*quantize_linear", "ZeroPoint"},

    // ---- Quantisation tools note ranges that only int8 kernels use.
    {"*",
     "with_quant_attr out_threshold *_threshold skip_quant quantization_type bit_length "
     "activation_bits weight_bits quantize_weight_bits enable_int8 enable_int16 *0_scale *1_scale "
     "*_quant_scale input_scale weight_scale output_scale Scale_* force_fp32_output"},
    {"mul fc", "scale_x scale_y scale_out"},

    // ---- Paddle-Lite's fusers leave these behind, from the operators that they have replaced.
    {"fc",
     "x_num_col_dims y_num_col_dims in_num_col_dims transpose_X transpose_Y trans_x trans_y alpha"},
    {"elementwise_mul fusion_elementwise_mul_activation", "alpha"},
    {"*", "eleminate_success"},

    // ---- Paddle's own optimisers switch these on, in programs for oneDNN and other libraries.
    {"*",
     "fuse_activation fuse_relu fuse_brelu fuse_with_relu fuse_residual_connection "
     "fuse_relu_before_depthwise_conv fused_reshape_X fused_reshape_Y fused_reshape_Out "
     "fused_transpose_X fused_transpose_Y fused_transpose_Out fused_reshape2_shape ResidualData",
     0},
    {"*", "fused_output_scale head_number", 1},

    // ---- Paddle's Python functions leave these as they are.
    {"reduce_* frobenius_norm", "out_dtype", -1},
    {"lp_pool2d", "global_pooling adaptive", 0},
    {"assign_value", "ValuesTensor", 0},
};

bool Matches(std::string_view pattern, std::string_view word) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == word;
  if (!word.starts_with(pattern.substr(0, star))) return false;
  pattern.remove_prefix(star + 1);
  word.remove_prefix(star);
  for (size_t skipped = 0; skipped <= word.size(); ++skipped) {
    if (Matches(pattern, word.substr(skipped))) return true;
  }
  return false;
}

bool Lists(std::string_view patterns, std::string_view word) {
  return std::ranges::any_of(Words(patterns),
                             [&](std::string_view pattern) { return Matches(pattern, word); });
}

bool HasValue(const formats::Attribute* attribute, double value) {
  // Paddle's own operators have lists of strings only for its tools.
  if (attribute != nullptr && attribute->type == formats::AttrType::kStrings) return value == 0;
  const auto equals = [&]<typename Stored>(const Stored& stored) {
    if constexpr (std::is_arithmetic_v<Stored>) {
      return static_cast<double>(stored) == value;
    } else {
      return stored.empty() && value == 0;
    }
  };
  return attribute != nullptr && std::visit(equals, attribute->value);
}

// Every load looks these rows up, so they are indexed. Their names have no *.
const Harmless* FindValueCheck(std::string_view type, std::string_view name) {
  static const auto kIndex = [] {
    std::unordered_multimap<std::string_view, const Harmless*> index;
    for (const Harmless& row : kHarmless) {
      for (std::string_view word : Words(row.only ? row.names : "")) index.emplace(word, &row);
    }
    return index;
  }();
  for (auto [entry, end] = kIndex.equal_range(name); entry != end; ++entry) {
    if (Lists(entry->second->operators, type)) return entry->second;
  }
  return nullptr;
}

bool IsStrict() {
  static const bool kIsStrict = std::getenv("SKIFF_STRICT_IMPORT") != nullptr;
  return kIsStrict;
}

}  // namespace

bool MustBeRead(const formats::Program& program, std::string_view type, std::string_view name,
                const formats::Attribute* attribute) {
  if (const Harmless* row = FindValueCheck(type, name))
    return !HasValue(attribute, row->only.value_or(0));
  if (!IsStrict() && (program.release < kFirstUnknownRelease || HasValue(attribute, 0)))
    return false;
  return std::ranges::none_of(kHarmless, [&](const Harmless& row) {
    return Lists(row.operators, type) && Lists(row.names, name);
  });
}

}  // namespace skiff::import
