// Applies edits to a JSON program of Paddle 3.
#include <simdjson.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_map>

#include "base/check.h"
#include "formats/contents.h"
#include "formats/edits.h"
#include "formats/json.h"

namespace skiff::formats {
namespace {

using Array = simdjson::dom::array;
using Element = simdjson::dom::element;
using Texts = std::vector<std::string>;

std::string List(const Texts& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ",") + item;
  return "[" + text + "]";
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    quoted += is_plain ? std::string(1, c) : Format("\\u{:04x}", int{c});
  }
  return quoted + '"';
}

// Copies an object, with other text for some of its members.
std::string With(Element object, const std::map<std::string_view, std::string>& members) {
  std::string text;
  for (const auto [key, value] : simdjson::dom::object(object)) {
    const auto found = members.find(key);
    text += (text.empty() ? "" : ",") + Quoted(key) + ":" +
            (found != members.end() ? found->second : simdjson::minify(value));
  }
  return "{" + text + "}";
}

std::string TypeOf(const Variable& variable) {
  return Format(R"({{"#":"0.t_dtensor","D":[{{"#":"{}"}},{},"NCHW",[],0]}})",
                variable.dtype == DType::kInt8 ? "0.t_i8" : "0.t_f32",
                ToString(variable.shape.value()));
}

