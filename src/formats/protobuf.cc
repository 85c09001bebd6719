#include "formats/protobuf.h"

#include <utility>

#include "formats/checked_protozero.h"
#include "formats/named_program.h"

namespace skiff::formats {
namespace {

using Message = protozero::pbf_reader;

// The values of AttrType that need telling apart: the others follow from the field that is set.
enum AttributeType { kFloats = 4, kBlock = 8, kBlocks = 10, kFloat64s = 12, kVar = 13, kVars = 14 };

std::string_view Text(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

bool IsPacked(const Message& message) {
  return message.wire_type() == protozero::pbf_wire_type::length_delimited;
}

void AppendIntegers(Message& message, Ints& values) {
  if (!IsPacked(message)) return values.push_back(message.get_int64());
  for (int64_t value : message.get_packed_int64()) values.push_back(value);
}

void AppendFloats(Message& message, std::vector<double>& values) {
  if (!IsPacked(message)) return values.push_back(message.get_float());
  for (float value : message.get_packed_float()) values.push_back(value);
}

void AppendDoubles(Message& message, std::vector<double>& values) {
  if (!IsPacked(message)) return values.push_back(message.get_double());
  for (double value : message.get_packed_double()) values.push_back(value);
}

void AppendScalar(Message scalar, Ints& integers, std::vector<double>& reals) {
  while (scalar.next()) {
    if (scalar.tag() == 2 || scalar.tag() == 3) {
      integers.push_back(scalar.get_int64());
    } else if (scalar.tag() == 4) {
      reals.push_back(scalar.get_double());
    } else {
      Check(scalar.tag() != 5, "complex numbers are not supported");
      scalar.skip();
    }
  }
}

void ReadTensorDescription(Message message, Variable& variable) {
  variable.shape.emplace();
  while (message.next()) {
    if (message.tag() == 1) {
      variable.dtype = DTypeFromCode(message.get_enum());
    } else if (message.tag() == 2) {
      AppendIntegers(message, *variable.shape);
    } else {
      message.skip();
    }
  }
}

VariableKind ReadType(Message message, Variable& variable) {
  int kind = 0;
  while (message.next()) {
    if (message.tag() == 1) {
      kind = message.get_enum();
    } else if (message.tag() == 3 || message.tag() == 4) {  // A tensor, or an array of them.
      for (Message tensor = message.get_message(); tensor.next();) {
        if (tensor.tag() == 1) {
          ReadTensorDescription(tensor.get_message(), variable);
        } else if (tensor.tag() == 2) {
          variable.has_sequences = tensor.get_int32() > 0;
        } else {
          tensor.skip();
        }
      }
    } else {
      message.skip();
    }
  }
  return static_cast<VariableKind>(kind);
}

void ReadVariable(Message message, NamedProgram& program) {
  std::string_view name;
  Variable variable;
  VariableKind kind = VariableKind::kRaw;
  bool persistable = false;
  while (message.next()) {
    if (message.tag() == 1) {
      name = Text(message);
    } else if (message.tag() == 2) {
      kind = ReadType(message.get_message(), variable);
    } else if (message.tag() == 3) {
      persistable = message.get_uint64() != 0;
    } else {
      message.skip();
    }
  }
  program.Declare(name, kind, persistable, std::move(variable));
}

Slot ReadSlot(Message message, NamedProgram& program) {
  Slot slot;
  while (message.next()) {
    if (message.tag() == 1) {
      slot.name = Text(message);
    } else if (message.tag() == 2) {
      slot.variables.push_back(program.Find(Text(message)));
    } else {
      message.skip();
    }
  }
  return slot;
}

void ReadAttribute(Message message, NamedProgram& program, Operator& op) {
  std::string_view name;
  int type = 0;
  std::optional<decltype(Attribute::value)> single;
  Ints integers;
  std::vector<double> reals;
  std::vector<int> variables;
  while (message.next()) {
    switch (message.tag()) {
      case 1:
        name = Text(message);
        if (IsProvenance(name)) return;
        break;
      case 2:
        type = message.get_enum();
        break;
      case 3:   // i
      case 10:  // b
      case 13:  // l
        single = message.get_int64();
        break;
      case 4:
        single = double{message.get_float()};
        break;
      case 19:
        single = message.get_double();
        break;
      case 5:
        single = std::string(Text(message));
        break;
      case 6:   // ints
      case 11:  // bools
      case 12:  // block_idx
      case 14:  // blocks_idx
      case 15:  // longs
        AppendIntegers(message, integers);
        break;
      case 7:
        AppendFloats(message, reals);
        break;
      case 16:
        AppendDoubles(message, reals);
        break;
      case 17:  // var_name
      case 18:  // vars_name
        variables.push_back(program.Find(Text(message)));
        break;
      case 20:  // scalar
      case 21:  // scalars
        AppendScalar(message.get_message(), integers, reals);
        break;
      default:
        message.skip();
    }
  }
  if (type == kVar || type == kVars) {
    op.inputs.push_back({std::string(name), std::move(variables)});
  } else if (type == kBlock || type == kBlocks) {
    op.blocks.insert(op.blocks.end(), integers.begin(), integers.end());
  } else if (single) {
    op.attributes.push_back({std::string(name), std::move(*single), type});
  } else if (!reals.empty() || type == kFloats || type == kFloat64s) {
    Check(integers.empty(), "the attribute '{}' mixes integers and floats", name);
    op.attributes.push_back({std::string(name), std::move(reals), type});
  } else {
    op.attributes.push_back({std::string(name), std::move(integers), type});
  }
}

Operator ReadOperator(Message message, NamedProgram& program) {
  Operator op;
  while (message.next()) {
    if (message.tag() == 1) {
      op.inputs.push_back(ReadSlot(message.get_message(), program));
    } else if (message.tag() == 2) {
      op.outputs.push_back(ReadSlot(message.get_message(), program));
    } else if (message.tag() == 3) {
      op.type = Text(message);
    } else if (message.tag() == 4) {
      ReadAttribute(message.get_message(), program, op);
    } else {
      message.skip();
    }
  }
  return op;
}

// Fields may come in any order, so each kind takes a pass of its own.
void ReadBlock(const Message& block, NamedProgram& program) {
  Message parent = block;
  program.StartBlock(parent.next(2) ? parent.get_int32() : -1);
  for (Message fields = block; fields.next(3);) ReadVariable(fields.get_message(), program);
  for (Message fields = block; fields.next(4);)
    program.Add(ReadOperator(fields.get_message(), program));
}

size_t CountFields(Message message, protozero::pbf_tag_type tag) {
  size_t count = 0;
  for (; message.next(tag); message.skip()) ++count;
  return count;
}

template <typename Read>
auto Decode(std::string_view bytes, Read read) try {
  return read(Message(bytes.data(), bytes.size()));
} catch (const protozero::end_of_buffer_exception&) {
  Fail("it ends in the middle of a field: was it downloaded in full?");
} catch (const protozero::exception&) {
  Fail("a field is malformed");
}

}  // namespace

Program ReadProtobufProgram(std::string_view bytes) {
  return Decode(bytes, [](Message message) {
    NamedProgram program;
    for (Message blocks = message; blocks.next(1);) {
      const Message block = blocks.get_message();
      program.Announce(CountFields(block, 3), CountFields(block, 4));
    }
    while (message.next(1)) ReadBlock(message.get_message(), program);
    return program.Finish();
  });
}

Variable ReadTensorDescription(std::string_view bytes) {
  return Decode(bytes, [](Message message) {
    Variable variable;
    ReadTensorDescription(message, variable);
    return variable;
  });
}

}  // namespace skiff::formats
