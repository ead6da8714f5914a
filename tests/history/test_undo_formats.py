"""What an earlier release recorded is still undone. A new version adds a fixture, and never changes an old one."""

import json
import os
from pathlib import Path

import pytest
from support.files import put, snapshot
from toolhaft import Toolkit
from tracked import state_folder, undo

HERE = Path(__file__).parent
VERSION_1 = json.loads((HERE / "undo-version-1.json").read_text())


def restore_record(kit, root, name, record):
    """Writes a fixture's record into the undo data of `root`, as if this user had made the change there."""
    # This makes the journal's folder.
    kit.changes()
    [journal] = state_folder("undo").iterdir()
    manifest = json.dumps(record["manifest"]).replace("ROOT", str(root))
    manifest = manifest.replace('"owner": [0, 0]', f'"owner": [{os.getuid()}, {os.getgid()}]').encode()
    (journal / name).write_bytes(record["contents"].encode() + manifest + len(manifest).to_bytes(8, "little"))
    return journal


@pytest.mark.parametrize("name", VERSION_1["histories"])
def test_undo_data_of_version_1_is_undone(root, name):
    history, before = VERSION_1["histories"][name], root.with_name("before")
    put(root, history["after"])
    put(before, VERSION_1["before"])
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        for file_name, record in history["records"].items():
            restore_record(kit, root, file_name, record)
        for _ in history["records"]:
            undo(kit)
        assert kit.undo().error.code == "not_found"
    # A killed process may leave a temporary file.
    assert snapshot(root, skip=[path.name for path in root.glob(".toolhaft-*.tmp")]) == snapshot(before)
    assert (root / "twin").samefile(root / "shared")


def test_a_file_that_version_1_left_half_written_is_kept_since_it_could_be_later_work(root):
    [(file_name, record)] = VERSION_1["histories"]["killed in a file with hard links"]["records"].items()
    put(root, {"shared": "mine\n", "twin": {"hardlink": "shared"}})
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        restore_record(kit, root, file_name, record)
        outcome = undo(kit)
    assert (root / "twin").read_text() == VERSION_1["before"]["shared"]
    assert [path.read_text() for path in Path(outcome.value["kept"]).glob("*/shared")] == ["mine\n"]
    assert outcome.value["kept"] in outcome.text


def test_undo_data_of_version_1_is_listed_and_shown(root):
    history = VERSION_1["histories"]["every kind of change"]
    put(root, history["after"])
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        for file_name, record in history["records"].items():
            restore_record(kit, root, file_name, record)
        assert {"path": "run", "action": "delete"} in kit.changes()
        assert "-old\n+new\n" in kit.diff()


@pytest.mark.parametrize("stage", ["done", "begun"])
def test_undo_data_of_version_2_is_undone(kit, root, stage):
    fixture = json.loads((HERE / "undo-version-2.json").read_text())
    put(root, fixture["after"])
    put(root.with_name("before"), fixture["before"])
    assert kit.changes() == []
    journal = restore_record(kit, root, f"{fixture['id']}.{stage}", fixture)
    put(journal / f"{fixture['id']}.contents", fixture["large"])

    assert "-one\n+1\n" in kit.diff()
    assert undo(kit).value["not_covered"] == [{"path": "pipe", "reason": "special"}]
    assert snapshot(root) == snapshot(root.with_name("before"))
