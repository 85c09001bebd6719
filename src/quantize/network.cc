#include "quantize/network.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "import/rule.h"

namespace skiff::quantize {
namespace {

using formats::Operator;
using formats::Program;
using formats::Slot;

template <typename T>
T AttributeOf(const Operator& op, std::string_view names, T absent) {
  for (const std::string_view name : import::Words(names)) {
    const auto found = std::ranges::find(op.attributes, name, &formats::Attribute::name);
    if (found != op.attributes.end() && std::holds_alternative<T>(found->value))
      return std::get<T>(found->value);
  }
  return absent;
}

// Returns the one variable of the slot with one of these names, or in Paddle 3 at this position.
std::optional<int> VariableIn(const std::vector<Slot>& slots, std::string_view names,
                              size_t position) {
  for (size_t i = 0; i < slots.size(); ++i) {
    const bool matches = slots[i].name.empty()
                             ? i == position
                             : std::ranges::count(import::Words(names), slots[i].name) > 0;
    if (matches && slots[i].variables.size() == 1) return slots[i].variables[0];
  }
  return {};
}

// A program that was put together by hand need not declare its tensors.
bool MayBeFloat32(const formats::Variable& variable) {
  return !variable.is_array && (variable.dtype == DType::kFloat32 || !variable.shape);
}

bool ReadConv(const Operator& op, const Ints& shape, Layer& layer) {
  const auto is_nonzero = [](int64_t value) { return value != 0; };
  const Ints strides = AttributeOf<Ints>(op, "strides", {});
  const Ints dilations = AttributeOf<Ints>(op, "dilations", {});
  layer.groups = AttributeOf<int64_t>(op, "groups", 1);
  if (shape.size() != 4 || layer.groups < 1 || shape[0] % layer.groups != 0 ||
      !AttributeOf<std::string>(op, "fuse_activation", "").empty()) {
    return false;
  }
  layer.channels_first = AttributeOf<std::string>(op, "data_format", "") != "NHWC";
  layer.filters = shape[0];
  layer.depth = shape[1];
  layer.height = shape[2];
  layer.width = shape[3];
  for (const int64_t stride : strides)
    layer.strides = CheckedMultiply(layer.strides, std::max<int64_t>(stride, 1));
  for (const int64_t dilation : dilations) layer.dilation = std::max(layer.dilation, dilation);
  layer.is_padded =
      std::ranges::any_of(AttributeOf<Ints>(op, "paddings", {}), is_nonzero) ||
      (layer.taps() > 1 && AttributeOf<std::string>(op, "padding_algorithm", "") == "SAME");
  return true;
}

bool ReadProduct(const Operator& op, const Ints& shape, const std::optional<Ints>& input,
                 Layer& layer) {
  if (shape.size() != 2 || AttributeOf<double>(op, "alpha", 1) != 1 ||
      AttributeOf<int64_t>(op, "trans_x transpose_X transpose_x padding_weights", 0) != 0 ||
      !AttributeOf<std::string>(op, "activation_type", "").empty()) {
    return false;
  }
  layer.filter_axis = AttributeOf<int64_t>(op, "trans_y transpose_Y transpose_y", 0) != 0 ? 0 : 1;
  layer.filters = shape[layer.filter_axis];
  layer.depth = shape[1 - layer.filter_axis];
  // These two flatten the input's last axes. Behind the channels, those of a pooled image are 1.
  layer.channels_first = IsOneOf(op, "mul fc") && input && input->size() == 4 &&
                         AttributeOf<int64_t>(op, "x_num_col_dims in_num_col_dims", 1) == 1 &&
                         (*input)[1] == layer.depth;
  return true;
}

std::optional<Layer> ReadLayer(const Program& program, size_t index) {
  const Operator& op = program.blocks[0].operators[index];
  Layer layer = {.op = index, .is_conv = IsOneOf(op, "conv2d depthwise_conv2d")};
  if (!layer.is_conv && !IsOneOf(op, "matmul matmul_v2 mul fc")) return {};
  const auto input = VariableIn(op.inputs, "Input X", 0);
  const auto weights = VariableIn(op.inputs, "Filter Y W", 1);
  const auto result = VariableIn(op.outputs, "Output Out", 0);
  const auto is_given = [](const Slot& slot) {
    return !slot.variables.empty() && slot.name != "Bias";
  };
  if (!input || !weights || !result || std::ranges::count_if(op.inputs, is_given) != 2) return {};
  for (const int id : {*input, *result}) {
    if (!MayBeFloat32(program.variables[id]) || program.variables[id].is_stored) return {};
  }
  const std::optional<formats::Weight>& weight = program.variables[*weights].weight;
  if (!weight || weight->dtype != DType::kFloat32 || Volume(weight->shape) == 0) return {};
  layer.input = *input;
  layer.weights = *weights;
  layer.result = *result;
  const bool is_plain =
      layer.is_conv ? ReadConv(op, weight->shape, layer)
                    : ReadProduct(op, weight->shape, program.variables[*input].shape, layer);
  return is_plain ? std::optional(layer) : std::nullopt;
}

void Collect(const Program& program, const Operator& op, std::vector<Slot> Operator::* slots,
             std::vector<int>& variables) {
  const auto is_operand = [&](int variable) {
    return std::ranges::any_of(op.inputs, [&](const Slot& slot) {
      return std::ranges::count(slot.variables, variable) > 0;
    });
  };
  // An old loop also lists among its results what it only reads, and its body assigns those to
  // themselves. Neither is a write.
  const bool skips_operands =
      slots == &Operator::outputs && (!op.blocks.empty() || op.type == "assign");
  for (const Slot& slot : op.*slots) {
    std::ranges::copy_if(slot.variables, std::back_inserter(variables),
                         [&](int variable) { return !(skips_operands && is_operand(variable)); });
  }
  for (const int block : op.blocks) {
    for (const Operator& inner : program.blocks[block].operators)
      Collect(program, inner, slots, variables);
    const std::vector<int>& results = program.blocks[block].results;
    if (slots == &Operator::inputs)
      variables.insert(variables.end(), results.begin(), results.end());
  }
}

// Whether even the floats that the operator gives depend on an order or a threshold. Old programs
// also declare some indices as floats.
bool Picks(const Program& program, const Operator& op) {
  if (op.type.find("nms") != std::string::npos || op.type.find("proposals") != std::string::npos ||
      IsOneOf(op,
              "while top_k top_k_v2 topk argsort unique yolo_box crf_decoding arg_max arg_min")) {
    return true;
  }
  return std::ranges::any_of(op.blocks, [&](int block) {
    return std::ranges::any_of(program.blocks[block].operators,
                               [&](const Operator& inner) { return Picks(program, inner); });
  });
}

}  // namespace

Network::Network(const Program& program) : program_(program), uses_(program.variables.size()) {
  const size_t count = program.blocks[0].operators.size();
  for (size_t i = 0; i < count; ++i) {
    Collect(program, op(i), &Operator::inputs, reads_.emplace_back());
    Collect(program, op(i), &Operator::outputs, writes_.emplace_back());
    for (const int variable : reads_[i]) {
      std::vector<size_t>& readers = uses_[variable].readers;
      if (readers.empty() || readers.back() != i) readers.push_back(i);
    }
    for (const int variable : writes_[i]) uses_[variable] = {uses_[variable].writes + 1, i, {}};
  }
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Layer> layer = ReadLayer(program, i);
    if (layer && !WriterOf(layer->weights)) layers_.push_back(*layer);
  }
  FindMeasured();
}

