import numpy as np
import paddle
import paddle.nn.functional as F
from sketch import PIR, case, json_case, protobuf_case


@case
def reshaping(t):
    x = t.floats("n 6 1 w")
    n, w = paddle.shape(x)[0], paddle.shape(x)[3]
    yield x.reshape([0, 2, -1]), x.reshape([w, n * 3, 2]), x.reshape([-1, w])
    yield x.reshape(t.given([0, -1, 3], "int32")), x.flatten(1, 2), x.flatten()
    yield x.squeeze(2), x.squeeze([1, -2]), t.floats("1 3 1").squeeze(), x.unsqueeze([0, -2])
    yield x.transpose(t.random.permutation(4).tolist()), paddle.numel(x), paddle.shape(x)
    scalar = t.floats("")
    yield scalar.reshape([1, 1]), scalar.flatten(), scalar.unsqueeze(0), t.floats("1").reshape([])


@case
def joining_and_splitting(t):
    x, y = t.floats("a 6 w"), t.floats("a 6 w")
    axis = t.between(-3, 2)
    yield paddle.concat([x, y, x], axis), paddle.stack([x, y], axis)
    yield paddle.split(x, 3, 1), paddle.split(x, [2, -1, 1], 2)
    yield paddle.unstack(x, 1), paddle.unbind(x, -2)


@case
def repeating(t):
    x, y = t.floats("a 1 w"), t.floats("n a b w")
    yield x.expand([2, -1, 3, -1]), x.expand(paddle.shape(y)), x.expand_as(y)
    yield x.tile([2, 3]), x.tile([2, 1, 1, 2]), x.tile(t.given([2, 1, 3], "int32"))
    yield paddle.broadcast_tensors([t.floats("3 1"), t.floats("2 1 4")])
    yield paddle.meshgrid(t.floats("a"), t.floats("b"), t.floats("w"))
    yield x.repeat_interleave(2, 2), x.repeat_interleave(t.integers("a", 1, 4), 0)


@protobuf_case
def first_shape_operators(t):
    x = t.floats("n 3 1 w")
    yield t.op("reshape", {"X": x}, shape=[0, -1]), t.op("transpose", {"X": x}, axis=[3, 0, 2, 1])
    yield t.op("expand", {"X": x}, expand_times=[1, 2, 3, 1]), t.op("reverse", {"X": x}, axis=[1])
    yield t.op("flatten2", {"X": x}, "Out XShape", axis=2)[0], t.op("fill_zeros_like", {"X": x})
    yield t.op("crop", {"X": t.floats("4 5")}, shape=[2, 3], offsets=[1, 2])
    yield t.op("top_k", {"X": x}, "Out Indices:int64", k=2), t.op("fill_any", {"X": x}, value=2.0)
    ids = t.integers("a 1", 0, 7)
    yield t.op("lookup_table", {"W": t.weight(7, 3), "Ids": ids}, padding_idx=2)
    yield t.op(
        "fill_constant_batch_size_like", {"Input": x}, shape=[2, -1], output_dim_idx=1, value=3.0
    )


@protobuf_case
def operators_that_paddle_has_dropped(t):
    x = t.floats("n 3 1 w")
    yield x.squeeze(2), x.unsqueeze(1), t.op("flatten2", {"X": x}, "Out XShape", axis=3)[0]
    yield F.one_hot(t.integers("a 1", 0, 5), 5).reshape([-1, 5])
    t.renamed.update(
        squeeze2="squeeze", unsqueeze2="unsqueeze", flatten2="flatten", one_hot_v2="one_hot"
    )


