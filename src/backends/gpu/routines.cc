// Emits a routine with a new value for each instruction, and then assigns registers to the values.
#include "backends/gpu/routines.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/dtype.h"
#include "reference/evaluate.h"

namespace skiff::gpu {
namespace {

using runtime::Operation;
using runtime::View;
using Kind = Instruction::Kind;

// Returns `view` with `count` of its axes, from `at` on, replaced by axes that it does not move
// along.
View WithIdleAxes(View view, int at, int count, std::span<const ir::Dim> extents) {
  view.shape.erase(view.shape.begin() + at, view.shape.begin() + at + count);
  view.strides.erase(view.strides.begin() + at, view.strides.begin() + at + count);
  view.shape.insert(view.shape.begin() + at, extents.begin(), extents.end());
  view.strides.insert(view.strides.begin() + at, extents.size(), 0);
  return view;
}

std::vector<View> InputsOfGather(int axis, const View& x, const View& indices) {
  const std::span shape(x.shape);
  const View trailed = WithIdleAxes(indices, indices.rank(), 0, shape.subspan(axis + 1));
  return {WithIdleAxes(x, axis, 1, indices.shape), WithIdleAxes(trailed, 0, 0, shape.first(axis))};
}

class Translator {
 public:
  Translator(const runtime::Layout& layout, Operation& merged) : layout_(layout), merged_(merged) {}

  void Add(int index, bool is_stored) {
    const Operation& operation = layout_.operations[index];
    const View& out = operation.outputs[0];
    origin_ = index;
    inputs_ = ElementwiseInputs(operation).value_or(std::vector<View>());
    int value = operation.is_copy ? Read(0) : Compute(operation);
    for (const ir::EpilogueOp& op : operation.is_copy ? ir::Epilogue() : operation.node->epilogue) {
      std::vector<int> sources = {value};
      if (op.operand >= 0)
        sources.insert(op.operand_first ? sources.begin() : sources.end(), Read(op.operand));
      value = Apply(op.function, sources, out.dtype);
    }
    results_.emplace_back(out, value);
    if (!is_stored) return;
    merged_.outputs.push_back(out);
    Emit({.kind = Kind::kStore,
          .dtype = out.dtype,
          .sources = {value, kAbsent, kAbsent},
          .operand = static_cast<int>(merged_.outputs.size()) - 1});
  }

  // Drops what no store needs, such as the numbers that became immediates. A register is free again
  // once its value has been read for the last time.
  Routine Finish() const {
    std::vector<int> last_reader(code_.size(), kAbsent);
    const auto is_live = [&](int i) {
      return code_[i].kind == Kind::kStore || last_reader[i] >= 0;
    };
    for (int i = static_cast<int>(code_.size()) - 1; i >= 0; --i) {
      for (const int source : code_[i].sources) {
        if (source >= 0 && is_live(i)) last_reader[source] = std::max(last_reader[source], i);
      }
    }
    Routine routine;
    std::vector<int> holders;  // This gives the value in each register.
    for (int i = 0; i < std::ssize(code_); ++i) {
      if (!is_live(i)) continue;
      Instruction& instruction = routine.instructions.emplace_back(code_[i]);
      for (int& source : instruction.sources) {
        if (source >= 0)
          source = static_cast<int>(std::ranges::find(holders, source) - holders.begin());
      }
      if (instruction.kind == Kind::kStore) continue;
      const auto free =
          std::ranges::find_if(holders, [&](int held) { return last_reader[held] <= i; });
      instruction.target = static_cast<int>(free - holders.begin());
      (free == holders.end() ? holders.emplace_back() : *free) = i;
    }
    routine.registers = static_cast<int>(holders.size());
    return routine;
  }

 private:
  static constexpr int kAbsent = Instruction::kAbsent;

  int Emit(Instruction instruction) {
    instruction.origin = origin_;
    code_.push_back(std::move(instruction));
    return static_cast<int>(code_.size()) - 1;
  }

  int AddInput(const View& view) {
    merged_.inputs.push_back(view);
    return static_cast<int>(merged_.inputs.size()) - 1;
  }

  int Read(size_t input) {
    const View& view = inputs_[input];
    for (const auto& [result, value] : results_) {
      if (HaveSameElements(result, view)) return value;
    }
    const runtime::Storage& storage = layout_.storages[view.storage];
    if (storage.kind != runtime::Storage::Kind::kConstant || ir::Volume(storage.shape) != 1)
      return Emit({.kind = Kind::kLoad, .dtype = view.dtype, .operand = AddInput(view)});
    const Tensor scalar = reference::Evaluate(storage.constant);
    const int64_t number = VisitType(view.dtype, [&]<typename T>(T) -> int64_t {
      if constexpr (std::is_same_v<T, float>) return std::bit_cast<uint32_t>(*scalar.data<T>());
      return static_cast<int64_t>(*scalar.data<T>());
    });
    return Emit({.kind = Kind::kNumber, .dtype = view.dtype, .number = number});
  }

