"""Draws ratios as a horizontal bar chart in SVG, with a line where both sides are equally fast."""

import math
from html import escape

# Series name to group name to ratio.
Series = dict[str, dict[str, float]]

COLOURS = ("#1f6fb2", "#e08a1e")
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 230, 50, 64, 34
BAR, GAP = 12, 9


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def bar_chart(title: str, series: Series) -> str:
    groups = list(dict.fromkeys(group for ratios in series.values() for group in ratios))
    largest = math.ceil(max(ratio for ratios in series.values() for ratio in ratios.values()))
    unit = (WIDTH - LEFT - RIGHT) / largest
    pitch = BAR * len(series) + GAP
    end = TOP + pitch * len(groups)
    parts = [box(0, 0, WIDTH, end + BOTTOM, "#fff")]
    parts.append(text(16, 24, title, 'font-size="15" font-weight="bold"'))
    for tick in range(0, largest + 1, math.ceil(largest / 10)):
        parts.append(box(LEFT + tick * unit, TOP - 4, 1, end - TOP + 4, "#e4e4e4"))
        parts.append(text(LEFT + tick * unit, end + 16, f"{tick}×", 'text-anchor="middle"'))
    for row, group in enumerate(groups):
        middle = TOP + row * pitch + (pitch - GAP) / 2
        parts.append(text(LEFT - 8, middle + 4, group, 'text-anchor="end"'))
    for index, (name, ratios) in enumerate(series.items()):
        colour = COLOURS[index % len(COLOURS)]
        parts.append(box(LEFT + 130 * index, 38, BAR, BAR, colour))
        parts.append(text(LEFT + 130 * index + 18, 48, name))
        for group, ratio in ratios.items():
            y = TOP + groups.index(group) * pitch + index * BAR
            parts.append(box(LEFT, y, ratio * unit, BAR - 1, colour))
            parts.append(text(LEFT + ratio * unit + 4, y + 9, f"{ratio:.2f}", 'font-size="10"'))
    parts.append(box(LEFT + unit, TOP - 4, 1, end - TOP + 4, "#222"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{end + BOTTOM}" '
        'font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
