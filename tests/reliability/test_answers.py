"""An answer depends on its own request and on nothing else: not on its batch, nor on the CPU."""

import platform
import shlex
import shutil

import numpy as np
import pytest

import skiff
from bench.common.programs import Program, residual_net, transformer

long = pytest.mark.long
BATCHED = ["ppocr-v2-0-cls", "ppocr-v4-det", "ppocr-v4-rec", "mobilenetv1-pir", "levit-128s"]
BATCHED += ["ppocr-v2-0-cls-slim-quant", "ppocr-v2-0-rec-en-crnn"]
CPUS = {"baseline": "qemu64,-pni,-cx16,-lahf-lm", "sse4": "Nehalem", "avx2": "Haswell"}


def expect_independent_rows(model, row):
    """Its neighbours are larger, and in the end poisonous."""
    alone = model(row)[0]
    for neighbour in [row[..., ::-1] * 100, np.full_like(row, np.nan)]:
        together = model(np.concatenate([neighbour, row, neighbour]))[0][1:2]
        np.testing.assert_allclose(together, alone, rtol=0, atol=1e-5 * np.abs(alone).max())


@pytest.mark.parametrize("precision", ["fp32", "half"])
@pytest.mark.parametrize(
    ("architecture", "shape"), [(residual_net, (1, 16, 29, 35)), (transformer, (1, 21, 32))]
)
def test_a_row_of_a_batch_is_as_it_is_alone(tmp_path, architecture, shape, precision):
    p = Program()
    model = skiff.load(p.save(tmp_path, architecture(p, 3)), precision=precision)
    expect_independent_rows(model, p.random.random(shape, np.float32))


@pytest.mark.parametrize("precision", ["fp32", "half"])
@pytest.mark.parametrize("name", BATCHED)
def test_so_it_is_in_real_models(zoo, name, precision):
    [request] = (zoo / name / "cases/0/in").iterdir()
    expect_independent_rows(skiff.load(zoo / name, precision=precision), np.load(request)[:1])


def test_denormals_count_as_zeros_on_every_thread(tmp_path):
    """It is arithmetic on them that is slow. Without flushing, these would give about 1e-10."""
    p = Program()
    y = p.op("conv2d", p.op("scale", p.input("x", [-1] * 4), scale=1e30), p.weight(16, 16, 3, 3))
    model = skiff.load(p.save(tmp_path, y))
    assert not model(np.full((1, 16, 200, 200), 1e-40, np.float32))[0].any()
    assert model(np.full((1, 16, 200, 200), 1e-30, np.float32))[0].all()
    assert np.float32(1e-38) / np.float32(16) > 0


@pytest.fixture(params=CPUS)
def emulated(request, needs, build, output_of):
    """The command line on an emulated CPU whose widest instruction set is the parameter."""
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        needs(request.param, lacks="this test needs qemu-x86_64, on x86-64")
    emulator = ["qemu-x86_64", "-cpu", CPUS[request.param]]
    assert output_of(*emulator, build / "bin/needs", "--isa").strip() == request.param
    return [*emulator, build / "bin/skiff"]


@pytest.mark.parametrize("precision", ["fp32", "half"])
def test_old_cpus_read_the_digits(emulated, output_of, digits, tmp_path, precision):
    np.save(tmp_path / "x.npy", digits.images)
    request = ["--input", tmp_path / "x.npy", "--outputs", tmp_path, "--precision", precision]
    output_of(*emulated, "run", digits.model, *request)
    tolerance = 1e-5 if precision == "fp32" else 1e-3
    np.testing.assert_allclose(np.load(tmp_path / "0.npy"), digits.scores, atol=tolerance)


@long
def test_old_cpus_give_paddles_answers(emulated, output_of, zoo, root):
    checker = [zoo / ".paddle3/bin/python", "-B", root.parent / "shared/zoo/check.py"]
    output_of(*checker, shlex.join(map(str, emulated)), zoo, "ppocr-v2-0-cls")
