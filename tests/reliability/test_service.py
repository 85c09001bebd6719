"""A Python program that runs for long: Ctrl-C, exit, shared predictors, buffers and memory."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import skiff
from bench.common.programs import Program
from skiff import inference


def ones(*shape):
    return np.ones(shape, np.float32)


def predictor_of(folder):
    return inference.create_predictor(inference.Config(str(folder)))


def caller(interface, folder, threads=1):
    if interface == "model":
        return skiff.load(folder, threads=threads)
    config = inference.Config(str(folder))
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config).clone()
    return lambda *inputs: predictor.run(inputs)


INTERFACES = pytest.mark.parametrize("interface", ["model", "predictor"])


@pytest.fixture
def doubler(tmp_path):
    p = Program()
    return p.save(tmp_path / "doubler", p.op("scale", p.input("x", [-1]), scale=2.0))


def in_child(check):
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


# ---- Ctrl-C


@contextlib.contextmanager
def alarm(handler):
    """Calls the handler after the process has worked a little."""
    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.15)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@contextlib.contextmanager
def expect_interruption():
    start = time.thread_time()
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        yield
    assert time.thread_time() - start < 1


def one_long_gemm(p):
    x = p.input("x", [-1, -1])
    return p.op("matmul", x, x), (6000, 6000)


def one_long_chain(p):
    x = p.input("x", [-1, 4, -1, -1])
    x = p.op("conv2d", x, p.weight(64, 4, 3, 3))
    for _ in range(8):
        x = p.op("tanh", p.op("conv2d", x, p.weight(64, 64, 7, 7), strides=[1, 1]))
    return p.op("conv2d", x, p.weight(1, 64, 1, 1)), (1, 4, 1500, 1500)


def one_long_sort(p):
    return p.op("argsort", p.op("sin", p.op("cumsum", p.input("x", [-1]), axis=0))), (10**7,)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("build_model", [one_long_gemm, one_long_chain, one_long_sort])
def test_ctrl_c_ends_a_long_step(tmp_path, build_model, threads):
    p = Program()
    output, shape = build_model(p)
    model = skiff.load(p.save(tmp_path, output), threads=threads)
    small, large = ones(*np.minimum(shape, 64)), ones(*shape)
    expected = model(small)
    with expect_interruption():
        model(large)
    np.testing.assert_array_equal(model(small), expected)


@INTERFACES
def test_ctrl_c_ends_an_endless_loop(countdown, interface):
    call = caller(interface, countdown)
    with expect_interruption():
        call(-ones(1))
    assert call(3 * ones(1))[0] == 0


@INTERFACES
def test_ctrl_c_ends_a_load(slow_to_load, interface):
    with expect_interruption():
        caller(interface, slow_to_load)


def test_a_handler_may_call_the_model_and_let_the_run_go_on(countdown):
    model = skiff.load(countdown, time_limit=2)
    seen = []

    def handler(*_):
        seen.extend(model(2 * ones(1)))
        if len(seen) == 2:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)

    with alarm(handler), pytest.raises(TimeoutError):
        model(-ones(1))
    assert seen == [0, 0]


def test_a_handler_cannot_change_the_inputs_of_a_running_predictor(countdown):
    call = caller("predictor", countdown)
    with alarm(lambda *_: call(ones(1))), pytest.raises(skiff.Error, match="signal's handler"):
        call(-ones(1))
    assert call(ones(1))[0] == 0


# ---- Exit

DAEMONS = """
import sys, threading, time
import numpy as np
import skiff
from skiff import inference

endless, quick, slow = sys.argv[1:]
x = np.ones(10**5, "float32")
model, looping = skiff.load(quick), skiff.load(endless)
predictor = inference.create_predictor(inference.Config(quick))

class Foreign:
    def __dlpack__(self, **options):
        time.sleep(0.001)
        return x.__dlpack__(**options)

def serve(call):
    while True:
        call()

for call in [
    lambda: model(x),
    lambda: model(x.astype(">f4")),
    lambda: model(Foreign()),
    lambda: predictor.run([x]),
    lambda: looping(-x[:1]),
    lambda: skiff.load(quick),
    lambda: skiff.load(slow),
]:
    threading.Thread(target=serve, args=[call], daemon=True).start()
