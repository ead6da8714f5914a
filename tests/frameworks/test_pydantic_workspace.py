"""pydantic-ai's own suite for a workspace's back end, and what a kit adds to one."""

import asyncio
import base64
import json
import os
import shutil

import pytest
from pydantic_ai.workspaces import Workspace, WorkspaceOutputLimitError, WorkspaceReadOnlyError
from pydantic_ai.workspaces import WorkspaceUnavailableError as Unavailable
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from support.files import put
from toolhaft import Toolkit


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def kits(self, kit, root):
        """The kit of each environment, by the id in its `ref`."""
        return {str(root): kit}

    @pytest.fixture
    def backend(self, kit):
        return kit.to_pydantic_workspace()

    @pytest.fixture
    def fresh_backend(self, kits, new_kit, root):
        def fresh():
            folder = root / f"fresh-{len(kits)}"
            folder.mkdir()
            kits[str(folder)] = new_kit(roots=[folder])
            return kits[str(folder)].to_pydantic_workspace()

        return fresh

    @pytest.fixture
    def attach_backend(self, kits):
        return lambda ref: kits[ref.id].to_pydantic_workspace()

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            shutil.rmtree(await backend.working_dir())

        return destroy

    if os.geteuid() == 0:
        # The suite would skip this one, since root may read and write any file.
        test_permission_denied_uses_builtin_error = None
    else:

        @pytest.mark.xfail(
            reason="it ends by removing a file that `undo` cannot read", raises=PermissionError, strict=True
        )
        async def test_permission_denied_uses_builtin_error(self, backend):
            await super().test_permission_denied_uses_builtin_error(backend, True, True)


def work(kit, steps):
    return asyncio.run(steps(Workspace(kit.to_pydantic_workspace())))


def test_all_that_it_changes_can_be_undone(new_kit, root):
    (root / "old.bin").write_bytes(b"\xff\0")
    kit = new_kit(track_commands=True)
    mark = kit.checkpoint()

    async def steps(workspace):
        await workspace.write_bytes("src/new.bin", b"\xfe")
        await workspace.move("old.bin", "src/moved.bin")
        await workspace.run("echo made > made.txt", shell=True)

    work(kit, steps)
    assert [change["path"] for change in kit.changes(mark)] == ["made.txt", "old.bin", "src/moved.bin", "src/new.bin"]
    assert kit.undo(mark).ok
    assert {file.name: file.read_bytes() for file in root.iterdir()} == {"old.bin": b"\xff\0"}


@pytest.mark.parametrize("data", [b"a\nb\n", b"\xef\xbb\xbfa\r", "a\r\n".encode("utf-16"), b"", b"%PDF-1.7"])
def test_bytes_are_exact_whatever_the_file_held_before(data, kit, root):
    (root / "a.txt").write_bytes("old\r\n".encode("utf-16"))
    work(kit, lambda workspace: workspace.write_bytes("a.txt", data))
    assert (root / "a.txt").read_bytes() == work(kit, lambda workspace: workspace.read_bytes("a.txt")) == data


def test_a_fifo_is_removed_and_the_rest_comes_back(kit, root):
    (root / "run").mkdir()
    (root / "run" / "a").write_text("a")
    for path in "run/fifo", "fifo":
        os.mkfifo(root / path)
    mark = kit.checkpoint()
    for path in "run", "fifo":
        work(kit, lambda workspace: workspace.remove(path))  # noqa: B023
    assert list(root.iterdir()) == []
    assert kit.undo(mark).ok
    assert sorted(path.name for path in root.rglob("*")) == ["a", "run"]


def test_a_copy_is_whole_with_its_permissions_or_is_refused(new_kit, root):
    asked = []
    kit = new_kit(ask=["write"], approver=lambda request: asked.append(request.message) is None)
    put(root, {"src/run.sh": "true", "src/private": "mine", "src/.git": "gitdir: ..", "old": "old"})
    (root / "src/run.sh").chmod(0o755)
    (root / "src/private").chmod(0o600)
    mark = kit.checkpoint()
    work(kit, lambda workspace: workspace.copy("src", "copy"))
    work(kit, lambda workspace: workspace.copy("src/private", "old"))
    modes = {path.name: path.stat().st_mode for path in (root / "copy").iterdir()}
    assert modes == {path.name: path.stat().st_mode for path in (root / "src").iterdir()}
    assert (asked[1], (root / "old").read_text()) == ("Delete old?\nCreate old?", "mine")
    assert len(work(kit, lambda workspace: workspace.list_dir("copy"))) == 3
    assert kit.undo(mark).ok and sorted(os.listdir(root)) == ["old", "src"] and (root / "old").read_text() == "old"

    (root / "src/link").symlink_to("private")
    with pytest.raises(OSError, match="src/link is not a regular file"):
        work(kit, lambda workspace: workspace.copy("src", "copy"))
    (root / "src/.env").write_text("secret")
    with pytest.raises(PermissionError, match="no copy would be whole"):
        work(kit, lambda workspace: workspace.copy("src", "copy"))
    assert not (root / "copy").exists()


