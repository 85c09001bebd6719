#include "import/ops/tensor_array.h"

#include <algorithm>

#include "import/op.h"

namespace skiff::import {
namespace {

Expr AsRows(const Expr& item) { return item.rank() == 0 ? item.Flat() : item; }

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
  // The slice is the end of the item before, and is empty for the first item.
  const Dim count = ir::Min(index, 1);
  return op.scope().ReadExtents(array.ends.Slice(0, index - count, count).Sum(0), true)[0];
}

// Returns the items of a packed array from `begin` up to `end`.
TensorArray Between(const Op& op, const TensorArray& array, const Dim& begin, const Dim& end) {
  const Dim first = FirstRow(op, array, begin);
  return {{},
          array.rows.Slice(0, first, FirstRow(op, array, end) - first),
          array.ends.Slice(0, begin, end - begin) - first,
          array.holds_scalars};
}

// Replaces the items of a packed array from `begin` up to `end` with `item`, or with none if that
// is undefined. Both results begin with the start of the old tensor, so a loop changes them in
// place.
TensorArray Splice(const Op& op, const TensorArray& array, const Dim& begin, const Dim& end,
                   const Expr& item) {
  const Dim first_row = FirstRow(op, array, begin);
  const Dim end_row = FirstRow(op, array, end);
  const Expr added = item.defined() ? AsRows(item).ExpectRank(array.rows.rank()) : Expr();
  // An array that is still empty has not learnt its other extents yet.
  const Expr old =
      added.defined() ? array.rows.Reshape(added.ShapeWith(0, array.rows.extent(0))) : array.rows;
  std::vector<Expr> rows = {old.Slice(0, 0, first_row)};
  std::vector<Expr> ends = {array.ends.Slice(0, 0, begin)};
  Dim next_row = first_row;
  if (added.defined()) {
    next_row = next_row + added.extent(0);
    rows.push_back(added);
    ends.push_back(op.Extents({next_row}));
  }
  if (end != array.size()) {
    rows.push_back(old.Slice(0, end_row, old.extent(0) - end_row));
    ends.push_back(array.ends.Slice(0, end, array.size() - end) + (next_row - end_row));
  }
  return {{},
          Concat(rows, 0),
          Concat(ends, 0),
          item.defined() ? item.rank() == 0 : array.holds_scalars};
}

Expr Write(Op& op) {
  // An array that nothing reads is no state of a loop, so it would be empty in each iteration.
  if (!op.is_pir() && !op.Wants("Out")) return {};
  TensorArray array =
      ArrayInput(op, op.is_pir() ? op.InputVariables("Array") : op.OutputVariables("Out"));
  const Expr item = op.Input();
  const Dim index = op.OneDim("I");
  op.builder().RequireAtLeast(index, 0, "the index");
  op.builder().RequireAtLeast(array.size(), index, "the length of the array");
  if (array.is_packed() || !(array.items.empty() || index.is_constant())) {
    array = array.Packed();
    return SetArray(op, Splice(op, array, index, ir::Min(index + 1, array.size()), item));
  }
  if (array.items.empty() || index == array.size()) {
    array.items.push_back(item);
  } else {
    array.items[index.value()] = item;
  }
  return SetArray(op, array);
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
    array = Splice(op, array, index, index + 1, {});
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
  const Expr lengths = array.ends - array.ends.Pad(0, 1, 0).Slice(0, 0, array.size());
  if (array.holds_scalars || (!stacks && rows.Axis(axis) == 0)) {
    op.Set("OutIndex", lengths.Cast(DType::kInt32));
    return rows;
  }
  const Dim length = ir::FloorDiv(rows.extent(0), array.size());
  const Expr strays = Not(Equal(lengths, length)).Cast(DType::kInt64).Sum(0);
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
  Shape item_ends;
  Dim end = 0;
  for (const Expr& item : items) {
    end = end + parts.emplace_back(AsRows(item)).extent(0);
    item_ends.push_back(end);
  }
  const Expr& first = items[0];
  return {
      {}, Concat(parts, 0), first.Sibling(first.builder().Extents(item_ends)), first.rank() == 0};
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