bool Network::IsOutput(int variable) const {
  return std::ranges::count(program_.outputs, variable, &formats::Port::variable) > 0;
}

void Network::FindMeasured() {
  // A smooth tensor follows a layer's result by degrees. A picked one can jump.
  enum Kind { kIndependent, kSmooth, kPicked };
  std::vector<Kind> kinds(uses_.size(), kIndependent);
  std::vector<bool> is_wanted(uses_.size());
  const auto measure = [&](int variable) {
    if (kinds[variable] != kSmooth || !MayBeFloat32(program_.variables[variable]) ||
        is_wanted[variable]) {
      return;
    }
    is_wanted[variable] = true;
    measured_.push_back(variable);
  };
  auto next_layer = layers_.begin();
  for (size_t i = 0; i < reads_.size(); ++i) {
    Kind kind = kIndependent;
    if (next_layer != layers_.end() && next_layer->op == i) {
      kind = kSmooth;
      ++next_layer;
    }
    for (const int variable : reads_[i]) {
      if (kinds[variable] == kPicked || !IsOneOf(op(i), "shape shape64 size numel"))
        kind = std::max(kind, kinds[variable]);
    }
    if (kind == kSmooth && Picks(program_, op(i))) kind = kPicked;
    for (const int variable : writes_[i]) {
      const bool is_float =
          program_.variables[variable].dtype.value_or(DType::kFloat32) == DType::kFloat32;
      kinds[variable] = kind == kSmooth && !is_float ? kPicked : kind;
      if (kinds[variable] != kPicked || (ReadersOf(variable).empty() && !IsOutput(variable)))
        continue;
      for (const int operand : reads_[i]) {
        // Only a variable's last value can be seen, and none that is local to an inner block.
        const size_t writer = WriterOf(operand).value_or(i);
        if (writer < i && op(writer).blocks.empty()) measure(operand);
      }
    }
  }
  for (const formats::Port& port : program_.outputs) measure(port.variable);

  reaches_measured_.resize(reads_.size());
  for (size_t i = reads_.size(); i-- > 0;) {
    if (std::ranges::none_of(writes_[i], [&](int variable) { return is_wanted[variable]; }))
      continue;
    reaches_measured_[i] = true;
    for (const int variable : reads_[i]) is_wanted[variable] = true;
  }
}

bool IsOneOf(const Operator& op, std::string_view types) {
  return std::ranges::count(import::Words(types), op.type) > 0;
}

std::optional<int> CounterpartOf(int variable, const Program& program, const Program& copy) {
  // The items of a list have one name, and so may the variables of several blocks.
  const std::string& name = program.variables[variable].name;
  auto earlier = std::ranges::count(program.variables.begin(), program.variables.begin() + variable,
                                    name, &formats::Variable::name);
  for (int i = 0; i < std::ssize(copy.variables); ++i) {
    if (copy.variables[i].name == name && earlier-- == 0) return i;
  }
  return {};
}

}  // namespace skiff::quantize
