"""Chromium uses the page, and leaves a screenshot in the current folder."""

import os
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

import skiff
from bench.common.http_load import serving

NAME = "<img src=x onerror=alert(1)>.png"
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
  document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""

texts = [line.text for line in skiff.Ocr("det", "rec")("page.png").lines]
assert "<b>" in texts[1]
Image.new("RGB", (40, 30), "blue").save(
    "blue.tiff", save_all=True, append_images=[Image.new("RGB", (40, 30), "red")]
)
expect.set_options(timeout=30_000)
env = os.environ | {"SKIFF_TOKEN": "secret"}

with (
    serving("colours=colours", "--det=det", "--rec=rec", env=env) as server,
    sync_playwright() as driver,
):
    page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    asked, faults = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    address = f"http://127.0.0.1:{server.port}/"
    page.goto(address)
    page.get_by_label("Token").fill("secret")
    page.get_by_label("Token").press("Enter")
    expect(page.locator("#drop")).to_be_visible()

    page.evaluate(DROP, [NAME, list(Path("page.png").read_bytes())])
    expect(page.locator("li bdi")).to_have_text(texts)
    expect(page.locator("polygon")).to_have_count(3)
    expect(page.locator("#status")).to_contain_text(f"{NAME}: ")
    expect(page.locator("#status")).to_contain_text(" ms")
    page.locator("li").nth(1).hover()
    expect(page.locator("polygon.marked")).to_have_count(1)
    page.screenshot(path="screenshot.png")
    assert page.locator("img, b").count() == 0

    page.evaluate(DROP, ["broken.png", [1, 2, 3]])
    expect(page.locator("#status.failed")).to_contain_text("broken.png: ")

    # The browser cannot show a TIFF, so the server sends its pages back.
    page.get_by_label("Model").select_option(label="colours (classifier)")
    page.locator("#file").set_input_files("blue.tiff")
    expect(page.locator("li:first-child bdi")).to_have_text([NAME.removesuffix(".png"), "red"])
    colour = "canvas => [...canvas.getContext('2d').getImageData(5, 5, 1, 1).data]"
    assert page.locator("canvas").first.evaluate(colour) == [0, 0, 255, 255]
    assert page.locator("img").count() == 0 and not faults
    assert all(url.startswith(address) for url in asked)

    # To the browser, the same server under another name is another site.
    page.goto(f"http://localhost:{server.port}/health")
    with page.expect_response(f"{address}v1/ocr") as response:
        page.evaluate(
            f"fetch('{address}v1/ocr', {{method: 'POST', mode: 'no-cors'}}).catch(() => 0), 0"
        )
    assert response.value.status == 403
print("passed")
