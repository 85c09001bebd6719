"""The limits that a caller sets on a run, and the failure of allocations."""

import pickle
import resource

import numpy as np
import pytest

import skiff
from bench.common.programs import Program
from skiff import inference

MB = 2**20


@pytest.fixture
def doubling(tmp_path):
    """Joins x to itself as many times as `times` says."""
    p = Program()
    x, zero = p.input("x", [-1]), p.op("full", shape=[1], value=0.0)
    times = p.op("scale", p.input("times", [1]), bias=0.5)

    def step(x, times):
        times = p.op("scale", times, bias=-1.0)
        return [p.op("less_than", zero, times), p.op("concat", [x, x]), times]

    times = p.op("floor", times)
    x, _ = p.loop(p.op("less_than", zero, times), [x, times], step)
    return p.save(tmp_path / "doubling", x)


@pytest.fixture
def outer_sum(tmp_path):
    p = Program()
    x = p.input("x", [-1])
    return p.save(tmp_path / "outer", p.op("add", x, p.op("unsqueeze", x, axis=[1])))


def ones(count):
    return np.ones(count, np.float32)


def predict(predictor, x):
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle("y0").copy_to_cpu()


def test_a_time_limit_ends_an_endless_loop(countdown):
    model = pickle.loads(pickle.dumps(skiff.load(countdown, time_limit=0.2)))
    with pytest.raises(skiff.Error, match="time limit of 0.2 s"):
        model(-ones(1))
    assert model(3 * ones(1))[0] == 0


def test_a_time_limit_ends_a_long_naive_step(tmp_path):
    p = Program()
    x = p.input("x", [-1, -1], "int64")
    model = skiff.load(p.save(tmp_path, p.op("matmul", x, x)), time_limit=0.05)
    with pytest.raises(skiff.Error, match="matmul: .* time limit"):
        model(np.ones((3000, 3000), np.int64))


def test_a_memory_limit_ends_a_loop_that_grows(doubling):
    model = skiff.load(doubling, memory_limit=10 * MB)
    with pytest.raises(skiff.Error, match="memory limit is 10.0 MB"):
        model(ones(1), 99 * ones(1))
    assert model(ones(2), 3 * ones(1))[0].tolist() == [1] * 16


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_only_the_request_decides_whether_it_fits(outer_sum, device):
    model = skiff.load(outer_sum, device=device, memory_limit=5 * MB)
    kept = []
    for side in [10, 1024, 1200, 1024, 1024, 900, 1100, 3000, 1100]:
        if side > 1100:
            with pytest.raises(skiff.Error, match="needs at least"):
                model(ones(side))
        else:
            kept += model(ones(side))
    assert all((result == 2).all() for result in kept)


def test_the_command_line_has_the_limits(command_line, countdown, outer_sum, tmp_path):
    np.save(tmp_path / "x.npy", -ones(1))
    run = command_line("run", countdown, "--input", tmp_path / "x.npy", "--time-limit", "0.05")
    assert run.status == 1 and "time limit" in run.error
    run = command_line("run", outer_sum, "--shape", "20000", "--memory-limit", "50MB")
    assert run.status == 1 and "memory limit is 50.0 MB" in run.error and run.mb < 50


def test_paddles_api_takes_the_limits_from_the_environment(countdown, outer_sum, monkeypatch):
    monkeypatch.setenv("SKIFF_MEMORY_LIMIT_MB", "2")
    predictor = inference.create_predictor(inference.Config(str(outer_sum))).clone()
    with pytest.raises(RuntimeError, match="memory limit is 2.0 MB"):
        predict(predictor, ones(1000))
    assert predict(predictor, ones(1)) == 2
    monkeypatch.setenv("SKIFF_TIME_LIMIT", "0.05")
    with pytest.raises(RuntimeError, match="time limit"):
        predict(inference.create_predictor(inference.Config(str(countdown))), -ones(1))
    monkeypatch.setenv("SKIFF_TIME_LIMIT", "5s")
    with pytest.raises(RuntimeError, match="SKIFF_TIME_LIMIT is '5s'"):
        inference.create_predictor(inference.Config(str(countdown)))


@pytest.mark.parametrize("limit", [{"memory_limit": -1}, {"time_limit": float("nan")}])
def test_a_limit_cannot_be_negative(outer_sum, limit):
    with pytest.raises(skiff.Error, match="out of range"):
        skiff.load(outer_sum, **limit)


def test_a_predictor_recovers_when_the_system_has_no_memory(outer_sum):
    predictor = inference.create_predictor(inference.Config(str(outer_sum)))
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2**36, before[1]))
    try:
        with pytest.raises(RuntimeError, match="out of memory"):
            predict(predictor, ones(2**18))
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert predict(predictor, ones(1)) == 2


def test_any_allocation_may_fail(build, output_of, digits, doubling):
    for model in digits.model, doubling:
        reported = output_of(build / "bin/allocations", "fail", model, 3).split()
        assert min(map(int, reported)) > 5
