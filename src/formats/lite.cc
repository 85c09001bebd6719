// A .nb file holds a header, the program, and the weights. Version 0 writes every field in order.
// Versions 1 and 2 use FlatBuffers: version 1 has one for all the weights, and version 2 one for
// each.
#include "formats/lite.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/check.h"
#include "formats/flat_table.h"
#include "formats/named_program.h"
#include "formats/weights.h"

namespace skiff::formats {
namespace {

constexpr int64_t kProgramSizeOffset = 18;

// These are all the fields that an attribute can have. Its type tells which one holds the value.
struct AttributeFields {
  std::string name;
  AttrType type = AttrType::kInt;
  int32_t integer = 0;
  float real = 0;
  std::string text;
  std::vector<int32_t> integers;
  std::vector<float> reals;
  uint8_t flag = 0;
  std::vector<uint8_t> flags;
  int32_t block = 0;
  int64_t wide_integer = 0;
  Ints wide_integers;
  double wide_real = 0;
  std::vector<double> wide_reals;

  void AddTo(Operator& op) && {
    using enum AttrType;
    const auto add = [&](auto value) {
      op.attributes.push_back({std::move(name), std::move(value), type});
    };
    if (IsProvenance(name)) return;
    switch (type) {
      case kInt:
        return add(int64_t{integer});
      case kFloat:
        return add(double{real});
      case kString:
        return add(std::move(text));
      case kInts:
        return add(Ints(integers.begin(), integers.end()));
      case kFloats:
        return add(std::vector<double>(reals.begin(), reals.end()));
      case kBool:
        return add(int64_t{flag});
      case kBools:
        return add(Ints(flags.begin(), flags.end()));
      case kBlock:
        return op.blocks.push_back(block);
      case kLong:
        return add(wide_integer);
      case kLongs:
        return add(std::move(wide_integers));
      case kFloat64s:
        return add(std::move(wide_reals));
      case kFloat64:
        return add(wide_real);
      default:
        return;
    }
  }
};

// Reads fields that follow one another.
class Cursor {
 public:
  Cursor(const Source& source, int64_t offset) : source_(source), offset_(offset) {}

  int64_t offset() const { return offset_; }

  void Skip(uint64_t bytes) {
    Check(bytes <= Remaining(), "it ends too early: was it downloaded in full?");
    offset_ += static_cast<int64_t>(bytes);
  }

  template <typename T>
  T Take() {
    Skip(sizeof(T));
    T value;
    source_.Read(offset_ - static_cast<int64_t>(sizeof(T)), sizeof(T), &value);
    return value;
  }

  // Reads the length of a list, which cannot exceed the number of bytes that remain.
  int64_t TakeCount() {
    const auto count = Take<uint64_t>();
    Check(count <= Remaining(), "it ends too early: was it downloaded in full?");
    return static_cast<int64_t>(count);
  }

  template <typename T, typename List = std::vector<T>>
  List TakeList() {
    const int64_t count = TakeCount();
    const int64_t start = offset_;
    Skip(count * sizeof(T));
    List list(count, T{});
    source_.Read(start, offset_ - start, list.data());
    return list;
  }

  std::string TakeString() { return TakeList<char, std::string>(); }

  std::vector<std::string> TakeStrings() {
    std::vector<std::string> strings;
    for (int64_t count = TakeCount(); count > 0; --count) strings.push_back(TakeString());
    return strings;
  }

 private:
  uint64_t Remaining() const { return std::max<int64_t>(source_.size() - offset_, 0); }

