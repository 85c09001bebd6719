// Imports recurrent layers and path decoding. The inputs of all time steps are projected in one
// GEMM, so that a time step only multiplies the state and computes its gates.
#include "import/ops/indices.h"
#include "import/ops/sequences.h"
#include "import/subgraph.h"

namespace skiff::import {
namespace {

using Values = std::vector<Expr>;

// Splits the last axis into `count` equal parts, and returns `parts` of them from `index` on.
Expr Gate(const Expr& gates, int64_t count, int64_t index, int64_t parts = 1) {
  const Dim width = ir::FloorDiv(gates.extent(-1), count);
  return gates.Slice(-1, width * index, width * parts);
}

enum Cell { kLstm, kGru, kTanh, kRelu };

// Returns the next states, h first, given the projections of the input and of the last h.
Values Advance(int cell, const Values& states, const Expr& input, const Expr& hidden) {
  if (cell == kGru) {
    const Expr gates = Sigmoid(Gate(input, 3, 0, 2) + Gate(hidden, 3, 0, 2));
    const Expr candidate = Tanh(Gate(gates, 2, 0) * Gate(hidden, 3, 2) + Gate(input, 3, 2));
    return {(states[0] - candidate) * Gate(gates, 2, 1) + candidate};
  }
  const Expr sum = hidden + input;
  if (cell != kLstm) return {cell == kTanh ? Tanh(sum) : Relu(sum)};
  const Expr gates = Sigmoid(sum);
  const Expr c = Tanh(Gate(sum, 4, 2)) * Gate(gates, 4, 0) + Gate(gates, 4, 1) * states[1];
  return {Tanh(c) * Gate(gates, 4, 3), c};
}

struct Weights {
  Expr input;
  Expr hidden;
  Expr input_bias;
  Expr hidden_bias;
};

// Runs one direction of one layer. Returns the last states, and then h at each time step. `mask` is
// optional.
Values RunLayer(int cell, const Expr& x, const Expr& mask, const Values& initial, const Weights& w,
                bool reverse) {
  Values sequences = {MatMul(x, w.input.SwapLastAxes()) +
                      (cell == kGru ? w.input_bias : w.input_bias + w.hidden_bias)};
  if (mask.defined()) sequences.push_back(mask);
  return Recur(initial, sequences, reverse,
               [&](Subgraph& body, const Values& states, const Values& items) {
                 Expr hidden = MatMul(states[0], body.Capture(w.hidden).SwapLastAxes());
                 if (cell == kGru) hidden = hidden + body.Capture(w.hidden_bias);
                 Values next = Advance(cell, states, items[0], hidden);
                 const Expr output = mask.defined() ? Select(items[1], next[0], 0) : next[0];
                 for (size_t i = 0; i < next.size() && mask.defined(); ++i)
                   next[i] = Select(items[1], next[i], states[i]);
                 next.push_back(output);
                 return next;
               });
}

Expr Rnn(Op& op) {
  const int cell = op.Choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"}, kTanh);
  const int64_t directions = op.Flag("is_bidirec") ? 2 : 1;
  const int64_t count = CheckedMultiply(op.Int("num_layers", 1), directions);
  const Values weights = op.Inputs("WeightList");
  const Values initial = op.Inputs("PreState");
  Check(count > 0 && std::ssize(weights) == CheckedMultiply(4, count) &&
            initial.size() == (cell == kLstm ? 2 : 1),
        "its weights and states do not fit its layers");
  Expr x = op.Input("Input").ExpectRank(3);
  Expr mask;
  if (op.Has("SequenceLength"))
    mask = IsWithin(op.Input("SequenceLength"), x.extent(0)).Unsqueeze(-1);
  std::vector<Values> last(initial.size());
  Values outputs;
  for (int64_t i = 0; i < count; ++i) {
    const Weights w{weights[2 * i], weights[2 * i + 1].ExpectRank(2), weights[2 * (count + i)],
                    weights[2 * (count + i) + 1]};
    Values states;
    for (const Expr& state : initial)
      states.push_back(state.At(0, i).Reshape({x.extent(1), w.hidden.extent(1)}));
    const Values results = RunLayer(cell, x, mask, states, w, i % directions == 1);
    for (size_t state = 0; state < last.size(); ++state) last[state].push_back(results[state]);
    outputs.push_back(results.back());
    if (std::ssize(outputs) == directions) x = Concat(std::exchange(outputs, {}), -1);
  }
  Values states;
  for (const Values& of_layers : last) states.push_back(Stack(of_layers, 0));
  op.Set("State", states);
  return x;
}

// ---- Paddle 1's layers, over sequences whose rows are already projected

Expr Activate(Op& op, Op::Name attribute, int fallback, const Expr& x) {
  const int kind = op.Choice(attribute, {"sigmoid", "tanh", "relu", "identity"}, fallback);
  return kind == 0 ? Sigmoid(x) : kind == 1 ? Tanh(x) : kind == 2 ? Relu(x) : x;
}

Expr InitialState(Op& op, Op::Name name, const PaddedSequences& sequences) {
  const Expr weight = op.Input("Weight");
  const Shape shape = {sequences.lengths().extent(0), weight.extent(0)};
  return op.Has(name) ? op.Input(name).Reshape(shape) : op.Fill(shape, 0, weight.dtype());
}

Expr SequenceGru(Op& op) {
  const PaddedSequences sequences(op, "Input", op.Flag("is_reverse"));
  const Expr x = op.Has("Bias") ? op.Input("Input") + op.Input("Bias") : op.Input("Input");
  const Dim width = op.Input("Weight").extent(0);
  const Values results = Recur(
      {InitialState(op, "H0", sequences)}, {sequences.Pad(x)}, false,
      [&](Subgraph& body, const Values& states, const Values& items) {
        // The gates' matrix and the candidate's lie one after the other.
        const Expr weight = body.Capture(op.Input("Weight")).Flat();
        const Expr h = states[0];
        const Expr gates = Activate(
            op, "gate_activation", 0,
            MatMul(h, Gate(weight, 3, 0, 2).Reshape({width, width * 2})) + Gate(items[0], 3, 0, 2));
        const Expr candidate =
            Activate(op, "activation", 1,
                     MatMul(h * Gate(gates, 2, 1), Gate(weight, 3, 2).Reshape({width, width})) +
                         Gate(items[0], 3, 2));
        const Expr update = Gate(gates, 2, 0);
        const Expr next = op.Flag("origin_mode") ? (h - candidate) * update + candidate
                                                 : (candidate - h) * update + h;
        return Values{next, next};
      });
  return sequences.Unpad(results[1]);
}

Expr SequenceLstm(Op& op) {
  const PaddedSequences sequences(op, "Input", op.Flag("is_reverse"));
  const Dim width = op.Input("Weight").extent(0);
  const Expr bias = op.Input("Bias").Flat();
  const Expr x = sequences.Pad(op.Input("Input") + bias.Slice(0, 0, width * 4));
  const Values results =
      Recur({InitialState(op, "H0", sequences), InitialState(op, "C0", sequences)}, {x}, false,
            [&](Subgraph& body, const Values& states, const Values& items) {
              const Expr sum = MatMul(states[0], body.Capture(op.Input("Weight"))) + items[0];
              // The candidate comes first, and then the input, forget and output gates.
              const auto gate = [&](int64_t index, const Expr& c) {
                Expr value = Gate(sum, 4, index);
                if (op.Flag("use_peepholes", true))
                  value = value + c * body.Capture(bias).Slice(0, width * (3 + index), width);
                return Activate(op, "gate_activation", 0, value);
              };
              const Expr c =
                  Activate(op, "candidate_activation", 1, Gate(sum, 4, 0)) * gate(1, states[1]) +
                  states[1] * gate(2, states[1]);
              const Expr h = Activate(op, "cell_activation", 1, c) * gate(3, c);
              return Values{h, c, h, c};
            });
  op.Set("Cell", sequences.Unpad(results[3]));
  return sequences.Unpad(results[2]);
}

// ---- Decoding

// Follows `parents` [T, B, K] from the last time step back, starting at `ends` [B, n]. Returns the
// entries of K at which the paths start, and then the entry that they take at each time step.
Values TraceBack(const Expr& parents, const Expr& ends) {
  return Recur({ends}, {parents}, true, [](Subgraph&, const Values& states, const Values& items) {
    return Values{TakeAlong(items[0], states[0], 1), states[0]};
  });
}

// Returns the best scores [B] and paths [T, B] through the emissions [T, B, N]. A path is 0 past
// its end.
Ranked Viterbi(const Expr& emissions, const Expr& transitions, const Expr& start, const Expr& stop,
               const Expr& lengths) {
  const Dim& steps = emissions.extent(0);
  const Expr within = IsWithin(lengths, steps);
  const Values forward =
      Recur({(emissions.At(0, 0) + start).Reshape(emissions.Extents(1, 3))},
            {emissions.Slice(0, 1, steps - 1), within.Slice(0, 1, steps - 1).Unsqueeze(-1)}, false,
            [&](Subgraph& body, const Values& states, const Values& items) {
              const Ranked best =
                  TopK(states[0].Unsqueeze(1) + body.Capture(transitions).SwapLastAxes(), -1, 1);
              return Values{Select(items[1], best.values.Squeeze(-1) + items[0], states[0]),
                            Select(items[1], best.indices.Squeeze(-1), states[0].Positions(1))};
            });
  const Ranked last = TopK(forward[0] + stop, 1, 1);
  const Values back = TraceBack(forward[1], last.indices);
  return {last.values.Flat(),
          Select(within, Concat({back[0].Unsqueeze(0), back[1]}, 0).Squeeze(-1), 0)};
}

Expr ViterbiDecode(Op& op) {
  const Expr transitions = op.Input("Transition").ExpectRank(2);
  const Expr lengths = op.Input("Length").Flat();
  const Dim longest = op.scope().ReadExtents(lengths.Reduce(Reduction::kMax, {0}), true)[0];
  // The last two tags stand for the end and the start.
  const auto edge = [&](int from_end) {
    return op.Flag("include_bos_eos_tag", true)
               ? transitions.At(0, transitions.extent(0) - from_end)
               : transitions.Like(0);
  };
  const Ranked best = Viterbi(op.Input("Input").ExpectRank(3).Slice(1, 0, longest).MoveAxis(1, 0),
                              transitions, edge(1), edge(2), lengths);
  op.Set("Path", best.indices.SwapLastAxes());
  return best.values;
}

Expr CrfDecode(Op& op) {
  const Expr emissions = op.Input("Emission");
  const Expr weights = op.Input("Transition").ExpectRank(2);
  const auto decode = [&](const Expr& padded, const Expr& lengths) {
    return Viterbi(padded.ExpectRank(3), weights.Slice(0, 2, weights.extent(1)), weights.At(0, 0),
                   weights.At(0, 1), lengths)
        .indices;
  };
  Check(!op.Has("Label"), "comparing with labels is not supported");
  if (op.Has("Length")) return decode(emissions.MoveAxis(1, 0), op.Input("Length")).SwapLastAxes();
  const PaddedSequences sequences(op, "Emission");
  return sequences.Unpad(decode(sequences.Pad(emissions), sequences.lengths())).Unsqueeze(1);
}

Expr GatherTree(Op& op) {
  const Expr ids = op.Input("Ids").ExpectRank(3);
  const Expr parents = op.Input("Parents").Reshape(ids.shape());
  return TakeAlong(
      ids,
      TraceBack(parents, ids.Iota(ids.extent(2), parents.dtype()).Expand(ids.Extents(1, 3)))[1], 2);
}

constexpr Rule kRules[] = {
    {"rnn", "rnn",
     "Input PreState WeightList SequenceLength DropoutStateIn > Out DropoutState State", Rnn},
    {"gru", "", "Input > Hidden", SequenceGru},
    {"lstm", "", "Input > Hidden", SequenceLstm},
    {"viterbi_decode", "viterbi_decode", "Input Transition Length > Scores Path", ViterbiDecode},
    {"crf_decoding", "", "Emission > ViterbiPath", CrfDecode},
    {"gather_tree", "gather_tree", "Ids Parents", GatherTree},
};

}  // namespace

Family Recurrent() { return {"Recurrent layers and decoding", kRules}; }

}  // namespace skiff::import
