#include "formats/json.h"

#include <simdjson.h>

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/check.h"
#include "formats/mixed_precision.h"
#include "formats/named_program.h"
#include "formats/text_list.h"

namespace skiff::formats {
namespace {

using Array = simdjson::dom::array;
using Element = simdjson::dom::element;
using Value = decltype(Attribute::value);

constexpr size_t kMaxOperands = 8'000'000;
constexpr int64_t kUndefinedType = -1;
constexpr int64_t kUnknownType = -2;

// Returns the VarType code of an element type, which is spelled one way in types and another in
// attributes.
int64_t CodeOf(std::string_view name) {
  struct Spelling {
    std::string_view in_type, in_attribute;
    DType dtype;
  };
  using enum DType;
  static constexpr Spelling kSpellings[] = {
      {"0.t_f32", "float32", kFloat32},   {"0.t_i64", "int64", kInt64},
      {"0.t_i32", "int32", kInt32},       {"0.t_bool", "bool", kBool},
      {"0.t_i16", "int16", kInt16},       {"0.t_f16", "float16", kFloat16},
      {"0.t_f64", "float64", kFloat64},   {"0.t_ui8", "uint8", kUInt8},
      {"0.t_i8", "int8", kInt8},          {"0.t_index", "int64", kInt64},
      {"0.t_bf16", "bfloat16", kBFloat16}};
  for (const Spelling& spelling : kSpellings) {
    if (name == spelling.in_type || name == spelling.in_attribute)
      return static_cast<int64_t>(VarTypeOf(spelling.dtype));
  }
  if (name == "complex64") return static_cast<int64_t>(VarType::kComplex64);
  if (name == "complex128") return static_cast<int64_t>(VarType::kComplex128);
  return name.starts_with("Undefined") ? kUndefinedType : kUnknownType;
}

std::string_view Tag(Element element) { return element["#"].get_string(); }

// Returns the items of the array under `key`, or none if it is missing.
std::vector<Element> Items(Element object, std::string_view key) {
  std::vector<Element> items;
  if (Array array; object[key].get(array) == simdjson::SUCCESS) {
    items.reserve(array.size());
    for (Element item : array) items.push_back(item);
  }
  return items;
}

Ints ReadIntegers(Array array) {
  Ints values;
  values.reserve(array.size());
  for (Element item : array) values.push_back(item.get_int64());
  return values;
}

std::optional<Value> ReadNumber(Element attribute) {
  if (std::string_view special; attribute["VD"].get(special) == simdjson::SUCCESS) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (special == "INF") return kInfinity;
    return special == "-INF" ? -kInfinity : std::numeric_limits<double>::quiet_NaN();
  }
  const std::string_view tag = Tag(attribute);
  Element data;
  if (attribute["D"].get(data) != simdjson::SUCCESS) return {};
  if (tag == "1.a_scalar") data = data.at(1);
  if (data.is_bool()) return int64_t{data.get_bool().value()};
  // A complex number is read as a list of its two parts.
  if (data.is_array() && tag.starts_with("0.a_c"))
    return std::vector<double>{data.at(0).get_double(), data.at(1).get_double()};
  if (!data.is_number()) return {};
  // A JSON tool may have rewritten 1.0 as 1.
  if (data.is_int64() && !tag.starts_with("0.a_f")) return data.get_int64().value();
  return data.get_double().value();
}

std::optional<Value> ReadNumbers(Array items) {
  Ints integers;
  std::vector<double> reals;
  for (Element item : items) {
    const std::optional<Value> number = ReadNumber(item);
    if (!number) return {};
    if (const auto* parts = std::get_if<std::vector<double>>(&*number)) {
      reals.insert(reals.end(), parts->begin(), parts->end());
      continue;
    }
    const auto* integer = std::get_if<int64_t>(&*number);
    if (integer != nullptr) integers.push_back(*integer);
    reals.push_back(integer != nullptr ? static_cast<double>(*integer) : std::get<double>(*number));
  }
  if (integers.size() == reals.size()) return integers;
  return reals;
}

// Returns nothing for the kinds of attribute that no operator reads, such as places.
std::optional<Value> ReadValue(Element attribute) {
  const std::string_view tag = Tag(attribute);
  if (tag == "0.a_array") return ReadNumbers(attribute["D"]);
  if (tag == "1.a_intarray") return ReadIntegers(attribute["D"]);
  if (tag == "1.a_dtype") return CodeOf(attribute["D"]);
  if (std::string_view text; attribute["D"].get(text) == simdjson::SUCCESS)
    return std::string(text);
  return ReadNumber(attribute);
}

std::optional<std::string> ReadTextList(Element attribute) {
  if (Tag(attribute) != "0.a_array") return {};
  std::string list;
  for (Element item : Array(attribute["D"])) {
    if (Tag(item) != "0.a_str") return {};
    AppendToTextList(item["D"], list);
  }
  return list;
}

Variable ReadType(Element type) {
  Variable variable;
  const std::string_view tag = Tag(type);
  variable.is_array = tag == "1.t_dense_tensor_array";
  if (tag == "0.t_dtensor" || variable.is_array) {
    const Array data = type["D"];
    variable.dtype = DTypeFromCode(CodeOf(Tag(data.at(0))));
    variable.shape = ReadIntegers(data.at(1));
  }
  return variable;
}

template <typename T>
const T& Get(const Operator& op, std::string_view name) {
  const auto found = std::ranges::find(op.attributes, name, &Attribute::name);
  Check(found != op.attributes.end() && std::holds_alternative<T>(found->value),
        "{} has no attribute '{}'", op.type, name);
  return std::get<T>(found->value);
}

int OnlyVariable(const Operator& op, const std::vector<Slot>& slots) {
  Check(!slots.empty() && slots[0].variables.size() == 1, "a {} operator is malformed", op.type);
  return slots[0].variables[0];
}

// Returns the position of the operand that an in-place operator overwrites with its first result.
std::optional<size_t> OverwrittenOperand(std::string_view type) {
  if (!type.ends_with('_') || type == "batch_norm_" || type == "sync_batch_norm_" ||
      type == "rnn_" || type == "share_data_" || type == "quantize_linear_" ||
      type == "dequantize_linear_" || type.ends_with("abs_max_") || type.ends_with("max_scale_")) {
    return {};
  }
  return type == "assign_out_" ? 1 : 0;
}

// Counts blocks, variables and operators, so that a program past the limits is refused before any
// memory is spent on it.
class Census {
 public:
  void Count(Element region, int depth) {
    Check(depth <= kMaxNesting, "blocks are nested more than {} deep", kMaxNesting);
    ++blocks_;
    for (Element block : Items(region, "blocks")) {
      for (Element argument : Items(block, "args")) CountVariables(argument);
      for (Element op : Array(block["ops"])) {
        CheckCounts(blocks_, variables_, ++operators_);
        for (Element result : Items(op, "O")) CountVariables(result);
        for (Element inner : Items(op, "regions")) Count(inner, depth + 1);
      }
    }
    CheckCounts(blocks_, variables_, operators_);
  }