def test_output_is_as_it_was_printed_and_never_cut_in_silence(kit):
    printed = work(kit, lambda workspace: workspace.run(["printf", r"a\rb\033[1m\0é"]))
    assert printed.stdout == "a\rb\033[1m\0é"
    assert len(work(kit, lambda workspace: workspace.run(["seq", "300000"])).stdout.split()) == 300_000
    with pytest.raises(WorkspaceOutputLimitError):
        work(kit, lambda workspace: workspace.run(["yes"]))
    with pytest.raises(WorkspaceOutputLimitError):
        work(kit, lambda workspace: workspace.run(["head", "-c", "11000000", "/dev/zero"], timeout=100))


def test_the_rules_hold(new_kit, root, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "secret"
    outside.write_text("secret")
    (root / ".env").write_text("secret")
    (root / "link").symlink_to(outside)
    kit = new_kit(commands={"deny": ["rm"]})
    for path in str(outside), ".env", "link":
        for method in "read_bytes", "stat", "exists", "realpath":
            with pytest.raises(PermissionError):
                work(kit, lambda workspace: getattr(workspace, method)(path))  # noqa: B023
    assert [entry.name for entry in work(kit, lambda workspace: workspace.list_dir("."))] == ["link"]
    with pytest.raises(PermissionError, match="rm"):
        work(kit, lambda workspace: workspace.run(["rm", "link"]))
    with pytest.raises(WorkspaceReadOnlyError):
        work(kit.bind(read_only=True), lambda workspace: workspace.write_bytes("a", b""))
    with pytest.raises(PermissionError, match="needs the permission"):
        work(kit.bind(principal=["shell.run"]), lambda workspace: workspace.stat("."))


def test_hooks_the_approver_and_the_audit_log_see_each_change(new_kit, root, tmp_path_factory):
    log, seen, asked = tmp_path_factory.mktemp("audit") / "log", [], []
    hooks = {"before": [lambda context, call: seen.append(call.arguments["content"])]}
    kit = new_kit(
        ask=["write"], approver=lambda request: asked.append(request.message) or False, hooks=hooks, audit_log=log
    )
    for data in b"text", b"\xff":
        with pytest.raises(PermissionError, match="the approver denied"):
            work(kit, lambda workspace: workspace.write_bytes("a", data))  # noqa: B023
    assert (seen, asked) == (["text", base64.b64encode(b"\xff").decode()], ["Create a?", "Create a?"])
    assert [json.loads(line)["tool"] for line in log.read_text().splitlines()] == ["write", "write"]
    assert not (root / "a").exists()


def test_a_deferred_approval_is_waited_for(new_kit, root, tmp_path_factory):
    kit = new_kit(ask=["write"], approver="defer", store=f"file:{tmp_path_factory.mktemp('store')}/store.db")

    async def steps(workspace):
        writing = asyncio.ensure_future(workspace.write_bytes("a", b"\xff"))
        while not (requests := await kit.approvals.alist()):
            await asyncio.sleep(0.01)
        await kit.approvals.aapprove(requests[0])
        await writing

    work(kit, steps)
    assert (root / "a").read_bytes() == b"\xff"


def test_a_model_cannot_ask_for_bytes(kit, root):
    (root / "a").write_text("a")
    assert kit.call("read", {"path": "a", "encoding": "base64"}).error.code == "invalid_arguments"
    assert kit.call("write", {"path": "a", "content": "Yg==", "encoding": "base64"}).error.code == "invalid_arguments"


def test_a_hosts_tool_does_not_stand_in_for_a_built_in_one(root):
    kit = Toolkit(tools={"read": lambda path, encoding: "mine"}, roots=[root])
    with pytest.raises(OSError, match="needs the built-in `read`"):
        work(kit, lambda workspace: workspace.read_bytes("a"))
    kit.close()
    with pytest.raises(Unavailable, match="closed"):
        work(kit, lambda workspace: workspace.read_bytes("a"))
