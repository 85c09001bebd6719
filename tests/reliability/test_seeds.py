"""Random operators draw anew in each run, and a seed makes them repeatable."""

import pickle

import numpy as np
import pytest

import skiff
from bench.common.programs import Program

ZEROS = np.zeros(64, np.float32)


@pytest.fixture
def noise(tmp_path):
    p = Program()
    x = p.input("x", [-1])
    return p.save(tmp_path / "noise", p.op("add", x, p.op("gaussian", p.op("shape", x))))


def two_runs(model):
    return np.concatenate([*model(ZEROS), *model(ZEROS)]).tolist()


def test_without_a_seed_no_number_repeats(noise):
    numbers = two_runs(skiff.load(noise)) + two_runs(skiff.load(noise))
    assert len(set(numbers)) > 250


def test_a_seed_repeats_the_runs(noise):
    numbers = two_runs(skiff.load(noise, seed=0))
    assert numbers[:64] != numbers[64:]
    assert two_runs(skiff.load(noise, seed=0, optimize=False)) == numbers
    assert two_runs(pickle.loads(pickle.dumps(skiff.load(noise, seed=0)))) == numbers
    assert two_runs(skiff.load(noise, seed=1)) != numbers


def test_a_model_goes_on_after_it_has_released_its_memory(noise):
    model = skiff.load(noise, seed=0)
    numbers = two_runs(model)
    model.release_memory()
    assert not set(two_runs(model)) & set(numbers)


def test_the_command_line_has_the_seed(command_line, noise, tmp_path):
    np.save(tmp_path / "x.npy", ZEROS)
    options = ["--input", tmp_path / "x.npy", "--outputs", tmp_path / "out", "--seed", "5"]
    assert command_line("run", noise, *options).status == 0
    assert np.array_equal(np.load(tmp_path / "out/0.npy"), skiff.load(noise, seed=5)(ZEROS)[0])