time.sleep(0.1)
"""


def test_a_program_exits_while_daemon_threads_work(output_of, countdown, doubler, slow_to_load):
    for _ in range(3):
        output_of(sys.executable, "-c", DAEMONS, countdown, doubler, slow_to_load, timeout=60)


# ---- Threads that share a predictor


def test_running_on_a_list_is_one_step(doubler):
    predictor = predictor_of(doubler)
    requests = [k * ones(1000 + k) for k in range(2000)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for x, [y] in zip(requests, pool.map(lambda x: predictor.run([x]), requests), strict=True):
            assert np.array_equal(y, 2 * x)


def test_racing_handles_give_a_threads_own_result_or_an_error(doubler):
    predictor = predictor_of(doubler)
    x, y = predictor.get_input_handle("x"), predictor.get_output_handle("y0")

    def is_own(k):
        with contextlib.suppress(skiff.Error):
            x.copy_from_cpu(k * ones(1 + k % 3))
            os.sched_yield()
            predictor.run()
            os.sched_yield()
            return y.copy_to_cpu().tolist() == [2 * k] * (1 + k % 3)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert False not in set(pool.map(is_own, range(5000)))
    assert is_own(7)


# ---- Buffers


@pytest.fixture
def accumulator(tmp_path):
    """Adds x to a stored total, and returns that."""
    p = Program()
    total = p.weight(1)
    p.weights["w00000000"][:] = 10
    updated = p.op("assign_out_", p.op("add", total, p.input("x", [1])), total)
    return p.save(tmp_path / "accumulator", updated)


def test_a_model_with_buffers_has_one_history(accumulator):
    model = skiff.load(accumulator)
    assert model.has_buffers
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        totals = [total.item() for [total] in pool.map(model, [ones(1)] * 500)]
    assert sorted(totals) == list(range(11, 511))
    model.release_memory()
    assert model(ones(1)) == [511]
    assert pickle.loads(pickle.dumps(model))(ones(1)) == [11]

    def goes_on_from_its_parent():
        assert model(ones(1)) == [512]

    in_child(goes_on_from_its_parent)
    model.reset_buffers()
    assert model(ones(1)) == [11]


def test_each_predictor_has_buffers_of_its_own(accumulator):
    pool = inference.PredictorPool(inference.Config(str(accumulator)), 2)
    first, second = pool.retrieve(0), pool.retrieve(1)
    assert first.run([ones(1)]) == [11]
    first.try_shrink_memory()
    first.clear_intermediate_tensor()
    assert first.run([ones(1)]) == [12]
    assert second.run([ones(1)]) == first.clone().run([ones(1)]) == [11]
    first.reset_buffers()
    assert first.run([ones(1)]) == [11]


def test_a_run_that_exceeds_the_memory_limit_changes_no_buffer(tmp_path):
    p = Program()
    first, last, third = p.weight(1), p.weight(1), p.weight(1)
    for weight in p.weights.values():
        weight[:] = 0
    outputs = [p.op("sum", last)]
    p.op("assign_out_", p.op("abs", p.input("x", [-1])), last)
    outputs += [p.op("assign_out_", p.op("scale", n, bias=1.0), n) for n in (first, third)]
    model = skiff.load(p.save(tmp_path, *outputs), threads=1, memory_limit=1_000_000)
    runs = 0
    for length in range(20_000, 300_000, 20_000):
        with contextlib.suppress(skiff.Error):
            model(ones(length))
            runs += 1
        runs += 1
        assert model(ones(1))[1:] == [runs, runs]
    assert 14 < runs < 28


# ---- Models that are compiled again during a run


def summed_along_an_input(p, x):
    return p.op("cumsum", x, p.input("axis", [1], "int64"))


def test_variants_need_no_files_and_survive_a_pickle_and_a_fork(tmp_path):
    p = Program()
    y = p.op("matmul", p.input("x", [2, 8]), p.weight(8, 8))
    folder = p.save(tmp_path / "model", summed_along_an_input(p, y))
    model = skiff.load(folder, memory_limit=10_000, time_limit=1)
    pickled = pickle.dumps(model)
    shutil.rmtree(folder)

    def check(model, axis):
        expected = np.cumsum(ones(2, 8) @ p.weights["w00000000"], axis)
        np.testing.assert_allclose(model(ones(2, 8), [axis])[0], expected, atol=1e-5)

    check(model, 0)
    in_child(lambda: check(model, 1))
    check(model, 1)
    check(pickle.loads(pickled), 1)


def test_a_rank_may_depend_on_random_numbers(tmp_path):
    p = Program()
    earlier, drawn = (p.op("uniform", shape=[3], min=0.0, max=1.0, dtype="float32") for _ in "ab")
    chosen = p.op("nonzero", p.op("less_than", drawn, p.input("x", [3])))
    model = skiff.load(p.save(tmp_path, earlier, drawn, p.op("squeeze", chosen, axis=[])))
    results = [model(ones(3) / 2) for _ in range(100)]
    for _, drawn, chosen in results:
        np.testing.assert_array_equal(chosen, np.argwhere(drawn < 0.5).squeeze(), strict=True)
    assert len({drawn.tobytes() for _, drawn, _ in results}) == 100


def test_compiling_a_variant_obeys_the_limits_and_ctrl_c(tmp_path, costly_constant):
    p = Program()
    y = summed_along_an_input(p, p.input("x", [1]))
    folder = p.save(tmp_path, p.op("add", y, costly_constant(p)))
    with pytest.raises(skiff.Error, match="loading needs at least"):
        skiff.load(folder, memory_limit=1000)(ones(1), [0], ones(1))
    model = skiff.load(folder)
    with expect_interruption():
        model(ones(1), [0], ones(1))


# ---- Memory


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def outer_total(tmp_path):
    """Needs memory for the square of its input's length."""
    p = Program()
    x = p.input("x", [-1])
    square = p.op("softmax", p.op("add", x, p.op("unsqueeze", x, axis=[1])), axis=-1)
    return p.save(tmp_path / "outer", p.op("sum", square, axis=[0]))


