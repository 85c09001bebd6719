import gc
import subprocess
import sys

import numpy as np
import pytest

import skiff
from skiff import inference


@pytest.fixture
def predictor(lookup):
    config = inference.Config(lookup.model / "model.pdmodel", str(lookup.model / "model.pdiparams"))
    return inference.create_predictor(config)


def test_handles_are_live_and_results_are_copies(predictor, lookup):
    assert predictor.get_input_names() == ["x", "ids"]
    x, ids = map(predictor.get_input_handle, predictor.get_input_names())
    total, following = map(predictor.get_output_handle, predictor.get_output_names())
    assert ids.type() == inference.DataType.INT64
    with pytest.raises(skiff.Error, match="call Run first"):
        total.copy_to_cpu()
    for rows in 2, 1:
        x.reshape((rows, 4))
        x.copy_from_cpu(lookup.x[:rows])
        ids.copy_from_cpu(lookup.ids[:rows])
        assert predictor.run()
        total.copy_to_cpu()[:] = 0
        predictor.try_shrink_memory()
        assert total.shape() == [rows, 4]
        assert total.copy_to_cpu().tolist() == lookup.sum[:rows]
        assert following.copy_to_cpu().tolist() == lookup.next[:rows]
    kept = total.copy_to_cpu()[0]
    total.copy_to_cpu()[:] = 0
    assert kept.tolist() == lookup.sum[0]
    with pytest.raises(skiff.Error, match="no input 'y'"):
        predictor.get_input_handle("y")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i4", "i8", "u1", "b1"])
def test_every_layout_gives_the_same_result(echo, layouts, dtype):
    predictor = inference.create_predictor(inference.Config(echo(dtype, [-1] * 3), ""))
    for array in layouts(dtype):
        result = predictor.run([array])[0].numpy()
        assert result.dtype == dtype and result.shape == array.shape
        assert result.tolist() == array.tolist()


def test_a_shared_array_is_kept_alive_and_never_written(predictor, lookup):
    predictor.get_input_handle("ids").share_external_data(lookup.ids.copy())
    shared = np.zeros_like(lookup.x)
    predictor.get_input_handle("x").share_external_data(shared)
    gc.collect()
    shared += lookup.x
    predictor.run()
    assert predictor.get_output_handle("sum").copy_to_cpu().tolist() == lookup.sum
    predictor.get_input_handle("x").copy_from_cpu(np.ones((4, 2), np.float32).T)
    assert shared.tolist() == lookup.x.tolist()


def test_shrinking_after_every_run_keeps_memory_until_requests_get_small(digits):
    predictor = inference.create_predictor(inference.Config(digits.model))
    released = []
    for rows in 10, 10, 5, 1, 10:
        predictor.run([digits.images[:rows]])
        released.append(predictor.try_shrink_memory() > 0)
    assert released == [True, False, False, True, False]
    assert predictor.try_shrink_memory() > 0


def test_offsets_reach_the_model_and_come_back(zoo):
    folder = zoo / "lac-seg-fluid-pervar"
    offsets = [np.load(folder / "cases/0/in/words.lod.npy").tolist()]
    predictor = inference.create_predictor(inference.Config(folder))
    predictor.get_input_handle("words").set_lod(offsets)
    [tags] = predictor.run([np.load(folder / "cases/0/in/words.npy")])
    assert tags.tolist() == np.load(folder / "cases/0/out/0.npy").tolist()
    assert predictor.get_output_handle(predictor.get_output_names()[0]).lod() == offsets


def test_a_pool_from_memory(lookup):
    program, weights = [file.read_bytes() for file in sorted(lookup.model.iterdir(), reverse=True)]
    config = inference.Config()
    config.set_model_buffer(program, len(program), weights, len(weights))
    pool = inference.PredictorPool(inference.Config(config), 2)
    assert pool.retrieve(1).run([lookup.x, lookup.ids])[0].tolist() == lookup.sum
    with pytest.raises(skiff.Error, match="not set"):
        pool.retrieve(0).run()


def test_settings_take_paddles_keywords(lookup):
    config = inference.Config(lookup.model)
    config.enable_use_gpu(500, 0)
    config.enable_tensorrt_engine(workspace_size=1 << 32, precision_mode=config.Precision.Half)
    assert config.tensorrt_precision_mode() == inference.PrecisionType.Half
    config.disable_gpu()
    config.switch_ir_optim(False)
    config.enable_new_ir(True)
    config.set_mkldnn_cache_capacity(10)
    config.pass_builder().append_pass("mine")
    assert config.pass_builder().all_passes() == ["mine"]
    assert not config.ir_optim() and not config.use_gpu()
    assert inference.create_predictor(config).run([lookup.x, lookup.ids])[1].tolist() == lookup.next
    config.enable_xpu(1024)
    with pytest.raises(skiff.Error, match="xpu"):
        inference.create_predictor(config)


CLIENT = """
import importlib.util, multiprocessing, sys
import paddle
import paddle.inference
from paddle import inference

def work(folder):
    predictor = inference.create_predictor(inference.Config(folder))
    inputs = [paddle.to_tensor([[0] * 4], "float32"), paddle.to_tensor([2])]
    return predictor.run(inputs)[0].numpy().tolist()

if __name__ == "__main__":
    assert importlib.util.find_spec("paddle") and not paddle.device.is_compiled_with_rocm()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(work, sys.argv[1:]))
"""


@pytest.mark.parametrize(
    "command",
    [
        ["-m", "skiff.as_paddle", "client.py"],
        ["-m", "skiff.as_paddle", "-m", "client"],
        ["opted_in.py"],
    ],
)
def test_an_unchanged_client_runs_as_on_paddle(output_of, lookup, tmp_path, command):
    (tmp_path / "client.py").write_text(CLIENT)
    (tmp_path / "opted_in.py").write_text("import skiff.as_paddle" + CLIENT)
    text = output_of(sys.executable, *command, lookup.model, cwd=tmp_path)
    assert text == "[[20.0, 21.0, 22.0, 23.0]]\n"


def test_an_installed_paddle_gives_way_only_on_request(tmp_path):
    (tmp_path / "paddle.py").write_text("__version__ = 'real'")

    def version(imports):
        code = f"import {imports}; print(paddle.__version__)"
        return subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)

    assert version("skiff, skiff.inference, paddle").stdout == b"real\n"
    assert version("skiff.as_paddle, paddle").stdout == b"3.2.2\n"
    assert b"already imported" in version("paddle, skiff.as_paddle").stderr


def test_the_stubs_name_all_of_the_module(root):
    stubs = (root / "python/skiff/_native.pyi").read_text()
    classes = [value for value in vars(skiff._native).values() if isinstance(value, type)]
    for owner in [skiff._native, *classes]:
        for name in vars(owner):
            assert name.startswith("_") or any(
                f"{name}{after}" in stubs for after in ("(", ":", " =")
            )
