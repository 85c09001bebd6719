import sys

import numpy as np
import pytest

import skiff
from skiff import lite


@pytest.fixture
def predictor(lookup):
    config = lite.CxxConfig()
    config.set_model_file(lookup.model / "model.pdmodel")
    config.set_param_file(str(lookup.model / "model.pdiparams"))
    config.set_valid_places([lite.Place(lite.TargetType.Metal), lite.Place(lite.TargetType.ARM)])
    return lite.create_paddle_predictor(config)


def answer(predictor, lookup):
    predictor.get_input(0).from_numpy(np.asfortranarray(lookup.x))
    predictor.get_input_by_name("ids").from_numpy(lookup.ids)
    predictor.run()
    return predictor.get_output_by_name("sum").numpy().tolist()


def test_tensors_take_arrays_and_lists(predictor, lookup):
    x, total = predictor.get_input(0), predictor.get_output(0)
    with pytest.raises(skiff.Error, match="call Run first"):
        total.numpy()
    with pytest.raises(skiff.Error, match="call resize"):
        x.set_float_data([0] * 8)
    assert answer(predictor, lookup) == lookup.sum
    assert predictor.get_output(1).precision() == lite.PrecisionType.INT64
    x.resize([2, 4])
    x.set_float_data([1] * 8)
    predictor.run()
    assert total.shape() == [2, 4] and total.float_data() == [31, 32, 33, 34, 11, 12, 13, 14]


def test_mistakes_are_named(predictor):
    x = predictor.get_input(0)
    x.from_numpy(np.zeros((2, 4), "f4"))
    mistakes = {
        "no tensor 2": lambda: predictor.get_input(2),
        "'y' is not among": lambda: predictor.get_input_by_name("y"),
        "7 elements do not fill": lambda: x.set_float_data([0] * 7),
        "holds float32, not int32": x.int32_data,
        "Lite's tensors hold": lambda: x.from_numpy(np.zeros(1, "f2")),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(skiff.Error, match=message):
            mistake()


def test_places_reach_the_engine(digits):
    def run(*place):
        config = lite.CxxConfig()
        config.set_model_dir(digits.model)
        config.set_valid_places([lite.Place(*place)])
        predictor = lite.create_paddle_predictor(config)
        predictor.get_input(0).from_numpy(digits.images)
        predictor.run()
        return predictor.get_output(0).numpy()

    [half] = skiff.load(digits.model, precision="half", threads=1)(digits.images)
    assert np.array_equal(run(lite.TargetType.X86, lite.PrecisionType.FP16), half)
    with pytest.raises(skiff.Error, match="none of the valid places: xpu"):
        run(lite.TargetType.XPU)


def test_a_saved_model_loads_from_a_file_and_from_memory(predictor, lookup, tmp_path):
    predictor.save_optimized_model(tmp_path / "saved")
    from_file, from_memory = lite.MobileConfig(), lite.MobileConfig()
    from_file.set_model_from_file(tmp_path / "saved.nb")
    from_memory.set_model_from_buffer((tmp_path / "saved.nb").read_bytes())
    for config in from_file, from_memory:
        assert answer(lite.create_paddle_predictor(config), lookup) == lookup.sum


def test_an_unchanged_script_converts_with_opt(output_of, lookup, tmp_path):
    code = """import sys
from paddlelite.lite import *
Opt().run_optimize(sys.argv[1], "", "", "naive_buffer", "arm", "out")"""
    output_of(sys.executable, "-m", "skiff.as_paddle", "-c", code, lookup.model, cwd=tmp_path)
    assert skiff.load(tmp_path / "out.nb")(lookup.x, lookup.ids)[0].tolist() == lookup.sum
