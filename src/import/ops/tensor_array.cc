#include "import/ops/tensor_array.h"

#include <algorithm>

#include "import/op.h"

namespace skiff::import {
namespace {

Expr AsRows(const Expr& item) { return item.rank() == 0 ? item.Flat() : item; }

Expr LengthOf(const Expr& rows) { return rows.Sibling(rows.builder().Extents({rows.extent(0)})); }

TensorArray ArrayInput(const Op& op, const std::vector<int>& variables) {
  Check(variables.size() == 1, "the array is missing");
  const Content& content = op.scope().Read(variables[0]);
  Check(content.array.has_value(), "an operand is not an array");
  return *content.array;
}

Expr SetArray(const Op& op, const TensorArray& array) {
  for (int variable : op.OutputVariables("Out")) op.scope().Write(variable, {.array = array});
  return {};
}

// Returns the row at which an item of a packed array starts.
Dim FirstRow(const Op& op, const TensorArray& array, const Dim& index) {
  if (index == array.size()) return array.rows.extent(0);
  if (index == 0) return 0;
  return op.scope().ReadExtents(array.lengths.Slice(0, 0, index).Sum(0), true)[0];
}

// Returns the items of a packed array from `begin` up to `end`.
TensorArray Between(const Op& op, const TensorArray& array, const Dim& begin, const Dim& end) {
  const Dim first = FirstRow(op, array, begin);
  return {{},
          array.rows.Slice(0, first, FirstRow(op, array, end) - first),
          array.lengths.Slice(0, begin, end - begin),
          array.holds_scalars};
}

Expr Write(Op& op) {
  TensorArray array =
      ArrayInput(op, op.is_pir() ? op.InputVariables("Array") : op.OutputVariables("Out"));
  const Expr item = op.Input();
  if (!array.is_packed() && (op.IsKnown("I") || array.items.empty())) {
    const Dim index = op.OneDim("I");
    op.builder().RequireAtLeast(index, 0, "the index");
    op.builder().RequireAtLeast(array.size(), index, "the length of the array");
    if (array.items.empty() || index == array.size()) {
      array.items.push_back(item);
    } else {
      array.items[index.value()] = item;
    }
    return SetArray(op, array);
  }
  array = array.Packed();
  const Dim index = op.OneDim("I");
  const Expr rows = AsRows(item).ExpectRank(array.rows.rank());
  // An empty array does not know its other extents yet, so it takes the item's.
  array.rows = array.rows.Reshape(rows.ShapeWith(0, array.rows.extent(0)));
  const TensorArray before = Between(op, array, 0, index);
  const TensorArray after = Between(op, array, ir::Min(index + 1, array.size()), array.size());
  return SetArray(op, {{},
                       Concat({before.rows, rows, after.rows}, 0),
                       Concat({before.lengths, LengthOf(rows), after.lengths}, 0),
                       item.rank() == 0});
}

Expr ItemAt(const Op& op, TensorArray array, Dim index) {
  index = ir::IfNegative(index, index + array.size(), index);
  op.builder().RequireAtLeast(index, 0, "the index");
  op.builder().RequireAtLeast(array.size(), index + 1, "the length of the array");
  if (!array.is_packed() && index.is_constant()) return array.items[index.value()];
  array = array.Packed();
  Check(array.is_packed(), "the array is empty");
  return array.holds_scalars ? array.rows.At(0, index) : Between(op, array, index, index + 1).rows;
}

Expr Read(Op& op) { return ItemAt(op, ArrayInput(op, op.InputVariables("X")), op.OneDim("I")); }

Expr Length(Op& op) { return op.Extents({ArrayInput(op, op.InputVariables("X")).size()}); }

Expr Pop(Op& op) {
  const std::vector<int>& variables = op.InputVariables("X");
  TensorArray array = ArrayInput(op, variables);
  Dim index = op.OneDim("index", -1);
  const Expr item = ItemAt(op, array, index);
  index = ir::IfNegative(index, index + array.size(), index);
  if (array.is_packed()) {
    const TensorArray before = Between(op, array, 0, index);
    const TensorArray after = Between(op, array, index + 1, array.size());
    array.rows = Concat({before.rows, after.rows}, 0);
    array.lengths = Concat({before.lengths, after.lengths}, 0);
  } else {
    array.items.erase(array.items.begin() + index.value());
  }
  op.scope().Write(variables[0], {.array = array});
  op.Set("Item", item);
  return SetArray(op, array);
}

Expr ToTensor(Op& op) {
  const TensorArray array = ArrayInput(op, op.InputVariables("X"));
  const bool stacks = op.Flag("use_stack");
  const int64_t axis = op.Int("axis", 0);
  if (!array.is_packed()) {
    Shape extents;
    for (const Expr& item : array.items)
      extents.push_back(axis < item.rank() ? item.extent(axis) : 1);
    if (op.Wants("OutIndex")) op.Set("OutIndex", op.Extents(extents, DType::kInt32));
    return stacks ? Stack(array.items, axis) : Concat(array.items, axis);
  }
  const Expr& rows = array.rows;
  if (array.holds_scalars || (!stacks && rows.Axis(axis) == 0)) {
    op.Set("OutIndex", array.lengths.Cast(DType::kInt32));
    return rows;
  }
  const Dim length = ir::FloorDiv(rows.extent(0), array.size());
  const Expr strays = Not(Equal(array.lengths, length)).Cast(DType::kInt64).Sum(0);
  op.builder().RequireEqual(op.scope().ReadExtents(strays, true)[0], 0,
                            "the number of items of another length");
  const Expr items = rows.Unmerge(0, {array.size(), length});
  const int place = stacks ? items.Axis(axis) : rows.Axis(axis);
  const Dim each = place + 1 < items.rank() ? items.extent(place + 1) : 1;
  op.Set("OutIndex", op.Extents({each}, DType::kInt32).Expand({array.size()}));
  return stacks ? items.MoveAxis(0, place) : items.MoveAxis(0, place).Merge(place, place + 2);
}

constexpr Rule kRules[] = {
    {"", "create_array", "", [](Op& op) { return SetArray(op, {}); }},
    {"write_to_array", "array_write", "Array X I", Write},
    {"read_from_array", "array_read slice_array_dense", "X I", Read},
    {"lod_array_length", "array_length", "X", Length},
    {"", "array_pop", "X index > Out Item", Pop},
    {"", "slice_array", "Input starts ends", SliceArray},
    {"tensor_array_to_tensor", "array_to_tensor", "X > Out OutIndex", ToTensor},
};

}  // namespace

TensorArray TensorArray::Packed() const {
  if (items.empty()) return *this;
  std::vector<Expr> parts;
  std::vector<Expr> counts;
  counts.reserve(items.size());
  for (const Expr& item : items) counts.push_back(LengthOf(parts.emplace_back(AsRows(item))));
  return {{}, Concat(parts, 0), Concat(counts, 0), items[0].rank() == 0};
}

Expr SliceArray(Op& op) {
  TensorArray array = ArrayInput(op, op.InputVariables("Input"));
  const Dim start = op.OneDim("StartsTensor|StartsTensorList|starts");
  const std::vector<int>& results = op.OutputVariables("Out");
  if (results.empty() || !op.scope().program().variables[results[0]].is_array)
    return ItemAt(op, array, start);
  const auto place = [&](const Dim& index) {
    return ir::Min(ir::Max(ir::IfNegative(index, index + array.size(), index), 0), array.size());
  };
  const Dim begin = place(start);
  const Dim end = ir::Max(place(op.OneDim("EndsTensor|EndsTensorList|ends")), begin);
  if (array.is_packed() || !begin.is_constant() || !end.is_constant()) {
    return SetArray(op, array.size() == 0 ? array : Between(op, array.Packed(), begin, end));
  }
  return SetArray(op, {{array.items.begin() + begin.value(), array.items.begin() + end.value()}});
}

Family TensorArrays() { return {"Arrays of tensors", kRules}; }

}  // namespace skiff::import
