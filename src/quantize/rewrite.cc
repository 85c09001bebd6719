#include "quantize/rewrite.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/check.h"
#include "formats/edits.h"
#include "formats/json.h"
#include "formats/protobuf.h"

namespace skiff::quantize {
namespace {

using formats::AttrType;
using formats::Operator;
using formats::Variable;
using Floats = std::vector<float>;
using Operators = std::vector<Operator>;

// The name of a layer's integers ends in this role.
constexpr std::string_view kIntegers = "int8";

Tensor TensorOf(const Floats& values, const Ints& shape) {
  return Tensor::Borrow(shape, values.data()).Clone();
}

template <typename Function>
Floats Mapped(Floats values, const Function& function) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

// Paddle 3.2 gets dequantize_linear wrong: its executor quantises again, and its predictor drops
// the operator. So JSON programs dequantise with other operators.
class Rewriter {
 public:
  explicit Rewriter(const formats::Program& program)
      : program_(program), is_json_(program.dialect == formats::Dialect::kPir) {
    for (const Variable& variable : program.variables) names_.insert(variable.name);
  }

  void Quantize(const CalibratedSite& calibrated, Choice choice) {
    const auto& [site, coding, means, weights] = calibrated;
    size_t first = SIZE_MAX;
    if (choice.layers) first = site.layers.front().op;
    if (choice.sharers) first = std::min(first, site.sharers.front());
    if (first == SIZE_MAX) return;

    Operators& ops = edits_.changes[first].before;
    // The tensors of a JSON program have only numbers.
    stem_ = is_json_ ? Format("tensor_{}", site.variable) : program_.variables[site.variable].name;
    int x = site.variable;
    if (coding.has_gains()) {
      const Floats factors = Mapped(coding.gains, [](float gain) { return 1 / gain; });
      x = Multiply(ops, x, PerChannel("stretch", factors, site.channels_first));
    }
    if (coding.has_shifts())
      x = Add(ops, x, PerChannel("shift", coding.shifts, site.channels_first));
    x = Pair(ops, x, 127 * coding.step);
    if (choice.sharers) Share(calibrated, x);
    for (size_t i = 0; choice.layers && i < weights.size(); ++i)
      Replace(site.layers[i], weights[i], x);
  }

  formats::Edits Finish() {
    for (size_t block = 0; block < program_.blocks.size(); ++block) {
      const Operators& ops = program_.blocks[block].operators;
      for (size_t i = 0; i < ops.size(); ++i) {
        if (block == 0 && replaced_.contains(i)) continue;
        for (const formats::Slot& slot : ops[i].inputs) {
          for (const int variable : slot.variables) edits_.removed.erase(variable);
        }
      }
      for (const int result : program_.blocks[block].results) edits_.removed.erase(result);
    }
    for (const formats::Port& port : program_.outputs) edits_.removed.erase(port.variable);
    return std::move(edits_);
  }

 private:
  int Declare(std::string_view role, Variable variable) {
    variable.name = Format("{}@{}", stem_, role);
    for (int i = 1; !names_.insert(variable.name).second; ++i)
      variable.name = Format("{}@{}_{}", stem_, role, i);
    edits_.added.push_back(std::move(variable));
    return static_cast<int>(program_.variables.size() + edits_.added.size()) - 1;
  }

  int Store(std::string_view role, const Tensor& tensor) {
    return Declare(role, {.dtype = tensor.dtype(),
                          .shape = tensor.shape(),
                          .is_stored = true,
                          .weight = formats::Weight{tensor.dtype(), tensor.shape(),
                                                    [tensor] { return tensor.Clone(); }, true}});
  }

  int PerChannel(std::string_view role, const Floats& values, bool channels_first) {
    const int64_t count = std::ssize(values);
    return Store(role, TensorOf(values, channels_first ? Ints{count, 1, 1} : Ints{count}));
  }

  // Declares a float tensor of the same shape.
  int Like(int variable, std::string_view role) {
    const Variable& like = edits_.VariableOf(program_, variable);
    return Declare(
        role, {.dtype = DType::kFloat32, .shape = like.shape, .has_sequences = like.has_sequences});
  }

  int Elementwise(Operators& ops, const char* type, int x, int y, int result) const {
    ops.push_back({type, {{"X", {x}}, {"Y", {y}}}, {{"Out", {result}}}, {}, {}});
    if (!is_json_) ops.back().attributes = {{"axis", int64_t{-1}, AttrType::kInt}};
    return result;
  }

  int Multiply(Operators& ops, int x, int y) {
    return Elementwise(ops, is_json_ ? "multiply" : "elementwise_mul", x, y, Like(x, "scaled"));
  }

  int Add(Operators& ops, int x, int y, std::optional<int> result = {}) {
    return Elementwise(ops, is_json_ ? "add" : "elementwise_add", x, y,
                       result ? *result : Like(x, "shifted"));
  }

