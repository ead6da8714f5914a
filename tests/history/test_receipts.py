"""A tracked command's result says what it changed, and what `undo` cannot take back."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

import pytest
from support.files import put, snapshot
from support.processes import eventually
from support.programs import commit, run
from toolhaft import Toolkit
from tracked import Job, changes_of, listed, tracking, undo

GIVEN = {"a": "one\n", "d/b": "two\n", "d/e/c": "three\n", "empty": {"dir": True}, "link": {"symlink": "a"}}
MAPPED_WRITE = "import mmap; file = open('a', 'r+b'); mmap.mmap(file.fileno(), 0)[:3] = b'ONE'"


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("echo more >> a; echo new > n; rm d/b", ["update a", "delete d/b", "add n"]),
        ("touch a d d/b; cat a > /dev/null", []),
        ("cp a copy; mv copy a", []),
        ("echo gone > n; rm n; mv d x; mv x d", []),
        ("touch -r a d/time; echo ONE > a; touch -r d/time a; rm d/time", ["update a"]),
        (f'{sys.executable} -c "{MAPPED_WRITE}"', ["update a"]),
        ("chmod 755 a; chmod 700 d", ["update a", "update d"]),
        ("ln -sf d/b link; ln -s nowhere dangling", ["add dangling", "update link"]),
        ("rmdir empty; mkdir -p x/y", ["delete empty", "add x/y"]),
        ("mv d x", ["delete d/b", "delete d/e/c", "add x/b", "add x/e/c"]),
        ("rm a; mkdir a; echo in > a/f", ["delete a", "add a/f"]),
        ("rm -r d; echo file > d", ["add d", "delete d/b", "delete d/e/c"]),
        ("mv d x; ln -s x d", ["add d", "delete d/b", "delete d/e/c", "add x/b", "add x/e/c"]),
        ("mv d x; mkdir d; mv x/e d; rm -r x; echo 3 > d/e/c", ["delete d/b", "update d/e/c"]),
        ("ln a d/twin; echo more >> d/twin", ["update a", "add d/twin"]),
        ("ln -f d/b a", ["update a"]),
        ("rm a; mkfifo a", ["update a"]),
        ("echo x > n; chmod 444 n a; mkdir r; touch r/f; chmod 555 r", ["update a", "add n", "add r/f"]),
    ],
)
def test_a_command_lists_what_it_changed_and_undo_takes_that_back(any_kit, root, command, changes):
    put(root, GIVEN)
    before = snapshot(root)
    value = any_kit.run("cmd", command=command)
    assert listed(value["changes"]) == changes
    if changes:
        any_kit.run("undo", change_id=value["change_id"])
    else:
        assert value["change_id"] is None and "note" not in value
    assert snapshot(root) == before


def test_the_text_ends_with_a_summary(kit):
    outcome = kit.call("cmd", {"command": "echo out; touch a b"})
    summary = f"Changed while it ran, by it or anyone else: add a, add b. change_id: {outcome.value['change_id']}"
    assert outcome.text == f"out\n[{summary}]"


def test_without_the_setting_there_is_no_receipt_and_undo_says_so(root):
    with Toolkit(toolsets=["files", "shell"], roots=[root]) as kit:
        mark = kit.checkpoint()
        assert "changes" not in kit.run("cmd", command="touch a")
        assert "their changes are not covered" in undo(kit, mark).text
    assert (root / "a").exists()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"command": "touch a; exit 3"}, "command_failed"),
        ({"command": "touch a; sleep 60", "kill_after": 1}, "timeout"),
    ],
)
def test_a_command_that_fails_has_a_receipt_too(kit, root, arguments, code):
    outcome = kit.call("cmd", arguments)
    assert (outcome.error.code, listed(outcome.value["changes"])) == (code, ["add a"])
    assert outcome.value["change_id"] in outcome.text
    undo(kit)
    assert snapshot(root) == {}


def test_an_undo_right_after_a_cancelled_command_takes_that_back(kit, root):
    async def main():
        mark = kit.checkpoint()
        command = "trap 'sleep 0.2; touch last; exit' TERM; touch first; sleep 60 & wait"
        task = asyncio.create_task(kit.acall("cmd", {"command": command}))
        await asyncio.to_thread(eventually, (root / "first").exists)
        task.cancel()
        await asyncio.wait([task])
        return await kit.aundo(to=mark)

    assert asyncio.run(main()).value["files"] == ["first", "last"]


def test_a_background_job_is_recorded_when_it_ends_or_is_killed(kit):
    mark = kit.checkpoint()
    job = Job(kit, "touch first", "touch last")
    assert kit.run("ps", id=job.id)["change_id"] is None and kit.changes(mark) == []
    assert listed(job.finish().value["changes"]) == ["add first", "add last"]
    assert "add first, add last" in kit.call("ps", {"logs": job.id}).text
    assert listed(kit.run("ps", kill=Job(kit, "touch killed").id)["changes"]) == ["add killed"]
    assert listed(kit.changes(mark)) == ["add first", "add killed", "add last"]


def test_a_job_that_ends_with_its_kit_is_recorded(root):
    with tracking(root) as kit:
        mark = kit.checkpoint()
        Job(kit, "touch a")
    with tracking(root) as kit:
        assert "host died" not in undo(kit, mark).text
    assert snapshot(root) == {}


def test_what_a_leftover_process_changes_is_recorded_when_that_ends(kit, root):
    os.mkfifo(root / "go")
    value = kit.run("cmd", command="touch now; (cat go > later) > /dev/null 2>&1 &", timeout=0)
    assert "add now" in listed(value["changes"])
    (root / "go").write_text("text")
    eventually(lambda: "children" not in kit.call("ps").text)
    kit.run("undo", change_id=kit.run("ps", id=value["id"])["change_id"])
    assert list(snapshot(root)) == ["go"]


def test_a_receipt_of_thousands_of_files_stays_within_the_limit(kit, root):
    mark = kit.checkpoint()
    outcome = kit.call("cmd", {"command": "seq 100000; seq 3000 | xargs touch"})
    assert len(outcome.text) <= 30_000 and outcome.text.endswith(f"{outcome.value['change_id']}]")
    assert "and 2990 more" in outcome.text and len(json.dumps(outcome.value["changes"])) < 20_000
    assert len(outcome.value["changes"]) + outcome.value["omitted_changes"] == len(kit.changes(mark)) == 3000
    undo(kit, mark)
    assert snapshot(root) == {}


def test_a_name_cannot_add_a_line_to_the_summary(kit):
    assert kit.call("cmd", {"command": "touch 'a\nb'"}).text.count("\n") == 1


def test_a_listener_hears_of_a_commands_changes(root):
    events = []
    with tracking(root, on_event=events.append) as kit:
        kit.run("cmd", command="touch a")
    assert [list(event.paths) for event in events if event.type == "changed"] == [["a"]]


def test_ignored_folders_and_git_are_not_covered_but_an_ignored_file_is(any_kit, root):
    commit(root, {".gitignore": "node_modules/\n*.log\n.env\n"})
    put(root, {"node_modules/pad/index.js": "old", "run.log": "old", ".env": "KEY=1"})
    value = any_kit.run("cmd", command="echo new | tee run.log node_modules/pad/index.js; git branch other")
    assert listed(value["changes"]) == ["update run.log"]
    assert {"path": "node_modules", "reason": "ignored"} in value["not_covered"] and "node_modules" in value["note"]
    in_git = snapshot(root / ".git")
    undo(any_kit)
    assert [(root / name).read_text() for name in ("run.log", "node_modules/pad/index.js")] == ["old", "new\n"]
    assert snapshot(root / ".git") == in_git


def test_an_ignored_folder_that_comes_or_goes_is_named(any_kit, root):
    put(
        root, {".gitignore": "out/\nold/\n", "old/f": "x", "make": "rm -r old; mkdir -p app/out; touch app/f app/out/f"}
    )
    value = any_kit.run("cmd", command="sh make")
    assert listed(value["changes"]) == ["add app/f"]
    assert [entry["path"] for entry in value["not_covered"]] == ["app/out", "old"]
    undone = undo(any_kit).value
    assert (undone["files"], undone["not_covered"]) == (["app/f"], value["not_covered"])
    assert list(snapshot(root / "app")) == ["out", "out/f"]


@pytest.mark.parametrize(
    "command",
    [
        "mv data data.old",
        "mv data data.old; mv large data.old/large",
        "mv app web",
        "mkdir deep; mv app data deep",
        "mv large other",
        "mv large app/main",
    ],
)
def test_what_is_not_covered_and_was_only_renamed_is_moved_back(any_kit, root, command):
    put(root, {".gitignore": "data/\n", "data/f": "x", "data/link": {"symlink": "f"}, "large": "x" * 2000})
    put(root, {"app/main": "x", "app/.git/HEAD": "x", "app/data/f": "x"})
    before = snapshot(root)
    with tracking(root, limits={"file_bytes": 1000}) as kit:
        kit.run("cmd", command=command)
        assert "not_covered" not in undo(kit).value
    assert snapshot(root) == before


def test_a_renamed_ignored_folder_stays_if_its_old_name_is_taken(kit, root):
    put(root, {".gitignore": "data/\n", "data/f": "old"})
    kit.run("cmd", command="mv data data.old; mkdir data")
    assert {"path": "data.old", "reason": "moved"} in undo(kit).value["not_covered"]
    assert (root / "data.old/f").read_text() == "old"


def test_a_new_folder_is_not_taken_for_a_deleted_one_whose_inode_it_has(kit, root):
    put(root, {".gitignore": "data/\n", "data": {"dir": True}})
    time.sleep(0.05)
    kit.run("cmd", command="rmdir data; mkdir new")
    undo(kit)
    assert list(snapshot(root)) == [".gitignore"]


def test_a_folder_is_covered_once_git_tracks_a_file_in_it(any_kit, root):
    commit(root, {".gitignore": "dist/\n"})
    put(root, {"dist/js/f": "old"})
    any_kit.run("cmd", command="true")
    run("git", "add", "--force", "dist", cwd=root)
    assert changes_of(any_kit, "echo new > dist/js/f") == ["update dist/js/f"]


def test_a_folder_that_comes_to_be_ignored_stays_covered_only_if_a_command_has_changed_it(any_kit, root):
    put(root, {"data/f": "old"})
    mark = any_kit.checkpoint()
    any_kit.run("cmd", command="mkdir build; echo 1 > build/f")
    any_kit.run("write", path=".gitignore", content="build/\ndata/\n")
    assert changes_of(any_kit, "echo 2 | tee build/f data/f") == ["update build/f"]
    undo(any_kit, mark)
    assert not (root / "build").exists()


def test_a_change_of_the_ignore_rules_neither_adds_nor_deletes_anything(any_kit, root):
    put(root, {".gitignore": "vendor/\n", "vendor/lib/f": "kept", "src/f": "old"})
    before = snapshot(root)
    assert changes_of(any_kit, "echo src/ > .gitignore; echo new > src/f") == ["update .gitignore", "update src/f"]
    assert changes_of(any_kit, "echo new > vendor/lib/f") == ["update vendor/lib/f"]
    undo(any_kit)
    undo(any_kit)
    assert snapshot(root) == before


def test_a_tracked_file_in_an_ignored_folder_is_covered(kit, root):
    commit(root, {"dist/bundle.js": "old"})
    put(root, {".gitignore": "dist/\n"})
    assert changes_of(kit, "echo new > dist/bundle.js") == ["update dist/bundle.js"]


def test_a_file_that_is_too_large_is_named_and_left(root):
    put(root, {"large": "x" * 2000, "grows": "small"})
    with tracking(root, limits={"file_bytes": 1000}) as kit:
        assert kit.run("cmd", command="cat large")["changes"] == []
        outcome = kit.call("cmd", {"command": "cat large >> grows; cp large new; echo y > large"})
        assert listed(outcome.value["changes"]) == ["update grows", "update large", "add new"]
        assert outcome.value["not_covered"] == [{"path": name, "reason": "too_large"} for name in ("large", "new")]
        assert "large (too large for limits.file_bytes)" in outcome.text
        undone = undo(kit)
    assert (undone.value["files"], undone.value["not_covered"]) == (["grows"], outcome.value["not_covered"])
    assert (root / "grows").read_text() == "small" and (root / "new").exists()
    assert len(next(Path(undone.value["kept"]).glob("*/grows")).read_text()) == 2005


def test_every_writable_root_is_covered_and_no_read_only_one(tmp_path, root):
    other = tmp_path.resolve() / "other"
    put(tmp_path, {"other/f": "old", "root/fixed/f": "old"})
    with tracking(root, roots=[root, other], read_only_roots=[root / "fixed"], sandbox={"mode": "off"}) as kit:
        assert changes_of(kit, "echo new | tee ../other/f fixed/f") == [f"update {other}/f"]
        assert "# +new" in kit.diff()
        undo(kit)
    assert (other / "f").read_text() == "old"


def test_toolhafts_own_files_in_a_root_are_no_change(root):
    with tracking(root, audit_log=root / "audit.jsonl") as kit:
        job = Job(kit)
        kit.run("tree")
        assert job.finish().value["changes"] == []


def test_a_command_through_a_mounted_kit_stops_an_undo_across_it(kit, root):
    kit.mount(Toolkit("inner", toolsets=["shell"], roots=[root]), prefix="in_")
    mark = kit.checkpoint()
    kit.run("in_cmd", command="touch a")
    assert kit.undo(to=mark).error.code == "unsupported"
