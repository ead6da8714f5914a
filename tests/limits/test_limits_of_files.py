"""The limits in docs/reference/files.md."""

import os

import pytest
from refusals import KIB, MIB, check
from support.files import put
from toolhaft import Toolkit

EDIT = {"old_string": "line", "new_string": "x"}
PATCH = "--- a/f\n+++ b/f\n@@\n-line\n+x\n"


def files(root, **limits):
    return Toolkit(toolsets=["files"], roots=[str(root)], limits=limits)


def sparse(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)


ARGUMENTS = {
    "patch": ("patch", lambda: {"patch": "\n" * (32 * MIB + 1)}, "too_large", 32 * MIB),
    "edits": ("edit", lambda: {"path": "f", "edits": [EDIT] * 10_001}, "too_large", 10_000),
    "pattern": ("search", lambda: {"pattern": "(" * (64 * KIB + 1)}, "too_large", 64 * KIB),
    "compiled pattern": ("search", lambda: {"pattern": r"\w{1000}{1000}{1000}"}, "too_large", 32 * MIB),
    "glob": ("find", lambda: {"pattern": "{" * 4097}, "too_large", 4096),
    "search's glob": ("search", lambda: {"pattern": "a", "glob": "*" * 4097}, "too_large", 4096),
    "context": ("search", lambda: {"pattern": "a", "context": 1001}, "invalid_arguments", 1000),
    "path": ("read", lambda: {"path": "a/" * MIB}, "invalid_arguments", 4095),
}


@pytest.mark.parametrize("case", ARGUMENTS)
def test_an_argument(root, case):
    tool, arguments, code, limit = ARGUMENTS[case]
    check(files(root).call(tool, arguments()).error, code, limit)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("edit", {"path": "f", **EDIT}), ("write", {"path": "f", "content": ""}), ("patch", {"patch": PATCH})],
)
def test_a_file_that_is_changed(root, tool, arguments):
    sparse(root / "f", b"line\n" * 20_000, 4096 * MIB)
    check(files(root).call(tool, arguments).error, "too_large", 128 * MIB, "limits.file_bytes")


def test_a_replacement_that_would_multiply_a_file(root):
    put(root, {"f": "a" * 100_000})
    outcome = files(root).call("edit", {"path": "f", "old_string": "a", "new_string": "b" * MIB, "replace_all": True})
    check(outcome.error, "too_large", 128 * MIB, "limits.file_bytes")


WIDE = " " * 100_000
# The file, the lines that loosely match it, and the new lines.
INDENTS = {
    "many lines": (f"{WIDE}a\n", ["\ta"], ["\tb"] * 50_000),
    "many levels": (f" a\n{WIDE}b\n", ["a", " b"], ["a", f"{WIDE}b"]),
}


@pytest.mark.parametrize("tool", ["edit", "patch"])
@pytest.mark.parametrize("case", INDENTS)
def test_indentation_that_would_multiply_new_lines(root, tool, case):
    text, old, new = INDENTS[case]
    put(root, {"f": text})
    hunk = [f"-{line}" for line in old] + [f"+{line}" for line in new]
    arguments = {
        "edit": {"path": "f", "old_string": "\n".join(old), "new_string": "\n".join(new)},
        "patch": {"patch": "--- a/f\n+++ b/f\n@@\n" + "\n".join(hunk)},
    }
    check(files(root).call(tool, arguments[tool]).error, "too_large", 128 * MIB)


def test_undo_data(root):
    sparse(root / "f", b"", 4096 * MIB)
    check(files(root).call("delete", {"path": "f"}).error, "too_large", 1024 * MIB, "limits.undo_bytes")
    assert (root / "f").exists()


def test_a_picture(root):
    sparse(root / "f", b"\x89PNG\r\n\x1a\n", 4096 * MIB)
    check(files(root).call("read", {"path": "f"}).error, "too_large", 20 * MIB)


def test_a_chain_of_symlinks(root):
    put(root, {"0": "text"} | {str(n + 1): {"symlink": str(n)} for n in range(41)})
    check(files(root).call("read", {"path": "41"}).error, "failed", "symlinks")


@pytest.mark.memory(1536)
def test_a_line_that_is_searched(root):
    sparse(root / "f", b"a" * 100_000, 4096 * MIB)
    assert "1 file could not be searched" in files(root).call("search", {"pattern": "b"}).text


def test_a_result(root):
    put(root, {"f": "line\n" * MIB})
    outcome = files(root).call("read", {"path": "f", "limit": MIB})
    assert len(outcome.text) <= 30_000
    assert outcome.value["has_more"]
