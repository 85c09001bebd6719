"""Draws page.png, the tilted invoice that the demo, the README and the tests read, and page.txt."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

# Each piece has its left, its top, its size and its text, in reading order.
PIECES = [
    (24, 16, 30, "Invoice"),
    (24, 62, 18, "Thank you for your order"),
    (24, 108, 18, "Oak planks"),
    (200, 108, 18, "12 pieces"),
    (340, 108, 18, "384.00"),
    (24, 140, 18, "Sail cloth"),
    (200, 140, 18, "35 metres"),
    (340, 140, 18, "612.50"),
    (24, 186, 22, "Total"),
    (328, 186, 22, "996.50"),
]
SCALE = 3  # It is drawn larger and shrunk, so that turning it leaves no steps.


def main() -> None:
    paper = Image.new("L", (424 * SCALE, 232 * SCALE), 255)
    draw = ImageDraw.Draw(paper)
    for left, top, size, text in PIECES:
        draw.text((left * SCALE, top * SCALE), text, 20, ImageFont.load_default(size * SCALE))
    tilted = paper.rotate(3, Image.Resampling.BICUBIC, expand=True, fillcolor=215)
    tilted.reduce(SCALE).save(Path(__file__).with_name("page.png"), optimize=True)
    Path(__file__).with_name("page.txt").write_text("".join(text + "\n" for *_, text in PIECES))


if __name__ == "__main__":
    main()
