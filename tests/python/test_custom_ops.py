import pickle
import shutil

import numpy as np
import pytest

import skiff
from skiff import CustomOp

X = np.float32([[1, -2, 3, 0], [-1, 5, -3, 2]])
# What Paddle gives for the model of models/make_custom.py.
ANSWER = [[[5, 1, 33, 29], [-3, 29, 9, 37]], [10, 6, 4, 2], [4]]


def affine(x, bias, *, factor, shifts, negate):
    y = factor * x + np.resize(np.float32(shifts), 4) + (0 if bias is None else bias)
    return -y if negate else y


def positives(x):
    values = np.sort(x[x > 0])[::-1]
    return values, np.int64([len(values)])


def accumulate(total, terms):
    total += sum(terms)
    return total


OPS = [
    CustomOp("affine", affine, inputs=["X", "Bias"]),
    CustomOp("positives", positives, outputs=["Values", "Count"]),
    CustomOp("accumulate", accumulate, inputs=["Total", "Terms@VECTOR"]),
]


@pytest.fixture(params=["model.pdmodel", "model.json"])
def program(request, root):
    return root / "tests/models/custom" / request.param


@pytest.fixture
def library(build):
    return build / "lib/libtest_custom_ops.so"


def answer_of(model):
    return [output.tolist() for output in model(X)]


def test_functions_and_libraries_give_paddles_answer_also_after_a_pickle(program, library):
    for ops in OPS, [library], [OPS[1], library]:
        model = skiff.load(program, custom_ops=ops)
        assert answer_of(model) == answer_of(pickle.loads(pickle.dumps(model))) == ANSWER


def test_a_list_of_strings_reaches_the_function_also_after_saving(
    program, build, output_of, tmp_path
):
    # These make the list ["a", "bc"] of the string "plain", in as many bytes for protobuf.
    texts = b'"0.a_array","D":[{"#":"0.a_str","D":"a"},{"#":"0.a_str","D":"bc"}]'
    edited = program.read_bytes().replace(b'"0.a_str","D":"plain"', texts)
    edited = edited.replace(b"\x10\x02\x2a\x05plain", b"\x10\x05\x42\x01a\x42\x02bc")
    (tmp_path / program.name).write_bytes(edited)
    shutil.copy(program.with_suffix(".pdiparams"), tmp_path)
    saved = tmp_path / "saved"
    output_of(
        build / "bin/skiff", "convert", tmp_path / program.name, saved, "--format", "combined"
    )
    modes = []

    def note(x, bias, *, mode):
        modes.append(mode)
        return x

    for model in tmp_path / program.name, saved:
        skiff.load(model, custom_ops=[CustomOp("affine", note, inputs=["X", "Bias"]), *OPS])(X)
    assert modes == 4 * [["a", "bc"]]


def test_a_missing_operator_is_named(program):
    with pytest.raises(skiff.Error, match="does not support: accumulate"):
        skiff.load(program, custom_ops=OPS[:2])


def test_an_exception_reaches_the_caller_and_the_model_goes_on(program):
    def picky(x):
        if len(x) == 1:
            raise KeyError("one row")
        return "text" if len(x) == 3 else positives(x)

    op = CustomOp("positives", picky, outputs=["Values", "Count"])
    model = skiff.load(program, custom_ops=[op, *OPS])
    with pytest.raises(KeyError, match="one row"):
        model(X[:1])
    with pytest.raises(skiff.Error, match=r"positives: .*result 0"):
        model(np.zeros((3, 4), np.float32))
    assert answer_of(model) == ANSWER


def test_a_function_may_keep_and_change_its_arrays(program):
    kept = []

    def greedy(x):
        kept.append(x)
        results = positives(x)
        x[0] = 9
        return results

    op = CustomOp("positives", greedy, outputs=["Values", "Count"])
    request = X.copy()
    skiff.load(program, custom_ops=[op, *OPS])(request)
    assert request.tolist() == X.tolist()
    request[1] = 0
    assert kept[0].tolist() == [[9] * 4, X[1].tolist()]


def test_an_operator_runs_inside_a_loop_in_place_of_skiffs_own(zoo):
    calls = []

    def tanh(x):
        calls.append(x.shape)
        return np.tanh(x)

    model = skiff.load(zoo / "slanet", custom_ops=[CustomOp("tanh", tanh)])
    case = zoo / "slanet/cases/0"
    for i, output in enumerate(model(np.load(case / "in/x.npy"))):
        np.testing.assert_allclose(output, np.load(case / f"out/{i}.npy"), atol=1e-5)
    assert len(calls) > 500


def test_the_command_loads_a_library(program, library, build, output_of, tmp_path):
    np.save(tmp_path / "x.npy", X)
    options = ["--custom-ops", library, "--inputs", tmp_path, "--outputs", tmp_path / "out"]
    output_of(build / "bin/skiff", "run", program, *options)
    assert np.load(tmp_path / "out/0.npy").tolist() == ANSWER[0]


def test_a_cuda_function_gets_dlpack_arrays_and_the_stream(program, needs):
    needs("cuda")
    seen = []

    def first(total, terms, *, stream):
        seen.append((total.__dlpack_device__()[0], stream != 0))
        return terms[0]

    op = CustomOp("accumulate", cuda=first, inputs=["Total", "Terms@VECTOR"])
    total = skiff.load(program, device="cuda", custom_ops=[op, *OPS])(X)[0]
    assert total.tolist() == (2 * X + [1, 9, 21, 29]).tolist()
    assert seen == [(2, True)]
