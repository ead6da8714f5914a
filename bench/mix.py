"""The soak's mix of calls. Every interface replays the same one, in a loop."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

FILES = 20
MARK = "END"


class Step(NamedTuple):
    """One line of the mix's file, with tabs between the fields."""

    # `call` blocks where the language can, and `async` goes through its event loop. `cancel` starts a call and leaves
    # it running until the next such step.
    mode: str
    tool: str
    arguments: str
    # `ok` or an error's code, and something that the outcome's text must hold.
    code: str
    text: str


def step(mode: str, tool: str, code: str, text: str = "", **arguments: object) -> Step:
    return Step(mode, tool, json.dumps(arguments, separators=(",", ":")), code, text)


# How many of each kind there are in 10,000 calls. Those that sync a file or start a process are rare, since they
# take a thousand times as long. No step depends on another, so they may overlap.
KINDS: list[tuple[int, Callable[[int], Step]]] = [
    (3800, lambda at: step("call", "add", "ok", str(at + 70_000), left=at, right=70_000)),
    (500, lambda at: step("async", "add", "ok", str(at + 70_000), left=str(at), right=70_000)),
    (2000, lambda at: step("async", "add_later", "ok", str(at + 70_000), left=at, right=70_000)),
    (800, lambda at: step("call", "read", "ok", f"note_{at % FILES}.", path=f"notes/{at % FILES}")),
    (200, lambda at: step("async", "read", "ok", f"note_{at % FILES}.", path=f"notes/{at % FILES}")),
    (100, lambda at: step("call", "read", "not_found", path=f"missing_{at}")),
    (20, lambda at: step("call", "edit", "ok", path="tally", old_string=MARK, new_string=f"+\n{MARK}")),
    (40, lambda at: step("call", "search", "ok", f"notes/{at % FILES}", pattern=f"note_{at % FILES}\\.", path="notes")),
    (500, lambda at: step("call", "add", "invalid_arguments", "left", left="many", right=at)),
    (300, lambda at: step("async", "add_later", "invalid_arguments", "right", left=at, rihgt=at)),
    (300, lambda at: step("call", "read", "denied", path=".env")),
    (300, lambda at: step("async", "read", "denied", path=f"../outside_{at}")),
    (500, lambda at: step("call", f"absent_{at}", "unknown_tool")),
    (400, lambda at: step("call", "broken", "failed")),
    (130, lambda at: step("async", "broken", "failed")),
    (100, lambda at: step("cancel", "wait", "cancelled")),
    (8, lambda at: step("async", "cmd", "ok", f"said_{at}", command=f"echo said_{at}")),
    (2, lambda at: step("cancel", "cmd", "cancelled", command="sleep 60")),
]


def prepare(root: Path, file: Path) -> list[Step]:
    """Makes the files that the calls use, and writes the mix to `file`."""
    (root / "notes").mkdir()
    for number in range(FILES):
        (root / f"notes/{number}").write_text("A line before the one that counts.\n" * 30 + f"note_{number}.\n")
    (root / "tally").write_text(f"{MARK}\n")
    (root / ".env").write_text("KEY=unread\n")
    steps = [make(at) for count, make in KINDS for at in range(count)]
    random.Random(0).shuffle(steps)
    file.write_text("".join("\t".join(each) + "\n" for each in steps))
    return steps
