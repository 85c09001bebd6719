"""`skiff quantize` and `skiff compare`, and whether the real Paddle runs what they write."""

import json
import shutil
import subprocess

import numpy as np
import pytest


def error(expected, actual):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def write_requests(folder, name, arrays):
    for i, array in enumerate(arrays):
        (folder / f"{i:02}/in").mkdir(parents=True)
        np.save(folder / f"{i:02}/in/{name}.npy", array)
    return folder


@pytest.fixture
def report(skiff):
    return lambda *arguments: json.loads(skiff(*arguments, "--json"))


@pytest.fixture
def requests(digits, tmp_path):
    return write_requests(tmp_path / "requests", "image", digits.images[:, None])


def test_the_stated_error_is_met_and_the_report_is_true(report, first_output, digits, tmp_path):
    # Blends of two digits leave the model in doubt, so that each layer's error shows.
    blends = ((digits.images[:, None] + digits.images) / 2).reshape(10, 10, 1, 8, 8)
    requests = write_requests(tmp_path / "requests", "image", blends)
    np.save(tmp_path / "all.npy", np.concatenate(blends))
    expected = first_output(digits.model, "--input", tmp_path / "all.npy")
    options = ["--samples", requests, "--max-error"]
    loose = report("quantize", digits.model, tmp_path / "loose", *options, 1)
    assert loose["int8_work"] == pytest.approx(1) and loose["samples"] == 10
    bound = loose["error"] * 0.9
    tight = report("quantize", digits.model, tmp_path / "tight", *options, bound)
    assert 0 < tight["int8_work"] < 1 and tight["error"] <= bound
    assert all(layer["error"] > 0 for layer in tight["layers"])
    for name, told in ("loose", loose), ("tight", tight):
        scores = first_output(tmp_path / name, "--input", tmp_path / "all.npy")
        assert error(expected, scores) == pytest.approx(told["error"], rel=0.05)


def test_pictures_are_samples_and_threads_change_nothing(
    skiff, refusal, digits, requests, tmp_path
):
    (tmp_path / "pictures").mkdir()
    for file in digits.files:
        shutil.copy(file, tmp_path / "pictures")
    np.save(tmp_path / "pictures/labels.npy", np.arange(10))
    command = ["quantize", digits.model, tmp_path / "a", "--samples", tmp_path / "pictures"]
    assert "give the mean and deviation" in refusal(*command)
    assert "and no others" in refusal(*command, "--det", digits.model, "--mean", 0)
    printed = skiff(*command, "--mean", 0)
    assert "3 of 3 eligible layers are int8" in printed and "10 samples" in printed
    compared = skiff("compare", digits.model, tmp_path / "a", "--samples", requests)
    assert "100.00%" in compared and "the layers that add most error" in compared
    for threads in 1, 2:
        target = tmp_path / f"threads-{threads}"
        skiff("quantize", digits.model, target, "--samples", requests, "--threads", threads)
    assert contents(tmp_path / "threads-1") == contents(tmp_path / "threads-2")


def test_other_files_come_along_and_a_failure_changes_nothing(
    skiff, refusal, digits, requests, tmp_path
):
    model, target = shutil.copytree(digits.model, tmp_path / "model"), tmp_path / "target"
    (model / "labels.txt").write_text("zero\n")
    (model / "digits.pdiparams.info").write_text("of the float weights")
    skiff("quantize", model, target, "--samples", requests)
    before = contents(target)
    assert before.keys() == {"digits.json", "digits.pdiparams", "labels.txt"}
    assert len(before["digits.pdiparams"]) < (model / "digits.pdiparams").stat().st_size / 2

    def refused(*arguments):
        message = refusal("quantize", *arguments)
        assert contents(target) == before and not (tmp_path / "new").exists()
        return message

    for folder in target, tmp_path / "new/deep":
        options = [model, folder, "--samples", requests, "--max-error"]
        assert "no layer can be int8" in refused(*options, "1e-12")
        assert "not positive" in refused(*options, "nan")
    assert "own folder" in refused(model, model, "--samples", requests)
    assert "quantised already" in refused(target, tmp_path / "new", "--samples", requests)
    assert "not a folder" in refused(model, model / "labels.txt", "--samples", requests)
    bad = write_requests(tmp_path / "flat", "image", [np.zeros((1, 64), np.float32)])
    assert "sample 0" in refused(model, target, "--samples", bad)
    bad = write_requests(tmp_path / "nan", "image", [np.full((1, 1, 8, 8), np.nan, np.float32)])
    assert "holds NaN" in refused(model, target, "--samples", bad)
    bad = write_requests(tmp_path / "blank", "image", [np.ones((1, 1, 8, 8), np.float32)] * 2)
    assert "repeats one value" in refused(model, target, "--samples", bad)
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.png").write_text("not a picture")
    broken = ["--samples", tmp_path / "broken", "--mean", 0]
    assert refused(model, target, *broken).count("a.png") == 1
    assert "a folder of its own" in refused(model, target, "--samples", requests / "00/in")
    (model / "digits.json").rename(model / "other.json")
    (model / "digits.pdiparams").rename(model / "other.pdiparams")
    assert "another model" in refused(model, target, "--samples", requests)


