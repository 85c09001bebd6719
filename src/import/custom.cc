#include "import/custom.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/check.h"
#include "formats/text_list.h"
#include "import/rule.h"
#include "import/scope.h"
#include "skiff/custom_op.h"

namespace skiff::import {
namespace {

using Variables = std::vector<int>;

// Paddle marks lists and optional slots with a suffix, as in "X@VECTOR".
std::string_view BareName(std::string_view slot) { return slot.substr(0, slot.find('@')); }

std::optional<size_t> PositionOf(const std::vector<std::string>& names, std::string_view slot) {
  const auto found = std::ranges::find(names, BareName(slot), BareName);
  if (found == names.end()) return {};
  return found - names.begin();
}

// Returns the variables of each slot, in the order of `names`.
std::vector<Variables> InOrder(const std::vector<formats::Slot>& slots,
                               const std::vector<std::string>& names, bool are_positional,
                               std::string_view kind) {
  std::string listed;
  for (const formats::Slot& slot : slots) listed += (listed.empty() ? "" : ", ") + slot.name;
  Check(!names.empty() || are_positional || slots.size() <= 1,
        "the custom operator must give the order of its {}: {}", kind, listed);
  Check(names.empty() || !are_positional || slots.size() == names.size(),
        "the program gives it {} {}, but the custom operator has {}", slots.size(), kind,
        names.size());
  std::vector<Variables> ordered(names.empty() ? slots.size() : names.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].variables.empty()) continue;
    const std::optional<size_t> position =
        names.empty() || are_positional ? i : PositionOf(names, slots[i].name);
    if (!position) Fail("'{}' is not among the custom operator's {}", slots[i].name, kind);
    ordered[*position] = slots[i].variables;
  }
  return ordered;
}

// The function gets 16-bit floats where the program has them, although Skiff computes in float32.
ir::Value* ReadAsDeclared(Scope& scope, int id) {
  const formats::Variable& variable = scope.program().variables[id];
  const Expr x = scope.Read(id).tensor;
  Check(x.defined() && !scope.HoldsComplex(id), "the input '{}' is not a tensor of real numbers",
        variable.name);
  const bool is_widened = variable.dtype && ComputeType(*variable.dtype) == x.dtype();
  return (is_widened ? x.Cast(*variable.dtype) : x).value();
}

// As for an input of the model, the declared extents only guide the choice of kernels: Paddle too
// goes by what the function returns.
void DeclareResult(const formats::Variable& variable, ir::Symbols& symbols, ir::Custom& custom) {
  constexpr int64_t kTypicalExtent = 64;
  if (!variable.dtype || !variable.shape || variable.is_array)
    Fail("the program does not declare the result '{}' as a tensor of a known type", variable.name);
  custom.dtypes.push_back(*variable.dtype);
  Shape& shape = custom.shapes.emplace_back();
  for (const int64_t extent : *variable.shape) {
    const int64_t guess = shape.empty() ? 1 : kTypicalExtent;
    shape.push_back(symbols.New(Format("n{}", symbols.count()), extent > 0 ? extent : guess));
  }
}

}  // namespace

std::string_view MarkedAsCustom(std::string_view type) {
  for (const std::string_view dialect : {"3.", "custom_op."}) {
    if (type.starts_with(dialect)) return type.substr(dialect.size());
  }
  return {};
}

std::shared_ptr<const CustomOp> CustomOperators::Find(formats::Dialect dialect,
                                                      std::string_view type) const {
  if (ops.empty()) return nullptr;
  const bool is_pir = dialect == formats::Dialect::kPir;
  if (is_pir && FindRule(dialect, type) != nullptr) return nullptr;
  const std::string_view name = MarkedAsCustom(type).empty() ? type : MarkedAsCustom(type);
  const auto found = std::ranges::find_if(ops, [&](const auto& op) {
    Check(op != nullptr, "a custom operator is a null pointer");
    // The reader of JSON drops the underscore that ends the name of an operator in place.
    return op->name == name || (is_pir && op->name == Format("{}_", name));
  });
  return found == ops.end() ? nullptr : *found;
}

void EmitCustom(Scope& scope, const formats::Operator& source, std::shared_ptr<const CustomOp> op,
                int gpu) {
  const formats::Program& program = scope.program();
  const bool is_pir = program.dialect == formats::Dialect::kPir;
  Check(source.blocks.empty(), "a custom operator cannot own a block");
  Check(op->cpu || (op->cuda && gpu >= 0), "the custom operator has no function for the CPU");
  const std::vector<Variables> inputs = InOrder(source.inputs, op->inputs, is_pir, "inputs");
  std::vector<Variables> outputs = InOrder(source.outputs, op->outputs, is_pir, "outputs");
  std::vector<std::pair<size_t, size_t>> replaced;
  for (const auto& [input, output] : op->in_place) {
    const std::optional<size_t> from = PositionOf(op->inputs, input);
    const std::optional<size_t> to = PositionOf(op->outputs, output);
    if (!from || !to) Fail("in_place names '{}' and '{}', which must be slots", input, output);
    if (inputs[*from].empty()) outputs[*to].clear();
    replaced.emplace_back(*from, *to);
  }

  auto call = std::make_shared<CustomCall>();
  call->gpu = op->cuda ? gpu : -1;
  for (const formats::Attribute& attribute : source.attributes) {
    Attribute& given = call->attributes[attribute.name];
    if (attribute.type == formats::AttrType::kStrings) {
      given = formats::TextListOf(attribute);
    } else {
      std::visit([&](const auto& value) { given = value; }, attribute.value);
    }
  }
  std::vector<ir::Value*> operands;
  for (const Variables& slot : inputs) {
    call->input_counts.push_back(slot.size());
    for (const int id : slot) operands.push_back(ReadAsDeclared(scope, id));
  }
  ir::Symbols& symbols = *scope.builder().graph().symbols;
  ir::Custom custom;
  custom.first_symbol = symbols.count();
  for (const Variables& slot : outputs) {
    call->output_counts.push_back(slot.size());
    for (const int id : slot) DeclareResult(program.variables[id], symbols, custom);
  }
  custom.end_symbol = symbols.count();
  custom.op = std::move(op);
  custom.call = std::move(call);

  const ir::Node* node = scope.builder().AddNode(std::move(custom), std::move(operands));
  int index = 0;
  for (const Variables& slot : outputs) {
    for (const int id : slot) {
      const Expr result(scope.builder(), node->output(index++));
      scope.Write(id, {result.Cast(ComputeType(result.dtype()))});
    }
  }
  for (const auto& [from, to] : replaced) {
    for (size_t i = 0; i < std::min(inputs[from].size(), outputs[to].size()); ++i)
      scope.Write(inputs[from][i], scope.Read(outputs[to][i]));
  }
}

}  // namespace skiff::import
