import os
import subprocess
import sys
import sysconfig
import venv

import pytest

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
        ["-m", "skiff.as_paddle", "client-command"],
        ["opted_in.py"],
    ],
)
def test_an_unchanged_client_runs_as_on_paddle(output_of, lookup, tmp_path, command):
    (tmp_path / "client.py").write_text(CLIENT)
    (tmp_path / "opted_in.py").write_text("import skiff.as_paddle" + CLIENT)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/client-command").write_text(f"#!{sys.executable}" + CLIENT)
    (tmp_path / "bin/client-command").chmod(0o755)
    (tmp_path / "client-command").mkdir()
    environment = os.environ | {"PATH": tmp_path / "bin"}
    text = output_of(sys.executable, *command, lookup.model, cwd=tmp_path, env=environment)
    assert text == "[[20.0, 21.0, 22.0, 23.0]]\n"


def test_an_unknown_command_is_named():
    command = [sys.executable, "-m", "skiff.as_paddle", "no-such-command"]
    assert b"'no-such-command' is neither" in subprocess.run(command, capture_output=True).stderr


@pytest.mark.parametrize(
    "options, imports, engine",
    [
        ([], "skiff.inference, paddle", "real"),
        ([], "skiff.as_paddle, paddle", "skiff.inference"),
        (["-m", "skiff.as_paddle"], "paddle", "skiff.inference"),
    ],
)
def test_of_an_installed_paddle_only_inference_gives_way(
    output_of, tmp_path, options, imports, engine
):
    (tmp_path / "paddle").mkdir()
    (tmp_path / "paddle/__init__.py").write_text("from . import inference, nn")
    (tmp_path / "paddle/nn.py").write_text("Layer = 'real'")
    (tmp_path / "paddle/inference.py").write_text("class Predictor: __module__ = 'real'")
    path = {"PYTHONPATH": os.pathsep.join([*sys.path, str(tmp_path)])}
    code = f"import {imports}; print(paddle.nn.Layer, paddle.inference.Predictor.__module__)"
    assert output_of(sys.executable, *options, "-c", code, env=path) == f"real {engine}\n"
    late = [sys.executable, "-c", "import paddle, skiff.as_paddle"]
    assert b"already imported" in subprocess.run(late, env=path, capture_output=True).stderr


def test_a_whole_environment_opts_in_and_out(output_of, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    path = [os.environ["PYTHONPATH"], sysconfig.get_path("purelib")]
    options = {"env": {"PYTHONPATH": os.pathsep.join(path)}, "cwd": tmp_path}
    code = "import sys; assert 'skiff' not in sys.modules; from paddle.inference import Config"
    for switch, works in ("--install", True), ("--uninstall", False), ("--uninstall", False):
        output_of(python, "-m", "skiff.as_paddle", switch, **options)
        result = subprocess.run([python, "-c", code], capture_output=True, **options)
        assert result.returncode == 0 if works else b"No module named 'paddle'" in result.stderr


AS_THE_SYSTEMS_PYTHON = """
import runpy, sys, sysconfig
sys.prefix = sys.base_prefix
sysconfig.get_path = lambda name: "."
runpy.run_module("skiff.as_paddle", run_name="__main__")
"""


def test_a_python_that_the_system_manages_is_left_alone(tmp_path):
    (tmp_path / "EXTERNALLY-MANAGED").touch()
    command = [sys.executable, "-c", AS_THE_SYSTEMS_PYTHON, "--install"]
    assert b"system's Python" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr
    assert not list(tmp_path.glob("*.pth"))


def test_neither_a_second_hook_nor_an_old_finder_hides_an_installed_paddle(output_of, tmp_path):
    (tmp_path / "paddle").mkdir()
    (tmp_path / "paddle/__init__.py").write_text("whose = 'real'")
    code = """import sys, skiff.as_paddle
sys.path.insert(0, skiff.stand_in.finder.FOLDER + "/")
sys.meta_path.insert(1, type("Old", (), {"find_module": lambda *arguments: None})())
import paddle
print(paddle.whose)"""
    assert output_of(sys.executable, "-c", code, cwd=tmp_path) == "real\n"


TRAINING_NAMES = """
import paddle, pytest, skiff
import paddle.distributed as dist
import paddle.nn.functional as F
from paddle import ParamAttr, nn
from paddle.io import Dataset
from paddle.vision.transforms import ColorJitter

class Net(nn.Layer):
    @paddle.no_grad()
    def forward(self): return 1

assert Net.forward(None) == 1 and dist.get_rank() == 0 and not isinstance(1, Dataset)
assert not hasattr(Net, "backward") and not hasattr(paddle.inference, "anything")
calls = {"Net": Net, "relu": F.relu, "ParamAttr": ParamAttr, "ColorJitter": ColorJitter}
calls |= {"paddle.nn.initializer.Constant": paddle.nn.initializer.Constant}
for name, call in calls.items():
    with pytest.raises(skiff.Error, match=f"{name}.*Install Paddle beside Skiff"):
        call()
for statement in "import paddle.fluid", "from paddle import fluid", "import paddle.nonsense":
    with pytest.raises(ImportError):
        exec(statement)
"""


def test_training_names_can_be_imported_but_not_called(output_of, tmp_path):
    (tmp_path / "paddle").mkdir()  # A mere folder of this name is not Paddle.
    output_of(sys.executable, "-m", "skiff.as_paddle", "-c", TRAINING_NAMES, cwd=tmp_path)
