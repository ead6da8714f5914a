"""The limits in docs/reference/files.md."""

import os
import struct

import pytest
from refusals import KIB, MIB, check
from support.files import put
from toolhaft import ToolError, Toolkit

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


def test_a_diff_since_a_mark(root):
    kit = files(root, file_bytes=100 * KIB)
    mark = kit.checkpoint()
    for name in "abc":
        kit.run("write", path=name, content="a\n" * 20 * KIB)
    with pytest.raises(ToolError) as refused:
        kit.diff(mark)
    check(refused.value, "too_large", 100 * KIB, "limits.file_bytes")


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


@pytest.mark.parametrize("side", [8001, 2**32 - 1])
def test_a_pictures_side(root, side):
    (root / "f").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, 1) + bytes(9))
    check(files(root).call("read", {"path": "f"}).error, "too_large", side, 8000)


@pytest.mark.parametrize("size", [32 * MIB + 1, 4096 * MIB])
def test_a_file_in_a_multiline_search(root, size):
    sparse(root / "f", b"a\n" * 100_000, size)
    text = files(root).call("search", {"pattern": "a", "multiline": True}).text
    assert f"Not searched, as past the {32 * MIB} bytes" in text


@pytest.mark.parametrize(("count", "new"), [(5001, "b"), (1000, "b" * 600 * KIB)], ids=["files", "bytes"])
def test_an_edit_of_a_folder(root, count, new):
    put(root, dict.fromkeys(map(str, range(count)), "a"))
    arguments = {"path": ".", "glob": "*", "old_string": "a", "new_string": new, "replace_all": True}
    check(files(root, file_bytes=MIB).call("edit", arguments).error, "too_large", 5000, MIB, "limits.file_bytes")
    assert {file.read_text() for file in root.iterdir()} == {"a"}


@pytest.mark.parametrize("cells", [100_001, 400_000])
def test_a_notebooks_cells(root, cells):
    put(root, {"f.ipynb": '{"cells":[' + ",\n".join(['{"source":""}'] * cells) + "]}"})
    assert "plain text, since it has more than 100000 cells" in files(root).call("read", {"path": "f.ipynb"}).text


def test_a_notebooks_layout_that_would_multiply_new_lines(root):
    put(root, {"f.ipynb": '{"cells":[{"source":["a",' + " " * MIB + '"b"]}]}'})
    outcome = files(root).call("edit", {"path": "f.ipynb", "old_string": "ab", "new_string": "x\n" * 10_000})
    check(outcome.error, "too_large", 128 * MIB, "limits.file_bytes")


@pytest.mark.parametrize(
    "hunks", ["@@ def a\n" * 10_000 + "-x\n+y\n", "@@ def a\n-x\n+y\n" * 10_000], ids=["one", "many"]
)
def test_a_patch_that_is_slow_to_place_ends_with_its_call(root, hunks):
    put(root, {"f": "def a():\n    x\n" * 20_000})
    patch = f"*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch"
    check(files(root, call_timeout=0.2).call("patch", {"patch": patch}).error, "timeout", "0.2 s")
    # This waits for the lock that the patch has held.
    assert files(root).call("edit", {"path": "f", "old_string": "x", "new_string": "y", "replace_all": True}).ok


IGNORE_FILES = {
    "many patterns": lambda: "".join(f"a{number}*b?/x*\n" for number in range(20_000)),
    "a long pattern": lambda: "?" * (MIB - 100),
    "a long pattern of classes": lambda: "[ -~]" * 200_000,
}


@pytest.mark.parametrize("case", IGNORE_FILES)
def test_a_huge_ignore_file_keeps_its_other_rules(root, case):
    put(root, {".gitignore": f"*.log\n{IGNORE_FILES[case]()}\n!kept.log\n", "kept.log": "", "ignored.log": ""})
    assert files(root).call("find", {"pattern": "*.log"}).text.split() == ["kept.log"]


def test_gits_index_and_includes(root):
    put(
        root, {".gitignore": "*.log\n", "a.log": "", "a.txt": "", ".git/config": "[include]\n" + "path=config\n" * 1000}
    )
    # Each entry of zeros repeats the first one's name.
    sparse(root / ".git/index", b"DIRC" + struct.pack(">II", 4, 2**32 - 1) + bytes(63) + b"b" * MIB, 4096 * MIB)
    assert files(root).call("find", {"pattern": "a.*"}).text.split() == ["a.txt"]