  const Source& source_;
  int64_t offset_;
};

// Early converters did not keep the types of inputs. Their models took token ids or an image.
void GuessUntypedInputs(Program& program) {
  for (const Port& input : program.inputs) {
    Variable& variable = program.variables[input.variable];
    if (variable.shape && !variable.shape->empty()) continue;
    const bool is_looked_up =
        std::ranges::any_of(program.blocks[0].operators, [&](const Operator& op) {
          return op.type == "lookup_table" &&
                 std::ranges::count(op.inputs, std::vector{input.variable}, &Slot::variables) > 0;
        });
    variable.dtype = is_looked_up ? DType::kInt64 : DType::kFloat32;
    variable.shape = is_looked_up ? Ints{-1, 1} : Ints{-1, -1, -1, -1};
    variable.has_sequences = is_looked_up;
  }
}

class Reader {
 public:
  explicit Reader(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  Program Read() {
    const int version = Cursor(*source_, 0).Take<uint16_t>();
    Cursor file(*source_, kProgramSizeOffset);
    const int64_t size = file.TakeCount();
    Check(size <= kMaxProgramBytes, "its program has {} bytes; the limit is {}", size,
          kMaxProgramBytes);
    const std::string bytes = source_->ReadUpTo(file.offset(), size);
    const Source topology(bytes, "its program");
    file.Skip(size);
    if (version == 0) {
      ReadPlainProgram(Cursor(topology, 0));
      ReadPlainWeights(file);
    } else {
      ReadFlatProgram(topology);
      version == 1 ? ReadJoinedFlatWeights(file) : ReadFlatWeights(file);
    }
    Program program = program_.Finish();
    program.release = release_;
    for (Variable& variable : program.variables) {
      const auto weight = weights_.find(variable.name);
      if (weight != weights_.end()) variable.weight = weight->second;
      variable.is_stored = variable.weight.has_value();
    }
    if (version == 0) GuessUntypedInputs(program);
    return program;
  }

 private:
  std::string_view Kept(std::string name) { return names_.emplace_back(std::move(name)); }

  Slot MakeSlot(std::string name, std::vector<std::string> arguments) {
    Slot slot{std::move(name)};
    for (std::string& argument : arguments)
      slot.variables.push_back(program_.Find(Kept(std::move(argument))));
    return slot;
  }

  void AddWeight(const std::string& name, const Variable& type, FlatTable::Span bytes) {
    Check(type.dtype.has_value(), "the weight '{}' has an unsupported element type", name);
    const Ints& shape = *type.shape;
    Check(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }) &&
              CheckedMultiply(Volume(shape), SizeOf(*type.dtype)) <= bytes.count,
          "the weight '{}' is malformed", name);
    Cursor(*source_, bytes.offset).Skip(bytes.count);
    Check((weight_bytes_ += bytes.count) <= source_->size(), "its weights overlap");
    weights_[name] = {*type.dtype, shape,
                      [source = source_, offset = bytes.offset, dtype = *type.dtype, shape] {
                        return ReadTensor(*source, offset, dtype, shape);
                      },
                      source_->is_file()};
  }

  // ---- Version 0

  // Reads a type, and translates its number to Paddle's.
  static VarType TakeType(Cursor& in) {
    const auto code = in.Take<int32_t>();
    const int64_t index = int64_t{code} - static_cast<int64_t>(VarType::kFloat64) - 1;
    return index >= 0 && index < std::ssize(kLiteV0TypesAfterFloat64)
               ? kLiteV0TypesAfterFloat64[index]
               : static_cast<VarType>(code);
  }

  static Variable TakeTensorType(Cursor& in) {
    const auto code = static_cast<int32_t>(TakeType(in));
    return {.dtype = DTypeFromCode(code), .shape = in.TakeList<int64_t>()};
  }

  static Variable TakeSequenceType(Cursor& in) {
    Variable variable = TakeTensorType(in);
    variable.has_sequences = in.Take<int32_t>() > 0;
    return variable;
  }

  void ReadPlainVariable(Cursor& in) {
    const std::string_view name = Kept(in.TakeString());
    const VarType kind = TakeType(in);
    TakeTensorType(in);
    Variable variable = TakeSequenceType(in);
    TakeSequenceType(in);
    for (int64_t readers = in.TakeCount(); readers > 0; --readers) TakeSequenceType(in);
    in.TakeList<int32_t>();
    program_.Declare(name, kind, in.Take<uint8_t>() != 0, std::move(variable));
  }

