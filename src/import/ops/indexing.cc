// Imports the operators that gather or scatter by indices or masks, embeddings among them.
#include "base/dtype.h"
#include "import/ops/indices.h"
#include "import/ops/releases.h"

namespace skiff::import {
namespace {

// Paddle accepts indices of the shape [n, 1] in place of a vector.
Expr RowIndices(const Expr& index) { return index.rank() == 2 ? index.Squeeze(1) : index; }

Expr LookUp(Op& op, const Expr& ids) {
  const Expr table = op.Input("W");
  const int64_t padding = op.Int("padding_idx", -1);
  if (padding == -1) return table.Gather(ids);
  const Expr is_padding = Equal(ids, Dim(padding));
  return Select(is_padding.Unsqueeze(-1), table.Like(0), table.Gather(ids));
}

// Returns the row that each set of coordinates names, once the leading axes of x are merged into
// one.
Expr RowsAt(const Expr& x, const std::vector<Expr>& coordinates) {
  Expr rows = x.Like(0).Cast(DType::kInt64);
  for (int axis = 0; axis < std::ssize(coordinates); ++axis)
    rows = rows * x.extent(axis) + CheckedIndices(coordinates[axis], x.extent(axis));
  return rows;
}

// The last axis of `index` holds coordinates.
Expr RowsAt(const Expr& x, const Expr& index) {
  const int64_t depth = index.extent(-1).value();
  Check(depth <= x.rank(), "there are {} coordinates for {} axes", depth, x.rank());
  std::vector<Expr> coordinates(depth);
  for (int64_t axis = 0; axis < std::ssize(coordinates); ++axis)
    coordinates[axis] = index.At(-1, axis);
  return RowsAt(x, coordinates).Expand(index.Extents(0, index.rank() - 1));
}

// Returns the indices with a constant last extent. That of a model's input is symbolic, but the
// rank of the result depends on it.
Expr CoordinateInput(Op& op) { return op.StaticInput("Index", op.Input("Index").Axis(-1)); }

Expr GatherNd(Op& op) {
  const Expr x = op.Input();
  const Expr index = CoordinateInput(op);
  const Expr rows = RowsAt(x, index);
  return x.Merge(0, static_cast<int>(index.extent(-1).value())).Gather(rows);
}

Expr ScatterNdAdd(Op& op) {
  const Expr x = op.Input();
  const Expr index = CoordinateInput(op);
  const Expr rows = RowsAt(x, index);
  return Scatter(x.Merge(0, static_cast<int>(index.extent(-1).value())), rows, op.Input("Updates"),
                 Combine::kAdd)
      .Reshape(x.shape());
}

Expr ScatterRows(Op& op) {
  const Expr x = op.Input();
  const Expr rows = RowIndices(op.Input("Ids"));
  Expr updates = op.Input("Updates");
  if (rows.rank() == 1) updates = updates.Slice(0, 0, rows.extent(0));
  if (op.Flag("overwrite", true)) return Scatter(x, rows, updates);
  return Scatter(Scatter(x, rows, x.Like(0)), rows, updates, Combine::kAdd);
}

Expr PutAlongAxis(Op& op) {
  enum { kAssign, kAdd, kMul, kMultiply, kMax, kMin, kMean };
  constexpr std::array kCombine = {Combine::kAssign, Combine::kAdd, Combine::kMul, Combine::kMul,
                                   Combine::kMax,    Combine::kMin, Combine::kAdd};
  const int how =
      op.Choice("Reduce|reduce", {"assign", "add", "mul", "multiply", "amax", "amin", "mean"});
  const Expr x = op.Input("Input");
  const Expr places = FlatPlaces(x, op.Input("Index"), op.Int("Axis|axis"));
  Expr values = op.Input("Value");
  for (int axis = 0; axis < places.rank() && values.rank() == places.rank(); ++axis) {
    if (values.extent(axis) != 1) values = values.Slice(axis, 0, places.extent(axis));
  }
  const bool includes_self = op.Flag("Include_self|include_self", true);
  Expr y = x.Flat();
  if (!includes_self && how != kAssign) {
    const Expr neutral =
        how == kMax || how == kMin ? values : x.Like(kCombine[how] == Combine::kMul ? 1 : 0);
    y = Scatter(y, places, neutral);
  }
  y = Scatter(y, places, values, kCombine[how]);
  if (how == kMean) {
    const Expr counts = Max(CountEach(places, x.size()) + (includes_self ? 1 : 0), 1);
    const bool floors = !IsFloat(x.dtype()) && FloorsScatteredMeans(op);
    y = Binary(floors ? Fn::kFloorDiv : Fn::kDiv, y, counts.Cast(x.dtype()));
  }
  return y.Reshape(x.shape());
}

// Returns the coordinates of the true elements, as one vector for each axis.
std::vector<Expr> TrueCoordinates(Op& op, const Expr& mask) {
  std::vector<Expr> coordinates(mask.rank());
  Expr places = TruePlaces(op, mask);
  for (int axis = mask.rank(); axis-- > 0;) {
    coordinates[axis] = axis == 0 ? places : Binary(Fn::kMod, places, mask.extent(axis));
    places = places / mask.extent(axis);
  }
  return coordinates;
}

Expr IndexPut(Op& op) {
  const Expr x = op.Input("x");
  std::vector<Expr> coordinates;
  for (const Expr& index : op.Inputs("indices")) {
    if (index.dtype() != DType::kBool) {
      coordinates.push_back(index);
    } else {
      std::ranges::copy(TrueCoordinates(op, index), std::back_inserter(coordinates));
    }
  }
  const Expr rows = RowsAt(x, coordinates);
  return Scatter(x.Merge(0, static_cast<int>(coordinates.size())), rows, op.Input("value"),
                 op.Flag("accumulate") ? Combine::kAdd : Combine::kAssign)
      .Reshape(x.shape());
}

Expr MaskedSelect(Op& op) {
  const Expr x = op.Input();
  const Expr mask = op.Input("Mask");
  const Shape shape = Select(mask, x, x).shape();
  return x.Expand(shape).Flat().Gather(TruePlaces(op, mask.Expand(shape)));
}

Expr Multiplex(Op& op) {
  const Expr choices = Stack(op.Inputs("X"), 0);
  const Expr ids = op.Input("Ids").Flat();
  return choices.Merge(0, 2).Gather(RowsAt(choices, {ids, ids.Positions(0)}));
}

Expr RepeatInterleave(Op& op) {
  const Expr x = op.Input();
  const int axis = x.Axis(op.Int("dim|axis", 0));
  if (!op.Has("RepeatsTensor")) {
    const Expr spread = x.Unsqueeze(axis + 1);
    return spread.Expand(spread.ShapeWith(axis + 1, op.Int("Repeats|repeats")))
        .Merge(axis, axis + 2);
  }
  const Expr offsets = OffsetsOf(op.Input("RepeatsTensor").Flat().Expand({x.extent(axis)}));
  const Dim total = op.scope().ReadExtents(offsets.At(0, x.extent(axis)), true)[0];
  return x.Gather(SequenceOfEachRow(offsets, total), axis);
}

constexpr Rule kRules[] = {
    {"gather", "gather", "X Index axis",
     [](Op& op) {
       return op.Input().Gather(RowIndices(op.Input("Index")), op.Int("Axis|axis", 0));
     }},
    {"index_select", "index_select", "X Index",
     [](Op& op) { return op.Input().Gather(op.Input("Index").Flat(), op.Int("dim|axis", 0)); }},
    {"lookup_table_v2", "embedding", "Ids W", [](Op& op) { return LookUp(op, op.Input("Ids")); }},
    {"lookup_table", "", "", [](Op& op) { return LookUp(op, op.Input("Ids").Squeeze(-1)); }},
    {"gather_nd", "gather_nd", "X Index", GatherNd},
    {"take_along_axis", "take_along_axis", "Input Index > Result",
     [](Op& op) { return TakeAlong(op.Input("Input"), op.Input("Index"), op.Int("Axis|axis")); }},
    {"index_sample", "index_sample", "X Index",
     [](Op& op) { return TakeAlong(op.Input(), op.Input("Index"), 1); }},
    {"multiplex", "multiplex", "X Ids", Multiplex},
    {"repeat_interleave", "repeat_interleave repeat_interleave_with_tensor_index",
     "X RepeatsTensor", RepeatInterleave},
    {"masked_select", "masked_select", "X Mask > Y", MaskedSelect},
    {"where_index", "nonzero", "Condition",
     [](Op& op) { return Stack(TrueCoordinates(op, op.Input("Condition")), 1); }},
    {"scatter", "scatter", "X Ids Updates", ScatterRows},
    {"scatter_nd_add", "scatter_nd_add", "X Index Updates", ScatterNdAdd},
    {"put_along_axis", "put_along_axis", "Input Index Value > Result", PutAlongAxis},
    {"index_add", "index_add", "X Index AddValue",
     [](Op& op) {
       return Scatter(op.Input(), op.Input("Index"), op.Input("AddValue"), Combine::kAdd,
                      op.Int("axis", 0));
     }},
    {"index_put", "index_put", "x indices value > out", IndexPut},
};

}  // namespace

Family Indexing() { return {"Gathering and scattering", kRules}; }

}  // namespace skiff::import
