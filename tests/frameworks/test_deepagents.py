"""LangChain's own suite for a sandbox back end of deepagents, and what a kit adds to one."""

import asyncio
import os
import sys

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests
from support.files import put, snapshot
from support.processes import eventually, marked, new_marker

ABSOLUTE = "it wants relative paths, where the protocol demands absolute ones"
FAILING = {
    "test_write_existing_file_fails": "it wants `write` to refuse an existing file, which the protocol overwrites",
    "test_glob_with_directories": "it wants folders, where the protocol allows only files",
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
}
if os.geteuid() == 0:
    FAILING["test_download_error_permission_denied"] = "root may read a file whose mode is 000"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def sandbox_test_root(self, root):
        return str(root)

    @pytest.fixture(autouse=True)
    def known_to_fail(self, request):
        if reason := FAILING.get(request.node.originalname):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))

    @pytest.fixture
    def sandbox(self, new_kit):
        # Two of the tests run `python`.
        variables = {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
        return new_kit(env={"set": variables}).to_deepagents()

    @pytest.fixture
    def sandbox_backend(self, sandbox):
        return sandbox


@pytest.fixture
def backend(kit):
    return kit.to_deepagents()


def told(backend, *calls):
    """What the model of a real deep agent is told of its calls, which it makes one after another."""

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    uses = [{"id": f"call_{number}", "name": tool, "args": given} for number, (tool, given) in enumerate(calls)]
    model = Model(messages=iter([*(AIMessage("", tool_calls=[use]) for use in uses), "done"]))
    messages = create_deep_agent(model, backend=backend).invoke({"messages": ["Go."]})["messages"]
    return [message.text for message in messages if message.type == "tool"]


def test_an_agents_changes_can_be_undone(new_kit, root):
    (root / "a.txt").write_bytes("caf\xe9\r\none\r\n".encode("cp1252"))
    before = snapshot(root)
    kit = new_kit(track_commands=True)
    mark = kit.checkpoint()
    shown, *_ = told(
        kit.to_deepagents(),
        ("read_file", {"file_path": f"{root}/a.txt"}),
        ("edit_file", {"file_path": f"{root}/a.txt", "old_string": "one", "new_string": "two\nthree"}),
        ("write_file", {"file_path": f"{root}/b.txt", "content": "new\n"}),
        ("execute", {"command": "cp b.txt c.txt"}),
    )
    assert "café" in shown
    assert (root / "a.txt").read_bytes() == "caf\xe9\r\ntwo\r\nthree\r\n".encode("cp1252")
    assert [change["path"] for change in kit.changes(mark)] == ["a.txt", "b.txt", "c.txt"]
    assert kit.undo(mark).ok and snapshot(root) == before


@pytest.mark.parametrize("settings", [{}, {"read_only": True}, {"ask": ["write", "edit"]}])
def test_a_large_result_is_kept_outside_the_root_and_can_be_read(settings, new_kit, root):
    kept, page = told(
        new_kit(**settings).to_deepagents(),
        ("execute", {"command": "seq 200000; printf '\\0'"}),
        ("read_file", {"file_path": "/large_tool_results/call_0", "offset": 149_999, "limit": 1}),
    )
    assert "/large_tool_results/call_0" in kept and len(kept) < 10_000
    assert "150000" in page
    assert list(root.iterdir()) == []


def test_the_rules_hold(new_kit, root):
    (root / ".env").write_text("secret")
    backend = new_kit(commands={"deny": ["rm"]}).to_deepagents()
    for path in f"{root}/.env", "/etc/passwd", "/large_tool_results/../etc/passwd":
        assert backend.read(path).error.startswith("permission_denied: ")
        assert backend.write(path, "x").error.startswith("permission_denied: ")
        assert backend.download_files([path])[0].error == "permission_denied"
    assert str(root) in backend.ls("/etc").error
    assert backend.ls("/").entries == [{"path": str(root), "is_dir": True}]
    assert (backend.grep("secret").matches, backend.glob(".*").matches, backend.ls(str(root)).entries) == ([], [], [])
    refused = backend.execute("rm .env")
    assert refused.exit_code == 126 and refused.output.startswith("Error: ")
    assert (root / ".env").read_text() == "secret"


def test_globs_follow_the_protocol(backend, root):
    put(root, dict.fromkeys(["top.py", "src/a.py", "src/b.rs", ".github/ci.py", ".hidden.py"], ""))
    expected = {
        "*.py": [".github/ci.py", "src/a.py", "top.py"],
        "**/*.py": ["src/a.py", "top.py"],
        "/*.py": ["top.py"],
        "src/*.{py,rs}": ["src/a.py", "src/b.rs"],
        "{src/a,top}.py": ["src/a.py", "top.py"],
        "src/**": ["src/a.py", "src/b.rs"],
        ".h*": [".hidden.py"],
        "[ab].??": ["src/a.py", "src/b.rs"],
    }
    for pattern, paths in expected.items():
        assert [match["path"] for match in backend.glob(pattern).matches] == [f"{root}/{path}" for path in paths]
    assert backend.glob("../*").error


def test_grep_gives_every_match_or_says_that_it_did_not(backend, root):
    put(root, {"a.txt": "x\n" * 3000, "src/b.txt": "x\n", ".gitignore": "src\n"})
    found = [backend.grep("x", max_count=most) for most in (None, 3001, 3000, 0)]
    assert [(len(one.matches), one.truncated) for one in found] == [
        (3001, False),
        (3001, False),
        (3000, True),
        (0, True),
    ]
    assert [match["path"] for match in backend.grep("x", glob="/src/*.txt").matches] == [f"{root}/src/b.txt"]


def test_a_command_that_fails_or_times_out_says_so(kit, backend, root):
    failed = backend.execute("printf out; echo err >&2; exit 3")
    assert (failed.output, failed.exit_code) == ("out\nerr\n", 3)
    # The limit counts the shell's start too. If the file shows that it ran out before `echo`, a longer one is needed.
    for seconds in 0.3, 10:
        late = kit.to_deepagents(timeout=seconds).execute("echo begun; : > begun; sleep 60")
        if (root / "begun").exists():
            break
    assert late.exit_code == 124 and late.output.startswith("begun\n[") and f"{seconds} s" in late.output


def test_cancelling_ends_the_command(backend):
    marker = new_marker()

    async def cancelling():
        task = asyncio.ensure_future(backend.aexecute(f"sleep {marker}"))
        while not marked(marker):
            await asyncio.sleep(0.02)
        task.cancel()

    asyncio.run(cancelling())
    eventually(lambda: not marked(marker))


def test_the_frameworks_own_files_cannot_be_led_out_of_the_scratch_space(new_kit, root):
    backend = new_kit(ask=["write", "edit"]).to_deepagents()
    history = "/conversation_history/thread.md"
    assert backend.write(history, "one\0").error is None
    assert backend.edit(history, "one\0", "one\0two").occurrences == 1
    assert backend.download_files([history])[0].content == b"one\0two"
    assert backend.execute(f'ln -s {root} "$TMPDIR/blobs"').exit_code == 0
    assert "not in the scratch space" in backend.write("/blobs/a", "x").error
    assert list(root.iterdir()) == []


def test_an_async_approver_runs_on_the_agents_loop_and_a_cancelled_write_is_not_made(new_kit, root):
    async def story():
        asked, answer = asyncio.Event(), asyncio.get_running_loop().create_future()

        async def approver(request):
            asked.set()
            return await asyncio.shield(answer)

        backend = new_kit(ask=["write"], approver=approver).to_deepagents()
        cancelled = asyncio.ensure_future(backend.awrite(f"{root}/cancelled", ""))
        await asked.wait()
        cancelled.cancel()
        await asyncio.wait([cancelled])
        answer.set_result(True)
        return await backend.awrite(f"{root}/approved", "")

    assert asyncio.run(story()).error is None
    assert [file.name for file in root.iterdir()] == ["approved"]


def test_odd_arguments_give_results(backend, root):
    put(root, {"AGENTS.md": "Be brief.\n", "a.ipynb": '{"cells": [], "metadata": {"a": 1}, "nbformat": 4}'})
    assert backend.download_files(["./AGENTS.md"])[0].content == b"Be brief.\n"
    assert backend.read(f"{root}/AGENTS.md", limit=10**20).file_data["content"] == "Be brief."
    assert backend.write(f"{root}/b", "\ud83d").error and backend.execute("echo \ud83d").exit_code == 126
    assert backend.edit(f"{root}/a.ipynb", '"a": 1', '"a": 2').occurrences == 1
