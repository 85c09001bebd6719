#include "edits.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "import/ops/fused.h"
#include "import/rule.h"

namespace skiff::fuzz {
namespace {

using formats::Operator;
using formats::Program;
using formats::Slot;
using formats::Variable;

template <typename List>
auto* Pick(List& list, unsigned choice) {
  return list.empty() ? nullptr : &list[choice % list.size()];
}

// Drops an item, repeats one, or empties the list.
template <typename T>
void Resize(std::vector<T>& list, const Edit& edit, const T& first) {
  if (list.empty()) return list.push_back(first);
  const auto item = list.begin() + edit.element % std::ssize(list);
  if (edit.value % 8 == 0) {
    list.clear();
  } else if (edit.value % 2 == 0) {
    list.erase(item);
  } else {
    list.insert(item, T(*item));
  }
}

void SetElement(int64_t& number, unsigned choice) { number = AwkwardInteger(choice); }
void SetElement(double& number, unsigned choice) { number = AwkwardReal(choice); }
void SetElement(std::string& text, unsigned choice) {
  static const auto kWords = import::Words(
      "NHWC NCHW NDHWC SAME VALID EXPLICIT max avg reflect circular edge nearest border reflection "
      "LSTM GRU RNN_RELU mean mul amax MAX LAST SQRT relu relu6 prelu hard_swish element channel "
      "decode_center_size 1e39 -9223372036854775808 nan ii->i ...i,i...->... ij,jk,kl->li ->");
  text = *Pick(kWords, choice);
}

void ChangeAttribute(Operator& op, const Edit& edit, bool resizes) {
  formats::Attribute* attribute = Pick(op.attributes, edit.part);
  if (attribute == nullptr) return;
  std::visit(
      [&]<typename T>(T& value) {
        if constexpr (requires { SetElement(value, 0); }) {
          SetElement(value, edit.value);
        } else if (resizes || value.empty()) {
          Resize(value, edit, typename T::value_type{1});
        } else {
          SetElement(*Pick(value, edit.element), edit.value);
        }
      },
      attribute->value);
}

std::string AnyType(formats::Dialect dialect, unsigned choice) {
  static const auto kTypes = [] {
    std::array<std::vector<std::string_view>, 2> types;
    std::vector<import::Family> families(import::Families().begin(), import::Families().end());
    families.push_back(import::Fused());
    for (const import::Family& family : families) {
      for (const import::Rule& rule : family.rules) {
        std::ranges::copy(import::Words(rule.fluid_names), std::back_inserter(types[0]));
        std::ranges::copy(import::Words(rule.pir_names), std::back_inserter(types[1]));
      }
    }
    return types;
  }();
  return std::string(*Pick(kTypes[dialect == formats::Dialect::kPir ? 1 : 0], choice));
}

// A second copy of the operator works on the result of the first.
void Repeat(std::vector<Operator>& operators, size_t index, const Edit& edit) {
  Operator copy = operators[index];
  Slot* operand = Pick(copy.inputs, edit.part);
  if (operand == nullptr || copy.outputs.empty() || !copy.blocks.empty()) return;
  operand->variables = Pick(copy.outputs, edit.element)->variables;
  operators.insert(operators.begin() + static_cast<int64_t>(index) + 1, std::move(copy));
}

enum Kind {
  kNothing,
  kSetAttribute,
  kResizeAttribute = kSetAttribute + 7,
  kDropAttribute,
  kRewire,
  kResizeOperand,
  kResizeResult,
  kRetype,
  kRepeat,
  kSetExtent,
  kResizeShape = kSetExtent + 4,
  kSetElementType,
  kToggleStored,
  kKinds = kToggleStored + 2,
};

void EditOperator(int kind, const Edit& edit, Program& program) {
  std::vector<std::pair<formats::Block*, size_t>> places;
  for (formats::Block& block : program.blocks) {
    for (size_t i = 0; i < block.operators.size(); ++i) places.emplace_back(&block, i);
  }
  if (places.empty() || program.variables.empty()) return;
  const auto [block, index] = *Pick(places, edit.subject);
  Operator& op = block->operators[index];
  const int variable = static_cast<int>(edit.value % program.variables.size());
  Slot* slot = Pick(kind == kResizeResult ? op.outputs : op.inputs, edit.part);
  if (kind <= kResizeAttribute) {
    ChangeAttribute(op, edit, kind == kResizeAttribute);
  } else if (kind == kDropAttribute) {
    if (auto* attribute = Pick(op.attributes, edit.part)) attribute->name.clear();
  } else if (kind == kRetype) {
    op.type = AnyType(program.dialect, edit.element * 256 + edit.value);
  } else if (kind == kRepeat) {
    Repeat(block->operators, index, edit);
  } else if (slot != nullptr && kind == kRewire && !slot->variables.empty()) {
    *Pick(slot->variables, edit.element) = variable;
  } else if (slot != nullptr) {
    Resize(slot->variables, edit, variable);
  }
}

void EditSource(int kind, const Edit& edit, Program& program) {
  std::vector<int> sources;
  for (int id = 0; id < std::ssize(program.variables); ++id) {
    if (program.variables[id].is_stored ||
        std::ranges::count(program.inputs, id, &formats::Port::variable) > 0)
      sources.push_back(id);
  }
  if (sources.empty()) return;
  const int id = *Pick(sources, edit.subject);
  Variable& variable = program.variables[id];
  if (!variable.shape) return;
  variable.weight.reset();
  if (kind < kResizeShape) {
    if (int64_t* extent = Pick(*variable.shape, edit.part))
      *extent = AwkwardInteger(edit.value % 20);
  } else if (kind == kResizeShape) {
    Resize(*variable.shape, edit, int64_t{1});
  } else if (kind == kSetElementType) {
    variable.dtype = static_cast<DType>(edit.value % (static_cast<int>(DType::kBool) + 1));
  } else {
    std::erase_if(program.inputs, [&](const formats::Port& port) { return port.variable == id; });
    variable.is_stored = !variable.is_stored;
    if (!variable.is_stored) program.inputs.push_back({variable.name, id});
  }
}

}  // namespace

void Apply(const Edit& edit, Program& program) {
  const int kind = edit.kind % kKinds;
  if (kind >= kSetExtent) return EditSource(kind, edit, program);
  if (kind != kNothing) EditOperator(kind, edit, program);
}

int64_t AwkwardInteger(unsigned choice) {
  constexpr int64_t kOne = 1;
  static constexpr auto kIntegers = std::to_array<int64_t>({0,
                                                            1,
                                                            2,
                                                            3,
                                                            -1,
                                                            0,
                                                            1,
                                                            2,
                                                            4,
                                                            5,
                                                            6,
                                                            7,
                                                            8,
                                                            12,
                                                            13,
                                                            16,
                                                            17,
                                                            33,
                                                            64,
                                                            130,
                                                            -2,
                                                            -3,
                                                            -5,
                                                            -13,
                                                            1000,
                                                            -1000,
                                                            65536,
                                                            kOne << 20,
                                                            (kOne << 20) + 1,
                                                            999'999'999,
                                                            -999'999'999,
                                                            kOne << 30,
                                                            INT32_MAX,
                                                            INT32_MIN,
                                                            kOne << 32,
                                                            kOne << 40,
                                                            kOne << 62,
                                                            -(kOne << 62),
                                                            INT64_MAX,
                                                            -INT64_MAX,
                                                            INT64_MIN});
  return *Pick(kIntegers, choice);
}

double AwkwardReal(unsigned choice) {
  static constexpr auto kReals = std::to_array<double>(
      {0,     1,    -1,      0.5, 2,    -0.0, 3,    0.3,   -2.5,  7,        1e-5,      1e-9,
       1e-40, 1000, 999'999, 3e9, -3e9, 1e20, 3e38, -3e38, 1e300, INFINITY, -INFINITY, NAN});
  return *Pick(kReals, choice);
}

}  // namespace skiff::fuzz