  int Apply(const ir::Function& function, std::span<const int> sources, DType dtype) {
    Instruction instruction = {.kind = Kind::kApply,
                               .dtype = dtype,
                               .on_floats = code_[sources.back()].dtype == DType::kFloat32,
                               .function = function};
    std::ranges::copy(sources, instruction.sources.begin());
    const auto number =
        std::ranges::find(sources, Kind::kNumber, [&](int i) { return code_[i].kind; });
    if (number != sources.end()) {
      instruction.sources[number - sources.begin()] = Instruction::kImmediate;
      instruction.number = code_[*number].number;
    }
    return Emit(instruction);
  }

  int Convert(int value, DType dtype) {
    if (code_[value].dtype == dtype) return value;
    return Emit({.kind = Kind::kConvert,
                 .dtype = dtype,
                 .on_floats = code_[value].dtype == DType::kFloat32,
                 .sources = {value, kAbsent, kAbsent}});
  }

  int Compute(const Operation& operation) {
    const ir::Node& node = *operation.node;
    const DType dtype = node.output()->dtype;
    if (node.As<ir::Cast>() != nullptr) return Convert(Read(0), dtype);
    if (node.As<ir::Iota>() != nullptr) return Convert(Emit({Kind::kIndex, DType::kInt64}), dtype);
    if (const auto* op = node.As<ir::Extents>())
      return Convert(
          Emit({.kind = Kind::kNumber, .dtype = DType::kInt64, .number = op->elements[0]}), dtype);
    if (const auto* op = node.As<ir::Gather>()) {
      const int index = Read(1);
      const int operand = AddInput(inputs_[0]);
      View axis = operation.inputs[0];
      axis.shape = {ir::Dim(axis.shape[op->axis])};
      axis.strides = {ir::Dim(axis.strides[op->axis])};
      AddInput(axis);
      return Emit({.kind = Kind::kGather,
                   .dtype = dtype,
                   .sources = {index, kAbsent, kAbsent},
                   .operand = operand});
    }
    std::vector<int> sources(node.arity);
    for (int i = 0; i < node.arity; ++i) sources[i] = Read(i);
    return Apply(node.As<ir::Elementwise>()->function, sources, dtype);
  }

  const runtime::Layout& layout_;
  Operation& merged_;
  std::vector<Instruction> code_;  // Here a source is the index of the instruction that gives it.
  std::vector<std::pair<View, int>> results_;
  // These two are of the operation that is being added.
  std::vector<View> inputs_;
  int origin_ = 0;
};

}  // namespace

std::optional<std::vector<View>> ElementwiseInputs(const Operation& operation) {
  const ir::Node& node = *operation.node;
  if (operation.is_copy) return operation.inputs;
  if (node.As<ir::Elementwise>() != nullptr) {
    std::vector<View> views;
    views.reserve(operation.inputs.size());
    for (const View& input : operation.inputs)
      views.push_back(runtime::Expanded(input, operation.outputs[0].shape));
    return views;
  }
  if (!node.epilogue.empty()) return {};
  if (const auto* op = node.As<ir::Gather>())
    return InputsOfGather(op->axis, operation.inputs[0], operation.inputs[1]);
  const auto* extents = node.As<ir::Extents>();
  if (node.As<ir::Cast>() != nullptr || node.As<ir::Iota>() != nullptr ||
      (extents != nullptr && extents->elements.size() == 1)) {
    return operation.inputs;
  }
  return {};
}

bool HaveSameElements(const View& a, const View& b) {
  using runtime::Access;
  return a == b ||
         (a.storage == b.storage && a.offset == b.offset && Satisfies(a, Access::kDense) &&
          Satisfies(b, Access::kDense) && ir::Volume(a.shape) == ir::Volume(b.shape));
}

bool CanForwardTo(const Operation& operation, size_t input) {
  return operation.is_copy || operation.node->As<ir::Gather>() == nullptr || input == 1;
}

Routine Translate(const runtime::Layout& layout, std::span<const int> members,
                  const std::vector<bool>& is_stored, Operation& merged) {
  Translator translator(layout, merged);
  for (const int member : members) translator.Add(member, is_stored[member]);
  return translator.Finish();
}

}  // namespace skiff::gpu
