#include "import/ops/sequences.h"

#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// This holds the sequence of each row of an operand, and where that sequence starts and ends.
struct RowPlaces {
  RowPlaces(const Op& op, Op::Name name)
      : offsets(op.Offsets(name)),
        row(op.Input(name).Iota(op.Input(name).extent(0))),
        sequence(SequenceOfEachRow(offsets, row.extent(0))),
        start(offsets.Gather(sequence)),
        end(offsets.Gather(sequence + 1)) {}

  Dim count() const { return offsets.extent(0) - 1; }

  Expr offsets;
  Expr row;
  Expr sequence;
  Expr start;
  Expr end;
};

// Combines the rows of each sequence into one.
Expr Combined(const RowPlaces& places, const Expr& x, Combine combine) {
  const Expr neutral =
      x.Like(combine == Combine::kMax ? -kInfinity : 0).Expand(x.ShapeWith(0, places.count()));
  return Scatter(neutral, places.sequence, x, combine);
}

Expr PoolSequences(Op& op) {
  enum { kAverage, kSum, kSqrt, kMax, kFirst, kLast };
  const int kind = op.Choice("pooltype", {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"});
  const Expr x = op.Input();
  const RowPlaces places(op, "X");
  const Expr lengths = LengthsOf(places.offsets).Cast(x.dtype()).AlignedAt(0, x.rank());
  Expr y = Combined(places, x, kind == kMax ? Combine::kMax : Combine::kAdd);
  if (kind == kAverage) y = y / lengths;
  if (kind == kSqrt) y = y / Sqrt(lengths);
  if (kind == kFirst) y = x.Pad(0, 0, 1).Gather(places.offsets.Slice(0, 0, places.count()));
  if (kind == kLast) y = x.Pad(0, 1, 0).Gather(places.offsets.Slice(0, 1, places.count()));
  return Select(lengths > 0, y, op.Float("pad_value", 0));
}

Expr SoftmaxOfSequences(Op& op) {
  const Expr x = op.Input();
  const RowPlaces places(op, "X");
  const Expr powers = Exp(x - Combined(places, x, Combine::kMax).Gather(places.sequence));
  return powers / Combined(places, powers, Combine::kAdd).Gather(places.sequence);
}

Expr ReverseSequences(Op& op) {
  const RowPlaces places(op, "X");
  return op.Input().Gather(places.start + places.end - 1 - places.row);
}

Expr ExpandRows(Op& op) {
  const Expr x = op.Input();
  const RowPlaces places(op, "Y");
  // This also limits X to sequences of one row, which are all that is supported.
  op.builder().RequireEqual(x.extent(0), places.count(), "the number of rows to repeat");
  return x.Gather(places.sequence);
}

Expr ConvolveSequences(Op& op) {
  Check(!op.Flag("paddingTrainable") && op.Int("contextStride", 1) == 1,
        "trained padding and strides are not supported");
  const Expr x = op.Input().ExpectRank(2);
  const RowPlaces places(op, "X");
  const Expr rows =
      places.row.Unsqueeze(1) + (x.Iota(op.Int("contextLength")) + Dim(op.Int("contextStart", 0)));
  const Expr is_inside = (rows >= places.start.Unsqueeze(1)) & (rows < places.end.Unsqueeze(1));
  return MatMul(x.Pad(0, 0, 1).Gather(Select(is_inside, rows, -1)).Merge(1, 3), op.Input("Filter"));
}

Expr PadSequences(Op& op) {
  const int64_t length = op.Int("padded_length", -1);
  const PaddedSequences sequences(op, "X", false,
                                  length < 0 ? std::nullopt : std::optional<Dim>(length));
  const Expr padded = sequences.Pad(op.Input());
  op.Set("Length", sequences.lengths());
  return Select(IsWithin(sequences.lengths(), padded.extent(0)).AlignedAt(0, padded.rank()), padded,
                op.Input("PadValue"))
      .MoveAxis(0, 1);
}

Expr UnpadSequences(Op& op) {
  const Expr x = op.Input();
  const Expr lengths = op.Input("Length");
  const Expr rows =
      x.Merge(0, 2).Gather(TruePlaces(op, IsWithin(lengths, x.extent(1)).SwapLastAxes()));
  op.Set("Out", rows.rank() == 1 ? rows.Unsqueeze(1) : rows, OffsetsOf(lengths));
  return {};
}

Expr ResetOffsets(Op& op) {
  Check(!op.Flag("append"), "sequences of sequences are not supported");
  const Expr x = op.Input();
  const Expr y = op.Optional("Y");
  Expr offsets = y.defined() ? op.scope().OffsetsOf(op.InputVariables("Y")[0])
                             : op.Constant(op.IntList("target_lod"));
  if (!offsets.defined()) offsets = y.Flat().Cast(DType::kInt64);
  op.Set("Out", x, offsets);
  return {};
}

// Tells whether each token along the last axis stays in a CTC path.
Expr IsEmitted(Op& op, const Expr& tokens, const Expr& is_first) {
  const Expr is_token = Not(Equal(tokens, Dim(op.Int("blank", 0))));
  if (!op.Flag("merge_repeated", true)) return is_token;
  return is_token &
         (is_first | Not(Equal(tokens, tokens.Pad(-1, 1, 0).Slice(-1, 0, tokens.extent(-1)))));
}

Expr AlignCtc(Op& op) {
  const Expr tokens = op.Input("Input");
  if (op.Has("InputLength")) {
    const Expr stays = IsEmitted(op, tokens, Equal(tokens.Positions(1), 0)) &
                       IsWithin(op.Input("InputLength"), tokens.extent(1)).SwapLastAxes();
    const Ranked order = Sort(stays.Cast(DType::kInt32), 1, true);
    op.Set("OutputLength", order.values.Sum(1).Cast(tokens.dtype()));
    return Select(order.values > 0, TakeAlong(tokens, order.indices, 1),
                  op.Float("padding_value", 0));
  }
  const RowPlaces places(op, "Input");
  const Expr kept = TruePlaces(op, IsEmitted(op, tokens.Flat(), Equal(places.row, places.start)));
  // Paddle returns an empty result as the matrix [[-1]].
  const Expr rows = tokens.Gather(kept).Pad(0, 0, 1, -1).Slice(0, 0, ir::Max(kept.extent(0), 1));
  op.Set("Output", rows, OffsetsOf(CountEach(places.sequence.Gather(kept), places.count())));
  return {};
}

constexpr Rule kRules[] = {
    {"lod_reset", "", "X Y", ResetOffsets},
    {"sequence_pool", "", "X", PoolSequences},
    {"sequence_softmax", "", "X", SoftmaxOfSequences},
    {"sequence_reverse", "", "X > Y", ReverseSequences},
    {"sequence_expand sequence_expand_as", "", "X Y", ExpandRows},
    {"sequence_conv", "", "X", ConvolveSequences},
    {"sequence_pad", "", "X", PadSequences},
    {"sequence_unpad", "", "X", UnpadSequences},
    {"ctc_align", "", "Input > Output", AlignCtc},
};

}  // namespace

PaddedSequences::PaddedSequences(const Op& op, Op::Name operand, bool reverse,
                                 const std::optional<Dim>& steps) {
  const RowPlaces places(op, operand);
  lengths_ = LengthsOf(places.offsets);
  const Dim longest =
      op.scope().ReadExtents(lengths_.Pad(0, 1, 0).Reduce(Reduction::kMax, {0}), true)[0];
  op.builder().RequireAtLeast(steps.value_or(longest), longest, "the padded length");
  const Expr step = lengths_.Iota(steps.value_or(longest)).Unsqueeze(1);
  const Expr row = reverse ? places.offsets.Slice(0, 1, places.count()) - 1 - step
                           : places.offsets.Slice(0, 0, places.count()) + step;
  row_of_step_ = Min(Max(row, 0), places.row.extent(0) - 1);
  step_of_row_ =
      (reverse ? places.end - 1 - places.row : places.row - places.start) * places.count() +
      places.sequence;
}

Family Sequences() { return {"Sequences (LoD)", kRules}; }

}  // namespace skiff::import
