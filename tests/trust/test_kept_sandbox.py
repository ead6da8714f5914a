"""One sandbox for each caller: what its commands share, what other callers cannot see, and when it ends."""

import json
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import files
from support.builds import NATIVE
from support.processes import children, eventually, marked, new_marker
from support.programs import run

pytestmark = pytest.mark.keeper


def out(view, command, **arguments):
    return view.run("bash", command=command, **arguments)["stdout"].strip()


def namespace(view):
    return out(view, "readlink /proc/self/ns/pid; stat -c %y /dev")


def sandboxes():
    """The ids of this process's children that hold a sandbox."""
    return {child for child, name in children(os.getpid()).items() if name in ("bwrap", "toolhaft-keeper")}


@pytest.fixture
def kit(make_kit, backend):
    return make_kit(sandbox={"backend": backend})


@pytest.fixture
def undisturbed(monkeypatch):
    """Moves the hidden paths to where other programs cannot cost a caller with jobs its sandbox.

    Landlock's sandbox is replaced when a folder above a hidden path gets a new entry, unless that folder is one like
    /var/tmp. The home folder may get one at any time, and pytest's own folder does whenever another pytest starts.
    """
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in "HOME", "XDG_DATA_HOME", "XDG_STATE_HOME":
            monkeypatch.setenv(name, tempfile.mkdtemp(dir=folder))
        yield


@pytest.mark.usefixtures("undisturbed")
def test_the_next_command_finds_and_ends_what_the_last_one_started(kit):
    marker = new_marker()
    started = out(kit, f"sleep {marker} > /dev/null 2>&1 & echo $!")
    assert eventually(lambda: out(kit, f"pgrep -f '^sleep {marker}' || true")) == started
    # A new entry beside the scratch homes, as any program may make, must not cost the caller its sandbox.
    with tempfile.TemporaryDirectory(dir="/var/tmp"):
        out(kit, f"kill {started}")
    eventually(lambda: not marked(marker))


@pytest.mark.usefixtures("bubblewrap", "no_host_proxy")
@pytest.mark.parametrize("network", [{"network": False}, {"allow_hosts": []}])
def test_a_callers_commands_share_a_loopback_that_no_other_has(make_kit, root, network):
    files.put(root, {"index.html": "walnut"})
    kit = make_kit(sandbox=network)
    me, other = kit.bind(user_id="a"), kit.bind(user_id="b")
    out(me, f"{sys.executable} -m http.server 8123 --bind 127.0.0.1 > /dev/null 2>&1 &")
    fetched = me.run("bash", command="until curl -s localhost:8123; do sleep 0.05; done", kill_after=20)
    assert (fetched["stdout"], fetched.get("blocked")) == ("walnut", None)
    assert not other.call("bash", {"command": "curl -s localhost:8123"}).ok


def test_no_caller_or_kit_reaches_anothers_scratch_space_or_processes(kit, make_kit, backend):
    marker = new_marker()
    me = kit.bind(user_id="a")
    draft = out(me, 'echo walnut > "$TMPDIR/draft"; echo "$TMPDIR/draft"')
    out(me, f"sleep {marker} > /dev/null 2>&1 &")
    for other in kit, kit.bind(user_id="b"), me.bind(session_id="s"), make_kit(sandbox={"backend": backend}):
        assert not other.call("bash", {"command": f"cat {draft} || pkill -f '^sleep {marker}'"}).ok
        assert other.call("read", {"path": draft}).error.code == "denied"
    assert marked(marker) and me.run("read", path=draft)["text"] == "walnut\n"


def test_the_file_tools_work_in_the_scratch_space_and_leave_the_history_alone(kit, root):
    kit.run("write", path="kept", content="x")
    mark = kit.checkpoint()
    folder = out(kit, 'echo "$TMPDIR"')
    written = kit.call("write", {"path": f"{folder}/job/run.sh", "content": "echo one\n"})
    assert written.value["change_id"] is None and "scratch space" in written.text
    kit.run("edit", path=f"{folder}/job/run.sh", old_string="one", new_string="two")
    assert out(kit, "sh run.sh", cwd=f"{folder}/job") == "two"
    assert "run.sh" in kit.call("search", {"pattern": "two", "path": folder}).text
    assert kit.changes(mark) == []
    assert kit.call("delete", {"path": folder, "recursive": True}).error.code == "denied"

    kit.run("move", source=f"{folder}/job/run.sh", destination="run.sh")
    assert kit.undo(mark).ok and files.snapshot(root).keys() == {"kept"}
    out(kit, f'ln -s {root.parent} "$TMPDIR/link"')
    assert kit.call("tree", {"path": f"{folder}/link"}).error.code == "denied"


