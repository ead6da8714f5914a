"""Each limit in docs/reference/files.md is refused, and special files never hang a call."""

import os
import stat

import pytest
from file_calls import refusal, replacing
from support.files import put, snapshot
from toolhaft import Toolkit

MIB = 1024 * 1024


def test_a_file_past_the_size_limit_is_read_and_moved_but_not_changed(kit, root):
    (root / "f").write_text("line\n" * 20_000)
    os.truncate(root / "f", 128 * MIB + 1)
    assert refusal(kit, "edit", path="f", old_string="line", new_string="x") == "too_large"
    assert refusal(kit, "write", path="f", content="") == "too_large"
    assert refusal(kit, "patch", patch=replacing(("f", "line", "x"))) == "too_large"
    assert kit.run("read", path="f", limit=1)["text"] == "line\n"
    kit.run("move", source="f", destination="g")
    assert (root / "g").stat().st_size == 128 * MIB + 1
    (root / "g").unlink()


def test_a_change_may_not_grow_a_file_past_the_size_limit(root):
    put(root, {"f": "a\n" * 100})
    before = snapshot(root)
    with Toolkit(toolsets=["files"], roots=[str(root)], limits={"file_bytes": 1000}) as kit:
        assert refusal(kit, "edit", path="f", old_string="a", new_string="b" * 10, replace_all=True) == "too_large"
        assert refusal(kit, "write", path="g", content="b" * 600, encoding="utf-16") == "too_large"
        assert refusal(kit, "patch", patch="--- /dev/null\n+++ b/g\n@@\n+" + "b" * 1000) == "too_large"
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("patch", lambda: {"patch": "x" * (32 * MIB + 1)}, "too_large"),
        ("edit", lambda: {"path": "f", "edits": [{"old_string": "a", "new_string": "b"}] * 10_001}, "too_large"),
        ("search", lambda: {"pattern": "a" * (64 * 1024 + 1)}, "too_large"),
        ("search", lambda: {"pattern": r"\w{1000}{1000}"}, "too_large"),
        ("search", lambda: {"pattern": "a", "context": 1001}, "invalid_arguments"),
        ("find", lambda: {"pattern": "a" * 4097}, "too_large"),
        ("read", lambda: {"path": "a/" * 2048}, "invalid_arguments"),
    ],
    ids=["patch", "edits", "pattern", "compiled pattern", "context", "glob", "path"],
)
def test_an_argument_past_its_limit_is_refused(kit, tool, arguments, code):
    assert refusal(kit, tool, **arguments()) == code


def test_a_picture_past_its_limit_is_refused(kit, root):
    (root / "f").write_bytes(b"\x89PNG\r\n\x1a\n")
    os.truncate(root / "f", 20 * MIB + 1)
    assert refusal(kit, "read", path="f") == "too_large"


def test_a_chain_of_symlinks_is_followed_to_its_limit(kit, root):
    put(root, {"0": "text"} | {str(n + 1): {"symlink": str(n)} for n in range(41)})
    assert kit.run("read", path="40")["text"] == "text"
    assert refusal(kit, "read", path="41") == "failed"


@pytest.mark.parametrize("limit", [1000, 30_000])
def test_one_match_with_much_context_stays_within_the_output_limit(root, limit):
    put(root, {"f": ('"' * 500 + "\n") * 500 + "x" * 5000 + "needle" + "x" * 5000 + "\n" + "y\n" * 500})
    with Toolkit(toolsets=["files"], roots=[str(root)], limits={"output_bytes": limit}) as kit:
        outcome = kit.call("search", {"pattern": "needle", "context": 400})
    assert "needle" in outcome.text
    assert "needle" in outcome.value["matches"][0]["text"]
    assert max(len(outcome.text), len(str(outcome.value))) <= limit


@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR], ids=["fifo", "socket", "device"])
def test_a_special_file_is_refused_or_passed_over(kit, root, kind):
    if kind == stat.S_IFCHR and os.geteuid() != 0:
        pytest.skip("only root makes devices")
    put(root, {"plain": "a\n"})
    for name in ("f", ".gitignore"):
        os.mknod(root / name, kind | 0o666, os.stat("/dev/zero").st_rdev)
    assert refusal(kit, "read", path="f") == "unsupported"
    assert refusal(kit, "write", path="f", content="a") == "unsupported"
    assert refusal(kit, "edit", path="f", old_string="a", new_string="b") == "unsupported"
    assert refusal(kit, "patch", patch=replacing(("f", "a", "b"))) == "unsupported"
    assert refusal(kit, "search", path="f", pattern="a") == "unsupported"
    assert refusal(kit, "delete", path="f") == "unsupported"
    assert [match["path"] for match in kit.run("search", pattern="a")["matches"]] == ["plain"]
    assert [entry["type"] for entry in kit.run("tree")["entries"]] == ["other", "other", "file"]
