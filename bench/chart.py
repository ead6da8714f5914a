"""The chart: for each row whose target is a ratio, how many times as fast as the peer Toolhaft is."""

import html
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from table import MISSED, Row

# The axis is logarithmic, and runs between these speeds.
SLOWEST, FASTEST = 1 / 64, 128
TICKS = {"1/16": 1 / 16, "1/4": 1 / 4, "peer": 1, "4x": 4, "16x": 16, "64x": 64}
TITLE = "Speed beside the peer: longer is faster"


class Bar(NamedTuple):
    """A row of the chart. Its numbers are positions on the axis, from 0 to 1."""

    label: str
    end: float
    target: float
    goal: float | None
    missed: bool


def position(speed: float) -> float:
    return math.log(min(max(speed, SLOWEST), FASTEST) / SLOWEST, FASTEST / SLOWEST)


def bars(rows: Iterable[Row]) -> Iterator[Bar]:
    for row in rows:
        if row.target.endswith("x"):
            power = -1 if row.target.startswith("≤") else 1
            cells = filter(None, [row.ratio, row.target, row.goal])
            end, target, *goal = (position(max(float(cell.strip("≤≥ x")), 0.001) ** power) for cell in cells)
            yield Bar(row.work.replace("`", ""), end, target, goal[0] if goal else None, row.result == MISSED)


def text(rows: Iterable[Row], width: int = 52) -> str:
    drawn = list(bars(rows))
    if not drawn:
        return ""
    margin = max(len(bar.label) for bar in drawn)
    axis = ""
    for name, speed in TICKS.items():
        axis = axis.ljust(round(position(speed) * width)) + name
    lines = [f"{TITLE}. T is the target and G the goal.", f"{'':{margin}} {axis}"]
    for bar in drawn:
        cells = list(("█" * (round(bar.end * width) + 1)).ljust(width + 1))
        for mark, at in ("G", bar.goal), ("T", bar.target):
            if at is not None:
                cells[round(at * width)] = mark
        lines.append(f"{bar.label:{margin}} {''.join(cells)} {'missed' * bar.missed}".rstrip())
    return "\n".join(lines) + "\n\n"


def svg(rows: Iterable[Row], margin: int = 440, width: int = 420, step: int = 22) -> str:
    def label(x: float, y: float, anchor: str, content: str) -> str:
        return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{html.escape(content)}</text>'

    def vertical_line(at: float, top: int, bottom: int, style: str) -> str:
        return f'<path d="M{margin + at * width:.0f} {top}V{bottom}" {style}/>'

    drawn = list(bars(rows))
    height = step * (len(drawn) + 3)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{margin + width + 10}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        label(10, 18, "start", f"{TITLE}. The solid mark is the target and the dotted one the goal. Orange is missed."),
    ]
    for name, speed in TICKS.items():
        parts.append(label(margin + position(speed) * width, 2 * step - 4, "middle", name))
        parts.append(vertical_line(position(speed), 2 * step, height - step // 2, 'stroke="#ccc"'))
    for number, bar in enumerate(drawn, 2):
        top, colour = number * step + 6, "#e8833a" if bar.missed else "#6aa5d8"
        parts.append(label(margin - 8, top + 11, "end", bar.label))
        parts.append(f'<rect x="{margin}" y="{top}" width="{bar.end * width:.0f}" height="14" fill="{colour}"/>')
        for at, dashes in (bar.target, "none"), (bar.goal, "2"):
            if at is not None:
                style = f'stroke="black" stroke-width="2" stroke-dasharray="{dashes}"'
                parts.append(vertical_line(at, top - 2, top + 16, style))
    return "\n".join([*parts, "</svg>\n"])