def test_only_an_earlier_result_is_replaced(skiff, refusal, digits, requests, tmp_path):
    model = shutil.copytree(digits.model, tmp_path / "model")
    (model / "labels.txt").write_text("zero\n")
    for i, names in enumerate([contents(digits.model), ["digits.pdiparams"]]):
        target = tmp_path / str(i)
        target.mkdir()
        for name in names:
            shutil.copy(model / name, target)
        before = contents(target)
        assert "did not write it" in refusal("quantize", model, target, "--samples", requests)
        assert contents(target) == before
    command = ["quantize", model, tmp_path / "int8", "--samples", requests]
    for _ in range(2):
        skiff(*command)
        assert (tmp_path / "int8/labels.txt").read_text() == "zero\n"
    for name in "labels.txt", "inference.yml", "en_dict.txt":
        (tmp_path / "int8" / name).write_text("mine\n")
        assert name in refusal(*command)
        assert (tmp_path / "int8" / name).read_text() == "mine\n"
        (tmp_path / "int8" / name).unlink()


def test_a_detour_in_the_target_hides_nothing(refusal, digits, requests, tmp_path):
    model = shutil.copytree(digits.model, tmp_path / "model")
    detour = tmp_path / "missing/../model"
    assert "own folder" in refusal("quantize", model, detour, "--samples", requests)
    assert contents(model) == contents(digits.model) and not (tmp_path / "missing").exists()