@pytest.mark.usefixtures("bubblewrap")
def test_tmp_and_the_cache_folder_are_the_callers_own(make_kit, home):
    files.put(home, {".cache/lint/hosts": "", ".cache/huggingface/model": "weights\n", ".cache/pip/wheel": ""})
    kit = make_kit()
    name = f"/tmp/{new_marker()}"
    out(kit, f"echo walnut > {name}; mkdir ~/.cache/lint; echo seen > ~/.cache/lint/own; touch ~/.cache/pip/new")
    assert out(kit, f"cat {name} ~/.cache/lint/* ~/.cache/huggingface/model") == "walnut\nseen\nweights"
    assert [kit.run("read", path=path)["text"] for path in (name, "~/.cache/lint/own")] == ["walnut\n", "seen\n"]
    out(kit, f"ln -s {name} link")
    assert kit.run("read", path="link")["text"] == "walnut\n"
    assert not os.path.exists(name) and os.listdir(home / ".cache/lint") == ["hosts"]
    assert (home / ".cache/pip/new").exists()
    assert not kit.bind(user_id="b").call("bash", {"command": f"cat {name} || cat ~/.cache/lint/own"}).ok


def test_a_cache_lasts_between_commands_and_package_caches_stay_shared(make_kit, backend, home):
    kit = make_kit(sandbox={"backend": backend})
    out(kit, 'cd "${XDG_CACHE_HOME:-$HOME/.cache}"; mkdir lint; echo seen > lint/a; touch pip/b')
    assert out(kit, 'cat "${XDG_CACHE_HOME:-$HOME/.cache}/lint/a"') == "seen"
    assert (home / ".cache/pip/b").exists() and not (home / ".cache/lint").exists()


