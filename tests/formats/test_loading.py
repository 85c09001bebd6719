"""Model files as users have them: renamed, re-saved, mixed up and damaged."""

import codecs
import json
import pickle
import random
import shutil
import subprocess
import tarfile

import numpy as np
import pytest


@pytest.fixture
def inspect(build):
    def run(*paths):
        command = [build / "bin/skiff", "inspect", *paths]
        return subprocess.run(command, capture_output=True, errors="replace")

    return run


@pytest.fixture
def refusal(inspect):
    def run(path):
        result = inspect(path)
        assert result.returncode == 1, result
        return result.stderr

    return run


@pytest.fixture
def protobuf(root, tmp_path):
    return shutil.copytree(root / "tests/models/lookup", tmp_path / "protobuf")


@pytest.fixture
def separate(root, tmp_path):
    return shutil.copytree(root / "tests/models/lookup_separate", tmp_path / "separate")


@pytest.fixture
def pir(digits, tmp_path):
    return shutil.copytree(digits.model, tmp_path / "模型 with spaces")


@pytest.fixture
def expect_digits(build, output_of, digits, tmp_path):
    def check(path):
        output_of(build / "bin/skiff", "run", path, "--inputs", inputs, "--outputs", tmp_path / "o")
        np.testing.assert_allclose(np.load(tmp_path / "o/0.npy"), digits.scores, atol=1e-5)

    inputs = tmp_path / "i"
    inputs.mkdir()
    name = next(attribute(op, "name")["D"] for op in operators(digits.model) if op["#"] == "1.data")
    np.save(inputs / f"{name}.npy", digits.images)
    return check


def top_block(program):
    return program["program"]["regions"][0]["blocks"][0]


def operators(folder):
    return top_block(json.loads((folder / "digits.json").read_text()))["ops"]


def attribute(op, name):
    return next(item["AT"] for item in op["A"] if item["N"] == name)


def rewrite(folder, change):
    program = json.loads((folder / "digits.json").read_text())
    change(top_block(program)["ops"])
    (folder / "digits.json").write_text(json.dumps(program))


@pytest.mark.parametrize("name", ["", "digits", "digits.json"])
def test_a_model_is_named_by_folder_stem_or_file(pir, expect_digits, name):
    (pir / "tokenizer.json").write_text("{}")
    expect_digits(pir / name)


def test_the_format_is_told_from_the_contents(pir, expect_digits):
    (pir / "digits.json").rename(pir / "digits.pdmodel")
    expect_digits(pir)


@pytest.mark.parametrize("prefix", [b"", codecs.BOM_UTF8, b"\n"])
def test_json_may_be_saved_again_by_an_editor(pir, expect_digits, prefix):
    text = json.dumps(json.loads((pir / "digits.json").read_text()), indent=2)
    (pir / "digits.json").write_bytes(prefix + text.replace("\n", "\r\n").encode())
    expect_digits(pir)


@pytest.mark.parametrize("file", ["model.pdmodel", "model.pdiparams"])
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (pickle.dumps({"w": 1}), "training checkpoint"),
        (b"<!DOCTYPE html><html>", "web page"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"", "empty"),
    ],
)
def test_the_wrong_kind_of_file_is_explained(protobuf, refusal, file, contents, cause):
    (protobuf / file).write_bytes(contents)
    message = refusal(protobuf)
    assert cause in message and file in message


def test_an_archive_must_be_unpacked(protobuf, refusal, tmp_path):
    with tarfile.open(tmp_path / "model.tar", "w") as archive:
        archive.add(protobuf, "model")
    assert "unpack" in refusal(tmp_path / "model.tar")


def test_swapped_files_are_noticed(protobuf, refusal):
    assert "swapped" in refusal(protobuf / "model.pdiparams")
    shutil.copy(protobuf / "model.pdmodel", protobuf / "model.pdiparams")
    assert "swapped" in refusal(protobuf)


