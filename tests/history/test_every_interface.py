"""A host in any language marks, lists, shows and undoes, and what an earlier release recorded is still undone."""

import json
from pathlib import Path

import pytest
from support.files import put, snapshot
from support.interfaces import open_interface
from tracked import state_folder, undo


def test_c_has_the_operations(root):
    settings = {"toolsets": ["files", "shell"], "roots": [str(root)], "track_commands": True}
    with open_interface("c", settings) as host:

        def value(**operation):
            return host.send(operation).result(30)["value"]

        mark = value(op="checkpoint")
        host.call("cmd", {"command": "echo text > made"})
        assert value(op="changes", since=mark) == [{"path": "made", "action": "add"}]
        assert value(op="diff", since=mark).endswith("+text\n")
        assert value(op="undo", to=mark)["files"] == ["made"]


@pytest.mark.parametrize("stage", ["done", "begun"])
def test_undo_data_of_version_2_is_undone(kit, root, stage):
    """The fixture stays as it is, so that every later version is held to undoing it."""
    fixture = json.loads(Path(__file__).with_name("undo-version-2.json").read_text())
    put(root, fixture["after"])
    put(root.with_name("before"), fixture["before"])
    assert kit.changes() == []
    [journal] = state_folder("undo").iterdir()
    manifest = json.dumps(fixture["manifest"]).replace("ROOT", str(root)).encode()
    record = fixture["contents"].encode() + manifest + len(manifest).to_bytes(8, "little")
    (journal / f"{fixture['id']}.{stage}").write_bytes(record)
    put(journal / f"{fixture['id']}.contents", fixture["large"])

    assert "-one\n+1\n" in kit.diff()
    assert undo(kit).value["not_covered"] == [{"path": "pipe", "reason": "special"}]
    assert snapshot(root) == snapshot(root.with_name("before"))
