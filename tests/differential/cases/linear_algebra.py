"""Decompositions and solvers. Vectors that are unique only up to their sign are multiplied back."""

import paddle
from paddle import linalg
from sketch import case, json_case


def well_conditioned(t, shape="n 4 4"):
    return t.floats(shape, -1, 1) + paddle.eye(4).flip(0) * 4


def positive_definite(t):
    x = t.floats("n 4 4", -1, 1)
    return paddle.matmul(x, x, transpose_y=True) + paddle.eye(4)


@case
def solvers(t):
    a, b = well_conditioned(t), t.floats("n 4 d")
    yield linalg.solve(a, b), linalg.solve(a, t.floats("4")), linalg.solve(a[0], t.floats("2 4 3"))
    triangle = t.floats("n 4 4", -1, 1) + paddle.eye(4) * 3
    for upper in [False, True]:
        for transposed in [False, True]:
            yield linalg.triangular_solve(triangle, b, upper, transposed, t.flag())
        factor = linalg.cholesky(positive_definite(t), upper)
        yield factor, linalg.cholesky_solve(b, factor, upper)
    yield linalg.det(a), linalg.slogdet(a), linalg.det(t.floats("3 3"))
    yield [linalg.matrix_power(a[0] / 4, n) for n in [0, 1, 5, -2]]
    tall = t.floats("2 7 3")
    yield linalg.lstsq(tall, t.floats("2 7 2"))[0]
    yield linalg.lstsq(tall, t.floats("2 7 2"), driver="gelsd")


@case
def decompositions(t):
    for shape in ["2 5 3", "2 3 5", "4 4"]:
        x = t.floats(shape)
        lu, pivots, infos = linalg.lu(x, get_infos=True)
        yield lu, pivots, infos, linalg.lu_unpack(lu, pivots)
        yield linalg.qr(x), linalg.qr(x, "complete"), linalg.qr(x, "r")
        u, s, vh = linalg.svd(x)
        yield s, u.abs(), vh.abs(), paddle.matmul(u * s.unsqueeze(-2), vh), linalg.pinv(x)
        u, _, vh = linalg.svd(x, True)
        yield paddle.matmul(u, u, transpose_y=True), paddle.matmul(vh, vh, transpose_y=True)
    for triangle in "LU":
        x = t.floats("n 4 4", dtype="float64")
        values, vectors = linalg.eigh(x, triangle)
        yield values, vectors.abs(), linalg.eigvalsh(x, triangle)
    thin = t.floats("n 5 2", dtype="float64")
    square = paddle.matmul(thin, thin, transpose_y=True)
    yield linalg.matrix_rank(thin), linalg.matrix_rank(square, 1e-6, hermitian=True)
    yield linalg.matrix_rank(square, t.given([9], "float64"))


@json_case
def newer_linear_algebra(t):
    x = t.floats("2 5 3")
    yield linalg.svdvals(x), linalg.matrix_rank(x, atol=2.0, rtol=0.5)
    yield linalg.matrix_rank(x, atol=3.0)
    a, b = well_conditioned(t, "2 4 4"), t.floats("2 4 3")
    if hasattr(linalg, "lu_solve"):
        yield [linalg.lu_solve(b, *linalg.lu(a), trans) for trans in "NT"]
    if hasattr(paddle._C_ops, "slogdet_v2"):
        yield paddle._C_ops.slogdet_v2(a)
