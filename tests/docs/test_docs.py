"""The manual's links and paths lead somewhere, and its figures are those of bench/results."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bench/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_named_source_paths_exist(page):
    paths = re.findall(r"`((?:src|tests|scripts|docs|compat|cmake)/[\w./-]+)", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_summaries_and_charts_match_the_results():
    subprocess.run([sys.executable, "-B", "-m", "bench", "report", "--check"], cwd=ROOT, check=True)
