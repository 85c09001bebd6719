import paddle
import paddle.nn.functional as F
from paddle.static import nn as static
from sketch import case, protobuf_case


@case
def recurrent_layers(t):
    x, lengths = t.floats("n d 4"), t.integers("n", 1, "d")
    for layer in [paddle.nn.LSTM, paddle.nn.GRU, paddle.nn.SimpleRNN]:
        for direction in ["forward", "bidirect"]:
            options = {"activation": t.pick("tanh", "relu")} if layer is paddle.nn.SimpleRNN else {}
            network = layer(4, 5, t.between(1, 2), direction, **options)
            network.eval()
            yield network(x, sequence_length=t.pick(None, lengths))
    network = paddle.nn.LSTM(4, 3, time_major=True)
    network.eval()
    yield network(t.floats("d n 4"), (t.floats("1 n 3"), t.floats("1 n 3")))


@case
def path_decoding(t):
    emissions, lengths = t.floats("n d 5"), t.integers("n", 1, "d")
    for has_ends in [False, True]:
        yield paddle.text.viterbi_decode(emissions, t.floats("5 5"), lengths, has_ends)
    yield F.gather_tree(t.integers("d n 3", 0, 99), t.integers("d n 3", 0, 3))


@protobuf_case
def recurrent_sequences(t):
    for reverse in [False, True]:
        inputs = {"Input": t.floats("r 12"), "Weight": t.weight(4, 12), "Bias": t.weight(1, 12)}
        inputs |= {"H0": t.floats("n 4")} if reverse else {}
        options = {
            "is_reverse": reverse,
            "origin_mode": t.flag(),
            "activation": t.pick("tanh", "relu"),
        }
        yield t.op("gru", inputs, "Hidden BatchGate BatchResetHiddenPrev BatchHidden", **options)[0]
        peeps = t.flag()
        inputs = {
            "Input": t.floats("r 16"),
            "Weight": t.weight(4, 16),
            "Bias": t.weight(1, 28 if peeps else 16),
        }
        options = {
            "is_reverse": reverse,
            "use_peepholes": peeps,
            "cell_activation": t.pick("tanh", "relu"),
        }
        yield t.op("lstm", inputs, "Hidden Cell BatchGate BatchCellPreAct", **options)[:2]


@protobuf_case
def decoding_sequences(t):
    transitions, lengths = t.weight(6, 4), t.integers("n 1", 1, "d")
    yield t.op(
        "crf_decoding",
        {"Emission": t.floats("r 4"), "Transition": transitions},
        "ViterbiPath:int64",
    )
    inputs = {"Emission": t.floats("n d 4"), "Transition": transitions, "Length": lengths}
    yield t.op("crf_decoding", inputs, "ViterbiPath:int64")
    yield t.op(
        "ctc_align", {"Input": t.integers("r 1", 0, 3)}, "Output:int64", merge_repeated=t.flag()
    )
    inputs = {"Input": t.integers("n d", 0, 3), "InputLength": lengths}
    yield t.op("ctc_align", inputs, "Output:int64 OutputLength:int64", blank=1, padding_value=9)


@protobuf_case
def sequence_operators(t):
    x, rows = t.floats("r 3"), t.floats("n 2")
    yield [
        static.sequence_pool(x * 2, kind)
        for kind in ["average", "sum", "sqrt", "max", "first", "last"]
    ]
    yield static.sequence_softmax(t.floats("r 1")), static.sequence_reverse(x)
    yield static.sequence_expand(rows, x), static.sequence_expand_as(rows, x)
    yield static.sequence_conv(x, 4, 3, padding_start=t.between(-2, 0))
    padded, lengths = static.sequence_pad(x, t.floats("1"), t.pick(None, 6))
    yield padded, lengths, static.sequence_pool(static.sequence_unpad(padded, lengths), "sum")
    regrouped = t.op("lod_reset", {"X": t.floats("5 2")}, target_lod=[0, 2, 5])
    regrouped.desc.set_lod_level(1)
    yield static.sequence_pool(regrouped, "sum")


@protobuf_case
def sequences_through_reshapes(t):
    x = t.floats("r 4")
    for y in [x.reshape([-1, 2, 2]), (x.reshape([-1, 2]) * 2).reshape([-1, 4])]:
        y.desc.set_lod_level(1)
        yield static.sequence_pool(y, "sum")