  void ReadPlainOperator(Cursor& in) {
    Operator op{in.TakeString()};
    for (std::vector<Slot>* slots : {&op.inputs, &op.outputs}) {
      for (int64_t count = in.TakeCount(); count > 0; --count) {
        std::string name = in.TakeString();
        slots->push_back(MakeSlot(std::move(name), in.TakeStrings()));
      }
    }
    for (int64_t count = in.TakeCount(); count > 0; --count) {
      AttributeFields fields{in.TakeString(),     in.Take<AttrType>(), in.Take<int32_t>(),
                             in.Take<float>(),    in.TakeString(),     in.TakeList<int32_t>(),
                             in.TakeList<float>()};
      in.TakeStrings();
      fields.flag = in.Take<uint8_t>();
      fields.flags = in.TakeList<uint8_t>();
      fields.block = in.Take<int32_t>();
      fields.wide_integer = in.Take<int64_t>();
      in.TakeList<int32_t>();
      fields.wide_integers = in.TakeList<int64_t>();
      std::move(fields).AddTo(op);
    }
    in.Skip(1);
    program_.Add(std::move(op));
  }

  void ReadPlainProgram(Cursor in) {
    for (int64_t blocks = in.TakeCount(); blocks > 0; --blocks) {
      in.Skip(sizeof(int32_t));
      program_.StartBlock(in.Take<int32_t>());
      program_.Announce(Cursor(in).TakeCount(), 0);
      for (int64_t count = in.TakeCount(); count > 0; --count) ReadPlainVariable(in);
      program_.Announce(0, Cursor(in).TakeCount());
      for (int64_t count = in.TakeCount(); count > 0; --count) ReadPlainOperator(in);
      in.Skip(sizeof(int32_t));
    }
  }

  void ReadPlainWeights(Cursor in) {
    for (int64_t count = in.TakeCount(); count > 0; --count) {
      const std::string name = in.TakeString();
      in.Skip(sizeof(uint32_t) + sizeof(uint64_t));
      for (int64_t levels = in.TakeCount(); levels > 0; --levels) in.TakeList<uint64_t>();
      in.Skip(sizeof(uint32_t));
      const Variable type = TakeTensorType(in);
      const int64_t bytes = in.TakeCount();
      AddWeight(name, type, {in.offset(), bytes});
      in.Skip(bytes);
    }
  }

  // ---- Versions 1 and 2

  void ReadFlatVariable(const FlatTable& table) {
    const std::optional<FlatTable> type = table.Table(fbs::VarDesc::kType);
    const std::optional<FlatTable> sequences =
        type ? type->Table(fbs::VarType::kLodTensor) : std::nullopt;
    Variable variable;
    if (const std::optional<FlatTable> tensor =
            sequences ? sequences->Table(fbs::LodTensorDesc::kTensor) : std::nullopt) {
      variable.dtype = DTypeFromCode(tensor->Scalar<int32_t>(fbs::TensorDesc::kDataType));
      variable.shape = tensor->Vector<int64_t>(fbs::TensorDesc::kDims);
      variable.has_sequences = sequences->Scalar<int32_t>(fbs::LodTensorDesc::kLodLevel) > 0;
    }
    program_.Declare(Kept(table.String(fbs::VarDesc::kName)),
                     static_cast<VarType>(type ? type->Scalar<int32_t>(fbs::VarType::kType) : 0),
                     table.Scalar<uint8_t>(fbs::VarDesc::kPersistable) != 0, std::move(variable));
  }