 private:
  void CountVariables(Element value) {
    std::string_view tag;
    const bool is_list = value["TT"]["#"].get(tag) == simdjson::SUCCESS && tag == "0.t_vec";
    variables_ += is_list ? Array(value["TT"]["D"]).size() : 1;
  }

  size_t blocks_ = 0;
  size_t variables_ = 0;
  size_t operators_ = 0;
};

class Reader {
 public:
  Program Read(Element root) {
    std::string_view magic;
    Check(root["base_code"]["magic"].get(magic) == simdjson::SUCCESS && magic == "pir",
          "it is JSON, but not a Paddle program");
    program_.dialect = Dialect::kPir;
    // The format's version has risen with each release: 1 is Paddle 3.0, and 4 is 3.3.
    int64_t version = 1;
    if (root["base_code"]["version"].get(version) != simdjson::SUCCESS) version = 1;
    program_.release = Release(3, std::clamp<int64_t>(version, 1, 1000) - 1);
    const Element model = root["program"]["regions"].at(0);
    Census().Count(model, 0);
    ReadRegion(model);
    for (auto& entry : outputs_) program_.outputs.push_back(std::move(entry.second));
    if (std::string_view note; root[kPrecisionKey].get(note) == simdjson::SUCCESS)
      ApplyPrecisionNote(note, program_);
    return std::move(program_);
  }

  JsonIndex Index(Element root) {
    Read(root);
    return {std::move(values_), std::move(positions_)};
  }

 private:
  int ReadRegion(Element region) {
    const int index = static_cast<int>(program_.blocks.size());
    program_.blocks.emplace_back();
    Block block;
    for (Element source : Items(region, "blocks")) {
      for (Element argument : Items(source, "args"))
        std::ranges::copy(Define(argument, "#"), std::back_inserter(block.arguments));
      for (size_t position = 0; Element op : Array(source["ops"])) {
        ReadOperator(op, block);
        if (index == 0) positions_.resize(block.operators.size(), position++);
      }
    }
    program_.blocks[index] = std::move(block);
    return index;
  }

  // Makes the variable of a result or a block argument, or one variable for each item if it is a
  // list.
  const std::vector<int>& Define(Element value, std::string_view key = "%") {
    const int64_t id = value[key];
    const Element type = value["TT"];
    std::vector<int> variables;
    if (Tag(type) == "0.t_vec") {
      for (Element item : Array(type["D"]))
        variables.push_back(program_.AddVariable(ReadType(item)));
    } else if (id != 0) {
      variables.push_back(program_.AddVariable(ReadType(type)));
    }
    for (int variable : variables) program_.variables[variable].name = "%" + std::to_string(id);
    return values_[id] = std::move(variables);
  }

  void Alias(Element result, std::vector<int> variables) {
    values_[result["%"].get_int64()] = std::move(variables);
  }

