import paddle
from paddle.jit.dy2static.program_translator import convert_to_static
from paddle.static.nn import cond, while_loop
from paddle.tensor import array_length, array_read, array_write, create_array
from paddle.tensor.manipulation import tensor_array_to_tensor
from sketch import PIR, case, protobuf_case


def counter():
    return paddle.zeros([1], "int64")


@case
def branches(t):
    x, weight = t.floats("a 4"), t.weight(4, 3)
    for condition in [x.sum() > 0, x.sum() <= 0, paddle.shape(x)[0] > 3, paddle.ones([1], "bool")]:
        yield cond(condition, lambda: (x @ weight, x), lambda: (x[1:] * 2, x + 1))
    inner = x[0, 0] > 0
    yield cond(x.mean() > 0, lambda: cond(inner, lambda: x[x > 0], x.flatten), lambda: x[0])

    def asserted():
        result = x * 3
        check = paddle.static.nn.control_flow.Assert(x.max() < 99)
        if not PIR:  # Saving drops an operator that writes nothing.
            check.desc.set_output("Out", [result.name])
        return result

    yield cond(x.min() < 9, asserted, lambda: x)


@protobuf_case
def branches_for_inference(t):
    t.renamed["conditional_block"] = "conditional_block_infer"
    x = t.floats("a 4")
    yield cond(x.sum() > 0, lambda: x + 1, lambda: x * 2)


@case
def loops(t):
    x, weight, steps = t.floats("a 4"), t.weight(4, 4), t.integers("1", 0, 6)

    def settle(i, state):
        return i + 1, paddle.tanh(state @ weight + x @ weight)

    def grow(i, rows):
        return i + 1, paddle.concat([rows, rows[-1:] * 2])

    def swap(i, first, second):
        return i + 1, second + 0, first + second

    def nest(i, total):
        return i + 1, while_loop(
            lambda j, _: j < i, lambda j, y: (j + 1, y + x), [counter(), total + 1]
        )[1]

    for body, states in [(settle, 1), (grow, 1), (swap, 2), (nest, 1)]:
        yield while_loop(
            lambda i, *_: i < steps, body, [counter(), *(x + k for k in range(states))]
        )


@case
def arrays(t):
    x, steps = t.floats("d 4"), t.integers("1", 2, 5)
    listed = array_write(x * 2, counter() + 1, array_write(x, counter()))
    yield array_read(listed, t.integers("1", 0, 2)), array_length(listed)
    yield tensor_array_to_tensor(listed, 1)[0], tensor_array_to_tensor(listed, 1, use_stack=True)[0]

    def collect(i, even, ragged):
        return (
            i + 1,
            array_write(x * i.astype("float32"), i, even),
            array_write(x[: i[0] + 1], i, ragged),
        )

    states = [counter(), create_array("float32"), create_array("float32")]
    _, even, ragged = while_loop(lambda i, *_: i < steps, collect, states)
    yield array_read(ragged, counter() + 1), array_length(even)
    yield tensor_array_to_tensor(even if PIR else ragged, 0)[0]
    yield tensor_array_to_tensor(even, 1)[0], tensor_array_to_tensor(even, 2, use_stack=True)[0]


def append_and_break(x):
    rows = []
    total = paddle.zeros([4])
    for i in range(paddle.shape(x)[0]):
        total = total + x[i]
        rows.append(total)
        if i > 1 and total.sum() > 1:
            break
    last = rows.pop()
    return paddle.stack(rows), last, rows[0], paddle.concat(rows[1:])


def return_early(x):
    if x.sum() > 1:
        return x * 2
    if x.sum() < -1:
        return x[1:]
    return x - 1


def fill_in_place(x):
    table = paddle.zeros_like(x)
    for i in range(paddle.shape(x)[0]):
        latest = x[i] * 2
        table = paddle.static.setitem(table, i, latest)
    return table, latest


@case
def python_lists(t):
    yield convert_to_static(append_and_break)(t.floats("d 4"))


@case
def python_returns(t):
    yield convert_to_static(return_early)(t.floats("a 2"))


@case
def python_assignments(t):
    yield convert_to_static(fill_in_place)(t.floats("a 3"))
