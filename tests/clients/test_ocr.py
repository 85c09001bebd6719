import json
from pathlib import Path

import pytest

# What each reads on Paddle 3.2.2.
TEXT = {
    "rapidocr": [
        "Region-basedsegmentation",
        "Let us first determine markers of the coins and the",
        "background.These markers are pixels that we can label",
        "unambiguously as either object or background.Here,",
        "histogram ofgreyvalues:",
    ],
    "paddleocr": [
        "Region-based segmentation",
        "Let us first determine markers of the coins and the",
        "background.These markers are pixels that we can label",
        "unambiguously as either object or background.Here,",
        "themarkers arefound at the two extreme parts of the",
        "histogram of greyvalues:",
        ">>>markers=np.zeros_like(coins)",
    ],
}


def test_paddle_is_not_installed(client_python):
    assert (
        client_python("-c", "import importlib.util as u; print(u.find_spec('paddle'))") == "None\n"
    )


@pytest.mark.parametrize("precision", ["", "half"])
@pytest.mark.parametrize("client", TEXT)
def test_an_unchanged_client_reads_what_it_does_on_paddle(
    client_python, isolated, zoo, page, client, precision
):
    script = Path(__file__).with_name("read_page.py")
    text = client_python(
        "-m",
        "skiff.as_paddle",
        script,
        client,
        zoo,
        page,
        wrapper=isolated,
        SKIFF_PRECISION=precision,
    )
    assert json.loads(text.splitlines()[-1]) == TEXT[client]
