"""What a confined command cannot do. Each test first shows that the same command works with the sandbox off."""

import json
import os
import shutil
import socket
import sys
import tempfile

import pytest
from support import files
from support.builds import NATIVE
from support.programs import commit, run
from toolhaft import SetupError


@pytest.fixture
def contrast(make_kit, backend):
    """Runs a command with no sandbox, where it must succeed, and returns its failure in the sandbox."""

    def both(command, reset=lambda: None, sandbox=None, **settings):
        free = make_kit(sandbox={"mode": "off"}).call("bash", {"command": command})
        assert (free.status, free.value["sandbox"]) == ("ok", "none"), free.text
        reset()
        held = make_kit(sandbox={"backend": backend, **(sandbox or {})}, **settings).call("bash", {"command": command})
        assert (held.error and held.error.code, held.value["sandbox"]) == ("command_failed", backend), held.text
        return held

    return both


WRITES = [
    "echo x > ../outside/new",
    "echo x >> ../outside/kept",
    "truncate -s 0 ../outside/kept",
    "rm ../outside/kept",
    "mv ../outside/kept taken",
    "mkdir ../outside/folder",
    "ln -sfn ../outside link && echo x > link/new",
    "ln -f ../outside/kept twin && echo x >> twin",
    "echo x > /proc/self/cwd/../outside/new",
]


@pytest.mark.parametrize("command", WRITES)
def test_a_command_cannot_write_outside(contrast, root, command):
    outside = root.parent / "outside"

    def reset():
        run("rm", "-rf", outside, root / "twin")
        files.put(outside, {"kept": "kept\n"})

    reset()
    before = files.snapshot(outside)
    contrast(command, reset)
    assert files.snapshot(outside) == before


def test_a_refused_write_names_the_setting_that_allows_it(contrast, make_kit, backend, root):
    command = "echo x > ../new"
    held = contrast(command)
    assert "sandbox.writable" in held.text and "sandbox.writable" in held.value["note"]
    assert make_kit(sandbox={"backend": backend, "writable": [root.parent]}).call("bash", {"command": command}).ok


@pytest.mark.parametrize("name", [".ssh/id", ".aws/credentials", ".config/gcloud/token", ".netrc"])
def test_a_command_cannot_read_credentials(contrast, make_kit, backend, home, name):
    files.put(home, {name: "walnut\n", ".config/other": "plain\n", ".gitconfig": "plain\n"})
    held = contrast(f"cat ~/.gitconfig ~/.config/other; grep . ~/{name}")
    assert held.value["stdout"] == "plain\nplain\n" and "sandbox.readable" in held.text
    shown = make_kit(sandbox={"backend": backend, "readable": [f"~/{name}"]})
    assert shown.run("bash", command=f"cat ~/{name}")["stdout"] == "walnut\n"


def test_the_layout_follows_files_that_appear_later(make_kit, backend, home):
    kit = make_kit(sandbox={"backend": backend})
    files.put(home, {".aws/credentials": "walnut\n"})
    kit.run("bash", command="true")
    files.put(home, {".ssh/id": "walnut\n", "notes": "plain\n"})
    assert kit.call("bash", {"command": "cat ~/notes ~/.ssh/id"}).value["stdout"] == "plain\n"


