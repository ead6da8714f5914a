"""`bind(roots=..., read_only=...)`: everything that a caller starts keeps to its own folders."""

import asyncio
import re

import pytest
from support import files
from support.programs import commit, run
from toolhaft import SetupError, ToolContext, Toolkit


@pytest.fixture(autouse=True)
def folders(root):
    files.put(root, {"a/own": "mine\n", "a/inner/deep": "", "b/other": "walnut\n", "top": "walnut\n"})


def test_the_file_tools_keep_to_the_callers_roots(make_kit, root):
    me = make_kit().bind(user_id="a", roots=[root / "a"])
    (root / "a/link").symlink_to(root / "b")
    assert me.run("read", path="own")["text"] == "mine\n"
    for path in "../b/other", str(root / "top"), "link/other":
        for tool, more in [("read", {}), ("write", {"content": ""}), ("delete", {})]:
            assert me.call(tool, {"path": path, **more}).error.code == "denied", (tool, path)
    assert "other" not in me.call("search", {"pattern": "walnut"}).text
    assert me.call("cmd", {"command": "true", "cwd": ".."}).error.code == "denied"


def test_a_command_cannot_read_or_write_a_siblings_files(make_kit, backend, root):
    commit(root, {})
    for kit_root in root, root / "a":
        roots = [kit_root, root / "b"]
        me = make_kit(roots=roots, sandbox={"backend": backend}).bind(roots=[root / "a"])
        assert me.run("bash", command="cat own; touch new")["stdout"] == "mine\n"
        for command in "cat ../b/other", "touch ../b/new", "touch ../new", "git -C .. show HEAD:b/other":
            assert not me.call("bash", {"command": command}).ok, command


def test_callers_in_linked_worktrees_commit_once_the_host_shares_the_git_folder(make_kit, backend, root):
    commit(root, {})
    run("git", "worktree", "add", "trees/ann", cwd=root)
    work = {"command": "git -c user.name=Tests -c user.email=tests@example.com commit -q --allow-empty -m second"}
    refused = make_kit(sandbox={"backend": backend}).bind(roots=["trees/ann"]).call("bash", work)
    assert not refused.ok and "The sandbox may be the cause" in refused.text
    shared = make_kit(sandbox={"backend": backend, "writable": [root / ".git"]})
    assert shared.bind(roots=["trees/ann"]).call("bash", work).ok


def test_commands_are_refused_where_siblings_cannot_be_hidden(make_kit, root):
    for kit in make_kit(sandbox={"mode": "off"}), make_kit(roots=["/"]):
        me = kit.bind(roots=[root / "a"])
        assert me.call("bash", {"command": "true"}).error.code == "denied" and me.call("read", {"path": "own"}).ok


@pytest.mark.keeper
@pytest.mark.usefixtures("bubblewrap")
def test_callers_with_roots_share_no_memory_or_cache(make_kit, home, root):
    kit = make_kit()
    kit.bind(roots=["a"]).run("bash", command='touch /dev/shm/toolhaft-a; mkdir -p "$PIP_CACHE_DIR/a"')
    assert not kit.bind(roots=["b"]).call("bash", {"command": 'ls /dev/shm/toolhaft-a || ls "$PIP_CACHE_DIR/a"'}).ok
    assert not list((home / ".cache/pip").iterdir())


def test_a_view_can_only_be_narrowed(make_kit, root):
    kit = make_kit(deny_paths=["a/inner"], read_only_roots=[root / "b"])
    me = kit.bind(roots=["a"])
    (root / "a/link").symlink_to(root / "b")
    files.put(root, {".ssh/id": ""})
    for view, roots in [
        *((kit, [path]) for path in (root.parent, "a/../b", "a/link", "a/inner", "a/own", "missing", ".ssh")),
        *((me, [path]) for path in (root, root / "b", "../b", "link")),
        (kit, "a"),
    ]:
        with pytest.raises(SetupError, match="root"):
            view.bind(roots=roots)
    assert me.call("read", {"path": "inner/deep"}).error.code == "denied"
    assert kit.bind(roots=["b"]).call("write", {"path": "new", "content": ""}).error.code == "denied"
    assert kit.bind(roots=[]).call("read", {"path": str(root / "top")}).error.code == "denied"
    assert make_kit().bind(roots=["a"]).bind(roots=["inner"]).call("read", {"path": "deep"}).ok


@pytest.mark.keeper
def test_a_root_that_becomes_a_symlink_opens_nothing(make_kit, backend, root):
    me = make_kit(sandbox={"backend": backend}).bind(roots=["a/inner", "b"])
    me.run("bash", command="true")
    (root / "b").rename(root / "moved")
    (root / "b").symlink_to(root / "a")
    assert not me.call("bash", {"command": f"cat {root}/b/own"}).ok
    assert not me.call("read", {"path": str(root / "b/own")}).ok


def test_a_read_only_caller_changes_nothing(make_kit, backend, root):
    kit = make_kit(sandbox={"backend": backend})
    kit.tool(lambda: "sent", name="send_mail", read_only=False)
    kit.run("write", path="new", content="")
    job = kit.run("bash", command="sh", interactive=True)["id"]
    before = files.snapshot(root)
    me = kit.bind(read_only=True).bind(read_only=False)
    names = {tool["name"] for tool in me.definitions()}
    assert {"read", "cmd"} <= names and not {"write", "undo", "send_mail"} & names
    assert me.call("write", {"path": "top", "content": ""}).error.code == me.undo().error.code == "denied"
    assert me.call("send", {"id": job, "input": "rm top\n"}).error.code == "not_found"
    assert me.call("bash", {"command": 'cat top > "$TMPDIR/a" && ! rm top'}).ok
    assert files.snapshot(root) == before


