"""With `keep_shell_state`, the folder and exported variables last from one of a caller's commands to the next."""

import shutil

import pytest
from support.machine import require_backend
from toolhaft import Decision

SHOW = 'echo "$PWD|${NUT-unset}"'


@pytest.fixture
def kit(make_kit, root):
    (root / "sub").mkdir()
    return make_kit(keep_shell_state=True)


def run(kit, command, **others):
    return kit.call("cmd", {"command": command, **others})


def state(kit, **others):
    return run(kit, SHOW, **others).value["stdout"].removesuffix("\n")


@pytest.mark.parametrize("shell", [None, "bash", "zsh", "sh"])
@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("true", 0),
        ("exit 3", 3),
        ("set -eu; false; echo unreached", 1),
        ("trap 'echo own trap >&2' EXIT; (exit 4)", 4),
        ("PATH=/nowhere; exec > /dev/null 2>&1; set -x; sleep", 127),
        ("sleep 0 & # a comment", 0),
    ],
)
def test_state_lasts_however_the_command_ends(kit, root, shell, ending, code):
    if shell and not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    value = run(kit, f"cd sub; export NUT=walnut; {ending}", shell=shell).value
    assert (value["exit_code"], value["stdout"]) == (code, "")
    assert value["stderr"] == ("own trap\n" if "trap" in ending else "")
    assert state(kit) == f"{root}/sub|walnut"


@pytest.mark.parametrize("backend", [pytest.param("bubblewrap", marks=pytest.mark.keeper), "landlock", None])
def test_state_lasts_in_every_sandbox(make_kit, backend):
    sandbox = {"backend": require_backend(backend)} if backend else {"mode": "off"}
    kit = make_kit(keep_shell_state=True, sandbox=sandbox, read_only=bool(backend))
    run(kit, "cd /usr; export NUT=walnut")
    assert state(kit) == "/usr|walnut"


@pytest.mark.parametrize("value", ["", "a b\n\n", "$(touch made) `touch made` '\"\\", "é 漢 😀", "-n", "a=b"])
def test_a_value_and_a_folders_name_stay_text(kit, root, value):
    run(kit, 'export NUT="$GIVEN"; mkdir "./x$GIVEN"; cd "./x$GIVEN"', env={"GIVEN": value})
    assert state(kit) == f"{root}/x{value}|{value}"
    assert not list(root.rglob("made"))


def test_bytes_that_are_not_utf_8_last(kit):
    run(kit, r"export NUT=$'\xff'")
    assert run(kit, 'printf %s "$NUT" | od -An -tx1').text.strip() == "ff"


def test_only_exported_variables_last_and_unset_ones_stay_unset(kit):
    run(kit, "NUT=local; unset PAGER; export BASH_ENV='$(echo sourced >&2)'")
    assert run(kit, 'echo "${NUT-unset} ${PAGER-unset}"').text == "unset unset\n"
    assert "toolhaft_" not in run(kit, "env").text.replace("toolhaft-", "")


def test_cd_goes_back_to_the_previous_folder(kit, root):
    run(kit, "cd sub")
    run(kit, "cd /usr")
    assert run(kit, "cd -").text == f"{root}/sub\n"


def test_a_calls_own_cwd_and_env_are_for_that_call(kit, root):
    run(kit, "cd sub; export NUT=walnut")
    assert state(kit, cwd=".", env={"NUT": "pecan"}) == f"{root}|pecan"
    assert state(kit) == f"{root}/sub|walnut"


def test_each_caller_has_its_own_state(kit, root):
    run(kit.bind(user_id="a", session_id="1"), "cd sub; export NUT=walnut")
    assert state(kit.bind(user_id="a", session_id="1")) == f"{root}/sub|walnut"
    for other in (kit, kit.bind(user_id="a", session_id="2"), kit.bind(user_id="a", session_id="1", read_only=True)):
        assert state(other) == f"{root}|unset"


def test_without_the_setting_nothing_lasts(make_kit, root):
    kit = make_kit()
    run(kit, "cd /usr; export NUT=walnut")
    assert state(kit) == f"{root}|unset"


def test_steps_in_order_hand_it_on_and_steps_that_overlap_do_not(kit, root):
    steps = run(kit, ["cd sub;", ["export NUT=one", "cd /usr"], SHOW]).value["steps"]
    assert steps[-1]["stdout"] == f"{root}/sub|unset\n"