@case
def slices(t):
    x = t.floats("a h w")
    for _ in range(6):
        starts, ends = (
            [t.pick(-99, 0, 1, 3) for _ in "hw"],
            [t.pick(4, -2, 99, 2**31 - 1) for _ in "hw"],
        )
        yield paddle.slice(x, [1, 2], starts, ends)
        yield paddle.strided_slice(x, [1, 2], starts, ends, t.between(1, 3, 2))
    yield (
        x[:, -3:],
        x[:, -6:-2],
        x[1],
        x[-1, :, 2],
        x[0, 1, -2],
        x[:, ::-1],
        x[:, 5:1:-2, -2::-3],
        x[..., None, 1:],
    )
    i, w = t.integers("", 0, 5), paddle.shape(x)[2]
    yield x[:, i], x[:, i : i + 2], x[:, :, : w // 2], x[:, :, -(w // 3) :], x[:, :, w - 1]
    yield paddle.crop(x, [1, -1, 3], [1, 2, 3]), paddle.flip(x, [0, -1])
    yield paddle.roll(x, t.between(-20, 20, 2), [1, 2]), paddle.roll(x, 5)
    yield paddle.diagonal(x, t.between(-2, 2), *t.pick((1, 2), (2, 1), (-1, 1)))


@case
def assignments(t):
    x, i = t.floats("a h 6"), t.integers("", 0, 5)
    for index, value in [
        (np.s_[1], 2.5),
        (np.s_[:, 1:6:2, -1], t.floats("3")),
        (np.s_[:, ::-2], t.floats("6")),
        (np.s_[:, i], t.floats("a 6")),
        (np.s_[0, None, i : i + 2, 1:3], t.floats("1 2 1")),
        (np.s_[..., 2:4], np.float32([7, 8])),
        (np.s_[t.given([1, 0])], 4.0),
        (x > 0, -1.0),
    ]:
        yield paddle.static.setitem(paddle.assign(x), index, value)
    yield x


@case
def gathering(t):
    x = t.floats("a h w")
    rows = t.integers("b", 0, "h", t.pick("int32", "int64"))
    yield paddle.gather(x, rows, 1), paddle.gather(x, t.integers("", 0, "a"))
    yield paddle.gather(x, t.integers("b 1", 0, "a")), paddle.index_select(x, rows, 1)
    yield paddle.gather_nd(x, t.integers("b d 2", 0, 2)), paddle.gather_nd(x, t.integers("3", 0, 2))
    yield paddle.take_along_axis(t.floats("3 5 4"), t.integers("3 2 1", 0, 5), 1)
    yield paddle.index_sample(x[0], t.integers("h b", 0, "w"))
    yield F.embedding(t.integers("a b", 0, 6), t.weight(6, 4), padding_idx=t.pick(None, 0, -1))
    yield paddle.multiplex([x[0], x[1]], t.integers("h 1", 0, 2, "int32"))
    yield paddle.masked_select(x, x > 1), paddle.nonzero(x > 2)


@case
def indexing_with_tensors(t):
    x = t.floats("a h w")
    first, second = t.integers("b", 0, 2), t.integers("b", 0, 7)
    yield x[first], x[:, second], x[first, second], x[first, :, second], x[x[:, :, 0] > 0]


@case
def scattering(t):
    x, rows, updates = t.floats("d w"), t.integers("b", 0, "d"), t.floats("b w")
    yield paddle.scatter(x, rows, updates), paddle.scatter(x, rows, updates, overwrite=False)
    yield paddle.scatter_nd_add(x, t.integers("a b 2", 0, 5), t.floats("a b"))
    yield paddle.index_add(t.floats("3 5"), t.integers("4", 0, 5), 1, t.floats("3 4"))
    yield paddle.index_put(x, [t.given([0, 3, 1])], t.floats("3 w"), t.flag())
    x, places, values = t.floats("3 5"), t.integers("3 4", 0, 5), t.floats("3 4")
    for how in ["assign", "add", "mul", "mean", "amax", "amin"]:
        yield paddle.put_along_axis(x, places, values, 1, how, include_self=t.flag())


@case
def reductions(t):
    x = t.floats("a b 3 w", 0.5, 1.5)
    for name in ["sum", "mean", "prod", "max", "min", "amax", "amin", "logsumexp"]:
        yield getattr(paddle, name)(x, t.pick(None, 1, -1, [0, 2], [3, 1]), keepdim=t.flag())
    flags, whole = t.flags("a b"), t.integers("a w", -9, 9, "int32")
    yield flags.all(1), flags.any(0, keepdim=True), flags.any(), flags.sum(), whole.sum(1)
    yield whole.max(0), x.sum(2, dtype="float64"), t.floats("").sum()
    yield [paddle.linalg.norm(x - 1, p, 1) for p in [1, 2, 3, np.inf, -np.inf]]
    yield paddle.linalg.norm(x, "fro", [1, 2]), paddle.dist(x, t.floats("w"), t.pick(0, 1, 2.5))
    yield paddle.trace(x, 1, 1, 3), paddle.var(x, 3)
    yield paddle._C_ops.mean_all(x) if PIR else t.op("mean", {"X": x})


@case
def running_totals(t):
    x, whole = t.floats("a b w"), t.integers("a w", -3, 3, "int32")
    axis = t.between(-3, 2)
    yield x.cumsum(axis), x.cumsum(), whole.cumsum(1), x.cumprod(axis), x.logcumsumexp(axis)
    yield paddle.cummax(whole, 1), paddle.cummin(x, axis)
    if PIR:
        yield paddle._C_ops.cumsum(x, 1, False, True, True)
    else:
        yield t.op("cumsum", {"X": x}, axis=1, exclusive=True, reverse=True)


@case
def ordering(t):
    x, whole = t.floats("a d w"), t.integers("h", 0, 5)
    axis = t.pick(1, 2, -1)
    yield x.argmax(axis), x.argmin(axis, True, "int32"), x.argmax(), whole.argmax()
    yield x.topk(3, axis, t.flag()), x.topk(t.integers("1", 1, 5, "int32"))
    yield x.argsort(axis, t.flag()), x.sort(axis), x.kthvalue(2, axis, t.flag())
    yield paddle.unique(whole, True, True, True), paddle.unique_consecutive(whole, True, True)
    yield paddle.searchsorted(whole.sort(), t.integers("a b", -1, 6), t.flag(), t.flag())
    yield paddle.searchsorted(x.sort(), t.floats("a d b")), paddle.bincount(whole, minlength=3)
    yield paddle.bincount(whole, t.floats("h")), paddle.median(t.floats("3 6"), 1)


@case
def products(t):
    x = t.floats("n 1 a 4")
    yield paddle.matmul(x, t.floats("b 4 w")), paddle.matmul(x, t.weight(5, 4), transpose_y=True)
    yield paddle.matmul(x, t.floats("a 3"), transpose_x=True), paddle.matmul(x, t.floats("4"))
    u, v, m = t.floats("w"), t.floats("w"), t.floats("a w")
    yield paddle.matmul(u, v), paddle.dot(u, v), paddle.mv(m, u), paddle.outer(u, v)
    yield (
        paddle.bmm(t.floats("n a b"), t.floats("n b w")),
        paddle.kron(t.floats("2 3"), t.floats("2 1 2")),
    )
    yield paddle.addmm(t.floats("3 1"), t.floats("3 4"), t.floats("4 5"), 0.5, 2.0)
    yield paddle.linalg.multi_dot([t.floats("2 3"), t.floats("3 4"), t.floats("4 2")])
    yield F.bilinear(t.floats("n 3"), t.floats("n 4"), t.weight(5, 3, 4), t.weight(1, 5))
    yield paddle.cross(t.floats("2 3 4"), t.floats("2 3 4"))
    yield paddle.inverse(t.floats("n 4 4", -1, 1) + 5 * paddle.eye(4))
    if PIR:
        yield paddle.baddbmm(t.floats("2 3 5"), t.floats("2 3 4"), t.floats("2 4 5"), 0.5, 2.0)
    else:
        options = {"x_num_col_dims": 2, "y_num_col_dims": 2}
        yield t.op("mul", {"X": t.floats("n a 3 4"), "Y": t.weight(2, 6, 5, 2)}, **options)
        yield t.op("matmul", {"X": m, "Y": m}, transpose_Y=True, alpha=0.3)


@case
def einstein_sums(t):
    extents = {"b": "n", "i": "a", "j": "w", "k": "4", "h": "2", ".": "3"}
    for equation in [
        "bhij,bhjk->bhik",
        "bij,bkj->kbi",
        "i,j->ij",
        "ij->j",
        "kk->k",
        "...ij,jk->...ik",
        "ij,jk,kh->ih",
        "ij,ij->",
    ]:
        terms = equation.partition("->")[0].replace("...", ".").split(",")
        yield paddle.einsum(
            equation, *[t.floats(" ".join(map(extents.get, term))) for term in terms]
        )


@case
def creation(t):
    x = t.floats("n a w")
    w = paddle.shape(x)[2]
    yield (
        paddle.full([w, 2], 1.5),
        paddle.full(paddle.shape(x), t.floats("1")),
        paddle.ones_like(x, "int32"),
    )
    yield paddle.assign(np.int64([[2**40 + 1, -3]])), paddle.assign(np.array([True, False]))
    yield paddle.arange(w), paddle.arange(w, 0, -3), paddle.arange(0.5, 3.2, 0.5, "float32")
    yield (
        paddle.arange(t.integers("", 0, 3), t.integers("", 5, 20), 2),
        paddle.arange(w.astype("float32"), dtype="float32"),
    )
    yield (
        paddle.linspace(-1, 2, w.astype("int32")),
        paddle.linspace(0, 10, 4, "int32"),
        paddle.linspace(3, 4, 1),
    )
    yield paddle.eye(3, 5), paddle.tril(x, t.between(-2, 2)), paddle.triu(x, t.between(-2, 2))
    yield (
        paddle.diag(x[0, 0], -1, 7),
        paddle.diag(x[0], 1),
        paddle.diag_embed(x, 1, *t.pick((0, 2), (3, 1))),
    )
    lengths = t.integers("a b", 1, 6)
    yield F.one_hot(lengths, 6), F.sequence_mask(lengths), F.sequence_mask(lengths, 7, "float32")
    yield paddle.shape(paddle.empty([w, 3])), paddle.shape(paddle.empty_like(x))


@case
def copies(t):
    x = t.floats("2")
    yield paddle.static.Print(x, first_n=1)
    yield (paddle._C_ops.assign_out_ if PIR else paddle.assign)(x, paddle.zeros([2]))
    for name, place in [("memcpy", 0), ("memcpy_d2h", 0)]:
        yield (
            getattr(paddle._C_ops, name)(x, place)
            if PIR
            else t.op(name, {"X": x}, dst_place_type=place)
        )
    yield paddle._C_ops.share_data(x) if PIR else t.op("share_data", {"X": x})


@json_case
def creation_in_paddle_3(t):
    x = t.floats("a w")
    yield paddle._C_ops.fill(paddle.assign(x), 2.0), paddle._C_ops.shape(x)
    yield paddle.shape(paddle._C_ops.empty_like(x, paddle.float32, paddle.CPUPlace()))
    yield paddle._C_ops.full_batch_size_like(
        x, [-1, 2], paddle.float32, 3.0, 0, 0, paddle.CPUPlace()
    )


@case
def numbers_of_unknown_count(t):
    x = t.floats("d 2")
    if not PIR:
        i = t.integers("", 0, 4, "int32")
        count = paddle.slice(t.integers("d", 1, 4, "int32"), [0], [i], [i + 1])
        yield paddle.expand(paddle.slice(x, [0], [i], [i + 1]), [count, 2])
    yield paddle.tile(x, t.integers("n", 1, 3, "int32")).flatten()
    yield paddle.split(x, [t.given([-1], "int32"), t.given([2], "int32")], 0)


@case
def corners_along_axes(t):
    t.requests = 6
    yield paddle.cross(t.floats("n 3"), t.floats("n 3"))
    x = t.given([[-1e4, 0, 1e4, 1e4], [-900, -901, 2, 1]], "float32")
    yield x.logcumsumexp(1) - x, x.logcumsumexp()