def test_weights_of_another_model_are_noticed(protobuf, pir, refusal):
    weights = (protobuf / "model.pdiparams").read_bytes()
    (pir / "digits.pdiparams").write_bytes(weights)
    assert "different models" in refusal(pir)
    (protobuf / "model.pdiparams").write_bytes(weights * 2)
    assert "different models" in refusal(protobuf)


@pytest.mark.parametrize("name", ["model.pdmodel", "model.pdiparams", "digits.json"])
def test_half_a_download_is_noticed(protobuf, pir, refusal, name):
    file = (pir if name.startswith("digits") else protobuf) / name
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert "downloaded in full" in refusal(file.parent)


def test_folders_without_one_whole_model_are_explained(protobuf, pir, refusal):
    shutil.copy(pir / "digits.json", protobuf)
    assert "digits.json, model.pdmodel" in refusal(protobuf)
    (pir / "digits.pdiparams").rename(pir / "digits.pdparams")
    assert "digits.pdiparams" in refusal(pir)
    (pir / "digits.json").unlink()
    assert "training checkpoint" in refusal(pir)


@pytest.mark.parametrize("name", [b"../x", b"/x/y"])
def test_a_weights_name_cannot_leave_the_folder(separate, refusal, name):
    shutil.copy(separate / "tens", separate.parent / "x")
    program = separate / "__model__"
    program.write_bytes(program.read_bytes().replace(b"tens", name))
    assert "outside the model's folder" in refusal(separate)


def test_all_unsupported_operators_are_listed(pir, refusal):
    rewrite(pir, lambda ops: ops.extend({"#": f"1.{name}"} for name in ["warpctc", "auc"]))
    assert "does not support: auc, warpctc" in refusal(pir)


def test_an_unknown_attribute_value_is_refused(pir, refusal):
    def change(ops):
        conv = next(op for op in ops if op["#"] == "1.conv2d")
        attribute(conv, "padding_algorithm")["D"] = "FULL"

    rewrite(pir, change)
    assert "'FULL' is not a supported value of padding_algorithm" in refusal(pir)


def test_nesting_and_size_have_limits(pir, protobuf, refusal):
    op = {"#": "1.if"}
    for _ in range(40):
        op = {"#": "1.if", "regions": [{"blocks": [{"ops": [op]}]}]}
    rewrite(pir, lambda ops: ops.append(op))
    assert "nested more than 32 deep" in refusal(pir)
    with open(protobuf / "model.pdmodel", "r+b") as file:
        file.truncate(2**30 + 1)
    assert "the limit is" in refusal(protobuf)


def expect_no_crash(inspect, file, reach=None):
    original = file.read_bytes()
    choices = random.Random(file.name)
    for _ in range(100):
        damaged = bytearray(original)
        for _ in range(choices.randint(1, 3)):
            place = choices.randrange(reach or len(damaged))
            is_digit = file.suffix == ".json" and original[place : place + 1].isdigit()
            damaged[place] = choices.choice(b"0123456789" if is_digit else range(256))
        file.write_bytes(damaged)
        assert inspect(file.parent).returncode in (0, 1)


@pytest.mark.parametrize("name", ["model.pdmodel", "model.pdiparams", "digits.json"])
def test_damaged_files_do_not_crash(protobuf, pir, inspect, name):
    expect_no_crash(inspect, (pir if name.startswith("digits") else protobuf) / name)


def test_damaged_lite_files_do_not_crash(zoo, inspect, refusal, tmp_path):
    file = tmp_path / "model.nb"
    contents = (zoo / "nb-cls-arm/model.nb").read_bytes()
    file.write_bytes(contents[: len(contents) // 2])
    assert "downloaded in full" in refusal(file)
    file.write_bytes(contents)
    expect_no_crash(inspect, file, int.from_bytes(contents[18:26], "little"))


def test_lites_oldest_layout_is_named(refusal, tmp_path):
    for name in ["__model__.nb", "param.nb"]:
        (tmp_path / name).write_bytes((1).to_bytes(8, "little") + bytes(64))
    for path in [tmp_path, tmp_path / "__model__.nb", tmp_path / "param.nb"]:
        assert "Paddle-Lite's oldest layout" in refusal(path)
