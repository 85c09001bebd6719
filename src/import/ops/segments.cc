// Imports reductions over segments, and the message passing of graph neural networks.
#include "base/dtype.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// Reduces the rows that have the same index. A result that no row reaches is zero.
Expr ReduceByIndex(const Op& op, const Expr& rows, const Expr& indices, const Dim& count) {
  enum { kSum, kMean, kMax, kMin };
  const int kind = op.Choice("pooltype|reduce_op", {"SUM", "MEAN", "MAX", "MIN"});
  const Expr zeros = op.Fill(rows.ShapeWith(0, count), 0, rows.dtype());
  if (kind == kMax || kind == kMin) {
    return Scatter(Scatter(zeros, indices, rows), indices, rows,
                   kind == kMax ? Combine::kMax : Combine::kMin);
  }
  const Expr sums = Scatter(zeros, indices, rows, Combine::kAdd);
  if (kind == kSum) return sums;
  return sums / Max(CountEach(indices, count), 1).Cast(rows.dtype()).AlignedAt(0, rows.rank());
}

Expr PoolSegments(Op& op) {
  const Expr ids = op.Input("SegmentIds").Flat();
  const Expr end = (ids + 1).Pad(0, 1, 0).Reduce(Reduction::kMax, {0});
  return ReduceByIndex(op, op.Input(), ids, op.scope().ReadExtents(end, true)[0]);
}

// The operands have a row for each edge, and their other axes broadcast.
Expr Message(const Op& op, const Expr& x, const Expr& y) {
  const int rank = std::max(x.rank(), y.rank());
  const auto aligned = [&](const Expr& rows) {
    return rows.Unmerge(0, Join({{rows.extent(0)}, Shape(rank - rows.rank(), 1)}));
  };
  return Binary(op.Choice("message_op", {"ADD", "MUL"}) == 0 ? Fn::kAdd : Fn::kMul, aligned(x),
                aligned(y));
}

Expr SendAndReceive(Op& op) {
  const Expr x = op.Input();
  Expr messages = x.Gather(op.Input("Src_index").Flat());
  if (op.Has("Y")) messages = Message(op, messages, op.Input("Y"));
  const Dim given = op.OneDim("Out_size|out_size", 0);
  return ReduceByIndex(op, messages, op.Input("Dst_index").Flat(),
                       ir::IfNegative(given - 1, x.extent(0), given));
}

Expr SendAlongEdges(Op& op) {
  return Message(op, op.Input("x").Gather(op.Input("src_index").Flat()),
                 op.Input("y").Gather(op.Input("dst_index").Flat()));
}

constexpr Rule kRules[] = {
    {"segment_pool", "segment_pool", "X SegmentIds", PoolSegments},
    {"graph_send_recv", "send_u_recv", "X Src_index Dst_index Out_size", SendAndReceive},
    {"graph_send_ue_recv", "send_ue_recv", "X Y Src_index Dst_index Out_size", SendAndReceive},
    {"graph_send_uv", "send_uv", "x y src_index dst_index > out", SendAlongEdges},
};

}  // namespace

Family Segments() { return {"Segments and graphs", kRules}; }

}  // namespace skiff::import
