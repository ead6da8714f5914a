"""The file tools: memory for a window of a huge log, and growth with size."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import Sampler, in_turns, timed
from processes import peak_memory
from repository import source_line
from table import MB, Row, growth_row, memory_row
from toolhaft import Toolkit


def read_memory(root: Path) -> Row:
    block = "".join(f"2024-01-01T00:00:00Z INFO request {number} served\n" for number in range(20_000))
    (root / "small.log").write_text(block[:10_000])
    blocks = 1000 * MB // len(block) + 1
    with (root / "huge.log").open("w") as log:
        log.writelines([block] * blocks)

    def peak(path: str, offset: int) -> int:
        arguments = json.dumps({"path": path, "offset": offset, "limit": 100})
        return peak_memory([sys.executable, "-m", "toolhaft", "call", "--root", root, "read", arguments])

    added = max(0, peak("huge.log", blocks * 10_000) - peak("small.log", 1))
    (root / "huge.log").unlink()
    return memory_row("`read` 100 lines of a 1 GB log: memory added", added, target=16)


def growth(kit: Toolkit, root: Path) -> Iterator[Row]:
    """Times edits at two sizes. They are dry runs, so that the disk's fixed cost of a sync cannot hide the growth."""

    def exact(path: str, lines: int) -> dict[str, object]:
        return {"path": path, "old_string": source_line(lines - 5), "new_string": "x\n"}

    def loose(path: str, lines: int) -> dict[str, object]:
        return exact(path, lines) | {"old_string": "\t" + source_line(lines - 5).lstrip()}

    def everywhere(path: str, _: int) -> dict[str, object]:
        return {"path": path, "old_string": "input, 1", "new_string": "other, 1", "replace_all": True}

    def hunks(path: str, lines: int) -> dict[str, object]:
        body = "".join(f"@@\n {source_line(at)}-{source_line(at + 1)}+x\n" for at in range(0, lines, 20))
        return {"patch": f"--- a/{path}\n+++ b/{path}\n{body}"}

    def work(tool: str, build: Callable[[str, int], dict[str, object]], lines: int, added: str) -> Sampler:
        (root / f"{lines}.rs").write_text("".join(map(source_line, range(lines))))
        arguments = build(f"{lines}.rs", lines)
        return timed(lambda: added in kit.run(tool, dry_run=True, **arguments)["diff"], True)

    for tool, name, build, added in [
        ("edit", "one exact match", exact, "+x\n"),
        ("edit", "one loose match", loose, "x\n"),
        ("edit", "`replace_all`", everywhere, "other, 1"),
        ("patch", "an unnumbered hunk every 20 lines", hunks, "+x\n"),
    ]:
        large, small = in_turns(*(work(tool, build, lines, added) for lines in (200_000, 20_000)), rounds=9)
        yield growth_row(f"`{tool}`, {name}, 200,000 lines", large, small)


def rows(root: Path) -> Iterator[Row]:
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        yield read_memory(root)
        yield from growth(kit, root)
