"""Puts the figures in docs/performance.md, and their chart beside it."""

import os
import platform
import re
import subprocess
from pathlib import Path

import chart
from paths import REPOSITORY
from table import HEADING, Row, line, parse

PAGE = REPOSITORY / "docs/performance.md"
START, END = "<!-- bench/run --write fills this in. -->\n", "<!-- End of the figures. -->\n"


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    node = subprocess.check_output(["node", "--print", "process.versions.node"], text=True).strip()
    return f"A release build on Linux, with {cores}, Python {platform.python_version()} and Node {node}."


def write(results: dict[str, list[Row]], order: list[str]) -> None:
    """Rewrites the figures. A group that was not run keeps the rows that the page has."""
    before, rest = PAGE.read_text().split(START)
    figures, after = rest.split(END)
    kept: dict[str, list[Row]] = {}
    for group, row in (parse(text) for text in figures.splitlines() if text.startswith("|")):
        kept.setdefault(group, []).append(row)
    rows = [(group, row) for group in order for row in (kept | results).get(group, [])]
    table = "\n".join([HEADING, *(line(group, row) for group, row in rows)])
    picture = PAGE.with_suffix(".svg")
    picture.write_text(chart.svg(row for _, row in rows))
    PAGE.write_text(f"{before}{START}\n{machine()}\n\n{table}\n\n![{chart.TITLE}]({picture.name})\n\n{END}{after}")
