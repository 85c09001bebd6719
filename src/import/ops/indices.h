// The index arithmetic that several families of operators share. Indices are int64.
#pragma once

#include "import/op.h"

namespace skiff::import {

using Combine = ir::Scatter::Combine;

// Resolves indices into an axis of `extent`, counting negative ones from the end. An index that is
// out of range is an error when the model runs.
Expr CheckedIndices(const Expr& indices, const Dim& extent);

// Returns the positions in the flattened x of the elements that `indices` pick along one axis.
// Along the other axes, each index keeps its own position.
Expr FlatPlaces(const Expr& x, const Expr& indices, int64_t axis);
inline Expr TakeAlong(const Expr& x, const Expr& indices, int64_t axis) {
  return x.Flat().Gather(FlatPlaces(x, indices, axis));
}

// The indices may have any shape, and the updates broadcast to that of x.Gather(indices, axis).
Expr Scatter(const Expr& x, const Expr& indices, const Expr& updates,
             Combine combine = Combine::kAssign, int64_t axis = 0);

// Counts how often each of 0, 1, ..., count - 1 occurs.
Expr CountEach(const Expr& ids, const Dim& count);

// Returns the positions of the true elements in the flattened mask.
Expr TruePlaces(const Op& op, const Expr& mask);

// Makes a run fail unless all the elements are true. `subject` describes a count of the false ones.
void RequireAll(const Op& op, const Expr& mask, std::string_view subject);

struct Ranked {
  Expr values;
  Expr indices;
};
Ranked TopK(const Expr& x, int64_t axis, const Dim& k, bool largest = true);
// The sort is stable.
inline Ranked Sort(const Expr& x, int64_t axis, bool descending = false) {
  return TopK(x, axis, x.extent(axis), descending);
}

inline Expr RunningSum(const Expr& x, int64_t axis = 0) {
  return x.Apply(ir::Scan{Reduction::kSum, x.Axis(axis)});
}

// These convert between the lengths of sequences and their offsets, and find the sequence that each
// row belongs to.
Expr OffsetsOf(const Expr& lengths);
Expr LengthsOf(const Expr& offsets);
Expr SequenceOfEachRow(const Expr& offsets, const Dim& rows);

// Takes the diagonal of two axes, which are replaced by one axis at the end.
Expr Diagonal(const Expr& x, int64_t first, int64_t second, int64_t offset = 0);

}  // namespace skiff::import