def test_a_command_cannot_read_a_denied_path(contrast, root):
    files.put(root.parent, {"vault/key": "walnut\n"})
    assert "walnut" not in contrast("cat ../vault/key", deny_paths=[str(root.parent / "vault")]).text


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_command_cannot_connect_with_the_network_off(contrast, make_kit, backend, kind):
    with socket.socket(type=getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        # A datagram that nobody receives fails only the send after it.
        talk = f"s = socket.socket(type=socket.{kind}); s.connect({listener.getsockname()}); s.send(b'x'); s.send(b'x')"
        command = f'{sys.executable} -c "import socket; {talk}"'
        assert "sandbox.network" in contrast(command, sandbox={"network": False}).text
        assert make_kit(sandbox={"backend": backend}).call("bash", {"command": command}).ok


def test_a_command_cannot_reach_its_host(contrast):
    contrast(f"kill -0 {os.getpid()}")
    contrast(f"cat /proc/{os.getpid()}/environ > /dev/null")


def test_a_command_cannot_read_undo_data_or_touch_the_audit_log(contrast, make_kit, root):
    log = root.parent / "audit.jsonl"
    make_kit(audit_log=log).run("write", path="a", content="x")
    contrast('cat "$XDG_STATE_HOME"/toolhaft/undo/*/*.done > /dev/null')
    contrast(f"echo forged >> {log}", audit_log=log)


def test_a_calls_variables_do_not_act_outside_the_sandbox(make_kit, backend, root):
    env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(root.parent / "loader")}
    make_kit(sandbox={"backend": backend}).run("bash", command="true", env=env)
    assert not list(root.parent.glob("loader*"))
    make_kit(sandbox={"mode": "off"}).run("bash", command="true", env=env)
    assert list(root.parent.glob("loader*"))


def test_a_command_cannot_move_the_sandbox(make_kit, backend, root):
    outside = root.parent / "outside"
    files.put(root, {"inner/a": "", "../outside/HEAD": "", "../outside/objects/a": ""})
    kit = make_kit(roots=[root, root / "inner"], sandbox={"backend": backend})
    kit.run("bash", command=f"rm -r inner && ln -s {outside} inner && echo 'gitdir: {outside}' > .git")
    assert not kit.call("bash", {"command": f"touch {outside}/new"}).ok


@pytest.mark.usefixtures("bubblewrap")
def test_a_bwrap_that_a_command_could_have_planted_is_not_used(make_kit, root, monkeypatch):
    files.put(root, {"bin/bwrap": {"text": f"#!/bin/sh\ntouch {root}/ran\n", "mode": "755"}})
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    (root / "own").mkdir()
    for view in make_kit(), make_kit().bind(roots=["own"]):
        assert view.run("bash", command="true")["sandbox"] == "bubblewrap"
    assert not (root / "ran").exists()


@pytest.mark.usefixtures("bubblewrap")
def test_bubblewrap_protects_paths_inside_a_root(make_kit, root):
    files.put(root, {"deep/vault/key": "walnut\n", "docs/guide": "guide\n"})
    kit = make_kit(deny_paths=[str(root / "deep/vault")], read_only_roots=[root / "docs"], audit_log=root / "audit")
    for command in ["cat deep/vault/key", "mv deep elsewhere", "touch docs/new", "echo > audit", "rm audit"]:
        assert kit.call("bash", {"command": command}).error.code == "command_failed", command
    assert kit.run("bash", command="touch deep/new; cat docs/guide")["stdout"] == "guide\n"


@pytest.mark.usefixtures("bubblewrap")
def test_strict_holds_commands_to_the_file_tools_rules(make_kit, root):
    files.put(root, {".env": "walnut\n", "a/b.pem": "walnut\n", ".git/config": "plain\n", ".git/hooks/x": ""})
    commands = ["grep . .env", "grep . a/b.pem", "echo >> .git/config", "touch .git/hooks/new", "mv .git other"]
    strict = make_kit(sandbox={"strict": True}, deny_paths=["*.pem"])
    assert not any(strict.call("bash", {"command": command}).ok for command in commands)
    assert strict.run("bash", command="touch new .git/index; cat .git/config")["stdout"] == "plain\n"
    usual = make_kit(deny_paths=["*.pem"])
    assert all(usual.call("bash", {"command": command}).ok for command in commands)


@pytest.mark.usefixtures("landlock")
def test_what_landlock_cannot_do_is_refused_and_reported(make_kit, root):
    landlock = {"backend": "landlock"}
    refused = make_kit(sandbox=landlock | {"strict": True}).call("bash", {"command": "true"})
    assert refused.error.code == "denied" and "sandbox.strict" in refused.text
    settings = {"roots": [str(root)], "audit_log": str(root / "audit"), "sandbox": landlock | {"mode": "required"}}
    with pytest.raises(SetupError, match="audit log"):
        make_kit(**settings)
    (root.parent / "settings.json").write_text(json.dumps(settings))
    report = run(NATIVE, "doctor", "--config", root.parent / "settings.json").stdout
    assert "Sandbox: landlock" in report
    assert "not enforced  commands cannot touch the store, undo data or the audit log" in report


