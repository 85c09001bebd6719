#include "formats/description.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/check.h"
#include "formats/program.h"
#include "formats/text_list.h"
#include "formats/weights.h"

namespace skiff::formats {
namespace {

using enum AttrType;

// The readers widen attributes to int64 and double. This visitor restores their stored types.
struct Narrowing {
  Description::Attribute operator()(int64_t value) const {
    if (type == kBool) return {name, kBool, static_cast<uint8_t>(value)};
    if (type == kInt) return {name, kInt, static_cast<int32_t>(value)};
    return {name, kLong, value};
  }
  Description::Attribute operator()(double value) const {
    if (type == kFloat) return {name, kFloat, static_cast<float>(value)};
    return {name, kFloat64, value};
  }
  Description::Attribute operator()(const std::string& value) const {
    return {name, kString, value};
  }
  Description::Attribute operator()(const Ints& values) const {
    if (type == kBools) return List<uint8_t>(kBools, values);
    return type == kInts ? List<int32_t>(kInts, values) : List<int64_t>(kLongs, values);
  }
  Description::Attribute operator()(const std::vector<double>& values) const {
    return type == kFloats ? List<float>(kFloats, values) : List<double>(kFloat64s, values);
  }

  template <typename To, typename From>
  Description::Attribute List(AttrType list_type, const std::vector<From>& values) const {
    return {name, list_type, std::vector<To>(values.begin(), values.end())};
  }

  const std::string& name;
  AttrType type;
};

class Describer {
 public:
  explicit Describer(const Program& program) : program_(program) {}

  Description Describe() {
    Description description{std::vector<Description::Block>(program_.blocks.size())};
    Description::Block& top = description.blocks.front();
    top.parent = -1;
    // Inputs, outputs and weights are named first, so that they keep their names even if an inner
    // block has a variable of the same name.
    for (const std::vector<Port>* ports : {&program_.inputs, &program_.outputs}) {
      for (const Port& port : *ports) NameOf(port.variable);
    }
    for (int i = 0; i < std::ssize(program_.variables); ++i) {
      if (program_.variables[i].is_stored) NameOf(i);
    }

    AddPorts(VarType::kFeedMinibatch, program_.inputs, top);
    for (size_t block = 0; block < program_.blocks.size(); ++block) {
      description.blocks[block].index = static_cast<int32_t>(block);
      for (const Operator& op : program_.blocks[block].operators) {
        description.blocks[block].operators.push_back(OperatorOf(op));
        for (const int inner : op.blocks)
          description.blocks[inner].parent = static_cast<int>(block);
      }
    }
    AddPorts(VarType::kFetchList, program_.outputs, top);
    for (auto& entry : declared_) top.variables.push_back(std::move(entry.second));
    description.release = program_.release;
    return description;
  }

 private:
  std::string Declare(Description::Variable variable) {
    const std::string wanted = variable.name;
    while (declared_.contains(variable.name))
      variable.name = wanted + "@" + std::to_string(++renamed_);
    return declared_.emplace(variable.name, variable).first->first;
  }

  const std::string& NameOf(int index) {
    if (const auto known = names_.find(index); known != names_.end()) return known->second;
    const Variable& variable = program_.variables[index];
    Check(!IsComplexWeight(variable), "the complex weight '{}' cannot be saved", variable.name);
    const std::optional<Ints> shape = variable.weight ? variable.weight->shape : variable.shape;
    const VarType kind = variable.is_array ? VarType::kLodTensorArray
                         : shape           ? VarType::kLodTensor
                                           : VarType::kStepScopes;
    return names_[index] =
               Declare({.name = variable.name,
                        .kind = kind,
                        .data_type = VarTypeOf(variable.dtype.value_or(DType::kFloat32)),
                        .shape = shape.value_or(Ints()),
                        .persistable = variable.weight.has_value(),
                        .has_sequences = variable.has_sequences,
                        .weight = variable.weight ? &*variable.weight : nullptr});
  }

  std::vector<Description::Slot> SlotsOf(const std::vector<Slot>& slots) {
    std::vector<Description::Slot> named;
    for (const Slot& slot : slots) {
      named.push_back({slot.name});
      for (const int variable : slot.variables) named.back().variables.push_back(NameOf(variable));
    }
    std::ranges::stable_sort(named, {}, &Description::Slot::name);
    return named;
  }

  Description::Operator OperatorOf(const Operator& op) {
    Description::Operator named = {op.type, SlotsOf(op.inputs), SlotsOf(op.outputs)};
    for (const Attribute& attribute : op.attributes)
      named.attributes.push_back(formats::Describe(attribute));
    for (const int32_t block : op.blocks) named.attributes.push_back({"sub_block", kBlock, block});
    std::ranges::stable_sort(named.attributes, {}, &Description::Attribute::name);
    return named;
  }

  void AddPorts(VarType kind, const std::vector<Port>& ports, Description::Block& block) {
    const bool feeds = kind == VarType::kFeedMinibatch;
    const std::string type = feeds ? "feed" : "fetch";
    const std::string holder = Declare({.name = type, .kind = kind, .persistable = true});
    int32_t column = 0;
    for (const Port& port : ports) {
      const std::string& name = NameOf(port.variable);
      block.operators.push_back({type,
                                 {{"X", {feeds ? holder : name}}},
                                 {{"Out", {feeds ? name : holder}}},
                                 {{"col", kInt, column++}}});
    }
  }

  const Program& program_;
  std::map<int, std::string> names_;
  std::map<std::string, Description::Variable> declared_;
  int renamed_ = 0;
};

}  // namespace

Description Describe(const Program& program) { return Describer(program).Describe(); }

Description::Attribute Describe(const Attribute& attribute) {
  if (attribute.type == kStrings) return {attribute.name, kStrings, TextListOf(attribute)};
  return std::visit(Narrowing{attribute.name, attribute.type}, attribute.value);
}

}  // namespace skiff::formats