  int Linear(Operators& ops, const std::string& type, int x, int scale, int64_t axis) {
    const Ints shape = edits_.VariableOf(program_, scale).shape.value();
    const int zero = Store("zero_point", TensorOf(Floats(shape[0]), shape));
    const int result = Like(x, type == "quantize_linear" ? "quantized" : "dequantized");
    Operator op = {
        type, {{"X", {x}}, {"Scale", {scale}}, {"ZeroPoint", {zero}}}, {{"Y", {result}}}};
    op.attributes = {{"quant_axis", axis, AttrType::kInt},
                     {"bit_length", int64_t{8}, AttrType::kInt},
                     {"round_type", int64_t{0}, AttrType::kInt},
                     {"is_test", int64_t{1}, AttrType::kBool},
                     {"only_observer", int64_t{0}, AttrType::kBool}};
    if (is_json_) {
      op.attributes.push_back({"qmin", int64_t{INT8_MIN}, AttrType::kInt});
      op.attributes.push_back({"qmax", int64_t{INT8_MAX}, AttrType::kInt});
      // Paddle 3 insists on the state that training keeps, and on its three results.
      op.inputs.resize(5, op.inputs.back());
      while (op.outputs.size() < 4) op.outputs.push_back({"", {Like(scale, "state")}});
    }
    ops.push_back(std::move(op));
    return result;
  }

  int Pair(Operators& ops, int x, float largest) {
    const int scale = Store("scale", TensorOf({largest}, {1}));
    const int integers = Linear(ops, "quantize_linear", x, scale, -1);
    if (!is_json_) return Linear(ops, "dequantize_linear", integers, scale, -1);
    const int result = Like(x, "dequantized");
    ops.push_back({"fake_dequantize_max_abs",
                   {{"", {integers}}, {"", {scale}}},
                   {{"", {result}}},
                   {{"max_range", 127.0, AttrType::kFloat}},
                   {}});
    return result;
  }

  int Dequantized(Operators& ops, const Layer& layer, const Int8Weights& weights) {
    const int integers = Store(kIntegers, weights.integers);
    if (!is_json_) {
      const Floats largest = Mapped(weights.scales, [](float scale) { return 127 * scale; });
      const int scale = Store("scale", TensorOf(largest, {layer.filters}));
      return Linear(ops, "dequantize_linear", integers, scale, layer.filter_axis);
    }
    const int floats = Like(integers, "float");
    const auto type = static_cast<int64_t>(formats::VarType::kFloat32);
    ops.push_back(
        {"cast", {{"", {integers}}}, {{"", {floats}}}, {{"dtype", type, AttrType::kInt}}, {}});
    Ints shape(weights.integers.shape().size(), 1);
    shape[layer.filter_axis] = layer.filters;
    return Multiply(ops, floats, Store("step", TensorOf(weights.scales, shape)));
  }

  // Gives the readers that are not layers the tensor's own values back.
  void Share(const CalibratedSite& calibrated, int x) {
    const auto& [site, coding, means, weights] = calibrated;
    Operators& ops = edits_.changes[site.sharers.front()].before;
    if (coding.has_gains() || coding.has_shifts()) {
      Floats shifts(site.channels);
      for (size_t c = 0; c < shifts.size(); ++c)
        shifts[c] = means[c] / coding.gains[c] - coding.means[c];
      x = Add(ops, x, PerChannel("unshift", shifts, site.channels_first));
    }
    if (coding.has_gains())
      x = Multiply(ops, x, PerChannel("unstretch", coding.gains, site.channels_first));
    for (const size_t sharer : site.sharers) edits_.changes[sharer].operands[site.variable] = x;
  }

  void Replace(const Layer& layer, const Int8Weights& weights, int input) {
    stem_ = program_.variables[layer.weights].name;
    formats::Edits::Change& change = edits_.changes[layer.op];
    change.operands = {{layer.input, input},
                       {layer.weights, Dequantized(change.before, layer, weights)}};
    const int sums = change.results[layer.result] = Like(layer.result, "sums");
    Add(change.after, sums, PerChannel("bias", weights.bias, layer.is_conv && layer.channels_first),
        layer.result);
    edits_.removed.insert(layer.weights);
    replaced_.insert(layer.op);
  }

  const formats::Program& program_;
  bool is_json_;
  formats::Edits edits_;
  std::set<std::string> names_;
  std::set<size_t> replaced_;
  std::string stem_;  // New variables are named after this.
};

}  // namespace

SourceProgram Rewrite(const SourceProgram& source, std::span<const CalibratedSite> sites,
                      std::span<const Choice> choices) {
  const formats::Program& program = source.program;
  Rewriter rewriter(program);
  for (size_t i = 0; i < sites.size(); ++i) rewriter.Quantize(sites[i], choices[i]);
  const formats::Edits edits = rewriter.Finish();

  // The result is read back from its bytes, so that what is measured is what will be written.
  SourceProgram result;
  const bool is_json = program.dialect == formats::Dialect::kPir;
  result.bytes =
      (is_json ? formats::EditJson : formats::EditProtobuf)(source.bytes, program, edits);
  result.program =
      (is_json ? formats::ReadJsonProgram : formats::ReadProtobufProgram)(result.bytes);
  std::map<std::string_view, const Variable*> stored;
  for (const std::vector<Variable>* variables : {&program.variables, &edits.added}) {
    for (const Variable& variable : *variables) {
      if (variable.is_stored) stored[variable.name] = &variable;
    }
  }
  for (Variable& variable : result.program.variables) {
    if (variable.is_stored) variable.weight = stored.at(variable.name)->weight;
  }
  return result;
}

bool IsRewritten(const formats::Program& program) {
  const std::string suffix = Format("@{}", kIntegers);
  return std::ranges::any_of(program.variables, [&](const Variable& variable) {
    return variable.is_stored && variable.name.ends_with(suffix);
  });
}

}  // namespace skiff::quantize
