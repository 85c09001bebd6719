"""Writing Paddle's formats, and reading back what was written."""

import os
import resource
import shutil
import signal
import struct
import subprocess

import numpy as np
import pytest


@pytest.fixture
def convert(build):
    def run(model, target, form, **options):
        command = [build / "bin/skiff", "convert", model, target, "--format", form]
        return subprocess.run(command, capture_output=True, text=True, **options).stderr or target

    return run


@pytest.fixture
def results(build, output_of, tmp_path):
    """The model's inputs and outputs as it declares them, and the bytes of its results."""

    def run(model, inputs):
        outputs = tmp_path / "outputs"
        shutil.rmtree(outputs, ignore_errors=True)
        output_of(build / "bin/skiff", "run", model, "--inputs", inputs, "--outputs", outputs)
        ports = output_of(build / "bin/skiff", "inspect", model).partition("Operators")[0]
        return ports, [file.read_bytes() for file in sorted(outputs.iterdir())]

    return run


@pytest.fixture
def lookup_inputs(lookup, tmp_path):
    (folder := tmp_path / "inputs").mkdir()
    np.save(folder / "x.npy", lookup.x)
    np.save(folder / "ids.npy", lookup.ids)
    return folder


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def as_version_1(file):
    """Version 1 has one table that lists the weights' tables, which version 2 keeps apart."""
    data = file.read_bytes()
    start = 26 + struct.unpack_from("<Q", data, 18)[0]
    count = struct.unpack_from("<H", data, start + 6)[0]
    # The root's offset, its slots, padding, the root, and the list's length.
    head = struct.pack("<I3H2xiII", 12, 6, 8, 4, 8, 4, count)
    offsets, at = [], start + 12
    for position in range(count):
        total, skipped = struct.unpack_from("<II", data, at)
        table = at + 4 + skipped + struct.unpack_from("<I", data, at + 4 + skipped)[0]
        offsets.append(4 * (count - position) + table - start)
        at += 4 + total
    return b"\1\0" + data[2:start] + head + struct.pack(f"<{count}I", *offsets) + data[start:]


def test_every_format_leads_to_every_other(convert, results, lookup, lookup_inputs, tmp_path):
    expected = results(lookup.model, lookup_inputs)
    model = lookup.model
    for turn, form in enumerate(["separate", "nb", "nb", "combined", "nb", "separate", "combined"]):
        model = convert(model, tmp_path / f"模型 {turn}", form)
        assert results(model, lookup_inputs) == expected, form


def test_protobuf_is_written_as_paddle_writes_it(convert, root, lookup, tmp_path):
    separate = root / "tests/models/lookup_separate"
    written = contents(convert(separate, tmp_path / "combined", "combined"))
    assert written["params"] == (lookup.model / "model.pdiparams").read_bytes()
    assert contents(convert(tmp_path / "combined", tmp_path / "own", "separate")) == contents(
        separate
    )


# Fused, int8 and OpenCL operators; loops, sequences, branches, and Paddle 1's scalars.
@pytest.mark.parametrize(
    "name",
    [
        "nb-cls-int8-arm",
        "nb-cls-opencl",
        "ppocr-v2-0-cls-slim-quant",
        "slanet",
        "lac-seg-fluid-pervar",
        "picodet-mainbody-controlflow",
    ],
)
def test_real_models_reload_to_the_same_bits(convert, results, zoo, name, tmp_path):
    inputs = zoo / name / "cases/1/in"
    inputs = inputs if inputs.exists() else zoo / name / "cases/0/in"
    lite = convert(zoo / name, tmp_path / "model.nb", "nb")
    protobuf = convert(lite, tmp_path / "protobuf", "combined")
    expected = results(zoo / name, inputs)
    assert results(protobuf, inputs) == expected
    assert results(convert(protobuf, lite, "nb"), inputs) == expected


def test_version_1_is_read(convert, results, lookup, lookup_inputs, tmp_path):
    file = convert(lookup.model, tmp_path / "model.nb", "nb")
    file.write_bytes(as_version_1(file))
    assert results(file, lookup_inputs) == results(lookup.model, lookup_inputs)


def test_version_1_of_a_real_file_is_read(results, zoo, tmp_path):
    model = zoo / "nb-cls-arm"
    (file := tmp_path / "model.nb").write_bytes(as_version_1(model / "model.nb"))
    assert results(file, model / "cases/0/in") == results(model, model / "cases/0/in")


def test_json_stays_json(convert, build, output_of, digits, tmp_path):
    saved = convert(digits.model, tmp_path / "saved", "combined")
    assert "top 5: 7 " in output_of(build / "bin/skiff", "run", saved, "--input", digits.files[7])
    for form in ("nb", "separate"):
        assert "JSON program of Paddle 3" in convert(digits.model, tmp_path / form, form)
    assert os.listdir(tmp_path) == ["saved"]


@pytest.mark.parametrize("form", ["combined", "separate", "nb"])
def test_a_full_disk_leaves_earlier_files_whole(convert, lookup, form, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    target = convert(lookup.model, tmp_path / "model.nb" if form == "nb" else tmp_path, form)
    for file in tmp_path.iterdir():
        file.write_text("earlier")
    before = contents(tmp_path)
    assert "File too large" in convert(lookup.model, target, form, preexec_fn=fill_disk)
    assert contents(tmp_path) == before


def test_stale_weights_are_not_left_to_be_loaded(convert, lookup, tmp_path):
    convert(lookup.model, tmp_path, "combined")
    assert "would be taken for the weights" in convert(lookup.model, tmp_path, "separate")
    assert "it is a folder" in convert(lookup.model, tmp_path, "nb")
    assert sorted(os.listdir(tmp_path)) == ["model", "params"]


def test_a_weights_name_cannot_leave_the_folder(convert, lookup, tmp_path):
    model = shutil.copytree(lookup.model, tmp_path / "model")
    program = model / "model.pdmodel"
    program.write_bytes(program.read_bytes().replace(b"ones", b"../o"))
    assert "outside the model's folder" in convert(model, tmp_path / "saved", "separate")
    assert not (tmp_path / "o").exists()
