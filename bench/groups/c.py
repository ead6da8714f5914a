"""A call through the shared library, beside the same call from Rust."""

from collections.abc import Iterator
from pathlib import Path

from measure import callers_in_turns
from paths import RUST_BUILD, c_program
from table import Row, time_row


def rows(_: Path) -> Iterator[Row]:
    ours, theirs = callers_in_turns([c_program("caller.c")], [RUST_BUILD / "rust-caller"])
    yield time_row("C: `toolhaft_kit_call` of `add`", ours, theirs, "the same call from Rust", target=2, goal=1.2)
