"""Memory and CPU time: over many requests, over many predictors, and for larger models."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

import skiff
from bench.common.programs import GROWING, Program, residual_net

long = pytest.mark.long


@pytest.fixture
def resident(output_of):
    def measure(*arguments):
        script = Path(__file__).with_name("memory_use.py")
        before, after = map(float, output_of(sys.executable, script, *arguments).split())
        print(f"{before:.1f} MB, then {after:.1f} MB")
        return before, after

    return measure


@pytest.fixture
def allocations(build, output_of):
    """The calls and bytes of operator new: of loading, and then of a first run."""
    return lambda *a: np.int64(output_of(build / "bin/allocations", "count", *a).split())


def built(folder, architecture, blocks):
    p = Program()
    return p.save(folder / str(blocks), architecture(p, blocks))


@pytest.mark.parametrize("count", [200, pytest.param(20_000, marks=long)])
def test_memory_stays_at_the_level_of_the_largest_shape(resident, zoo, count):
    before, after = resident("requests", zoo, count)
    assert after <= 1.05 * before


def test_predictors_give_their_memory_back(resident, tmp_path):
    before, after = resident("predictors", built(tmp_path, residual_net, 8), "1x16x160x160")
    assert after - before <= 20


@long
@pytest.mark.parametrize(("name", "shape"), [("det", "1x3x320x320"), ("rec", "2x3x48x320")])
def test_ocr_predictors_give_their_memory_back(resident, zoo, name, shape):
    before, after = resident("predictors", zoo / f"ppocr-v4-{name}", shape)
    assert after - before <= 20


def test_clones_share_the_weights(resident, tmp_path):
    p = Program()
    model = p.save(tmp_path, p.op("matmul", p.input("x", [-1, 2048]), p.weight(2048, 2048)))
    before, after = resident("clones", model, "1x2048")
    assert after - before < 8  # Half of one copy.


def test_idle_workers_are_never_scheduled(tmp_path):
    def workers():
        tasks = set(Path("/proc/self/task").iterdir()) - others
        states = [(task / "stat").read_text().rpartition(")")[2].split()[0] for task in tasks]
        return states, [(task / "schedstat").read_text() for task in tasks]

    others = set(Path("/proc/self/task").iterdir())
    model = skiff.load(built(tmp_path, residual_net, 2), threads=2)
    model(np.ones((1, 16, 128, 128), np.float32))
    if not workers()[0]:
        pytest.skip("there is only one core")
    for _ in range(1000):
        time.sleep(0.01)
        if workers()[0] == ["S"]:
            break
    asleep = workers()
    time.sleep(0.3)
    assert workers() == asleep and asleep[0] == ["S"]


@pytest.mark.parametrize("architecture", GROWING)
def test_allocations_grow_with_the_operators(allocations, tmp_path, architecture):
    blocks = GROWING[architecture] // 4
    usual, large = (allocations(built(tmp_path, architecture, n), 4) for n in (blocks, 10 * blocks))
    assert (large <= 12 * usual).all(), large / usual


def test_memory_grows_with_the_area_and_the_batch(command_line, tmp_path):
    model = built(tmp_path, residual_net, 4)
    least, usual, *larger = (
        command_line("run", model, "--threads", "1", "--shape", shape).mb
        for shape in ["1x16x1x1", "1x16x300x300", "1x16x1000x900", "10x16x300x300"]
    )
    assert max(larger) - least <= 12 * (usual - least)
