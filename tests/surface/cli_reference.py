"""Writes the commands and flags in docs/reference/cli.md from the program's own help."""

import re

from support.builds import NATIVE
from support.programs import run
from tool_reference import plain

# Most commands have these groups of flags, so the page shows them once.
SHARED_GROUPS = ("Which tools", "What they may do")
HEADINGS = {"Commands": "Command", "Arguments": "Argument"}


def read_help(words):
    """A command's help: its summary, its usage, its groups of rows by title, and the paragraphs that follow them."""
    summary, usage, *paragraphs = run(NATIVE, *words, "--help").stdout.strip().split("\n\n")
    groups, closing = {}, []
    for paragraph in paragraphs:
        title, _, body = paragraph.partition(":\n")
        if body and title != "Examples":
            groups[title] = [split_row(line) for line in body.splitlines()]
        else:
            closing.append(paragraph)
    return summary, usage.removeprefix("Usage: "), groups, closing


def split_row(line):
    name, _, meaning = line.strip().partition("  ")
    return name, meaning.strip()


def table(heading, rows):
    body = [f"| `{name}` | {plain(meaning)} |" for name, meaning in rows]
    return [f"| {heading} | Meaning |", "|---|---|", *body, ""] if rows else []


def section(words, inherited, shared):
    """A command and its subcommands. It omits the `inherited` flags, and collects shared groups in `shared`."""
    summary, usage, groups, closing = read_help(words)
    examples = [re.sub(r"^Examples?:\s+|(?<=\n) +", "", one) for one in closing if one.startswith("Example")]
    lines = [f"### `{' '.join(['toolhaft', *words])}`", "", f"{plain(summary)}.", "", "```text", usage, "```", ""]
    commands = [row for row in groups.pop("Commands", []) if row[0] != "help"]
    lines += table("Command", commands)

    common = {title: groups.pop(title) for title in SHARED_GROUPS if title in groups}
    for title, rows in groups.items():
        lines += table(HEADINGS.get(title, "Flag"), [row for row in rows if row not in inherited])
    for title, rows in common.items():
        assert shared.setdefault(title, rows) == rows, f"`{' '.join(words)}` has flags of its own under `{title}`"
    if common:
        lines += ["It also takes the [shared flags](#shared-flags).", ""]
    for example in examples:
        lines += ["```sh", *example.splitlines(), "```", ""]

    for name, _ in commands:
        lines += section([*words, name], inherited + groups["Options"], shared)
    return lines


def cli_reference():
    shared = {}
    lines = [*section([], [], shared), "### Shared flags", ""]
    for title, rows in shared.items():
        lines += table(title, rows)
    return lines[:-1]
