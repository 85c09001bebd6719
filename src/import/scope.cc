#include "import/scope.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"
#include "base/limits.h"
#include "formats/weights.h"
#include "import/op.h"
#include "import/ops/complex_numbers.h"
#include "ir/tracked_extents.h"
#include "reference/kernels.h"

namespace skiff::import {
namespace {

// These limit how often operators are emitted. A loop's body is emitted about three times, so they
// suffice for loops that are nested six deep.
constexpr int64_t kEmissionsOfEach = 32;
constexpr int64_t kSpareEmissions = 50'000;
// Assumed values are lists of axes, sizes or scales.
constexpr int64_t kMaxAssumedElements = 256;

// Tells whether the value only holds the elements of its operands, one after another.
bool OnlyJoins(const ir::Value& value) {
  const auto is_sized = [](const ir::Value* operand) { return ir::IsConstant(operand->shape); };
  if (value.producer == nullptr || !std::ranges::all_of(value.producer->inputs, is_sized))
    return false;
  if (const auto* concat = value.From<ir::Concat>()) return concat->axis == 0;
  // A cast of extents to float counts too, since a float holds any real extent exactly.
  if (value.From<ir::Cast>() != nullptr) {
    return IsIndex(value.Operand(0)->dtype) &&
           (IsIndex(value.dtype) ||
            (IsFloat(value.dtype) && value.Operand(0)->From<ir::Extents>() != nullptr));
  }
  return value.From<ir::Reshape>() != nullptr;
}

}  // namespace

std::vector<Expr> JoinedParts(const Expr& x) {
  Check(x.size().value() <= ir::kMaxTrackedExtents, "a shape has {} entries; the limit is {}",
        x.size().value(), ir::kMaxTrackedExtents);
  std::vector<Expr> parts;
  for (std::vector<ir::Value*> pending = {x.value()}; !pending.empty();) {
    const Expr part = x.Sibling(pending.back());
    pending.pop_back();
    if (part.size() == 0) continue;
    if (OnlyJoins(*part.value())) {
      std::ranges::reverse_copy(part.value()->producer->inputs, std::back_inserter(pending));
    } else {
      parts.push_back(part);
    }
  }
  return parts;
}

bool IsKnownFromShapes(const Expr& x) {
  return std::ranges::all_of(JoinedParts(x), [](const Expr& part) {
    return part.value()->is_constant || part.value()->From<ir::Extents>() != nullptr;
  });
}

Translation::Translation(const formats::Program& source, std::optional<Answers> answers)
    : program(source),
      usage(source, 0),
      assumptions(std::move(answers)),
      emissions_left(kSpareEmissions),
      folding(source) {
  for (const formats::Block& block : source.blocks)
    emissions_left += kEmissionsOfEach * std::ssize(block.operators);
}

bool Scope::IsSet(int id) const {
  if (contents_.contains(id)) return true;
  if (outer_ != nullptr) return outer_->IsSet(id);
  return program().variables[id].weight || program().variables[id].is_array;
}

bool Scope::HoldsComplex(int id) const {
  const auto found = contents_.find(id);
  if (found != contents_.end()) return found->second.imaginary.defined();
  if (outer_ != nullptr) return outer_->HoldsComplex(id);
  return formats::IsComplexWeight(program().variables[id]);
}

const Content& Scope::Read(int variable) {
  if (const auto found = contents_.find(variable); found != contents_.end()) return found->second;
  return contents_[variable] = Fetch(variable);
}

Content Scope::Fetch(int id) {
  if (outer_ != nullptr) {
    Content content = outer_->Read(id);
    std::vector<Expr*> parts = {&content.tensor, &content.offsets, &content.imaginary};
    if (content.array) {
      parts = {&content.array->rows, &content.array->ends};
      for (Expr& item : content.array->items) parts.push_back(&item);
    }
    for (Expr* part : parts) *part = subgraph_->Capture(*part);
    return content;
  }
  const formats::Variable& variable = program().variables[id];
  if (variable.is_array) return {.array = TensorArray{}};
  Check(variable.weight.has_value(), "the variable '{}' is read before it is set", variable.name);
  const formats::Weight& weight = *variable.weight;
  const Expr stored(builder_,
                    builder_.Add(ir::Constant{weight.dtype, weight.shape, weight.load, id}, {}));
  if (formats::IsComplexWeight(variable))
    return {.tensor = stored.At(-1, 0), .imaginary = stored.At(-1, 1)};
  return {stored.Cast(ComputeType(weight.dtype))};
}

Expr Scope::OffsetsOf(int variable) const {
  const auto found = contents_.find(variable);
  return found == contents_.end() ? Expr() : found->second.offsets;
}

void Scope::Emit(const formats::Operator& source) try {
  Check(--translation_.emissions_left >= 0, "the program's loops are nested too deeply");
  CheckDeadline();
  const std::string_view marked = MarkedAsCustom(source.type);
  builder_.set_origin(marked.empty() ? source.type : std::string(marked));
  if (outer_ == nullptr) translation_.outermost_symbols = builder_.graph().symbols->count();
  if (auto custom = translation_.custom.Find(program().dialect, source.type))
    return EmitCustom(*this, source, std::move(custom), translation_.custom.gpu);
  const Rule& rule = *FindRule(program().dialect, source.type);
  if (!EmitWithComplexNumbers(*this, source, rule)) Op(*this, source, rule).Emit();
} catch (const Error& error) {
  const auto result = std::ranges::find_if(
      source.outputs, [](const formats::Slot& slot) { return !slot.variables.empty(); });
  if (result == source.outputs.end()) Fail("{}: {}", source.type, error.what());
  Fail("{} (giving '{}'): {}", source.type, program().variables[result->variables[0]].name,
       error.what());
}

void Scope::Emit(const formats::Block& block) {
  for (const formats::Operator& op : block.operators) Emit(op);
}

std::vector<Dim> Scope::ReadExtents(const Expr& x, bool non_negative) {
  if (auto tracked = ir::TrackedExtents(x.value())) return *tracked;
  std::vector<Dim> extents;
  for (const Expr& part : JoinedParts(x)) {
    std::vector<Dim>& known = read_extents_[part.value()];
    if (known.empty()) {
      known = part.value()->is_constant
                  ? ir::ToShape(reference::ToInts(Evaluate(part.Cast(DType::kInt64))))
                  : builder_.ReadExtents(part.value(), non_negative);
    }
    extents.insert(extents.end(), known.begin(), known.end());
  }
  return extents;
}

Expr Scope::InOutermost(Expr x) const {
  const auto keeps_elements = [](const ir::Value* value) {
    return value->From<ir::Reshape>() != nullptr ||
           (value->From<ir::Cast>() != nullptr && IsIndex(value->Operand(0)->dtype) &&
            value->dtype == DType::kInt64);
  };
  while (keeps_elements(x.value())) x = x.Sibling(x.value()->Operand(0));
  if (outer_ == nullptr) return x;
  const Expr source = subgraph_->SourceOf(x);
  return source.defined() ? outer_->InOutermost(source) : Expr();
}

bool Scope::CanAssume(const Expr& x) const {
  return translation_.assumptions.HasRoom() && InOutermost(x).defined();
}

bool Scope::CanAssume(const Dim& extent) const {
  return translation_.assumptions.HasRoom() &&
         (outer_ == nullptr || extent.NewestSymbol() < translation_.outermost_symbols);
}

int64_t Scope::AssumeExtent(const Dim& extent, std::string_view subject) {
  if (extent.is_constant()) return extent.value();
  Check(CanAssume(extent), "{} must not be computed inside a loop", subject);
  const int64_t value = translation_.assumptions.ValueOf(extent, Outermost().builder_);
  builder_.RequireEqual(extent, value, subject);
  return value;
}

bool Scope::AssumeIsOne(const Dim& extent, bool guess, std::string_view subject) {
  const Dim settled = builder_.graph().requirements.Settled(extent);
  if (settled.is_constant()) return settled == 1;
  const Dim is_one = ir::IfNegative(extent - 1, 0, ir::IfNegative(1 - extent, 0, 1));
  if (is_one.is_constant()) return is_one == 1;
  Assumptions& assumptions = translation_.assumptions;
  bool answer = guess;
  if (CanAssume(extent)) {
    answer = assumptions.ValueOf(is_one, Outermost().builder_, guess) != 0;
  } else if (!is_in_loop_ && assumptions.HasRoom()) {
    // After this error, the branch's condition is assumed, which brings the extent within reach.
    Check(assumptions.NoteUnprobedGuess(), "{} is computed inside a branch", subject);
  }
  if (answer) {
    builder_.RequireEqual(extent, 1, subject);
  } else {
    builder_.RequireEqual(is_one, 0, Format("the truth of '{} is 1'", subject));
  }
  return answer;
}

Answer Scope::AssumeElements(const Expr& x) {
  constexpr std::string_view kSubject = "a value that shapes the graph";
  Answer answer;
  if (const auto* extents = x.value()->From<ir::Extents>()) {
    for (const Dim& element : extents->elements)
      answer.push_back(static_cast<double>(AssumeExtent(element, kSubject)));
    return answer;
  }
  Check(CanAssume(x), "{} must not be computed inside a loop", kSubject);
  const int64_t count = AssumeExtent(x.size(), kSubject);
  Check(count <= kMaxAssumedElements, "{} has {} elements; the limit is {}", kSubject, count,
        kMaxAssumedElements);
  answer = translation_.assumptions.ElementsOf(InOutermost(x));
  Tensor expected(DType::kFloat64, {std::ssize(answer)});
  std::ranges::copy(answer, expected.data<double>());
  const Expr equal =
      Equal(x.Reshape({count}).Cast(DType::kFloat64), x.Sibling(builder_.Constant(expected)));
  builder_.RequireEqual(ReadExtents(equal.Cast(DType::kInt64).Sum(0), true)[0], count,
                        "the number of assumed values that hold");
  return answer;
}

}  // namespace skiff::import
