import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

CPU_ONLY = "--config-settings=cmake.define.SKIFF_CUDA=OFF"
CLEAN = {"PATH": os.defpath}
# scripts/wheel keeps each processor's Pythons here, and the files of a system with glibc 2.28.
MANYLINUX = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "skiff/manylinux")
READ_PAGE = """import os, skiff, sys
try:
    skiff.load("missing")
except skiff.Error:
    print(os.confstr("CS_GNU_LIBC_VERSION"))
print(skiff.Ocr(det=sys.argv[1], rec=sys.argv[2])(sys.argv[3]).text, end="")"""


@pytest.fixture(scope="module")
def wheel_for(root, needs, output_of, tmp_path_factory):
    if platform.machine() != "x86_64" or not shutil.which("micromamba"):
        needs("clients", lacks="the wheels' tests need micromamba, on x86-64")
    wheels = {}

    def build(arch):
        if arch not in wheels:
            folder = tmp_path_factory.mktemp("dist")
            options = ["--arch", arch, "--python", "3.12", CPU_ONLY]
            output_of(root / "scripts/wheel", *options, env=os.environ | {"SKIFF_DIST": folder})
            [wheels[arch]] = folder.glob(f"skiff_infer-*-cp312-abi3-manylinux_2_28_{arch}.whl")
        return wheels[arch]

    return build


@pytest.fixture
def old_system(wheel_for, output_of, tmp_path):
    """Makes a root file system with glibc 2.28, Python and the wheel."""

    def make(arch):
        wheel, tools, system = wheel_for(arch), MANYLINUX / arch, tmp_path / "root"
        sysroot = tools / f"gcc/{arch}-conda-linux-gnu/sysroot"
        shutil.copytree(sysroot, system, symlinks=True, ignore=shutil.ignore_patterns("*.a", "*.h"))
        shutil.copytree(tools / "python3.12", system / "python", symlinks=True)
        shutil.copy(system / "python/lib/libgcc_s.so.1", system / "lib64")
        (system / "dev").mkdir()
        target = ["--target", system / "python/lib/python3.12/site-packages", "--only-binary=:all:"]
        target += ["--python-version", "3.12", "--platform", f"manylinux_2_28_{arch}"]
        output_of(sys.executable, "-m", "pip", "install", *target, wheel)
        return system

    return make


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_the_wheel_is_small_and_has_its_licences(wheel_for, arch):
    assert wheel_for(arch).stat().st_size < 10e6
    names = zipfile.ZipFile(wheel_for(arch)).namelist()
    assert {"skiff/py.typed", "skiff/_native.pyi", "skiff/lib/libskiff_opencl.so"} <= set(names)
    licensed = {name.split("/")[2] for name in names if ".dist-info/licenses/" in name}
    assert {"simdjson", "highway", "libjpeg-turbo", "tiff", "nanobind", "robin-map"} <= licensed


def test_the_wheel_works_on_an_old_system(old_system, output_of, note, digits):
    system = old_system("x86_64")
    shutil.copytree(note.det, system / "det", ignore=shutil.ignore_patterns("cases"))
    shutil.copytree(note.rec, system / "rec", ignore=shutil.ignore_patterns("cases"))
    shutil.copy(note.file, system / "page.png")
    # The loader finds a program's own folder through /proc.
    (system / "proc").mkdir()
    python = ["unshare", "--map-root-user", "--pid", "--fork", f"--root={system}", "--mount-proc"]
    python += ["/python/bin/python3.12"]
    text = output_of(*python, "-c", READ_PAGE, "det", "rec", "page.png", env=CLEAN)
    assert text.startswith("glibc 2.28\n") and note.is_in(text.partition("\n")[2])
    command = ["-m", "skiff", "ocr", "--det", "det", "--rec", "rec", "page.png"]
    assert note.is_in(output_of(*python, *command, env=CLEAN))
    # The wheel's libraries are of other versions than the distribution's, and these write JSON.
    shutil.copytree(digits.model, system / "digits")
    shutil.copytree(digits.files[0].parent, system / "samples")
    command = ["-m", "skiff", "quantize", "digits", "int8", "--samples", "samples", "--mean", "0"]
    assert "3 of 3 eligible layers" in output_of(*python, *command, env=CLEAN)


def test_the_arm_wheel_reads_a_page_under_emulation(old_system, output_of, note):
    system = old_system("aarch64")
    python = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", system, system / "python/bin/python3.12"]
    text = output_of(*python, "-c", READ_PAGE, note.det, note.rec, note.file, env=CLEAN)
    assert text.startswith("glibc 2.28\n") and note.is_in(text.partition("\n")[2])


def test_pip_installs_from_a_git_url(root, output_of, digits, note, tmp_path):
    if subprocess.run(["git", "-C", root, "rev-parse"], capture_output=True).returncode:
        pytest.skip("this is not a git checkout")
    output_of(sys.executable, "-m", "venv", tmp_path)
    pip, python = tmp_path / "bin/pip", tmp_path / "bin/python"
    # With this base, ccache sees the same relative paths in pip's clone as it does here.
    environment = os.environ | {"CCACHE_BASEDIR": tempfile.gettempdir()}
    output_of(pip, "install", CPU_ONLY, f"git+{root.as_uri()}", env=environment)
    installed = output_of(pip, "freeze", env=CLEAN).splitlines()
    assert [line[:5] for line in installed] == ["numpy", "skiff"]
    command = ["ocr", "--det", note.det, "--rec", note.rec, note.file]
    assert note.is_in(output_of(tmp_path / "bin/skiff", *command, env=CLEAN))
    code = """import importlib.util, numpy, skiff, sys
assert not importlib.util.find_spec("paddle")
import skiff.as_paddle, paddle
print(skiff.load(sys.argv[1])(numpy.ones((3, 1, 8, 8), "float32"))[0].shape, paddle.__version__)"""
    assert output_of(python, "-c", code, digits.model, env=CLEAN) == "(3, 10) 3.2.2\n"