@pytest.mark.usefixtures("bubblewrap")
def test_commands_find_in_the_hosts_tmp_only_what_the_settings_or_variables_name(make_kit, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        files.put(Path(folder), {"bin/greet": {"text": "#!/bin/sh\necho hello\n", "mode": "755"}})
        missed = make_kit().call("bash", {"command": f"cat {folder}/bin/greet"})
        assert not missed.ok and "sandbox.readable" in missed.text
        for shown in folder, "/tmp":
            assert out(make_kit(sandbox={"readable": [shown]}), f"{folder}/bin/greet") == "hello"
        monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
        assert out(make_kit(), f"greet; touch {folder}/new 2> /dev/null || echo refused") == "hello\nrefused"


@pytest.mark.usefixtures("bubblewrap")
def test_a_symlink_in_the_place_of_a_mount_point_is_not_followed(make_kit, root, monkeypatch):
    kit = make_kit()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        files.put(Path(folder), {"a": "walnut"})
        out(kit, f"ln -s {root} {folder}")
        monkeypatch.setenv("NEEDED", folder)
        assert out(kit, f"cat {folder}/a; ls") == "walnut"


def test_killing_one_job_spares_the_others(kit):
    markers = [new_marker() for _ in range(2)]
    jobs = [kit.run("bash", command=f"setsid sleep {marker} > /dev/null 2>&1 &")["id"] for marker in markers]
    eventually(lambda: all(map(marked, markers)))
    kit.run("ps", kill=jobs[0])
    assert not marked(markers[0]) and marked(markers[1])


@pytest.mark.parametrize("attack", ["kill -KILL $PPID", "kill -STOP $PPID", "prlimit --pid $PPID --nofile=0; exit 1"])
def test_a_command_that_disables_its_keeper_is_ended_alone(kit, attack):
    spared, ended = new_marker(), new_marker()
    out(kit, f"sleep {spared} > /dev/null 2>&1 &")
    eventually(lambda: marked(spared))
    outcome = kit.call("bash", {"command": f"setsid sleep {ended} & {attack}; wait", "kill_after": 20})
    assert outcome.error.code == "command_failed"
    eventually(lambda: not marked(ended))
    assert marked(spared) and out(kit, "echo next") == "next"


@pytest.mark.usefixtures("undisturbed")
def test_a_sandbox_that_has_died_is_made_again_with_its_files(kit):
    marker = new_marker()
    out(kit, f'echo kept > "$TMPDIR/a"; sleep {marker} > /dev/null 2>&1 &')
    # The fourth field is the parent of the command's keeper, which is the sandbox's server.
    for how in "KILL", "STOP":
        kit.call("bash", {"command": f"kill -{how} $(cut -d ' ' -f 4 /proc/$PPID/stat); sleep 20"})
        eventually(lambda: not marked(marker) and not kit.jobs())
        assert out(kit, 'cat "$TMPDIR/a"') == "kept"
    scratch = Path(out(kit, 'echo "$TMPDIR"')).parent
    scratch.rename(scratch.with_name("moved"))
    assert out(kit, 'echo new > "$TMPDIR/a"; cat "$TMPDIR/a"') == "new"


@pytest.mark.usefixtures("bubblewrap")
def test_a_sandbox_whose_first_process_is_killed_from_outside_is_made_again(make_kit):
    before = sandboxes()
    kit = make_kit()
    out(kit, "true")
    [wrapper] = sandboxes() - before
    [first] = children(wrapper)
    os.kill(first, signal.SIGKILL)
    eventually(lambda: Path(f"/proc/{wrapper}/stat").read_text().split()[2] == "Z")
    assert out(kit, "echo again") == "again"


@pytest.mark.parametrize("replace", ["rename", "delete"])
def test_a_hidden_file_stays_hidden_when_the_host_replaces_it(make_kit, backend, home, replace):
    files.put(home, {".netrc": "first\n"})
    kit = make_kit(sandbox={"backend": backend})
    job = kit.run("bash", command="sleep 100 > /dev/null 2>&1 &")["id"]
    # The second round may well give the file its first inode again.
    for _ in range(2):
        if replace == "delete":
            (home / ".netrc").unlink()
        (home / "new").write_text("walnut\n")
        (home / "new").rename(home / ".netrc")
    seen = kit.call("bash", {"command": "cat ~/.netrc"})
    assert "walnut" not in seen.text and "set up afresh" in seen.text
    assert kit.run("ps", kill=job) and not kit.jobs()


@pytest.mark.usefixtures("bubblewrap")
def test_strict_hides_a_secret_that_appears_later_and_otherwise_keeps_the_sandbox(make_kit, root):
    kit = make_kit(sandbox={"strict": True})
    first = namespace(kit)
    kit.run("write", path="a", content="x")
    assert namespace(kit) == first
    files.put(root, {".env": "walnut\n"})
    assert not kit.call("bash", {"command": "grep . .env"}).ok


def test_a_running_job_cannot_read_the_undo_data_of_later_edits(kit):
    command = 'until test -e a; do sleep 0.02; done; sleep 0.1; cat "$XDG_STATE_HOME"/toolhaft/undo/*/*.done'
    job = kit.run("bash", command=command, timeout=0.05)["id"]
    kit.run("write", path="a", content="x")
    assert kit.run("ps", id=job, wait=20)["status"] == "failed"


@pytest.mark.usefixtures("undisturbed")
def test_a_sandbox_ends_when_idle_and_on_close_but_not_while_it_has_a_job(make_kit, backend):
    before = sandboxes()
    kit = make_kit(sandbox={"backend": backend, "idle_timeout": 0.2})
    out(kit, 'echo kept > "$TMPDIR/a"')
    eventually(lambda: sandboxes() <= before)
    started = out(kit, "sleep 100 > /dev/null 2>&1 & echo $!")
    assert out(kit, f'sleep 0.5; kill -0 {started}; cat "$TMPDIR/a"') == "kept"
    kit.close()
    assert sandboxes() <= before


def test_a_folder_that_cannot_be_opened_does_not_keep_the_scratch_space(root):
    command = json.dumps({"command": 'mkdir -p "$TMPDIR/a/b"; chmod 0 "$TMPDIR/a"; printf %s "$TMPDIR"'})
    # Root could open it anyway.
    as_a_user = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    folder = run(*as_a_user, NATIVE, "call", "cmd", command, "--toolsets", "shell", cwd=root).stdout.strip()
    assert folder.endswith("/tmp") and not os.path.exists(folder)


def test_fifty_callers_at_once_keep_apart_and_idle_sandboxes_have_a_limit(make_kit, backend, root):
    before = sandboxes()
    kit = make_kit(sandbox={"backend": backend})

    def work(number):
        (root / str(number)).mkdir()
        me = kit.bind(user_id=str(number), roots=[root / str(number)])
        out(me, f'echo {number} > own; cp own "$TMPDIR/a"')
        return out(me, 'cat ../*/own "$TMPDIR"/../../*/tmp/a 2> /dev/null; true')

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(work, range(70))) == [f"{number}\n{number}" for number in range(70)]
    assert len(sandboxes() - before) == 64
    kit.close()
    assert sandboxes() <= before
