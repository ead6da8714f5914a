"""Undo takes back only its caller's work. Where that cannot be known, it says so and keeps what it replaces."""

import json
import sys
from pathlib import Path

import pytest
from support.builds import NATIVE
from support.files import put, snapshot
from support.programs import run
from toolhaft import ToolError, Toolkit
from tracked import Job, changes_of, listed, tracking, undo


def texts(root):
    return {name: body.decode() for name, (_, body) in snapshot(root, skip=["padding"]).items() if body is not None}


def kept(outcome):
    folder = Path(outcome.value["kept"])
    assert str(folder) in outcome.text
    return {str(file.relative_to(change)): file.read_text() for change in folder.iterdir() for file in change.iterdir()}


def test_what_changed_between_two_calls_stays(any_kit, root):
    put(root, {"a": "old", "b": "old", "c": "old"})
    mark = any_kit.checkpoint()
    any_kit.run("cmd", command="printf agent > a; mkdir d; touch d/agent")
    put(root, {"b": "person", "c": None, "d/person": "person"})
    assert changes_of(any_kit, "printf ' agent' >> b") == ["update b"]
    assert listed(any_kit.changes(mark)) == ["update a", "update b", "add d/agent"]
    undo(any_kit, mark)
    assert texts(root) == {"a": "old", "b": "person", "d/person": "person"}


@pytest.mark.parametrize(
    "later",
    [
        {"changed": "person"},
        {"changed": None},
        {"added": "person"},
        {"deleted": "person"},
        {"folder/person": ""},
        {"script": {"text": "old", "mode": "700"}},
    ],
    ids=str,
)
def test_a_file_that_has_changed_since_is_a_conflict_and_nothing_is_undone(kit, root, later):
    put(root, dict.fromkeys(["changed", "deleted", "folder", "script", "other"], "old"))
    mark = kit.checkpoint()
    kit.run("cmd", command="echo new | tee changed added; rm deleted folder; mkdir folder; chmod 755 script")
    kit.run("write", path="other", content="new")
    put(root, later)
    before = snapshot(root)
    assert kit.undo(to=mark).error.code == "conflict"
    assert snapshot(root) == before


def test_what_a_person_writes_during_a_command_can_be_had_back(kit, root):
    put(root, {"notes": "old"})
    job = Job(kit)
    put(root, {"notes": "person", "new": "person too"})
    assert "by it or anyone else: add new, update notes" in job.finish().text
    assert kept(undo(kit)) == {"notes": "person", "new": "person too"}
    assert texts(root) == {"notes": "old"}


def test_a_kept_script_can_be_run_and_a_kept_link_has_its_target(kit):
    kit.run("cmd", command="touch script; chmod 755 script; ln -s script link")
    [folder] = Path(undo(kit).value["kept"]).iterdir()
    assert snapshot(folder) == {"script": (0o100700, b""), "link": ((folder / "link").lstat().st_mode, "script")}


def test_a_running_job_is_left_out_of_an_undo(kit, root):
    mark = kit.checkpoint()
    job = Job(kit)
    put(root, {"person": "text"})
    kit.run("write", path="edited", content="text")
    assert "still running" in undo(kit, mark).text
    assert texts(root) == {"person": "text"}
    assert listed(job.finish().value["changes"]) == ["add person"]


def test_edits_during_a_job_are_not_its_own_and_are_undone_in_order(any_kit, root):
    put(root, {"f": "0"})
    mark = any_kit.checkpoint()
    job = Job(any_kit, "printf 1 >> f", "printf 3 >> f")
    any_kit.run("write", path="f", content="012")
    any_kit.run("write", path="d/edited", content="")
    value = job.finish().value
    assert listed(value["changes"]) == ["update f"] and "uncertain" not in value
    undo(any_kit, mark)
    assert texts(root) == {"f": "0"}


def test_a_mark_divides_a_job_and_its_id_stands_for_all_of_it(kit, root):
    job = Job(kit, "touch before", "touch after")
    mark = kit.checkpoint()
    change_id = job.finish().value["change_id"]
    assert listed(kit.changes(mark)) == ["add after"]
    assert kit.run("undo", change_id=change_id)["files"] == ["after", "before"]


@pytest.mark.parametrize("kits", [1, 2])
def test_two_commands_at_once_both_say_so(kit, root, kits):
    mark = kit.checkpoint()
    with tracking(root) as second:
        job = Job(kit, last="touch slow")
        quick = (kit if kits == 1 else second).call("cmd", {"command": "touch quick"})
        slow = job.finish()
    assert (listed(quick.value["changes"]), quick.value["uncertain"]) == (["add quick"], ["quick"])
    assert listed(slow.value["changes"]) == ["add slow"] and "quick" in slow.value["uncertain"]
    assert all("Another command ran at the same time" in outcome.text for outcome in (quick, slow))
    with tracking(root) as third:
        assert "Commands ran at the same time" in undo(third, mark).text
    assert snapshot(root) == {}


def test_a_servers_log_does_not_keep_other_commands_from_being_undone(kit, root):
    put(root, {"f": "old"})
    server = Job(kit, "echo start > log")
    # The line stands for one that the server writes during this command.
    value = kit.run("cmd", command="printf new > f; echo request >> log")
    assert listed(value["changes"]) == ["update f"] and "log" in value["uncertain"]
    with open(root / "log", "a") as log:
        log.write("more\n")
    assert undo(kit).value["not_covered"] == [{"path": "log", "reason": "uncertain"}]
    assert (root / "f").read_text() == "old"
    assert listed(server.finish().value["changes"]) == ["add log"]