@INTERFACES
def test_memory_goes_back_after_a_giant_request(outer_total, doubler, interface):
    for folder, giant in (outer_total, 6000), (doubler, 3 * 10**7):
        call = caller(interface, folder)
        expected = call(ones(100))
        before = resident_mb()
        call(ones(giant))
        assert resident_mb() > before + 100
        for _ in range(10):
            np.testing.assert_array_equal(call(ones(100)), expected)
        assert resident_mb() < before + 20


def test_callers_that_need_the_same_variant_share_it(tmp_path):
    p = Program()
    y = p.op("matmul", p.input("x", [1, 3000]), p.weight(3000, 3000))
    model = skiff.load(p.save(tmp_path, summed_along_an_input(p, y)), threads=1)
    start = threading.Barrier(8)

    def call(_):
        start.wait()
        return model(ones(1, 3000), [1])

    before = resident_mb()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(8)))
    assert resident_mb() < before + 2 * 36


def test_a_variant_that_refuses_a_giant_request_lets_go_of_it(tmp_path):
    p = Program()
    folder = p.save(tmp_path, p.op("sum", summed_along_an_input(p, p.input("x", [-1, 2]))))
    predictor = predictor_of(folder)
    predictor.run([ones(2, 2), [0]])
    before = resident_mb()
    predictor.run([ones(10**7, 2), [1]])
    predictor.clear_intermediate_tensor()
    assert resident_mb() < before + 20


def test_a_stream_of_changing_shapes_keeps_its_memory(outer_total):
    model = skiff.load(outer_total)
    before = resident_mb()
    for length in [4000, 100, 1000, 50, 2000] * 4:
        model(ones(length))
        assert resident_mb() > before + 50


def test_memory_and_sessions_go_back_when_requests_stop(outer_total, doubler, countdown):
    def threads():
        return len(os.listdir("/proc/self/task"))

    def loop_for_a_while(_):
        with pytest.raises(skiff.Error, match="time limit"):
            looping(-ones(1))

    large_arena, large_result = predictor_of(outer_total), skiff.load(doubler, threads=1)
    looping = skiff.load(countdown, threads=2, time_limit=0.2)
    looping(ones(1))
    before, threads_before = resident_mb(), threads()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(loop_for_a_while, range(8)))
    large_arena.run([ones(6000)])
    large_result(ones(3 * 10**7))
    assert eventually(lambda: resident_mb() < before + 20 and threads() <= threads_before)
    np.testing.assert_allclose(large_arena.run([ones(4)])[0], ones(4))