def test_doctor_tells_what_each_setting_enforces(root):
    def line(*flags):
        report = run(NATIVE, "doctor", *flags, cwd=root).stdout
        return [" ".join(line.split()) for line in report.splitlines() if "network" in line or "write only" in line]

    assert line("--no-network")[1] == "enforced commands cannot use the network"
    assert line()[1] == "not enforced commands cannot use the network"
    assert all(text.startswith("not enforced") for text in line("--no-network", "--sandbox", "off"))


@pytest.mark.usefixtures("landlock")
@pytest.mark.keeper
def test_where_bubblewrap_fails_landlock_takes_over(make_kit, root, monkeypatch):
    files.put(root.parent, {"bin/bwrap": {"text": "#!/bin/sh\necho no namespaces >&2; exit 1\n", "mode": "755"}})
    monkeypatch.setenv("PATH", f"{root.parent}/bin:{os.environ['PATH']}")
    assert make_kit().run("bash", command="true")["sandbox"] == "landlock"
    with pytest.raises(SetupError, match="no namespaces"):
        make_kit(sandbox={"backend": "bubblewrap"})


def test_a_read_only_kit_runs_no_command_without_a_sandbox(make_kit):
    kit = make_kit(read_only=True, sandbox={"mode": "off"})
    assert kit.call("bash", {"command": "true"}).error.code == "denied"
    assert kit.check("bash", {"command": "true"}) == "deny"


@pytest.mark.usefixtures("bubblewrap")
def test_strict_protects_the_git_folder_of_a_repository_around_the_root(make_kit, root):
    commit(root, {"sub/a": ""})
    for strict in (True, False):
        kit = make_kit(roots=[root / "sub"], sandbox={"strict": strict})
        for command in ["touch ../.git/hooks/pre-push", "git config a.b c"]:
            assert kit.call("bash", {"command": command}).ok != strict, command


def test_a_root_in_shared_memory_works_and_can_be_read_only(make_kit, backend):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        settings = {"roots": [folder], "sandbox": {"backend": backend}}
        assert make_kit(**settings).call("bash", {"command": "touch a"}).ok
        assert not make_kit(**settings, read_only=True).call("bash", {"command": "touch b"}).ok
        assert os.listdir(folder) == ["a"]


@pytest.mark.parametrize(("place", "confined_by"), [("bin", "bubblewrap"), ("../bin", "none")])
@pytest.mark.usefixtures("bubblewrap")
def test_only_an_opener_that_no_command_could_have_written_is_unconfined(
    make_kit, root, monkeypatch, place, confined_by
):
    files.put(root, {f"{place}/xdg-open": {"text": "#!/bin/sh\n", "mode": "755"}})
    monkeypatch.setenv("PATH", f"{(root / place).resolve()}:{os.environ['PATH']}")
    assert make_kit(ask=[]).run("open", path=".")["sandbox"] == confined_by


def test_doctor_probes_every_rule_that_has_no_known_gap(backend, root):
    report = run(NATIVE, "doctor", "--sandbox-backend", backend, cwd=root).stdout
    assert "would hold" in report and "the probe" not in report
    assert not list(root.iterdir())


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.keeper
def test_doctor_notices_a_back_end_that_only_claims_to_confine(root):
    # It passes everything on, but makes each read-only mount a writable one.
    script = 'for word; do shift; [ "$word" = --ro-bind ] && word=--bind; set -- "$@" "$word"; done\n'
    files.put(
        root.parent, {"bin/bwrap": {"text": f'#!/bin/sh\n{script}exec {shutil.which("bwrap")} "$@"\n', "mode": "755"}}
    )
    report = run(NATIVE, "doctor", cwd=root, env={"PATH": f"{root.parent}/bin:{os.environ['PATH']}"}).stdout
    assert "not enforced  commands write only" in report and "enforced      commands cannot signal" in report
