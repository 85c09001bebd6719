import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def on_two_nodes(isolated, client_python, tmp_path):
    # Without this file Ray asks the clouds' metadata addresses where it runs, reporting or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")

    def run(*arguments):
        text = client_python(
            Path(__file__).with_name("two_nodes.py"),
            *arguments,
            wrapper=isolated,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this keeps Ray to loopback.
        )
        return json.loads(next(line for line in text.splitlines() if line.startswith("{")))

    return run


def test_a_killed_worker_loses_and_doubles_no_row(on_two_nodes, digits, tmp_path):
    (tmp_path / "images").mkdir()
    expected = {}
    for row in range(1000):
        file = tmp_path / f"images/{row}.png"
        file.write_bytes(digits.files[row % 10].read_bytes())
        expected[str(file)] = int(digits.scores[row % 10].argmax())
    report = on_two_nodes("batch", digits.model, tmp_path / "images", tmp_path / "labels")
    assert report["nodes"] == 2 and report["restarts"] == 1
    assert 0 < report["rows_before_the_kill"] < len(expected)
    assert sorted(map(tuple, report["rows"])) == sorted(expected.items())


def test_the_service_batches_and_outlives_a_bad_request(on_two_nodes, digits):
    report = on_two_nodes("service", digits.model, __file__, *digits.files * 8)
    refusal, *answers = report["answers"]
    assert report["nodes"] == 2 and "not a readable image" in refusal["error"]
    assert [answer["label"] for answer in answers] == digits.scores.argmax(axis=1).tolist() * 8
    np.testing.assert_allclose(
        [a["score"] for a in answers[:10]], digits.scores.max(axis=1), atol=1e-5
    )
    assert max(answer["batch"] for answer in answers) > 1
