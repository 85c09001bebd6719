import concurrent.futures
import gc
import multiprocessing
import pickle
import shutil
import sys
import threading

import numpy as np
import pytest

import skiff


def test_inputs_go_by_position_or_by_name(lookup):
    model = skiff.load(lookup.model)
    assert (
        repr(model.inputs) == "[TensorInfo('x', float32, (-1, 4)), TensorInfo('ids', int64, (-1,))]"
    )
    for outputs in (
        model(lookup.x, lookup.ids),
        model(ids=lookup.ids, x=lookup.x),
        model(lookup.x, ids=[3, 1]),
    ):
        assert [output.tolist() for output in outputs] == [lookup.sum, lookup.next]


def test_digits_get_paddles_scores(digits):
    model = skiff.load(digits.model / "digits.json", digits.model / "digits.pdiparams", threads=1)
    np.testing.assert_allclose(model(digits.images)[0], digits.scores, atol=1e-5)


def test_results_belong_to_the_caller(lookup):
    model = skiff.load(lookup.model)
    first, _ = model(lookup.x, lookup.ids)
    second, _ = model(first, lookup.ids)
    second[:] = 0
    assert model(lookup.x, lookup.ids)[0].tolist() == lookup.sum
    del model
    gc.collect()
    assert first.tolist() == lookup.sum


class Dlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "b1"])
def test_every_layout_gives_the_same_result(echo, layouts, dtype):
    model = skiff.load(echo(dtype, [-1] * 3))
    for array in layouts(dtype):
        [result] = model(array)
        assert result.dtype == dtype and result.shape == array.shape
        assert result.tolist() == array.tolist()
        assert not np.shares_memory(result, array)


def test_dlpack_buffers_and_scalars_are_taken(echo, lookup):
    model = skiff.load(echo("f4", [-1, -1]))
    assert model(Dlpack(lookup.x.T))[0].tolist() == lookup.x.T.tolist()
    assert model(memoryview(lookup.x))[0].tolist() == lookup.x.tolist()
    [scalar] = skiff.load(echo("f4", []))(np.float32(2))
    assert scalar.shape == () and scalar == 2


def test_sequences_carry_their_offsets(zoo):
    case = zoo / "lac-seg-fluid-pervar/cases/0"
    words = skiff.Sequences(np.load(case / "in/words.npy"), np.load(case / "in/words.lod.npy"))
    [tags] = skiff.load(zoo / "lac-seg-fluid-pervar")(words)
    assert tags.tolist() == np.load(case / "out/0.npy").tolist()


def test_mistakes_are_named_and_harmless(lookup):
    model = skiff.load(lookup.model)
    for call, cause in [
        (lambda: model(np.float64(lookup.x), lookup.ids), "'x' is float64, but .* takes float32"),
        (lambda: model(np.complex64(lookup.x), lookup.ids), "'x' is complex64"),
        (lambda: model(lookup.x, ["a", "b"]), "'ids' is <U1"),
        (lambda: model(None, lookup.ids), "'x' is object"),
        (lambda: model(lookup.x), "takes 2 inputs, not 1"),
        (lambda: model(lookup.x, lookup.ids, lookup.ids), "takes 2 inputs, not 3"),
        (lambda: model(lookup.x, x=lookup.x), r"left to give are \['ids'\]"),
        (lambda: skiff.load(lookup.model, device="tpu"), "'tpu' is none of"),
        (lambda: skiff.load(b"caf\xe9"), r"caf\\xe9"),
    ]:
        with pytest.raises(skiff.Error, match=cause):
            call()
    assert model(lookup.x, lookup.ids)[0].tolist() == lookup.sum


def test_many_threads_share_a_model(digits):
    model = skiff.load(digits.model)
    batches = [digits.images[turn % 10 :] for turn in range(400)]
    serial = [model(batch)[0].tolist() for batch in batches]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert [outputs[0].tolist() for outputs in pool.map(model, batches)] == serial


def test_other_threads_run_during_a_call(digits):
    model = skiff.load(digits.model, threads=1)
    batch = np.tile(digits.images, (100, 1, 1, 1))
    model(batch)
    seen = []

    def work():
        while len(seen) < 2000 and "main" not in seen:
            seen.append(len(model(batch)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Python itself now never takes the GIL from the worker.
    try:
        worker = threading.Thread(target=work)
        worker.start()
        seen.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen.index("main") < 2000


@pytest.mark.parametrize("name", ["lookup", "lookup_separate"])
def test_a_pickle_needs_no_files(lookup, tmp_path, name):
    folder = shutil.copytree(lookup.model.with_name(name), tmp_path / "model")
    model = skiff.load(folder)
    pickled = pickle.dumps(model)
    shutil.rmtree(folder)
    twice_copied = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert twice_copied(lookup.x, lookup.ids)[0].tolist() == lookup.sum
    with pytest.raises(pickle.PicklingError, match="changed or gone"):
        pickle.dumps(model)


def test_a_forked_child_runs_and_drops_its_parents_model(digits):
    models = [skiff.load(digits.model, threads=2) for _ in range(2)]
    batch = np.tile(digits.images, (50, 1, 1, 1))
    expected = [model(batch)[0].tolist() for model in models][0]

    def in_child():
        assert models[0](batch)[0].tolist() == expected
        models.clear()

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(300)
    assert child.exitcode == 0
    assert models[1](batch)[0].tolist() == expected


def test_importing_loads_no_cuda_and_shadows_no_paddle(output_of):
    code = "import skiff.inference, sys; print(sys.path, open('/proc/self/maps').read())"
    text = output_of(sys.executable, "-c", code)
    assert "libskiff.so" in text
    assert not any(name in text for name in ("libcuda", "libskiff_cuda", "stand_in"))


def test_the_package_has_the_librarys_version(root, output_of):
    version = skiff.__version__
    assert f'\nversion = "{version}"\n' in (root / "pyproject.toml").read_text()
    assert output_of(sys.executable, "-m", "skiff", "--version") == f"skiff {version}\n"
