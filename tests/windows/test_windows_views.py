"""The vendors' own tools, kept results and the news of jobs on Windows."""

import re

import pytest
from toolhaft import SetupError


@pytest.fixture(autouse=True)
def default_shell(monkeypatch):
    monkeypatch.setenv("TOOLHAFT_DEFAULT_SHELL", "cmd")


def memory(kit, command, **fields):
    call = {"type": "tool_use", "id": "t1", "name": "memory", "input": {"command": command, **fields}}
    return kit.handle([call]).outcomes[0]


def test_memory_keeps_its_spelling_and_its_bounds(make_kit, root):
    folder = root.with_name("memory")
    kit = make_kit(native_tools=True, memory_root=folder)
    assert memory(kit, "create", path="/memories/d/a.md", file_text="walnut").value["path"] == "/memories/d/a.md"
    assert (folder / "d/a.md").read_text() == "walnut"
    assert memory(kit.bind(user_id="a"), "create", path="/memories/a.md", file_text="own").ok
    for path in ("/memories\\..\\root\\a", str(root / "a"), "/memories/C:/a", "/memories/.USERS/a"):
        assert not memory(kit, "create", path=path, file_text="x").ok
    assert kit.undo().ok
    assert list(root.iterdir()) == []


def test_a_cut_result_can_be_read(make_kit):
    kit = make_kit(tools={"report": lambda: "line\n" * 20_000})
    path = re.search(r"The whole result is in (.+) and `read`", kit.call("report", {}).text)[1]
    assert kit.run("read", path=path)["total_lines"] == 20_000


def test_ps_waits_for_a_line_and_the_end_is_told(kit, python):
    script = "import time; print('ready', flush=True); time.sleep(2)"
    job = kit.run("cmd", command=f'{python} -c "{script}"', timeout=0.1)["id"]
    assert kit.run("ps", id=job, until="^ready$", wait=60)["matched"]
    assert f"[Background job {job} has ended" in kit.call("ps", {"logs": job, "wait": 60}).text


def test_cmd_cannot_keep_its_state(make_kit):
    with pytest.raises(SetupError, match="`keep_shell_state` needs Git Bash"):
        make_kit(keep_shell_state=True)