def test_a_hung_or_killed_command_neither_blocks_nor_changes_the_next(kit, root):
    run(kit, "export NUT=walnut")
    job = run(kit, "cd sub; export NUT=late; until test -e go; do sleep 0.05; done", timeout=0.1).value["id"]
    assert run(kit, "cd sub; export NUT=killed; sleep 60", kill_after=0.3).error.code == "timeout"
    (root / "sub/go").touch()
    assert kit.call("ps", {"id": job, "wait": 30}).value["status"] == "succeeded"
    assert state(kit) == f"{root}|walnut"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("exec true", "did not hand on"),
        ("export BIG=$(head -c 110000 /dev/zero | tr '\\0' x)", "were not kept"),
        ("export BIG=$(head -c 3000000 /dev/zero | tr '\\0' x)", "did not hand on"),
        ('rm "$__toolhaft_file"; ln -s /etc/passwd "$__toolhaft_file"; __toolhaft_file=', "did not hand on"),
        ('rm "$__toolhaft_file"; mkfifo "$__toolhaft_file"; __toolhaft_file=', "did not hand on"),
    ],
)
def test_a_state_that_is_not_kept_is_reported(kit, root, command, words):
    assert words in run(kit, f"cd sub; export NUT=walnut; {command}").text
    assert state(kit) == f"{root}|unset"


def test_a_command_does_not_run_in_another_folder_than_the_model_expects(kit, root):
    run(kit, "cd sub; export NUT=walnut")
    kit.call("delete", {"path": "sub"})
    refused = run(kit, ["touch one;", "touch two"])
    assert f"not run, since the folder {root}/sub is gone" in refused.text
    assert (refused.ok, list(root.iterdir())) == (False, [])
    assert state(kit) == f"{root}|walnut"


def test_a_command_that_removes_its_own_folder_is_told(kit, root):
    run(kit, "cd sub")
    assert "the next command starts in the first root" in run(kit, "rmdir ../sub").text
    assert state(kit) == f"{root}|unset"


def test_an_approver_sees_the_folder_and_the_variables(make_kit):
    messages = []
    kit = make_kit(
        keep_shell_state=True, ask=["cmd"], approver=lambda request: messages.append(request.message) or True
    )
    run(kit, "mkdir sub; cd sub; export NUT=walnut")
    run(kit, "ls")
    assert messages[1] == 'Run in sub:\nls\nwith variables from earlier commands {"NUT":"walnut"}'


def test_a_package_runner_takes_over_the_state(kit, root):
    run(kit, """cd sub; printf '#!/bin/sh\\necho "$PWD $*"' > npx; chmod +x npx; export PATH="$PWD:$PATH" """)
    assert kit.call("npx", {"package": "a", "args": ["$(b)"]}).value["stdout"] == f"{root}/sub --yes a $(b)\n"


def test_an_interactive_command_takes_over_the_state(kit, root):
    run(kit, "cd sub")
    assert state(kit, interactive=True) == f"{root}/sub|unset"


def test_a_shell_that_cannot_take_it_over_is_refused(kit):
    assert run(kit, "print(1)", shell="python3").error.code == "unsupported"


def test_an_approval_that_is_remembered_holds_only_for_its_folder(make_kit, root):
    asked = []

    def approver(request):
        asked.append(request.message.splitlines()[0])
        return Decision("allow", remember="session")

    kit = make_kit(keep_shell_state=True, commands={"ask": ["rm", "npx"]}, approver=approver)
    run(kit, """mkdir sub; cd sub; printf '#!/bin/sh' > npx; chmod +x npx; export PATH="$PWD:$PATH" """)
    for move in ("true", "true", "cd .."):
        run(kit, move)
        assert run(kit, "rm -f absent").ok and kit.call("npx", {"package": "a"}).ok
    assert asked == ["Run in sub:"] * 2 + ["Run in .:"] * 2


@pytest.mark.parametrize("asked", ["write", "cmd"])
def test_a_stored_call_takes_its_state_to_another_kit_but_no_secret(make_kit, root, tmp_path, asked):
    (root / "settings").write_text("NUT=walnut API_TOKEN=token-value DB=postgres://u:password-value@h/db")
    rules = {"commands": {"ask": ["echo"]}} if asked == "cmd" else {"ask": ["write"]}
    settings = {"keep_shell_state": True, "approver": "defer", "store": f"file:{tmp_path}/store.db", **rules}
    first = make_kit(**settings)
    assert run(first, "mkdir sub; set -a; . ./settings; cd sub").ok
    calls = [("write", {"path": "a", "content": ""}), ("cmd", {"command": 'echo "$PWD|$NUT"'})]
    turn = first.handle([{"type": "tool_use", "id": name, "name": name, "input": given} for name, given in calls])
    first.close()
    assert b"-value" not in b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))

    second = make_kit(**settings)
    second.approvals.approve(turn.pending[0].id)
    assert second.resume(turn).outcomes[1].text == f"{root}/sub|walnut\n"
