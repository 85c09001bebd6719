#include "formats/protobuf.h"

#include <utility>

#include "base/check.h"
#include "formats/checked_protozero.h"
#include "formats/mixed_precision.h"
#include "formats/named_program.h"
#include "formats/text_list.h"

namespace skiff::formats {
namespace {

using Message = protozero::pbf_reader;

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
    if (scalar.tag() == proto::Scalar::kBool || scalar.tag() == proto::Scalar::kInt) {
      integers.push_back(scalar.get_int64());
    } else if (scalar.tag() == proto::Scalar::kReal) {
      reals.push_back(scalar.get_double());
    } else {
      Check(scalar.tag() != proto::Scalar::kComplex, "complex numbers are not supported");
      scalar.skip();
    }
  }
}

void ReadTensorDescription(Message message, Variable& variable) {
  variable.shape.emplace();
  while (message.next()) {
    if (message.tag() == proto::TensorDesc::kDataType) {
      variable.dtype = DTypeFromCode(message.get_enum());
    } else if (message.tag() == proto::TensorDesc::kDims) {
      AppendIntegers(message, *variable.shape);
    } else {
      message.skip();
    }
  }
}

VarType ReadType(Message message, Variable& variable) {
  int kind = 0;
  while (message.next()) {
    if (message.tag() == proto::VarType::kType) {
      kind = message.get_enum();
    } else if (message.tag() == proto::VarType::kLodTensor ||
               message.tag() == proto::VarType::kTensorArray) {
      for (Message tensor = message.get_message(); tensor.next();) {
        if (tensor.tag() == proto::LodTensorDesc::kTensor) {
          ReadTensorDescription(tensor.get_message(), variable);
        } else if (tensor.tag() == proto::LodTensorDesc::kLodLevel) {
          variable.has_sequences = tensor.get_int32() > 0;
        } else {
          tensor.skip();
        }
      }
    } else {
      message.skip();
    }
  }
  return static_cast<VarType>(kind);
}

