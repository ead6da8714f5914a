"""A coding agent's turn, with the sandbox and tracking on, beside deepagents' local back end with shadow git."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from deepagents.backends import LocalShellBackend
from measure import expect, in_turns, timed
from paths import python_package, ripgrep
from repository import RARE, make_project
from shadow_git import ShadowGit
from table import Row, time_row
from toolhaft import Toolkit

SIZES = [1000, 20_000]


class Tools(Protocol):
    """What a turn needs of either side."""

    def mark(self) -> str: ...
    def find(self, glob: str) -> list[str]: ...
    def search(self, text: str) -> list[str]: ...
    def read(self, path: str) -> str: ...
    def edit(self, path: str, old: str, new: str) -> None: ...
    def run(self, command: str) -> str: ...
    def diff(self, mark: str) -> str: ...
    def undo(self, mark: str) -> None: ...


class Ours(NamedTuple):
    kit: Toolkit

    def mark(self) -> str:
        return self.kit.checkpoint()

    def find(self, glob: str) -> list[str]:
        return list(self.kit.run("find", pattern=glob)["paths"])

    def search(self, text: str) -> list[str]:
        return [match["path"] for match in self.kit.run("search", pattern=text, literal=True)["matches"]]

    def read(self, path: str) -> str:
        return self.kit.call("read", {"path": path}).text

    def edit(self, path: str, old: str, new: str) -> None:
        self.kit.run("edit", path=path, old_string=old, new_string=new)

    def run(self, command: str) -> str:
        result = self.kit.run("cmd", command=command)
        expect(result["sandbox"] in ("bubblewrap", "landlock"), True)
        return str(result["stdout"])

    def diff(self, mark: str) -> str:
        return self.kit.diff(mark)

    def undo(self, mark: str) -> None:
        expect(self.kit.undo(mark).status, "ok")


class Theirs(NamedTuple):
    """It saves the tree only at the mark and for the diff, and so gives no receipt for each command."""

    backend: LocalShellBackend
    git: ShadowGit

    def mark(self) -> str:
        return self.git.snapshot()

    def find(self, glob: str) -> list[str]:
        return [match["path"].lstrip("/") for match in self.backend.glob(glob).matches or []]

    def search(self, text: str) -> list[str]:
        return [match["path"].lstrip("/") for match in self.backend.grep(text).matches or []]

    def read(self, path: str) -> str:
        data = self.backend.read(f"/{path}").file_data
        return str(data and data["content"])

    def edit(self, path: str, old: str, new: str) -> None:
        expect(self.backend.edit(f"/{path}", old, new).error, None)

    def run(self, command: str) -> str:
        return self.backend.execute(command).output

    def diff(self, mark: str) -> str:
        return self.git.shell(f"git add -A && git diff --cached {mark}")

    def undo(self, mark: str) -> None:
        self.git.shell(f"git read-tree --reset -u {mark}")


def turn(tools: Tools, paths: list[str]) -> None:
    """A mark, a find, two searches, six reads, three edits, three commands, a diff and an undo."""
    mark = tools.mark()
    expect(sorted(tools.find("src/**/needle_*.rs")), sorted(paths[7::RARE]))
    expect(sorted(tools.search("rare_needle")), sorted(paths[7::RARE]))
    expect(tools.search("fn function_500("), [paths[500]])
    for number in range(500, 506):
        expect(f"fn function_{number}()" in tools.read(paths[number]), True)
    for number in range(500, 503):
        tools.edit(paths[number], f"fn function_{number}()", f"fn renamed_{number}()")
    expect(tools.run(f"grep -c renamed {paths[500]}").strip(), "1")
    expect(tools.run(f"sed -i s/function_/formatted_/ {paths[503]} && echo formatted").strip(), "formatted")
    expect(tools.run("echo passed | tee report.txt").strip(), "passed")
    expect(tools.diff(mark).count("\n+++ "), 5)
    # The next turn would fail if this left anything behind.
    tools.undo(mark)


def compare(root: Path, files: int) -> Row:
    # Each side has its own copy, so that neither pays to notice what the other has done.
    our_root, their_root = root / f"ours-{files}", root / f"theirs-{files}"
    paths = make_project(our_root, files)
    make_project(their_root, files)
    git = ShadowGit(their_root)
    git.start_again()
    theirs = Theirs(LocalShellBackend(their_root, virtual_mode=True, inherit_env=True), git)
    with Toolkit(toolsets=["files", "shell"], roots=[our_root], track_commands=True) as kit:
        samplers = [timed(lambda: turn(Ours(kit), paths)), timed(lambda: turn(theirs, paths))]
        our_time, their_time = in_turns(*samplers, rounds=15, warm_up=2)
    peer = f"{python_package('deepagents')} and shadow git"
    return time_row(f"A coding agent's turn in {files:,} files", our_time, their_time, peer, 0.5, 0.2)


def rows(root: Path) -> Iterator[Row]:
    # Without ripgrep, deepagents searches in Python, which is far slower.
    os.environ["PATH"] = f"{ripgrep().parent}{os.pathsep}{os.environ['PATH']}"
    for files in SIZES:
        yield compare(root, files)