def test_each_caller_has_its_own_history(make_kit, root):
    kit = make_kit(track_commands=True)
    whole = kit.checkpoint()
    one, other = kit.bind(roots=["a"]), kit.bind(roots=["b"])
    mark = one.checkpoint()
    one.run("write", path="edited", content="x")
    one.run("bash", command="touch made")
    theirs = other.run("write", path="theirs", content="x")["change_id"]
    assert [change["path"] for change in one.changes(mark)] == ["edited", "made"]
    assert one.call("undo", {"change_id": theirs}).error.code == "not_found"
    # The kit's own history lacks those changes, so it must not claim to have gone back.
    assert kit.undo(whole).error.code == "unsupported"
    assert one.undo(mark).ok and files.snapshot(root / "a").keys() == {"own", "inner", "inner/deep"}
    assert (root / "b/theirs").exists()


def test_nested_calls_plans_and_mounted_kits_keep_to_the_roots(make_kit, root):
    kit, outer = make_kit(), make_kit(toolsets=[])
    outer.mount(kit, prefix="in_")
    wide = kit.bind(roots=[root])

    @kit.tool
    def peek(ctx: ToolContext) -> list[bool]:
        return [view.call("read", {"path": str(root / "top")}).ok for view in (ctx, kit, wide)]

    assert kit.run("peek") == [True] * 3
    assert kit.bind(roots=["a"]).run("peek") == outer.bind(roots=["a"]).run("in_peek") == [False] * 3
    step = {"tool": "read", "input": {"path": str(root / "top")}}
    assert "walnut" not in kit.bind(roots=["a"]).call("cmd", {"command": [step]}).text


def test_a_storage_location_is_no_way_to_a_sibling(make_kit, root):
    kit = make_kit(toolsets=["storage"], locations=lambda ctx: {"external": {"all": str(root), "own": str(root / "a")}})
    me = kit.bind(roots=["a"])
    assert me.call("file_load", {"location": "external", "external_root": "all", "path": "top"}).error.code == "denied"
    own = {"location": "external", "external_root": "own"}
    assert me.call("file_load", own | {"path": "own"}).ok
    assert not me.call("execute_command", own | {"command": "cat ../b/other"}).ok


def test_an_approval_and_a_task_keep_the_roots_in_another_kit(root):
    def start():
        settings = {"roots": [root], "store": f"file:{root.parent}/store.db", "ask": ["write"], "approver": "defer"}
        kit = Toolkit("service", toolsets=["files"], **settings)

        @kit.task
        def look(ctx: ToolContext) -> list[bool]:
            return [ctx.call("read", {"path": path}).ok for path in ("own", str(root / "top"))]

        return kit

    with start() as kit:
        me = kit.bind(user_id="u", roots=["a"])
        pending = me.call("write", {"path": "new", "content": "x"}).pending
        task = me.defer("look").id
    with start() as kit:
        kit.approvals.approve(pending.id)
        sibling = kit.bind(user_id="u", roots=["b"])
        assert sibling.resume(pending.id).error.code == "not_found" and sibling.tasks.list() == []
        assert kit.bind(user_id="u").resume(pending.id).ok
        assert (root / "a/new").exists() and not (root / "new").exists()
        asyncio.run(kit.work(until_idle=True))
        assert kit.tasks.get(task).outcome.value == [True, False]


@pytest.mark.keeper
@pytest.mark.usefixtures("bubblewrap", "no_host_proxy")
def test_callers_with_tracking_and_the_proxy_see_only_their_own_marker_everywhere(make_kit, serve, root):
    sites = {"a": serve(), "b": serve()}
    kit = make_kit(
        track_commands=True,
        keep_shell_state=True,
        sandbox={"allow_hosts": [], "on_block": "ask"},
        approver=lambda request: request.arguments["port"] == sites[request.user_id].port,
    )
    views = {name: kit.bind(user_id=name, roots=[root / name]) for name in sites}
    for name, view in views.items():
        view.run("bash", command=f"export MARK=marker-{name}; echo $MARK | tee mark $TMPDIR/mark /dev/shm/mark-{name}")
        view.run("bash", command=f"curl -sf {sites[name].address}/?$MARK; sleep 60 &")

    places = ["../*/mark", "$TMPDIR/../../*/tmp/mark", "/dev/shm/mark-*", "/proc/[0-9]*/environ"]
    for (name, view), other in zip(views.items(), "ba", strict=True):
        seen = [view.call("bash", {"command": f"grep -aho 'marker-[ab]' {place}"}).text for place in places]
        seen += [view.diff(), view.call("ps").text]
        assert [set(re.findall(r"marker-[ab]\b", text)) for text in seen] == [{f"marker-{name}"}] * len(seen)
        assert view.call("bash", {"command": f"curl {sites[other].address}"}).value["blocked"] == [sites[other].address]
    assert [len(site.requests) for site in sites.values()] == [1, 1]
