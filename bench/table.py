"""The rows of the table, how they are judged, and their Markdown."""

from collections.abc import Callable
from typing import NamedTuple

MB = 1_000_000
MISSED, MET, GOAL_MET = "**missed**", "met", "goal met"
HEADING = "| Group | Work | Toolhaft | Peer | Ratio | Target | Goal | Result |\n|---|---|---|---|---|---|---|---|"


class Row(NamedTuple):
    work: str
    toolhaft: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    goal: str = ""
    result: str = ""


def line(group: str, row: Row) -> str:
    return f"| {' | '.join([group, *row])} |"


def parse(text: str) -> tuple[str, Row]:
    group, *cells = (cell.strip() for cell in text.split("|")[1:-1])
    return group, Row(*cells)


def duration(seconds: float) -> str:
    # The bounds lie just under each unit, because three digits round 999.5 up to 1000.
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    if seconds >= 0.9995e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def megabytes(size: float) -> str:
    return f"{size / MB:.1f} MB"


def times(ratio: float) -> str:
    return f"{ratio:.{3 if ratio < 0.3 else 2}f}x"


def verdict(met: bool) -> str:
    return MET if met else MISSED


def judged(row: Row, holds: Callable[[float], bool], form: str, target: float | None, goal: float | None) -> Row:
    """Fills in a row's target, goal and result. `holds` tests the figure against a bound, and `form` formats one."""
    if target is None:
        return row
    result = GOAL_MET if goal is not None and holds(goal) else verdict(holds(target))
    return row._replace(target=form.format(target), goal="" if goal is None else form.format(goal), result=result)


def time_row(
    work: str, ours: float, theirs: float, peer: str, target: float | None = None, goal: float | None = None
) -> Row:
    """Makes a row for two times in seconds. The target and the goal are the most that their ratio may be."""
    row = Row(work, duration(ours), f"{duration(theirs)} ({peer})", times(ours / theirs))
    return judged(row, lambda bound: ours / theirs <= bound, "≤ {:g}x", target, goal)


def growth_row(work: str, large: float, small: float) -> Row:
    """Compares the times for some work and for a tenth of it. Linear growth would be 10x, and quadratic 100x."""
    return time_row(work, large, small, "a tenth of the size", target=15, goal=11)


def rate_row(work: str, ours: float, theirs: float, peer: str, target: float, goal: float | None = None) -> Row:
    """Shows two times in seconds as rates. The target and the goal are the least that the rates' ratio may be."""
    row = Row(work, f"{1 / ours:,.0f} a second", f"{1 / theirs:,.0f} ({peer})", times(theirs / ours))
    return judged(row, lambda bound: theirs / ours >= bound, "≥ {:g}x", target, goal)


def memory_row(work: str, size: float, target: float, goal: float | None = None) -> Row:
    """Makes a row for a size in bytes. The target and the goal are in megabytes."""
    return judged(Row(work, megabytes(size)), lambda bound: size <= bound * MB, "≤ {:g} MB", target, goal)
