"""Reads of small files over stdio, beside the reference filesystem server."""

from collections.abc import Callable, Iterator
from pathlib import Path

from paths import NATIVE, REPOSITORY, node_package
from stdio import Json, Work, pipelined
from table import Row, rate_row

PEER = "@modelcontextprotocol/server-filesystem"
FILES, LINES, WIDTH = 100, 64, 64


def rows(root: Path) -> Iterator[Row]:
    texts = [
        "".join(f"Line {line} of file {file} ".ljust(WIDTH - 1, ".") + "\n" for line in range(LINES))
        for file in range(FILES)
    ]
    for file, text in enumerate(texts):
        (root / f"{file}.txt").write_text(text)

    def reading(tool: str, key: str) -> Work:
        def work(number: int) -> tuple[str, Json, Callable[[Json], bool]]:
            file = number % FILES
            return tool, {"path": f"{root}/{file}.txt"}, lambda result: result["structuredContent"][key] == texts[file]

        return work

    ours, theirs = pipelined(
        ([NATIVE, "serve", root], reading("read", "text")),
        (["node", REPOSITORY / "node_modules" / PEER / "dist/index.js", root], reading("read_text_file", "content")),
        at_most=10_000,
    )
    yield rate_row("MCP stdio: pipelined 4 KB reads", ours, theirs, node_package(PEER), target=3)
