"""Measures Toolhaft beside its peers, and prints a table and a chart. It exits with 1 if a target is missed."""

import argparse
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import chart
import page
from paths import PROFILE
from table import HEADING, MISSED, Row, line

GROUPS = ["python", "node", "c", "mcp-read", "mcp-python", "mcp-node", "apps", "native"]
GROUPS += ["turn", "search", "scale", "sizes", "files", "shell", "history", "sandbox", "tasks", "http", "tool-search"]
GROUPS += ["soak-callers"]
SOAKS = ["soak-python", "soak-node", "soak-c", "soak-mcp"]


def measure(group: str, calls: int) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        root, temporary = Path(folder, "root"), Path(folder, "tmp")
        root.mkdir()
        temporary.mkdir()
        # With its own folders, the group's undo data is deleted when it ends, and other programs' temporary files
        # do not count as its leftovers.
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        os.environ["TMPDIR"] = tempfile.tempdir = str(temporary)
        if group in SOAKS:
            return list(importlib.import_module("groups.soak").rows(root, group.removeprefix("soak-"), calls))
        return list(importlib.import_module(f"groups.{group.replace('-', '_')}").rows(root))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__, allow_abbrev=False)
    names = f"{', '.join(GROUPS)} (all of these by default); soak, or one interface's: {', '.join(SOAKS)}"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=names)
    parser.add_argument("--no-build", action="store_true", help="use what is in target, .venv and node_modules")
    parser.add_argument("--write", action="store_true", help="put these groups' rows in docs/performance.md")
    parser.add_argument("--calls", type=int, default=1_000_000, help="the soak's calls through each interface")
    options = parser.parse_intermixed_args()
    options.groups = [each for name in options.groups or GROUPS for each in (SOAKS if name == "soak" else [name])]
    if unknown := set(options.groups) - {*GROUPS, *SOAKS}:
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if options.calls < 1000:
        parser.error("--calls must be at least 1000")
    if options.write and PROFILE != "dist":
        parser.error("--write is for a build with the dist profile")
    return options


def main() -> int:
    options = parse()
    results: dict[str, list[Row]] = {}
    seconds = {}
    print(HEADING, flush=True)
    for group in options.groups:
        started = time.monotonic()
        # Each group gets a new process, so that none inherits another's heap, threads or imports.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                results[group] = process.submit(measure, group, options.calls).result()
            except Exception:
                traceback.print_exc()
        seconds[group] = time.monotonic() - started
        for row in results.get(group, []):
            print(line(group, row), flush=True)

    rows = [row for group in results.values() for row in group]
    print(f"\n{chart.text(rows)}Took", ", ".join(f"{group} {took:.0f} s" for group, took in seconds.items()))
    if options.write:
        page.write(results, order=GROUPS + SOAKS)
    if failed := [group for group in options.groups if group not in results]:
        print("Failed:", ", ".join(failed), file=sys.stderr)
    return int(bool(failed) or any(row.result == MISSED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
