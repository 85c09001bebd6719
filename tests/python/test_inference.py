import gc
import os
import weakref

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


def test_runs_fill_the_array_that_an_output_shares(predictor, lookup):
    shared = np.zeros_like(lookup.x)
    predictor.get_output_handle("sum").share_external_data(shared)
    kept = np.zeros_like(lookup.ids)
    alive = weakref.ref(kept)
    predictor.get_output_handle("next").share_external_data(kept)
    del kept
    gc.collect()
    predictor.run([lookup.x, lookup.ids])
    assert shared.tolist() == lookup.sum and alive().tolist() == lookup.next
    read_only = np.frombuffer(shared.tobytes(), "f4")
    for array in read_only, shared.tolist(), shared.astype(">f4"):
        with pytest.raises(skiff.Error, match="only a writable array"):
            predictor.get_output_handle("sum").share_external_data(array)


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


@pytest.mark.parametrize("kind", [bytearray, memoryview, lambda data: np.frombuffer(data, "u1")])
def test_a_model_may_lie_in_any_buffer(lookup, kind):
    program, weights = [file.read_bytes() for file in sorted(lookup.model.iterdir(), reverse=True)]
    config = inference.Config()
    with pytest.raises(skiff.Error, match="does not fit"):
        config.set_model_buffer(kind(program), len(program) + 1, kind(weights), len(weights))
    config.set_model_buffer(kind(program + b"rest"), len(program), kind(weights), len(weights))
    assert inference.Predictor(config).run([lookup.x, lookup.ids])[0].tolist() == lookup.sum


def test_a_shape_may_be_open_until_the_copy(predictor, lookup):
    predictor.run([lookup.x, lookup.ids])
    x = predictor.get_input_handle("x")
    x.reshape(np.array([-1, 4]))
    assert x.shape() == [-1, 4]
    with pytest.raises(skiff.Error, match="'x' is not set"):
        predictor.run()
    x.copy_from_cpu(lookup.x)
    assert x.shape() == [2, 4] and predictor.run()
    assert predictor.get_output_handle("sum").copy_to_cpu().tolist() == lookup.sum


@pytest.mark.parametrize("give", ["copy_from_cpu", "share_external_data"])
def test_a_smaller_shape_after_the_copy_keeps_the_first_elements(echo, give):
    predictor = inference.create_predictor(inference.Config(echo("f4", [-1, 2])))
    x, array = predictor.get_input_handle("x"), np.arange(10, dtype="f4").reshape(5, 2)
    getattr(x, give)(array)
    for rows in 4, 4, 1:
        x.reshape([rows, 2])
        predictor.run()
        assert predictor.get_output_handle("y").copy_to_cpu().tolist() == array[:rows].tolist()
    x.reshape([6, 2])
    with pytest.raises(skiff.Error, match="'x' is not set"):
        predictor.run()


def test_flags_and_numbers_may_be_numpys():
    config = inference.Config()
    for flag in np.True_, np.False_, 2, 0, None:
        config.switch_ir_optim(flag)
        config.enable_new_ir(flag)
        assert config.ir_optim() is config.new_ir_enabled() is bool(flag)
    config.set_cpu_math_library_num_threads(np.int64(3))
    config.enable_use_gpu(np.int32(200), np.int64(1))
    config.enable_tensorrt_engine(np.int64(1 << 33), use_static=0, use_calib_mode=None)
    config.set_xpu_device_id(5)
    other = inference.Config(config)
    config.set_xpu_device_id(6)
    assert other.cpu_math_library_num_threads() == 3 and other.gpu_device_id() == 1
    assert other.xpu_device_id() == 5


@pytest.mark.parametrize(
    "setter, getter",
    [
        ("enable_onednn_int8", "mkldnn_int8_enabled"),
        ("enable_onnxruntime", "onnxruntime_enabled"),
        ("enable_opencl", "use_opencl"),
        ("enable_tensorrt_dla", "tensorrt_dla_enabled"),
        ("enable_tuned_tensorrt_dynamic_shape", "trt_allow_build_at_runtime"),
        ("set_trt_dynamic_shape_info", "tensorrt_dynamic_shape_enabled"),
        ("switch_specify_input_names", "specify_input_name"),
    ],
)
def test_a_copy_reads_back_what_was_set_before(setter, getter):
    config = inference.Config()
    earlier = inference.Config(config)
    getattr(config, setter)()
    assert getattr(inference.Config(config), getter)() and not getattr(earlier, getter)()


def test_nnadapters_setters_chain_and_dist_config_is_refused(lookup):
    config = inference.Config(lookup.model)
    adapter = config.nnadapter()
    assert adapter.enable().set_device_names(["huawei_ascend_npu"]).disable() is adapter
    assert inference.Predictor(config).run([lookup.x, lookup.ids])[0].tolist() == lookup.sum
    config.dist_config().enable_dist_model(True)
    with pytest.raises(skiff.Error, match="across processes"):
        inference.Predictor(config)


def test_hooks_see_the_inputs_and_outputs(predictor, lookup):
    seen = []
    for register in predictor.register_input_hook, predictor.register_output_hook:
        register(lambda op, name, tensor: seen.append((op, name, tensor.numpy().tolist())))
    predictor.run([lookup.x, lookup.ids])
    predictor.run()
    inputs = [("feed", "x", lookup.x.tolist()), ("feed", "ids", lookup.ids.tolist())]
    assert seen == 2 * [*inputs, ("fetch", "sum", lookup.sum), ("fetch", "next", lookup.next)]


def test_named_tensors_go_by_name(predictor, lookup):
    x, ids = lookup.x.view(inference.Array), lookup.ids.view(inference.Array)
    x.name, ids.name = "x", "ids"
    total, _ = predictor.run([ids, x])
    assert total.name == "sum" and total.tolist() == lookup.sum
    assert total.shape == [2, 4] and total.shape == (2, 4) and [1] + total.shape == [1, 2, 4]


def test_the_environment_sets_the_threads(digits, monkeypatch):
    def new_threads():
        before = set(os.listdir("/proc/self/task"))
        config = inference.Config(digits.model)
        config.set_cpu_math_library_num_threads(2)
        predictor = inference.create_predictor(config)
        predictor.run([np.tile(digits.images, (100, 1, 1, 1))])
        return len(set(os.listdir("/proc/self/task")) - before)

    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one core")
    as_configured = new_threads()
    monkeypatch.setenv("SKIFF_THREADS", "1")
    assert new_threads() < as_configured
    for text in "two", "-1", "1.5":
        monkeypatch.setenv("SKIFF_THREADS", text)
        with pytest.raises(skiff.Error, match=f"SKIFF_THREADS is '{text}'"):
            new_threads()


def test_the_stubs_name_all_of_the_module(root):
    stubs = (root / "python/skiff/_native.pyi").read_text()
    classes = [value for value in vars(skiff._native).values() if isinstance(value, type)]
    for owner in [skiff._native, *classes]:
        for name in vars(owner):
            assert name.startswith("_") or any(
                f"{name}{after}" in stubs for after in ("(", ":", " =")
            )
