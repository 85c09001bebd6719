// Applies edits to a protobuf program.
#include <algorithm>

#include "base/check.h"
#include "formats/checked_protozero.h"
#include "formats/edits.h"
#include "formats/protobuf_writer.h"

namespace skiff::formats {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;
using Names = std::map<std::string, std::string, std::less<>>;

std::string_view Text(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

std::string_view TextField(std::string_view bytes, int tag) {
  pbf_reader message(bytes.data(), bytes.size());
  return message.next(tag) ? Text(message) : std::string_view();
}

// Copies a message. `edit` is offered each field that holds bytes, and returns true if it has
// written what takes that field's place.
template <typename Edit>
std::string Rewritten(std::string_view bytes, const Edit& edit) {
  std::string result;
  pbf_reader message(bytes.data(), bytes.size());
  for (size_t start = 0; message.next(); start = bytes.size() - message.length()) {
    if (message.wire_type() != protozero::pbf_wire_type::length_delimited) {
      message.skip();
    } else if (const auto tag = static_cast<int>(message.tag()); edit(tag, Text(message), result)) {
      continue;
    }
    result += bytes.substr(start, bytes.size() - message.length() - start);
  }
  return result;
}

bool Put(int tag, const std::string& bytes, std::string& message) {
  pbf_writer(message).add_string(tag, bytes);
  return true;
}

std::string RenamedSlot(std::string_view slot, const Names& names) {
  return Rewritten(slot, [&](int tag, std::string_view name, std::string& out) {
    const auto found = names.find(name);
    return tag == proto::OpVar::kArguments && found != names.end() && Put(tag, found->second, out);
  });
}

class Editor {
 public:
  Editor(const Program& program, const Edits& edits) : program_(program), edits_(edits) {
    for (const int weight : edits.removed) removed_.insert(NameOf(weight));
  }

  std::string EditBlock(std::string_view bytes) const {
    size_t index = 0;
    std::string block = Rewritten(bytes, [&](int tag, std::string_view field, std::string& out) {
      if (tag == proto::BlockDesc::kVars)
        return removed_.contains(TextField(field, proto::VarDesc::kName));
      if (tag != proto::BlockDesc::kOps) return false;
      const std::string_view type = TextField(field, proto::OpDesc::kType);
      if (type == "feed" || type == "fetch" || type == "fetch_v2") return false;
      const auto found = edits_.changes.find(index++);
      if (found != edits_.changes.end()) Apply(found->second, field, out);
      return found != edits_.changes.end();
    });
    Check(index == program_.blocks[0].operators.size(),
          "a model whose inputs were converted to a lower precision cannot be edited");
    for (const Variable& variable : edits_.added) {
      if (!variable.shape) continue;
      const Description::Variable declared = {.name = variable.name,
                                              .data_type = VarTypeOf(variable.dtype.value()),
                                              .shape = variable.shape.value(),
                                              .persistable = variable.is_stored,
                                              .has_sequences = variable.has_sequences};
      Put(proto::BlockDesc::kVars, ProtobufVariableOf(declared), block);
    }
    return block;
  }

 private:
  const std::string& NameOf(int variable) const {
    return edits_.VariableOf(program_, variable).name;
  }

  Names NamesOf(const std::map<int, int>& replacements) const {
    Names names;
    for (const auto& [from, to] : replacements) names[NameOf(from)] = NameOf(to);
    return names;
  }

  std::vector<Description::Slot> SlotsOf(const std::vector<Slot>& slots) const {
    std::vector<Description::Slot> named;
    for (const Slot& slot : slots) {
      named.push_back({slot.name});
      for (const int variable : slot.variables) named.back().variables.push_back(NameOf(variable));
    }
    return named;
  }

  void Insert(const std::vector<Operator>& operators, std::string& block) const {
    for (const Operator& op : operators) {
      Description::Operator named = {op.type, SlotsOf(op.inputs), SlotsOf(op.outputs)};
      for (const Attribute& attribute : op.attributes)
        named.attributes.push_back(Describe(attribute));
      Put(proto::BlockDesc::kOps, ProtobufOperatorOf(named), block);
    }
  }

  void Apply(const Edits::Change& change, std::string_view op, std::string& block) const {
    const Names operands = NamesOf(change.operands);
    const Names results = NamesOf(change.results);
    const auto rename = [&](int tag, std::string_view slot, std::string& out) {
      if (tag == proto::OpDesc::kInputs) return Put(tag, RenamedSlot(slot, operands), out);
      return tag == proto::OpDesc::kOutputs && Put(tag, RenamedSlot(slot, results), out);
    };
    Insert(change.before, block);
    Put(proto::BlockDesc::kOps, Rewritten(op, rename), block);
    Insert(change.after, block);
  }

  const Program& program_;
  const Edits& edits_;
  std::set<std::string, std::less<>> removed_;
};

}  // namespace

std::string EditProtobuf(std::string_view bytes, const Program& program, const Edits& edits) {
  int blocks = 0;
  return Rewritten(bytes, [&](int tag, std::string_view block, std::string& out) {
    return tag == proto::ProgramDesc::kBlocks && blocks++ == 0 &&
           Put(tag, Editor(program, edits).EditBlock(block), out);
  });
}

}  // namespace skiff::formats
