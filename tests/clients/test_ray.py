import json
from pathlib import Path

import pytest
from PIL import Image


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


def test_a_killed_worker_loses_and_doubles_no_page(on_two_nodes, note, tmp_path):
    folder = tmp_path / "documents"
    folder.mkdir()
    page = Image.open(note.file)
    page.save(folder / "three.pdf", resolution=144, save_all=True, append_images=[page, page])
    (folder / "bad.png").write_bytes(b"This is no picture.")
    for number in range(100):
        (folder / f"{number}.png").write_bytes(note.file.read_bytes())
    expected = [(f"{number}.png", 1) for number in range(100)]
    expected += [("bad.png", 0), ("three.pdf", 1), ("three.pdf", 2), ("three.pdf", 3)]

    report = on_two_nodes("batch", note.det, note.rec, folder, tmp_path / "pages")
    assert report["nodes"] == 2 and report["restarts"] == 1
    assert 0 < report["rows_before_the_kill"] < len(expected)
    assert sorted((Path(r["path"]).name, r["page"]) for r in report["rows"]) == sorted(expected)
    for row in report["rows"]:
        assert "not a PNG" in row["error"] if row["page"] == 0 else note.is_in(row["text"])


def test_the_service_outlives_bad_requests(on_two_nodes, note, tmp_path):
    Image.new("1", (6000, 6000)).save(tmp_path / "large.png")
    files = [__file__, tmp_path / "large.png", *[note.file] * 16]
    report = on_two_nodes("service", note.det, note.rec, *files)
    assert report["nodes"] == 2
    assert [status for status, _ in report["answers"]] == [400, 413] + [200] * 16
    for _, [page] in report["answers"][2:]:
        assert note.is_in("".join(line["text"] + "\n" for line in page["lines"]))