std::string AttributeOf(const Attribute& attribute) {
  std::string value;
  if (attribute.type == AttrType::kFloat) {
    // This form is exact, and a float to every reader of JSON, even if the number is whole.
    value = Format(R"("#":"0.a_f32","D":{:.16e})", std::get<double>(attribute.value));
  } else if (const int64_t number = std::get<int64_t>(attribute.value); attribute.name == "dtype") {
    value = Format(R"("#":"1.a_dtype","D":"{}")", NameOf(DTypeFromCode(number).value()));
  } else if (attribute.type == AttrType::kBool) {
    value = Format(R"("#":"0.a_bool","D":{})", number != 0);
  } else {
    value = Format(R"("#":"0.a_i32","D":{})", number);
  }
  return Format(R"({{"AT":{{{}}},"N":"{}"}})", value, attribute.name);
}

std::string Operand(int64_t id) { return Format(R"({{"%":{}}})", id); }

class Editor {
 public:
  Editor(const Program& program, const Edits& edits, JsonIndex index)
      : program_(program), edits_(edits), index_(std::move(index)) {
    Check(index_.positions.size() == program.blocks[0].operators.size(),
          "a model whose inputs were converted to a lower precision cannot be edited");
    for (const auto& value : index_.variables) last_id_ = std::max(last_id_, value.first);
    Check(last_id_ < INT32_MAX, "the program's values have numbers that are too large");
    for (const auto& [op, change] : edits.changes) changes_[index_.positions[op]] = &change;
  }

  std::string EditOperators(Array sources) {
    for (int id = static_cast<int>(program_.variables.size());
         const Variable& variable : edits_.added) {
      if (variable.is_stored) {
        ops_.push_back(Format(R"({{"#":"p","A":[0,1,1,{}],"DA":[],"O":{},"OA":[1,1,0],"QA":[]}})",
                              Quoted(variable.name), Define(id)));
      }
      ++id;
    }
    for (size_t position = 0; const Element source : sources) {
      if (const auto found = changes_.find(position++); found != changes_.end()) {
        Apply(*found->second, source);
      } else if (!IsRemovedWeight(source)) {
        ops_.push_back(simdjson::minify(source));
        NoteResults(source);
      }
    }
    return List(ops_);
  }

 private:
  const std::vector<int>& VariablesOf(Element value) const {
    static const std::vector<int> kNone;
    const auto found = index_.variables.find(value["%"].get_int64());
    return found != index_.variables.end() ? found->second : kNone;
  }

  static bool IsWeight(Element source) { return source["#"].get_string().value() == "p"; }

  bool IsRemovedWeight(Element source) const {
    return IsWeight(source) && edits_.removed.contains(VariablesOf(source["O"]).at(0));
  }

  // An operator that works in place gives its variable a new id.
  void NoteResults(Element source) {
    const auto note = [&](Element result) {
      const int64_t id = result["%"];
      std::string_view tag;
      if (result["TT"]["#"].get(tag) == simdjson::SUCCESS && tag == "0.t_vec") {
        list_types_[id] = simdjson::minify(Element(result["TT"]));
      } else if (VariablesOf(result).size() == 1) {
        ids_[VariablesOf(result)[0]] = id;
      }
    };
    if (IsWeight(source)) return note(source["O"]);
    if (Array results; source["O"].get(results) == simdjson::SUCCESS) {
      for (const Element result : results) note(result);
    }
  }

  // Returns the text of a result. One of the program's own variables keeps its id.
  std::string Define(int variable) {
    if (!ids_.contains(variable)) ids_[variable] = ++last_id_;
    return Format(R"({{"%":{},"TT":{}}})", ids_[variable],
                  TypeOf(edits_.VariableOf(program_, variable)));
  }

  std::string Read(int variable) const {
    const auto found = ids_.find(variable);
    Check(found != ids_.end(), "'{}' is used only as part of a list",
          edits_.VariableOf(program_, variable).name);
    return Operand(found->second);
  }

  void Add(std::string_view tag, const Texts& attributes, const Texts& operands,
           const Texts& results) {
    ops_.push_back(Format(R"({{"#":"{}","A":{},"I":{},"O":{},"OA":[]}})", tag, List(attributes),
                          List(operands), List(results)));
  }

  void Insert(const std::vector<Operator>& operators) {
    for (const Operator& op : operators) {
      Texts attributes, operands, results;
      for (const Attribute& attribute : op.attributes) attributes.push_back(AttributeOf(attribute));
      for (const Slot& slot : op.inputs) operands.push_back(Read(slot.variables.at(0)));
      for (const Slot& slot : op.outputs) results.push_back(Define(slot.variables.at(0)));
      Add("1." + op.type, attributes, operands, results);
    }
  }

  std::string Rerouted(Element operand, const std::map<int, int>& replacements) {
    std::vector<int> variables = VariablesOf(operand);
    for (int& variable : variables) {
      if (replacements.contains(variable)) variable = replacements.at(variable);
    }
    if (variables == VariablesOf(operand)) return simdjson::minify(operand);
    const auto list = list_types_.find(operand["%"].get_int64());
    if (list == list_types_.end()) return Read(variables[0]);
    Texts items;
    for (const int variable : variables) items.push_back(Read(variable));
    Add("0.combine", {}, items, {Format(R"({{"%":{},"TT":{}}})", ++last_id_, list->second)});
    return Operand(last_id_);
  }

  void Apply(const Edits::Change& change, Element source) {
    Insert(change.before);
    Texts operands, results;
    for (const Element operand : Array(source["I"]))
      operands.push_back(Rerouted(operand, change.operands));
    NoteResults(source);
    for (const Element result : Array(source["O"])) {
      const std::vector<int>& variables = VariablesOf(result);
      const bool is_replaced = variables.size() == 1 && change.results.contains(variables[0]);
      results.push_back(is_replaced ? Define(change.results.at(variables[0]))
                                    : simdjson::minify(result));
    }
    ops_.push_back(With(source, {{"I", List(operands)}, {"O", List(results)}}));
    Insert(change.after);
  }

  const Program& program_;
  const Edits& edits_;
  JsonIndex index_;
  std::unordered_map<size_t, const Edits::Change*> changes_;  // The key is a position in "ops".
  std::unordered_map<int, int64_t> ids_;
  std::unordered_map<int64_t, std::string> list_types_;
  int64_t last_id_ = 0;
  Texts ops_;
};

}  // namespace

std::string EditJson(std::string_view bytes, const Program& program, const Edits& edits) try {
  const std::string_view text = WithoutByteOrderMark(bytes);
  simdjson::dom::parser parser;
  const Element root = parser.parse(text.data(), text.size());
  const Array regions = root["program"]["regions"];
  const Array blocks = regions.at(0)["blocks"];
  Check(regions.size() == 1 && blocks.size() == 1, "the program has several outermost blocks");
  const std::string ops =
      Editor(program, edits, IndexJsonProgram(text)).EditOperators(blocks.at(0)["ops"]);
  const std::string block = With(blocks.at(0), {{"ops", ops}});
  const std::string region = With(regions.at(0), {{"blocks", List({block})}});
  return With(root, {{"program", With(root["program"], {{"regions", List({region})}})}});
} catch (const simdjson::simdjson_error& error) {
  Fail("the program does not have Paddle's structure ({})", error.what());
}

}  // namespace skiff::formats
