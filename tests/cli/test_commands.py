import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest


def save(folder, **arrays):
    folder.mkdir(parents=True)
    for name, array in arrays.items():
        np.save(folder / name, array)
    return folder


def test_requests_run_in_order_and_a_bad_one_spoils_no_other(refusal, lookup, tmp_path):
    good = save(tmp_path / "好 的", x=lookup.x, ids=lookup.ids)
    bad = save(tmp_path / "bad", x=lookup.x, ids=np.int32(lookup.ids))
    short = save(tmp_path / "short", x=lookup.x[1:], ids=lookup.ids[1:])
    pairs = []
    for turn, inputs in enumerate([good, bad, short]):
        pairs += ["--inputs", inputs, "--outputs", tmp_path / f"new/{turn}"]
    assert "bad: the input 'ids' is int32" in refusal("run", *pairs, lookup.model)
    assert np.load(tmp_path / "new/0/0.npy").tolist() == lookup.sum
    assert np.load(tmp_path / "new/0/1.npy").tolist() == lookup.next
    assert not (tmp_path / "new/1").exists()
    assert np.load(tmp_path / "new/2/0.npy").tolist() == lookup.sum[1:]


@pytest.mark.parametrize("flag", ["--threads=1", "--no-optimize", "--device=reference"])
def test_digits_get_paddles_scores(first_output, digits, tmp_path, flag):
    inputs = save(tmp_path / "in", image=digits.images)
    scores = first_output(digits.model, "--inputs", inputs, flag)
    np.testing.assert_allclose(scores, digits.scores, atol=1e-5)


def test_summary_ranks_scores(skiff, echo, tmp_path):
    np.save(tmp_path / "x.npy", np.float16([[0.5, np.nan, 2, -1], [4, 3, 2, 1]]))
    assert skiff("run", echo("f2", [-1, 4]), "--input", tmp_path / "x.npy", "--top-k=2") == (
        "y: float16 [2, 4]\n"
        "  min -1, mean 1.6429, max 4\n"
        "  1 are NaN\n"
        "  values: 0.5 nan 2 -1 4 3 2 1\n"
        "  top 2 of row 0: 2 (2), 0 (0.5)\n"
        "  top 2 of row 1: 0 (4), 1 (3)\n"
    )


def test_shapes_make_the_same_random_inputs_each_time(first_output, lookup):
    arguments = [lookup.model, "--shape", "x=3x4", "--shape", "ids=3"]
    first = first_output(*arguments)
    assert first.shape == (3, 4) and len(np.unique(first)) == 12
    assert first.tolist() == first_output(*arguments).tolist()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--shape=x=2x4"], "'ids', int64 [?], is missing"),
        (["--shape=2x4"], "inputs are: x, ids"),
        (["--shape=x=2x", "--shape=ids=2"], "not a shape"),
        (["--shape=x=2x-4", "--shape=ids=2"], "not a shape"),
        (["--shape=x=2x4", "--shape=x=2x4"], "given twice"),
        (["--shape=x=2x3", "--shape=ids=2"], "'x' is [2, 3]"),
        (["--inputs=nowhere"], "nowhere/x.npy: No such file"),
        (["--inputs=a", "--inputs=b", "--outputs=c"], "one for each"),
        (["--shape=x=1x4", "--shape=ids=1", "--outputs=/dev/null/out"], "cannot make"),
        (["--device=tpu"], "tpu"),
        (["--device=npu"], "NPU"),
    ],
)
def test_mistakes_are_named(refusal, lookup, arguments, cause):
    assert cause in refusal("run", lookup.model, *arguments)


def test_a_missing_model_is_named(refusal):
    assert "no such model" in refusal("inspect", "no such model")


def test_an_inputs_name_cannot_leave_the_folder(refusal, echo, tmp_path):
    np.save(tmp_path / "secret.npy", np.float32([1]))
    model = echo("f4", [1], name="../secret")
    assert "has no file name" in refusal("run", model, "--inputs", save(tmp_path / "in"))


def test_inspect_shows_inputs_operators_and_plan(skiff, digits):
    text = skiff("inspect", digits.model)
    assert re.search(r"0 +image +float32 +\[\?, 1, 8, 8\]", text)
    assert re.search(r"2 +conv2d", text)
    assert re.search(r"Plan: \d+ steps\n.*kernel[\s\S]*conv", text)


def test_bench_prints_one_object(skiff, digits):
    figures = json.loads(skiff("bench", digits.model, "--json", "--seconds=0", "--profile"))
    assert figures["runs"] == 5
    assert figures["ms"] > 0 and figures["first_result_ms"] > 0 and figures["added_mb"] >= 0
    assert any("conv" in step["kernel"] and step["gflop_per_s"] > 0 for step in figures["steps"])
    assert "GFLOP/s" in skiff("bench", digits.model, "--seconds=0", "--profile")


def test_bench_passes_once_through_a_stream(skiff, digits, tmp_path):
    for size in range(1, 4):
        save(tmp_path / f"stream/{size}/in", image=digits.images[:size])
    arguments = ["--inputs", tmp_path / "stream/1/in", "--stream", tmp_path / "stream", "--json"]
    assert json.loads(skiff("bench", digits.model, *arguments))["runs"] == 3


def test_progress_shows_only_on_a_terminal(build, digits):
    command = [build / "bin/skiff", "bench", digits.model, "--threads=1", "--seconds=0.7"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, stderr=terminal, check=True)
    assert b"timing" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