void ReadVariable(Message message, NamedProgram& program) {
  std::string_view name;
  Variable variable;
  VarType kind = VarType::kRaw;
  bool persistable = false;
  while (message.next()) {
    if (message.tag() == proto::VarDesc::kName) {
      name = Text(message);
    } else if (message.tag() == proto::VarDesc::kType) {
      kind = ReadType(message.get_message(), variable);
    } else if (message.tag() == proto::VarDesc::kPersistable) {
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
    if (message.tag() == proto::OpVar::kParameter) {
      slot.name = Text(message);
    } else if (message.tag() == proto::OpVar::kArguments) {
      slot.variables.push_back(program.Find(Text(message)));
    } else {
      message.skip();
    }
  }
  return slot;
}

void ReadAttribute(Message message, NamedProgram& program, Operator& op) {
  std::string_view name;
  AttrType type = AttrType::kInt;
  std::optional<decltype(Attribute::value)> single;
  Ints integers;
  std::vector<double> reals;
  std::string texts;
  std::vector<int> variables;
  while (message.next()) {
    switch (message.tag()) {
      case proto::OpAttr::kName:
        name = Text(message);
        if (IsProvenance(name)) return;
        break;
      case proto::OpAttr::kType:
        type = static_cast<AttrType>(message.get_enum());
        break;
      case proto::OpAttr::kInt:  // i
      case proto::OpAttr::kBool:
      case proto::OpAttr::kLong:
        single = message.get_int64();
        break;
      case proto::OpAttr::kFloat:
        single = double{message.get_float()};
        break;
      case proto::OpAttr::kFloat64:
        single = message.get_double();
        break;
      case proto::OpAttr::kString:
        single = std::string(Text(message));
        break;
      case proto::OpAttr::kInts:  // ints
      case proto::OpAttr::kBools:
      case proto::OpAttr::kBlock:
      case proto::OpAttr::kBlocks:
      case proto::OpAttr::kLongs:
        AppendIntegers(message, integers);
        break;
      case proto::OpAttr::kFloats:
        AppendFloats(message, reals);
        break;
      case proto::OpAttr::kFloat64s:
        AppendDoubles(message, reals);
        break;
      case proto::OpAttr::kStrings:
        AppendToTextList(Text(message), texts);
        break;
      case proto::OpAttr::kVar:
      case proto::OpAttr::kVars:
        variables.push_back(program.Find(Text(message)));
        break;
      case proto::OpAttr::kScalar:
      case proto::OpAttr::kScalars:
        AppendScalar(message.get_message(), integers, reals);
        break;
      default:
        message.skip();
    }
  }
  if (type == AttrType::kVar || type == AttrType::kVars) {
    op.inputs.push_back({std::string(name), std::move(variables)});
  } else if (type == AttrType::kBlock || type == AttrType::kBlocks) {
    op.blocks.insert(op.blocks.end(), integers.begin(), integers.end());
  } else if (type == AttrType::kStrings && !texts.empty()) {
    op.attributes.push_back({std::string(name), std::move(texts), type});
  } else if (single) {
    op.attributes.push_back({std::string(name), std::move(*single), type});
  } else if (!reals.empty() || type == AttrType::kFloats || type == AttrType::kFloat64s) {
    Check(integers.empty(), "the attribute '{}' mixes integers and floats", name);
    op.attributes.push_back({std::string(name), std::move(reals), type});
  } else {
    op.attributes.push_back({std::string(name), std::move(integers), type});
  }
}

Operator ReadOperator(Message message, NamedProgram& program) {
  Operator op;
  while (message.next()) {
    if (message.tag() == proto::OpDesc::kInputs) {
      op.inputs.push_back(ReadSlot(message.get_message(), program));
    } else if (message.tag() == proto::OpDesc::kOutputs) {
      op.outputs.push_back(ReadSlot(message.get_message(), program));
    } else if (message.tag() == proto::OpDesc::kType) {
      op.type = Text(message);
    } else if (message.tag() == proto::OpDesc::kAttrs) {
      ReadAttribute(message.get_message(), program, op);
    } else {
      message.skip();
    }
  }
  return op;
}

// Fields may come in any order, so each kind of field is read in a pass of its own.
void ReadBlock(const Message& block, NamedProgram& program) {
  Message parent = block;
  program.StartBlock(parent.next(proto::BlockDesc::kParentIndex) ? parent.get_int32() : -1);
  for (Message fields = block; fields.next(proto::BlockDesc::kVars);)
    ReadVariable(fields.get_message(), program);
  for (Message fields = block; fields.next(proto::BlockDesc::kOps);)
    program.Add(ReadOperator(fields.get_message(), program));
}

size_t CountFields(Message message, protozero::pbf_tag_type tag) {
  size_t count = 0;
  for (; message.next(tag); message.skip()) ++count;
  return count;
}

// A development build writes no version, but it does list the operators that it has revised.
int64_t ReadRelease(const Message& program) {
  if (Message fields = program; fields.next(proto::ProgramDesc::kVersion)) {
    Message version = fields.get_message();
    const int64_t release = version.next(proto::Version::kVersion) ? version.get_int64() : 0;
    if (release > 0) return release;
  }
  if (Message fields = program; fields.next(proto::ProgramDesc::kOpVersionMap)) {
    for (Message pairs = fields.get_message(); pairs.next(proto::OpVersionMap::kPair);) {
      Message pair = pairs.get_message();
      if (pair.next(proto::OpVersionPair::kOpName) && Text(pair) == "round") return Release(3, 0);
    }
  }
  return 0;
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
    for (Message blocks = message; blocks.next(proto::ProgramDesc::kBlocks);) {
      const Message block = blocks.get_message();
      program.Announce(CountFields(block, proto::BlockDesc::kVars),
                       CountFields(block, proto::BlockDesc::kOps));
    }
    for (Message blocks = message; blocks.next(proto::ProgramDesc::kBlocks);)
      ReadBlock(blocks.get_message(), program);
    Program finished = program.Finish();
    finished.release = ReadRelease(message);
    std::optional<std::string_view> note;
    while (message.next(kPrecisionField)) note = Text(message);
    if (note) ApplyPrecisionNote(*note, finished);
    return finished;
  });
}

Variable ReadTensorDescription(std::string_view bytes) {
  return Decode(bytes, [](Message message) {
    Variable variable;
    ReadTensorDescription(message, variable);
    return variable;
  });
}

std::optional<DType> ComplexPartsOf(std::string_view bytes) {
  return Decode(bytes, [](Message message) -> std::optional<DType> {
    if (!message.next(proto::TensorDesc::kDataType)) return {};
    const auto type = static_cast<VarType>(message.get_enum());
    if (type == VarType::kComplex64) return DType::kFloat32;
    return type == VarType::kComplex128 ? std::optional(DType::kFloat64) : std::nullopt;
  });
}

}  // namespace skiff::formats
