"""`changes` and `diff` give the net effect of edits and commands, to a program and to a person."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.builds import NATIVE, REPOSITORY
from support.files import put, snapshot
from support.programs import commit, run
from toolhaft import Toolkit
from tracked import applied, as_git_sees, listed, tracking, undo

GIVEN = {
    "crlf": "one\r\ntwo\r\n",
    "marked": "\ufeffone\ntwo",
    "latin": {"text": "caf\xe9\n", "encoding": "latin-1"},
    "wide": {"text": "one\n", "encoding": "utf-16"},
    "binary": {"base64": "AAECAwQF"},
    "empty": "",
    "link": {"symlink": "crlf"},
    "d/f": "inner\n",
}


@pytest.mark.parametrize(
    "command",
    [
        "for file in crlf marked latin wide binary empty; do printf 'more\\r\\n' >> $file; done",
        "rm -r crlf marked latin wide binary empty link d",
        "head -c 300000 /dev/urandom > large; head -c 53 /dev/urandom > binary; touch new",
        "chmod 755 crlf binary empty; echo more >> crlf",
        "rm link crlf; echo text > link; ln -s marked crlf",
        "mv d e; mv latin d",
        "mv latin x; mkdir latin; mv x latin/latin",
        "mv crlf x; mv marked crlf; mv x marked",
        """for name in 'a b' 'end ' 'q"\\' 'é日本' 'tab\there' 'new\nline' -dash; do echo x > "./$name"; done""",
        "mv crlf 'with space'; mv latin 'new\nline'",
    ],
)
def test_git_applies_the_diff_forwards_and_backwards(kit, root, tmp_path, command):
    put(root, GIVEN)
    copy = shutil.copytree(root, tmp_path / "copy", symlinks=True)
    before = as_git_sees(root)
    kit.run("cmd", command=command)
    assert applied(kit.diff(), copy) == as_git_sees(root)
    # Some versions of git bring a deleted link back as a file, also from their own diffs.
    if "deleted file mode 120000" not in kit.diff():
        assert applied(kit.diff(), copy, "--reverse") == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such names")
def test_a_name_that_is_not_unicode_is_in_the_diff_and_is_undone(kit, root, tmp_path):
    (root / os.fsdecode(b"caf\xe9")).write_text("old\n")
    copy = shutil.copytree(root, tmp_path / "copy")
    before = snapshot(root)
    kit.run("cmd", command="sed -i s/old/new/ caf*")
    assert applied(kit.diff(), copy) == as_git_sees(root)
    undo(kit)
    assert snapshot(root) == before


def test_only_the_net_effect_counts(kit, root):
    put(root, {"a": "one\n", "b": "same\n"})
    mark = kit.checkpoint()
    kit.run("cmd", command="echo two >> a; echo other > b; touch passing")
    kit.run("edit", path="a", old_string="two", new_string="2")
    kit.run("write", path="b", content="same\n")
    kit.run("delete", path="passing")
    assert asyncio.run(kit.achanges(since=mark)) == [{"path": "a", "action": "update"}]
    assert asyncio.run(kit.adiff(since=mark)) == "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,1 +1,2 @@\n one\n+2\n"
    assert kit.diff(since=kit.checkpoint()) == ""


def test_a_persons_later_work_is_not_in_the_diff(kit, root):
    kit.run("cmd", command="echo agent > a")
    kit.run("write", path="b", content="agent\n")
    diff = kit.diff()
    put(root, {"a": "person\n", "b": "person\n", "c": "person\n"})
    assert kit.diff() == diff
    kit.run("cmd", command="echo agent >> a")
    assert kit.diff().startswith("# a was also changed by someone else in between")


def test_edits_have_a_diff_without_the_setting(root):
    put(root, {"d/a": "one\n"})
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        kit.run("move", source="d", destination="e")
        kit.run("write", path="b", content="agent\n")
        assert listed(kit.changes()) == ["add b", "delete d/a", "add e/a"]
        assert "rename from d/a\nrename to e/a\n" in kit.diff() and "+agent\n" in kit.diff()
        put(root, {"b": "person\n"})
        assert kit.diff().startswith("# b is left out: it has changed since")


def test_a_denied_file_is_restored_but_never_shown(root):
    put(root, {".env": "KEY=walnut\n", "keys/old": "hazel\n", "keys/moved": "pecan\n"})
    before = snapshot(root)
    with tracking(root, deny_paths=["keys"], sandbox={"mode": "off"}) as kit:
        kit.run("cmd", command="cp .env copy; ln keys/old twin")
        kit.run("cmd", command="echo KEY=almond > .env; rm keys/old; mv keys/moved open; echo shown > plain")
        diff = kit.diff()
        assert "+shown" in diff and "# .env is left out: it is denied." in diff
        assert not any(secret in diff for secret in ("walnut", "almond", "hazel", "pecan"))
        undo(kit)
        undo(kit)
    assert snapshot(root) == before


def test_git_applies_the_diff_in_a_root_that_is_a_part_of_a_repository(root):
    commit(root, {"package/f": "old\n"})
    with tracking(root / "package") as kit:
        kit.run("cmd", command="echo new > f")
        assert kit.changes() == [{"path": "f", "action": "update"}]
        assert applied(kit.diff(), root / "package", "--reverse") == {"f": (0o100000, b"old\n")}


def test_the_command_line_shows_every_callers_changes(kit, root):
    assert "no changes are recorded" in run(NATIVE, "changes", cwd=root).stderr
    kit.run("cmd", command="echo one > a")
    mark = kit.checkpoint()
    kit.bind(user_id="u").run("write", path="b", content="two\r\n")
    assert run(NATIVE, "changes", cwd=root).stdout == "add     a\nadd     b\n"
    assert json.loads(run(NATIVE, "changes", "--json", "--since", mark, cwd=root).stdout) == [
        {"path": "b", "action": "add"}
    ]
    run("sh", "-c", '"$0" changes --diff | git apply --reverse', NATIVE, cwd=root)
    assert snapshot(root) == {}
    assert "not a mark" in run(NATIVE, "changes", "--since", "yesterday", cwd=root, code=2).stderr


def test_a_real_formatter_on_a_real_repository(kit, root, tmp_path):
    run("git", "clone", REPOSITORY, root)
    copy = shutil.copytree(root, tmp_path / "copy", symlinks=True)
    before = snapshot(root)
    mark = kit.checkpoint()
    kit.run("cmd", command=f"{Path(sys.executable).parent / 'ruff'} format --line-length 60 --no-cache .")
    assert snapshot(root / ".git") == {name[5:]: entry for name, entry in before.items() if name.startswith(".git/")}

    by_git = run("git", "--no-optional-locks", "diff-files", "--name-only", cwd=root).stdout.splitlines()
    assert len(by_git) > 100 and sorted(change["path"] for change in kit.changes(mark)) == sorted(by_git)
    assert applied(kit.diff(mark), copy) == as_git_sees(root)
    undo(kit, mark)
    assert snapshot(root) == before