def test_a_full_disk_leaves_no_trace(build, digits, requests, tmp_path):
    command = [build / "bin/skiff", "quantize", digits.model, tmp_path / "a/b", "--samples"]
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh", *command, requests]
    result = subprocess.run(limited, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert not (tmp_path / "a").exists()


def test_a_model_without_layers_is_refused(refusal, echo, tmp_path):
    requests = write_requests(tmp_path / "requests", "x", [np.ones(3, np.float32)])
    message = refusal("quantize", echo("float32", [3]), tmp_path / "out", "--samples", requests)
    assert "no 2-D convolution or matrix product" in message


def test_compare_measures_outputs_and_blames_the_right_layer(
    report, refusal, first_output, digits, requests, tmp_path
):
    assert "nothing to hold" in refusal("compare", digits.model, "--samples", requests)
    same = report("compare", digits.model, digits.model, "--samples", requests)
    assert same["outputs"] == [{"name": "fetch_name_0", "error": 0, "agreement": 1}]
    assert same["ms"] > 0 and same["baseline_ms"] > 0 and same["answers"] is None

    # The file ends with the weights of the last layer.
    other = shutil.copytree(digits.model, tmp_path / "other")
    weights = (other / "digits.pdiparams").read_bytes()
    (other / "digits.pdiparams").write_bytes(weights[:-2000] + bytes(2000))
    changed = report("compare", digits.model, other, "--samples", requests)
    np.save(tmp_path / "all.npy", digits.images)
    scores = first_output(other, "--input", tmp_path / "all.npy")
    [output] = changed["outputs"]
    assert output["error"] == pytest.approx(error(digits.scores, scores), rel=1e-3)
    assert output["agreement"] == pytest.approx((scores.argmax(1) == range(10)).mean())
    assert [layer["type"] for layer in changed["layers"] if layer["added"] > 0] == ["matmul"]


def test_compare_pairs_inputs_and_outputs_by_name(report, echo, tmp_path):
    program = json.loads(echo("float32", [2], "a").read_text())
    ops = program["program"]["regions"][0]["blocks"][0]["ops"]
    second = json.dumps(ops).replace('"%": 1', '"%": 3').replace('"%": 2', '"%": 4')
    (a, y), (b, z) = ops, json.loads(second.replace('"a"', '"b"').replace('"y"', '"z"'))
    requests = write_requests(tmp_path / "requests", "a", [np.float32([1, 2])])
    np.save(requests / "00/in/b.npy", np.float32([5, 7]))
    for i, order in enumerate([(a, b, y, z), (b, a, y, z), (a, b, z, y)]):
        ops[:] = order
        for column, fetch in enumerate(order[2:]):
            fetch["A"][1]["AT"]["D"] = column
        (tmp_path / f"{i}.json").write_text(json.dumps(program))
        told = report("compare", tmp_path / "0.json", tmp_path / f"{i}.json", "--samples", requests)
        assert [(out["name"], out["error"]) for out in told["outputs"]] == [("y", 0), ("z", 0)]


def test_a_recogniser_is_not_calibrated_on_whole_pages(refusal, zoo, note, tmp_path):
    (tmp_path / "pages").mkdir()
    shutil.copy(note.file, tmp_path / "pages")
    options = [tmp_path / "int8", "--samples", tmp_path / "pages"]
    assert "--det" in refusal("quantize", note.rec, *options)
    for model in note.rec, zoo / "ppocr-v5-mobile-rec-pir":
        assert "reads lines" in refusal("quantize", model, *options, "--mean", 0.5)
    for name in "ppocr-v5-mobile-rec-pir", "pplcnet-textline-ori-pir":
        assert "reads lines" in refusal("quantize", zoo / name, *options)


def test_ocr_is_calibrated_on_pages(skiff, report, note, tmp_path):
    pages = tmp_path / "pages"
    pages.mkdir()
    shutil.copy(note.file, pages)
    for model, other in (note.rec, ["--det", note.det]), (note.det, ["--rec", note.rec]):
        options = [model, tmp_path / model.name, "--samples", pages, *other]
        assert report("quantize", *options, "--max-error", 0.2)["int8_work"] > 0.9
        answers = report("compare", *options)["answers"]
        assert answers["unit"] == "characters" and answers["total"] > 50
        assert answers["changed"] <= answers["total"] / 100


def test_a_detector_is_measured_ahead_of_its_nms(report, zoo, page, tmp_path):
    (tmp_path / "pages").mkdir()
    shutil.copy(page, tmp_path / "pages")
    options = [zoo / "blazeface", tmp_path / "int8", "--samples", tmp_path / "pages"]
    told = report("quantize", *options, "--max-error", 0.2)
    assert 0 < told["error"] <= 0.2 and told["int8_work"] > 0.5
    assert report("compare", *options)["answers"]["unit"] == "boxes"


def test_a_detector_is_measured_ahead_of_a_loop_that_lists_operands_as_results(
    report, zoo, tmp_path
):
    model = zoo / "picodet-mainbody-controlflow"
    told = report("quantize", model, tmp_path, "--samples", model / "cases", "--max-error", 1)
    assert 0 < told["error"] <= 1 and told["int8_work"] > 0.9


def test_the_layers_behind_a_top_k_count_as_work_in_floats(report, zoo, tmp_path):
    model = zoo / "rtdetr-r18-pir"
    options = ["--samples", model / "cases", "--max-samples", 1, "--max-error", 1]
    told = report("quantize", model, tmp_path, *options)
    assert all(layer["work"] > 0 for layer in told["layers"])
    assert 0.9 < told["int8_work"] < 0.99


def test_a_tagger_is_measured_ahead_of_its_decoder(report, zoo, tmp_path):
    model = zoo / "lac-seg-fluid-pervar"
    assert 0 < report("quantize", model, tmp_path, "--samples", model / "cases")["error"] < 0.08


IN_PADDLE = """
import sys, numpy
from paddle.inference import Config, create_predictor
predictor = create_predictor(Config(*sys.argv[1:3]))
predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(numpy.load(sys.argv[3]))
predictor.run()
numpy.save(sys.argv[4], predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())
"""


@pytest.mark.parametrize(
    "name, program, weights, version",
    [
        ("resnet-cifar-fluid-2018-pervar", "__model__", "__params__", "2.6.2"),
        ("ppocr-v4-rec", "inference.pdmodel", "inference.pdiparams", "2.6.2"),
        ("ppocr-v5-mobile-rec-pir", "inference.json", "inference.pdiparams", "3.2.2"),
    ],
)
def test_the_real_paddle_agrees(
    report,
    first_output,
    output_of,
    zoo,
    site_packages_of,
    tmp_path,
    name,
    program,
    weights,
    version,
):
    python = site_packages_of(version).parents[2] / "bin/python"
    model, target = zoo / name, tmp_path / "int8"
    # The bound is on all samples together, so the request that is held to it is the only one.
    shutil.copytree(model / "cases/0", tmp_path / "cases/0")
    told = report("quantize", model, target, "--samples", tmp_path / "cases", "--max-error", 0.2)
    assert told["int8_work"] > 0.9
    [request] = (model / "cases/0/in").iterdir()
    files = [target / program, target / weights, request, tmp_path / "paddle.npy"]
    output_of(python, "-c", IN_PADDLE, *files)
    floats, ours = (first_output(folder, "--input", request) for folder in (model, target))
    # A value on the edge of two levels goes either way, so engines differ by some of int8's noise.
    assert 0 < error(floats, ours) < 0.2
    assert error(ours, np.load(tmp_path / "paddle.npy")) < 1.5 * error(floats, ours)
