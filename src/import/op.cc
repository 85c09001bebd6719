#include "import/op.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "base/dtype.h"
#include "import/unread.h"

namespace skiff::import {
namespace {

const std::vector<int> kNoVariables;

// Removes the text up to the next separator, and returns it.
std::string_view TakeWord(std::string_view& text, char separator) {
  const std::string_view word = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

// Converts an attribute to a list of T, since Paddle's releases store one attribute in different
// types.
template <typename T>
std::vector<T> NumbersOf(const formats::Attribute& attribute) {
  return std::visit(
      [&]<typename Stored>(const Stored& stored) -> std::vector<T> {
        if constexpr (std::is_same_v<Stored, std::string>) {
          Fail("the attribute '{}' is text, not a number", attribute.name);
        } else if constexpr (std::is_arithmetic_v<Stored>) {
          return {ConvertElement<T>(stored)};
        } else {
          std::vector<T> numbers(stored.size());
          std::ranges::transform(stored, numbers.begin(),
                                 ConvertElement<T, typename Stored::value_type>);
          return numbers;
        }
      },
      attribute.value);
}

template <typename T, typename Fallback>
T Only(const std::vector<T>& values, const std::optional<Fallback>& fallback, Op::Name name) {
  if (values.empty() && fallback) return *fallback;
  Check(!values.empty(), "'{}' is missing", name);
  Check(values.size() == 1, "'{}' has {} values, but must have one", name, values.size());
  return values[0];
}

template <typename From>
Tensor TensorOf(const std::vector<From>& elements, DType dtype) {
  Tensor tensor(dtype, {std::ssize(elements)});
  VisitType(dtype, [&]<typename T>(T) {
    std::ranges::transform(elements, tensor.data<T>(), ConvertElement<T, From>);
  });
  return tensor;
}

}  // namespace

double ParseNumber(std::string_view text) {
  double value = 0;
  const char* begin = std::to_address(text.begin());
  const char* end = std::to_address(text.end());
  Check(std::from_chars(begin, end, value).ptr == end, "'{}' is not a number", text);
  return value;
}

void Op::Emit() {
  const Expr result = rule_.emit(*this);
  std::string_view names = ResultNames();
  if (result.defined()) Set(TakeWord(names, ' '), result);
  CheckUnread();
}

void Op::CheckUnread() const {
  const auto check = [&](Name name, const formats::Attribute* attribute) {
    if (MustBeRead(scope_.program(), type(), name, attribute))
      scope_.NoteUnread(Format("'{}' of {}", name, type()));
  };
  for (const formats::Attribute& attribute : source_.attributes) {
    if (!read_.contains(&attribute)) check(attribute.name, &attribute);
  }
  // Paddle 3's control flow takes any number of operands, and hands them all to its blocks.
  if (is_pir() && !source_.blocks.empty()) return;
  std::string_view order = rule_.slots.substr(0, rule_.slots.find('>'));
  for (size_t i = 0; i < source_.inputs.size(); ++i) {
    const formats::Slot& slot = source_.inputs[i];
    const Name name = is_pir() ? TakeWord(order, ' ') : slot.name;
    if (!slot.variables.empty() && !read_.contains(&slot.variables))
      check(name.empty() ? Format("operand {}", i) : std::string(name), nullptr);
  }
}

std::string_view Op::ResultNames() const {
  const size_t arrow = rule_.slots.find("> ");
  return arrow == std::string_view::npos ? "Out" : rule_.slots.substr(arrow + 2);
}

const std::vector<int>* Op::FindSlot(const std::vector<formats::Slot>& slots,
                                     std::string_view order, Name name) const {
  for (const formats::Slot& slot : slots) {
    const std::string_view slot_name = is_pir() ? TakeWord(order, ' ') : slot.name;
    if (slot_name == ">") break;
    if (slot_name == name && !slot.variables.empty()) return &slot.variables;
  }
  return nullptr;
}

Op::Argument Op::Peek(Name names) const {
  while (!names.empty()) {
    const Name name = TakeWord(names, '|');
    if (const auto* variables = FindSlot(source_.inputs, rule_.slots, name)) return {variables};
    const auto attribute = std::ranges::find(source_.attributes, name, &formats::Attribute::name);
    if (attribute != source_.attributes.end()) return {nullptr, &*attribute};
  }
  return {};
}

Op::Argument Op::Find(Name names) const {
  for (Name rest = names; !rest.empty();) {
    const Name name = TakeWord(rest, '|');
    read_.insert(FindSlot(source_.inputs, rule_.slots, name));
    const auto attribute = std::ranges::find(source_.attributes, name, &formats::Attribute::name);
    if (attribute != source_.attributes.end()) read_.insert(&*attribute);
  }
  return Peek(names);
}

bool Op::Has(Name name) const {
  const Argument found = Peek(name);
  return found.variables != nullptr || found.attribute != nullptr;
}

const std::vector<int>& Op::InputVariables(Name name) const {
  const Argument found = Find(name);
  return found.variables != nullptr ? *found.variables : kNoVariables;
}

Expr Op::Read(int id) const {
  const formats::Variable& variable = scope_.program().variables[id];
  const Expr x = scope_.Read(id).tensor;
  Check(x.defined(), "'{}' is an array, not a tensor", variable.name);
  if (!variable.weight || (x.dtype() != DType::kInt8 && x.dtype() != DType::kInt16) || x.rank() < 2)
    return x;

  // Weight-only quantisation and Paddle-Lite leave a weight's scales on each operator that reads
  // it.
  const formats::Attribute* scales =
      Find(variable.name + "_quant_scale|Filter0_scale|W0_scale|Y0_scale|weight_scale").attribute;
  if (scales == nullptr) return x;
  const bool is_filter = type().ends_with("conv2d");
  return x.Cast(DType::kFloat32) *
         Constant(NumbersOf<double>(*scales)).AlignedAt(is_filter ? 0 : 1, x.rank());
}

bool Op::IsArray(Name name) const {
  const std::vector<int>& variables = InputVariables(name);
  return variables.size() == 1 && scope_.Read(variables[0]).array.has_value();
}

Expr Op::Offsets(Name name) const {
  Input(name);
  const Expr offsets = scope_.OffsetsOf(InputVariables(name)[0]);
  Check(offsets.defined(), "the operand '{}' has no sequence offsets (LoD)", name);
  return offsets;
}

int64_t Op::DeclaredExtent(Name name, int64_t axis) const {
  const Expr x = Input(name);
  const std::optional<Ints>& declared = scope_.program().variables[InputVariables(name)[0]].shape;
  if (x.extent(axis).is_constant()) return x.extent(axis).value();
  return declared && std::ssize(*declared) == x.rank() ? (*declared)[x.Axis(axis)] : -1;
}

Expr Op::WithStaticExtents(const Expr& x, int first_axis) const {
  if (first_axis >= x.rank() || ir::IsConstant(x.Extents(first_axis, x.rank()))) return x;
  Ints declared(x.rank(), -1);
  for (const formats::Slot& slot : source_.inputs) {
    for (int variable : slot.variables) {
      const std::optional<Ints>& shape = scope_.program().variables[variable].shape;
      if (shape && shape->size() == declared.size() && scope_.IsSet(variable) &&
          scope_.Read(variable).tensor.value() == x.value())
        declared = *shape;
    }
  }
  // Paddle-Lite reuses its variables, so their declared shapes mean nothing.
  const bool trusts = scope_.program().dialect != formats::Dialect::kLite;
  Shape shape = x.shape();
  for (int axis = first_axis; axis < x.rank(); ++axis) {
    const std::string subject = Format("the extent of axis {}", axis);
    Dim& extent = shape[axis];
    if (!extent.is_constant() && trusts && declared[axis] >= 0) {
      builder().RequireEqual(extent, declared[axis], subject);
      extent = declared[axis];
    }
    extent = scope_.AssumeExtent(extent, subject);
  }
  return x.Reshape(shape);
}

Expr Op::WithStaticShape(const Expr& x) const {
  if (ir::IsConstant(x.shape())) return x;
  // Where a list of numbers is given as several tensors, each holds one.
  const auto is_x = [&](int variable) {
    return scope_.IsSet(variable) && scope_.Read(variable).tensor.value() == x.value();
  };
  for (const formats::Slot& slot : source_.inputs) {
    if (slot.variables.size() > 1 && std::ranges::any_of(slot.variables, is_x))
      return x.Reshape(Shape(x.rank(), 1));
  }
  return WithStaticExtents(x, 0);
}

Expr Op::StaticInput(Name name, int first_axis) const {
  return WithStaticExtents(Input(name), first_axis);
}

Expr Op::Input(Name name) const {
  const Expr input = Optional(name);
  Check(input.defined(), "the operand '{}' is missing", name);
  return input;
}

Expr Op::Optional(Name name) const {
  const std::vector<int>& variables = InputVariables(name);
  Check(variables.size() <= 1, "the operand '{}' is a list", name);
  return variables.empty() ? Expr() : Read(variables[0]);
}

std::vector<Expr> Op::Inputs(Name name) const {
  std::vector<Expr> inputs;
  for (int variable : InputVariables(name)) inputs.push_back(Read(variable));
  return inputs;
}

int64_t Op::Int(Name name, std::optional<int64_t> fallback) const {
  return Only(IntList(name), fallback, name);
}

double Op::Float(Name name, std::optional<double> fallback) const {
  return Only(FloatList(name), fallback, name);
}

Ints Op::IntList(Name name, const Ints& fallback) const {
  const Argument found = Find(name);
  if (found.attribute != nullptr) return NumbersOf<int64_t>(*found.attribute);
  if (found.variables == nullptr) return fallback;
  Ints values;
  for (const Expr& input : Inputs(name)) {
    if (input.value()->is_constant) {
      std::ranges::copy(ir::ToInts(scope_.ReadExtents(input)), std::back_inserter(values));
    } else {
      std::ranges::transform(scope_.AssumeElements(input), std::back_inserter(values),
                             ConvertElement<int64_t, double>);
    }
  }
  return values;
}

Axes Op::AxisList(Name name) const {
  // An axis may be listed more than once, so the limit is above the largest rank.
  constexpr size_t kMaxAxes = size_t{4} * ir::kMaxRank;
  const Ints listed = IntList(name);
  Check(listed.size() <= kMaxAxes, "'{}' lists {} axes", name, listed.size());
  Axes axes;
  for (int64_t axis : listed) {
    Check(axis >= -ir::kMaxRank && axis <= ir::kMaxRank, "axis {} is out of range", axis);
    axes.push_back(static_cast<int>(axis));
  }
  return axes;
}

bool Op::IsKnown(Name name) const {
  return std::ranges::all_of(Inputs(name), [](const Expr& x) { return x.value()->is_constant; });
}

std::vector<double> Op::FloatList(Name name) const {
  if (const auto* attribute = Find(name).attribute) return NumbersOf<double>(*attribute);
  std::vector<double> values;
  for (const Expr& input : Inputs(name)) {
    if (!input.value()->is_constant) {
      std::ranges::copy(scope_.AssumeElements(input), std::back_inserter(values));
      continue;
    }
    const Tensor tensor = scope_.Evaluate(input.Cast(DType::kFloat64));
    values.insert(values.end(), tensor.data<double>(), tensor.data<double>() + tensor.size());
  }
  return values;
}

std::string Op::String(Name name, std::string_view fallback) const {
  const formats::Attribute* attribute = Find(name).attribute;
  if (attribute == nullptr) return std::string(fallback);
  const auto* text = std::get_if<std::string>(&attribute->value);
  Check(text != nullptr, "the attribute '{}' is not text", attribute->name);
  return *text;
}

int Op::Choice(Name name, std::initializer_list<std::string_view> choices, int fallback) const {
  if (!Has(name)) return fallback;
  const std::string value = String(name);
  const auto* choice = std::ranges::find(choices, value);
  Check(choice != choices.end(), "'{}' is not a supported value of {}", value, name);
  return static_cast<int>(choice - choices.begin());
}

DType Op::Type(Name name, DType fallback) const {
  const int64_t code = Int(name, -1);
  if (code == -1) return fallback;
  const std::optional<DType> dtype = formats::DTypeFromCode(code);
  Check(dtype.has_value(), "its element type is not supported");
  return ComputeType(*dtype);
}

DType Op::DeclaredType(Name result, DType fallback) const {
  const std::vector<int>& variables = OutputVariables(result);
  if (variables.empty() || scope_.program().dialect == formats::Dialect::kLite) return fallback;
  return ComputeType(scope_.program().variables[variables[0]].dtype.value_or(fallback));
}

bool Op::ChannelsLast() const {
  // Some releases write both attributes, and leave at its default the one that they do not read.
  constexpr int kLayoutsWithChannelsLast = 4;
  return std::ranges::count_if(std::array{"data_layout", "data_format"}, [&](Name name) {
           return Choice(name,
                         {"NHWC", "NDHWC", "NLC", "NWC", "NCHW", "NCDHW", "NCL", "NCW", "NC",
                          "AnyLayout", "ANYLAYOUT", "Undefined(AnyLayout)", ""},
                         kLayoutsWithChannelsLast) < kLayoutsWithChannelsLast;
         }) > 0;
}

std::vector<Dim> Op::Dims(Name name) const {
  if (const auto* attribute = Find(name).attribute)
    return ir::ToShape(NumbersOf<int64_t>(*attribute));
  std::vector<Dim> dims;
  for (const Expr& input : Inputs(name))
    std::ranges::move(scope_.ReadExtents(WithStaticShape(input)), std::back_inserter(dims));
  return dims;
}

Dim Op::OneDim(Name name, std::optional<int64_t> fallback) const {
  return Only(Dims(name), fallback, name);
}

Expr Op::Scalar(Name name, DType dtype, std::optional<double> fallback) const {
  if (const Expr input = Optional(name); input.defined()) return input.Reshape({}).Cast(dtype);
  if (IsFloat(dtype) || dtype == DType::kBool || !Has(name))
    return Fill({}, Float(name, fallback), dtype);
  return Constant(Ints{Int(name)}, dtype).Reshape({});
}

Expr Op::Fill(const Shape& shape, double value, DType dtype) const {
  return Wrap(builder().Fill(shape, value, dtype));
}

Expr Op::Constant(const std::vector<double>& elements, DType dtype) const {
  return Wrap(builder().Constant(TensorOf(elements, dtype)));
}

Expr Op::Constant(const Ints& elements, DType dtype) const {
  return Wrap(builder().Constant(TensorOf(elements, dtype)));
}

Expr Op::Extents(std::vector<Dim> elements, DType dtype) const {
  return Wrap(builder().Extents(std::move(elements), dtype));
}

Expr Op::ListedValues(DType dtype) const {
  for (Name name : {"values", "fp32_values", "fp64_values", "fp16_values", "int64_values",
                    "int32_values", "bool_values"}) {
    const Expr values = IsFloat(dtype) || dtype == DType::kBool ? Constant(FloatList(name), dtype)
                                                                : Constant(IntList(name), dtype);
    if (values.size() != 0) return values.Reshape(Dims("shape"));
  }
  return Constant(Ints{}, dtype).Reshape(Dims("shape"));
}

bool Op::Wants(Name name) const {
  return std::ranges::any_of(OutputVariables(name),
                             [&](int variable) { return scope_.usage().reads(variable) > 0; });
}

Expr Op::InheritedOffsets(const Expr& result) const {
  if (is_pir() || result.rank() == 0) return {};
  const Dim& rows = result.extent(0);
  for (const formats::Slot& slot : source_.inputs) {
    for (int variable : slot.variables) {
      const Expr offsets = scope_.OffsetsOf(variable);
      if (!offsets.defined() || Read(variable).rank() == 0) continue;
      const Dim own = Read(variable).extent(0);
      if (own == rows || (!rows.is_constant() && ir::Broadcast(rows, own) == rows)) return offsets;
    }
  }
  return {};
}

const std::vector<int>& Op::OutputVariables(Name names) const {
  while (!names.empty()) {
    if (const auto* variables = FindSlot(source_.outputs, ResultNames(), TakeWord(names, '|')))
      return *variables;
  }
  return kNoVariables;
}

void Op::Write(int variable, Expr value, Expr offsets) const {
  // Before Paddle 2.5 there were no scalars, and the operators that follow expect [1].
  const formats::Program& program = scope_.program();
  if (value.rank() == 0 && program.dialect == formats::Dialect::kFluid &&
      program.variables[variable].shape == Ints{1}) {
    value = value.Reshape({1});
  }
  scope_.Write(variable, {value, offsets.defined() ? offsets : InheritedOffsets(value)});
}

void Op::Set(Name name, const Expr& value, const Expr& offsets) const {
  for (int variable : OutputVariables(name)) Write(variable, value, offsets);
}

void Op::Set(Name name, const std::vector<Expr>& values) const {
  const std::vector<int>& variables = OutputVariables(name);
  if (variables.empty()) return;
  Check(variables.size() == values.size(), "it gives {} results, but the program takes {}",
        values.size(), variables.size());
  for (size_t i = 0; i < values.size(); ++i) Write(variables[i], values[i], {});
}

}  // namespace skiff::import
