"""Loops whose states trade buffers or change in place, and the decoders that are made of them."""

import paddle
from paddle.static.nn import static_pylayer, while_loop
from paddle.tensor import array_read, array_write, create_array
from sketch import case, protobuf_case


def repeat(steps, body, *states):
    """Runs body(i, *states) for each i below `steps`, and returns the last states."""
    counter = paddle.zeros([1], "int64")
    return while_loop(
        lambda i, *_: i < steps, lambda i, *s: (i + 1, *body(i, *s)), [counter, *states]
    )[1:]


@case
def growing_states(t):
    t.requests = 4
    x, steps = t.floats("a b 3"), t.integers("1", 0, 9)
    for axis in 0, 1:

        def collect(i, state, axis=axis):
            return [paddle.concat([state, x * i.astype("float32")], axis)]

        def read_and_collect(i, state, axis=axis):
            return [paddle.concat([state, state.mean(axis, keepdim=True) + 1, x], axis)]

        def trail(i, state, before, axis=axis):
            return paddle.concat([state, x], axis), paddle.assign(state)

        def drop_one(i, state, axis=axis):
            return [paddle.concat([state[:-1] if axis == 0 else state[:, :-1], x + 1], axis)]

        for body in collect, read_and_collect, drop_one:
            yield repeat(steps, body, x + 0)
        yield repeat(steps, trail, x + 0, x + 1)
    yield repeat(steps // 3, lambda i, state: [paddle.concat([state, state])], x + 0)


@case
def scattered_states(t):
    t.requests = 4
    x, steps = t.floats("d 3"), t.integers("1", 0, 6)

    def write_row(i, table, total):
        return paddle.scatter(table, i, table[:1].reshape([1, 3]) + total), total + table.sum()

    def add_to_row(i, table):
        return [paddle.scatter_nd_add(table, (i % 2).reshape([1, 1]), x[:1].reshape([1, 3]))]

    yield repeat(steps, write_row, x + 0, paddle.zeros([1]))
    yield repeat(steps, add_to_row, x + 0), x * 1


@case
def arrays_rewritten_in_loops(t):
    t.requests = 4
    x, steps = t.floats("d 4"), t.integers("1", 1, 6)
    zero = paddle.zeros([1], "int64")

    def extend(i, items, unread):
        last = array_read(items, i)
        items = array_write(paddle.concat([last * 2, x[:1]]), i + 1, items)
        return array_write(x[: i[0] + 1], i // 2, items), array_write(last, i, unread)

    items, _ = repeat(steps, extend, array_write(x, zero), create_array("float32"))
    yield array_read(items, zero), array_read(items, steps), array_read(items, steps // 2)


@protobuf_case
def beam_search(t):
    cell, words = paddle.nn.GRUCell(8, 8), paddle.nn.Embedding(11, 8)
    decoder = paddle.nn.BeamSearchDecoder(cell, 0, 1, 3, words, paddle.nn.Linear(8, 11))
    yield paddle.nn.dynamic_decode(decoder, inits=t.floats("n 8"), max_step_num=4)[0]


@case
def layers_with_own_gradients(t):
    x = t.floats("a 3")
    yield static_pylayer(lambda y: paddle.tanh(y) * 2, [x], lambda gradient: gradient + 1) + x
