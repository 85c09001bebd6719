"""Other people's clients, each with a server in a network that has only the loopback interface."""

import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.long


@pytest.fixture
def run_client(needs, isolated, output_of, models, ocr_models, written, tmp_path):
    needs("clients")
    python = Path(os.environ["SKIFF_CLIENTS"], "bin/python")
    written("Invoice for steel", "<b>Total</b> 4711", "Due in May").save(tmp_path / "page.png")
    for name, folder in (models | ocr_models).items():
        (tmp_path / name).symlink_to(folder)

    def run(name):
        script = Path(__file__).with_name("clients") / f"{name}.py"
        env = os.environ | {"HOME": str(tmp_path)}
        return output_of(*isolated, python, "-B", script, env=env, cwd=tmp_path)

    return run


@pytest.mark.parametrize("name", ["triton_client", "paddlex_client", "generated_requests"])
def test_a_client_is_satisfied(run_client, name):
    assert run_client(name).endswith("passed\n")


def test_the_page_shows_text_as_text(needs, run_client):
    if shutil.which("chromium") is None:
        needs("clients", lacks="chromium is not installed")
    assert run_client("browser").endswith("passed\n")