  void ReadFlatOperator(const FlatTable& table) {
    Operator op{table.String(fbs::OpDesc::kType)};
    for (const FlatTable& slot : table.Tables(fbs::OpDesc::kInputs))
      op.inputs.push_back(
          MakeSlot(slot.String(fbs::OpVar::kParameter), slot.Strings(fbs::OpVar::kArguments)));
    for (const FlatTable& slot : table.Tables(fbs::OpDesc::kOutputs))
      op.outputs.push_back(
          MakeSlot(slot.String(fbs::OpVar::kParameter), slot.Strings(fbs::OpVar::kArguments)));
    for (const FlatTable& a : table.Tables(fbs::OpDesc::kAttrs)) {
      AttributeFields{a.String(fbs::OpAttr::kName),
                      a.Scalar<AttrType>(fbs::OpAttr::kType),
                      a.Scalar<int32_t>(fbs::OpAttr::kInt),
                      a.Scalar<float>(fbs::OpAttr::kFloat),
                      a.String(fbs::OpAttr::kString),
                      a.Vector<int32_t>(fbs::OpAttr::kInts),
                      a.Vector<float>(fbs::OpAttr::kFloats),
                      a.Scalar<uint8_t>(fbs::OpAttr::kBool),
                      a.Vector<uint8_t>(fbs::OpAttr::kBools),
                      a.Scalar<int32_t>(fbs::OpAttr::kBlock),
                      a.Scalar<int64_t>(fbs::OpAttr::kLong),
                      a.Vector<int64_t>(fbs::OpAttr::kLongs),
                      a.Scalar<double>(fbs::OpAttr::kFloat64),
                      a.Vector<double>(fbs::OpAttr::kFloat64s)}
          .AddTo(op);
    }
    program_.Add(std::move(op));
  }

  void ReadFlatProgram(const Source& topology) {
    FlatBuffer buffer(topology, 0, topology.size());
    const FlatTable root(buffer);
    if (const std::optional<FlatTable> version = root.Table(fbs::ProgramDesc::kVersion))
      release_ = version->Scalar<int64_t>(fbs::Version::kVersion);
    for (const FlatTable& block : root.Tables(fbs::ProgramDesc::kBlocks)) {
      program_.StartBlock(block.Scalar<int32_t>(fbs::BlockDesc::kParentIndex));
      program_.Announce(block.Elements(fbs::BlockDesc::kVars).count,
                        block.Elements(fbs::BlockDesc::kOps).count);
      for (const FlatTable& variable : block.Tables(fbs::BlockDesc::kVars))
        ReadFlatVariable(variable);
      for (const FlatTable& op : block.Tables(fbs::BlockDesc::kOps)) ReadFlatOperator(op);
    }
  }

  void ReadFlatWeight(const FlatTable& table) {
    const std::optional<FlatTable> tensor = table.Table(fbs::ParamDesc::kVariable);
    Check(tensor.has_value(), "a weight is malformed");
    AddWeight(table.String(fbs::ParamDesc::kName),
              {.dtype = DTypeFromCode(tensor->Scalar<int32_t>(fbs::ParamTensor::kDataType)),
               .shape = tensor->Vector<int64_t>(fbs::ParamTensor::kDims)},
              tensor->Elements(fbs::ParamTensor::kData));
  }

  void ReadJoinedFlatWeights(const Cursor& in) {
    FlatBuffer buffer(*source_, in.offset(), source_->size());
    for (const FlatTable& weight : FlatTable(buffer).Tables(fbs::CombinedParamsDesc::kParams))
      ReadFlatWeight(weight);
  }

  void ReadFlatWeights(Cursor in) {
    in.Skip(sizeof(uint16_t));
    in.Skip(in.Take<uint16_t>());
    const int header_bytes = in.Take<uint16_t>();
    int count = Cursor(in).Take<uint16_t>();
    for (in.Skip(header_bytes); count > 0; --count) {
      const auto total = in.Take<uint32_t>();
      FlatBuffer buffer(*source_, in.offset() + Cursor(in).Take<uint32_t>(), total);
      in.Skip(total);
      ReadFlatWeight(FlatTable(buffer));
    }
  }

  std::shared_ptr<const Source> source_;
  NamedProgram program_;
  std::deque<std::string> names_;
  std::map<std::string, Weight> weights_;
  int64_t weight_bytes_ = 0;
  int64_t release_ = 0;
};

}  // namespace

Program ReadLiteProgram(const std::shared_ptr<const Source>& source) {
  return Reader(source).Read();
}

}  // namespace skiff::formats