def test_an_undo_names_what_its_command_may_have_written_in_another_callers_change(kit, root):
    ours, theirs = kit.bind(user_id="one"), kit.bind(user_id="two")
    mark = ours.checkpoint()
    job = Job(ours)
    theirs.run("cmd", command="touch whose")
    job.finish()
    assert undo(ours, mark).value["not_covered"] == [{"path": "whose", "reason": "uncertain"}]
    assert (root / "whose").exists()


def test_another_kits_undo_during_a_command_is_not_the_commands(kit, root):
    put(root, {"f": "good"})
    other = Toolkit(toolsets=["files"], roots=[root])
    other.run("write", path="f", content="bad")
    job = Job(kit)
    other.run("undo")
    assert job.finish().value["changes"] == [] and kit.changes() == []


def test_a_file_that_was_added_and_has_gone_is_no_conflict(kit, root):
    put(root, {".gitignore": "out/\n"})
    mark = kit.checkpoint()
    kit.run("write", path="out/written", content="")
    kit.run("cmd", command="rm -r out; touch passing stays")
    (root / "passing").unlink()
    undo(kit, mark)
    assert list(snapshot(root)) == [".gitignore"]


def test_another_kits_edit_during_a_command_is_not_the_commands(kit, root):
    job = Job(kit, last="touch own")
    Toolkit(toolsets=["files"], roots=[root]).run("write", path="d/edited", content="text")
    value = job.finish().value
    assert listed(value["changes"]) == ["add own"] and "uncertain" not in value


def test_a_bound_kit_covers_its_own_caller_alone(kit, root):
    ours, theirs = kit.bind(user_id="one"), kit.bind(user_id="two")
    mark = ours.checkpoint()
    change_id = ours.run("cmd", command="echo ours > a")["change_id"]
    theirs.run("cmd", command="echo theirs > b")
    assert [listed(view.changes(mark)) for view in (ours, theirs, kit)] == [["add a"], ["add b"], []]
    assert "theirs" not in ours.diff(mark) + ours.diff()
    assert theirs.call("undo", {"change_id": change_id}).error.code == "not_found"
    undo(ours, mark)
    assert list(snapshot(root)) == ["b"]


@pytest.mark.parametrize("method", ["changes", "diff"])
def test_the_history_needs_the_permission_to_read(kit, method):
    with pytest.raises(ToolError, match=r"files\.read"):
        getattr(kit.bind(principal=["shell.run"]), method)()


IN_ANOTHER_PROCESS = """
import json, sys
from toolhaft import Toolkit
with Toolkit(toolsets=["files"], roots=[sys.argv[1]]) as kit:
    print(json.dumps(kit.changes(sys.argv[2])))
    assert kit.undo(to=sys.argv[2]).ok
"""


def test_a_mark_works_in_another_process(kit, root):
    kit.run("cmd", command="touch before")
    mark = kit.checkpoint()
    kit.run("cmd", command="echo one > a")
    kit.run("move", source="a", destination="b")
    assert listed(json.loads(run(sys.executable, "-c", IN_ANOTHER_PROCESS, root, mark).stdout)) == ["add b"]
    assert list(snapshot(root)) == ["before"]
    assert kit.changes(mark) == [] and undo(kit, mark).value["files"] == []


def test_a_mark_covers_what_other_processes_do_for_its_caller(kit, root):
    mark = kit.checkpoint()
    run(NATIVE, "call", "--toolsets=shell", "--track-commands", "--root", root, "cmd", '{"command": "touch a"}')
    assert undo(kit, mark).value["files"] == ["a"]

    with tracking(root) as second:
        for number, worker in enumerate([kit, second]):
            worker.bind(session_id="s").run("cmd", command=f"touch {number}")
    assert undo(kit.bind(session_id="s"), mark).value["files"] == ["0", "1"]


def test_two_agents_with_no_names_keep_apart(kit, root):
    mark = kit.checkpoint()
    kit.run("cmd", command="touch ours")
    with tracking(root) as second:
        second.run("cmd", command="touch theirs")
    assert "does not cover 1 change through other kits" in undo(kit, mark).text
    assert list(snapshot(root)) == ["theirs"]


def test_a_mark_of_another_history_is_refused(kit, root, tmp_path, monkeypatch):
    marks = [tracking(tmp_path).checkpoint(), "", "mark_1_2"]
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    for mark in *marks, tracking(root).checkpoint():
        assert kit.undo(to=mark).error.code == "invalid_arguments"


@pytest.mark.parametrize("editor", ["the same kit", "another kit"])
def test_an_edit_of_a_hard_linked_file_is_not_a_running_jobs_work_under_its_other_name(kit, root, editor):
    put(root, {"linked": "old", "twin": {"hardlink": "linked"}})
    with tracking(root) as other:
        editing = kit if editor == "the same kit" else other
        mark = editing.checkpoint()
        job = Job(kit)
        editing.run("write", path="linked", content="new")
        assert job.finish().value["changes"] == []
        undo(editing, mark)
    assert (root / "twin").read_text() == "old"