  // Several operators may name one weight.
  void DefineWeight(Element source) {
    const Element result = source["O"];
    const std::string_view name = source["A"].at(3);
    const auto [known, is_new] = weights_.try_emplace(std::string(name));
    if (!is_new) return Alias(result, known->second);
    known->second = Define(result);
    Check(known->second.size() == 1, "the weight '{}' is not a tensor", name);
    Variable& variable = program_.variables[known->second[0]];
    variable.name = name;
    int64_t is_persistable = 0;
    variable.is_stored =
        source["OA"].at(0).get(is_persistable) != simdjson::SUCCESS || is_persistable != 0;
  }

  Operator ReadOperands(Element source, std::string_view tag) {
    Operator op{std::string(tag.starts_with("1.") ? tag.substr(2) : tag)};
    for (Element operand : Items(source, "I")) {
      const int64_t id = operand["%"];
      const auto found = values_.find(id);
      Check(id == 0 || found != values_.end(), "{} reads %{}, which nothing defines", op.type, id);
      op.inputs.push_back({"", id == 0 ? std::vector<int>() : found->second});
      // Each use of a list repeats its items.
      Check((operand_count_ += op.inputs.back().variables.size()) <= kMaxOperands,
            "the program has more than {} operands", kMaxOperands);
    }
    for (Element attribute : Items(source, "A")) {
      const std::string_view name = attribute["N"];
      if (IsProvenance(name)) continue;
      if (auto value = ReadValue(attribute["AT"])) {
        op.attributes.push_back({std::string(name), std::move(*value)});
      } else if (auto list = tag.starts_with("1.") ? std::nullopt : ReadTextList(attribute["AT"])) {
        // Paddle's own operators, whose dialect is 1, have such lists only for its tools.
        op.attributes.push_back({std::string(name), std::move(*list), AttrType::kStrings});
      }
    }
    return op;
  }

  // Handles the operators that only make lists or take them apart. Returns false for any other.
  bool ResolveList(const Operator& op, const std::vector<Element>& results, Block& block) {
    if (op.type != "0.combine" && op.type != "0.split" && op.type != "0.slice" &&
        op.type != "2.yield") {
      return false;
    }
    std::vector<int> items;
    for (const Slot& slot : op.inputs)
      items.insert(items.end(), slot.variables.begin(), slot.variables.end());
    if (op.type == "2.yield") {
      block.results = std::move(items);
    } else if (op.type == "0.combine") {
      Check(results.size() == 1 && items.size() <= op.inputs.size(), "a list is malformed");
      Alias(results[0], std::move(items));
    } else {
      size_t index = op.type == "0.slice" ? Get<int64_t>(op, "index") : 0;
      for (Element result : results) {
        Check(index < items.size(), "a list of {} has no item {}", items.size(), index);
        Alias(result, {items[index++]});
      }
    }
    return true;
  }

  void ReadOperator(Element source, Block& block) {
    const std::string_view tag = Tag(source);
    if (tag == "p") return DefineWeight(source);

    Operator op = ReadOperands(source, tag);
    const std::vector<Element> results = Items(source, "O");
    if (ResolveList(op, results, block)) return;
    if (op.type == "fetch") {
      outputs_[Get<int64_t>(op, "col")] = {Get<std::string>(op, "name"),
                                           OnlyVariable(op, op.inputs)};
      if (!results.empty()) Alias(results[0], op.inputs[0].variables);
      return;
    }
    if (op.type == "0.shadow_output") return;

    for (Element region : Items(source, "regions")) op.blocks.push_back(ReadRegion(region));
    const std::optional<size_t> overwritten = OverwrittenOperand(op.type);
    for (Element result : results) {
      if (op.outputs.empty() && overwritten && *overwritten < op.inputs.size()) {
        Alias(result, op.outputs.emplace_back(op.inputs[*overwritten]).variables);
      } else {
        op.outputs.push_back({"", Define(result)});
      }
    }
    if (op.type == "data" || op.type == "feed") {
      program_.inputs.push_back({Get<std::string>(op, "name"), OnlyVariable(op, op.outputs)});
      return;
    }
    if (op.type.ends_with('_')) op.type.pop_back();
    block.operators.push_back(std::move(op));
  }

  Program program_;
  std::unordered_map<int64_t, std::vector<int>> values_;
  std::unordered_map<std::string, std::vector<int>> weights_;
  std::map<int64_t, Port> outputs_;  // The key is the fetch operator's column.
  std::vector<size_t> positions_;
  size_t operand_count_ = 0;
};

}  // namespace

Program ReadJsonProgram(std::string_view text) {
  simdjson::dom::parser parser;
  Element root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    Check(error != simdjson::MEMALLOC, "out of memory");
    Fail("it is not valid JSON: was it downloaded in full? ({})", simdjson::error_message(error));
  }
  try {
    return Reader().Read(root);
  } catch (const simdjson::simdjson_error& error) {
    Fail("it does not have the structure of a Paddle program ({})", error.what());
  }
}

JsonIndex IndexJsonProgram(std::string_view text) {
  simdjson::dom::parser parser;
  return Reader().Index(parser.parse(text.data(), text.size()));
}

}  // namespace skiff::formats
