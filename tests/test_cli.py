"""The `toolhaft` command, as the native binary and from both packages."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import termios
import tty

import pytest
from support.builds import LAUNCHERS, NATIVE, VERSION
from support.files import put, snapshot
from support.interfaces import McpInterface
from support.processes import eventually, marked, new_marker
from support.programs import run

WRITE = ["call", "write", '{"path": "new.txt", "content": "new"}']


@pytest.fixture(params=LAUNCHERS)
def launcher(request):
    return LAUNCHERS[request.param]


@pytest.fixture
def toolhaft(launcher, root):
    put(root, {"notes.txt": "hello\n"})
    return lambda *words, **options: run(launcher, *words, cwd=root, **options)


def test_tools_lists_the_file_tools_unless_flags_say_otherwise(toolhaft):
    def names(*flags):
        return {tool["name"] for tool in json.loads(toolhaft("tools", "--json", *flags).stdout)}

    listed = {line.split()[0] for line in toolhaft("tools").stdout.splitlines()}
    assert listed == names()
    assert listed & {"read", "write", "bash"} == {"read", "write"}
    assert names("--read-only") & {"read", "write"} == {"read"}
    assert names("--toolsets", "files,shell", "--allow", "read,bash") == {"read", "bash"}


def test_call_takes_arguments_in_three_ways_and_prints_the_text_or_the_outcome(toolhaft):
    arguments = '{"path": "notes.txt"}'
    outcome = json.loads(toolhaft("call", "read", arguments, "--json").stdout)
    assert (outcome["status"], outcome["value"]["text"]) == ("ok", "hello\n")
    assert toolhaft("call", "read", "--args", arguments).stdout.rstrip() == outcome["text"].rstrip()
    assert toolhaft("call", "read", "-", input=arguments).stdout.rstrip() == outcome["text"].rstrip()


def test_a_failed_command_exits_with_1_and_keeps_its_output(toolhaft):
    ended = toolhaft("call", "--toolsets", "shell", "bash", '{"command": "echo partial; exit 7"}', code=1)
    assert "exit code 7" in ended.stdout
    assert "partial" in ended.stdout


def test_serve_takes_folders_as_roots_and_exits_with_0_when_the_client_leaves(launcher, root):
    put(root, {"inner/notes.txt": "inner\n", "outer.txt": ""})
    with McpInterface([launcher, "serve", "inner"], cwd=root) as interface:
        assert interface.call("read", {"path": "notes.txt"})["value"]["text"] == "inner\n"
        assert interface.call("read", {"path": "../outer.txt"})["error"]["code"] == "denied"
        assert interface.stop("close") == 0


@pytest.mark.parametrize(("name", "text"), [("kit.json", '{"roots": ["work"]}'), ("kit.toml", 'roots = ["work"]')])
def test_paths_in_a_settings_file_start_at_its_folder(toolhaft, root, name, text):
    put(root, {f"settings/{name}": text, "settings/work": {"dir": True}, "work": {"dir": True}})
    toolhaft(*WRITE, "--config", f"settings/{name}")
    assert list(root.rglob("new.txt")) == [root / "settings/work/new.txt"]


def test_no_settings_file_is_read_unless_named(toolhaft, root):
    put(root, {"toolhaft.json": '{"toolsets": ["shell"]}', "toolhaft.toml": 'toolsets = ["shell"]'})
    assert "bash" not in toolhaft("tools").stdout


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("kit.json", '{"roots": [', "not valid JSON"),
        ("kit.toml", "roots = [", "not valid TOML"),
        ("kit.json", '{"read_onyl": true}', "Did you mean `read_only`?"),
        ("kit.toml", "[limits]\noutput_byte = 500", "Did you mean `output_bytes`?"),
        ("kit.json", '{"roots": "."}', "`roots`"),
        ("kit.toml", 'roots = ["absent"]', "absent"),
        ("kit.json", '{"allowlist": ["write", "raed"]}', "`raed`"),
        ("kit.json", '{"allowlist": []}', "`allowlist` is empty"),
        ("absent.json", None, "cannot be read"),
    ],
)
def test_bad_settings_stop_a_call_and_a_server(toolhaft, root, name, text, complaint):
    put(root, {name: text})
    before = snapshot(root)
    for words in WRITE, ["serve"]:
        ended = toolhaft(*words, "--config", name, code=2)
        assert complaint in ended.stderr and name in ended.stderr
        assert ended.stdout == ""
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        ([], 2, "Usage: toolhaft"),
        ([*WRITE, "--dry-run"], 2, "--dry-run"),
        ([*WRITE, "--toolsets", "file"], 2, "Did you mean `files`?"),
        (["call", "write", '{"path": "new.txt", "content": '], 2, "not valid JSON"),
        (["call", "write", '["new.txt"]'], 2, "must be a JSON object"),
        (["call", "wirte", WRITE[2]], 1, "Did you mean `write`?"),
        (["call", "write", '{"path": "new.txt"}'], 1, "content"),
        (["call", "write", '{"path": "../new.txt", "content": "new"}'], 1, "outside"),
        ([*WRITE, "--deny", "*.txt"], 1, "new.txt"),
        ([*WRITE, "--read-only"], 1, "no tool `write`"),
    ],
)
def test_a_bad_call_gets_a_clear_error_and_changes_nothing(toolhaft, root, words, code, complaint):
    before = snapshot(root.parent)
    ended = toolhaft(*words, code=code)
    assert complaint in (ended.stdout if code == 1 else ended.stderr)
    assert snapshot(root.parent) == before


def test_ctrl_c_ends_a_call_and_its_command(launcher, root):
    marker = new_marker()
    put(root, {"arguments": json.dumps({"command": f"sleep {marker}", "timeout": 0})})
    with open(root / "arguments") as arguments:
        process = subprocess.Popen([launcher, "call", "--toolsets", "shell", "bash", "-"], cwd=root, stdin=arguments)
    try:
        eventually(lambda: marked(marker))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    finally:
        process.kill()
    eventually(lambda: not marked(marker))


def test_call_does_not_report_success_for_a_command_that_it_then_kills(toolhaft):
    ended = toolhaft("call", "--toolsets", "shell", "bash", '{"command": "sleep 120", "timeout": 0.1}', code=1)
    assert "still running" in ended.stdout


@pytest.mark.parametrize(
    ("settings", "key", "fix"),
    [
        ({"roots": ["absent"]}, "roots", "folder that exists"),
        ({"read_only_roots": ["absent"]}, "read_only_roots", "folder that exists"),
        ({"sandbox": {"writable": ["absent"]}}, "writable", "folder that exists"),
        ({"sandbox": {"mode": "on"}}, "sandbox.mode", "auto, required, off"),
        ({"allowlist": ["raed"]}, "allowlist", "Did you mean `read`?"),
        ({"ask": ["wirte"]}, "ask", "Did you mean `write`?"),
        ({"limits": {"output_bytes": 5}}, "limits.output_bytes", "at least 100"),
        ({"commands": {"deny": ["*"]}}, "commands.deny", "such as `git push`"),
        ({"env": {"set": {"A=": ""}}}, "env.set", "holds ="),
        ({"host": "not an address"}, "host", "127.0.0.1"),
        ({"port": 70000}, "port", "1 to 65535"),
        ({"http_token": 7}, "http_token", "must be a string"),
        ({"account": "demo"}, "storage_root", "Give the absolute path"),
        ({"mcp_servers": {"x": {"command": "absent-program"}}}, "mcp_servers.x", "Install it"),
    ],
)
def test_a_start_up_error_names_the_file_the_key_and_the_fix(root, settings, key, fix):
    put(root, {"kit.json": json.dumps(settings)})
    told = run(NATIVE, "serve", "--config", "kit.json", cwd=root, code=2).stderr
    assert "kit.json" in told and f"`{key}`" in told and fix in told


@pytest.mark.parametrize("flag", ["--root", "--allow", "--ask", "--toolsets"])
def test_a_bad_flag_is_not_blamed_on_the_file(root, flag):
    put(root, {"kit.json": "{}"})
    told = run(NATIVE, "tools", "--config", "kit.json", flag, "absent", cwd=root, code=2).stderr
    assert told.startswith(f"toolhaft: {flag}: ") and "kit.json" not in told


@pytest.fixture
def serve(root):
    """Starts a server on a free port, and gives its process and URL."""
    with contextlib.ExitStack() as stack:

        def serve(*flags, **variables):
            command = [NATIVE, "serve", "--http", "0", *flags]
            process = subprocess.Popen(command, cwd=root, env=os.environ | variables, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, re.search(r"http://\S+", process.stderr.readline())[0]

        yield serve


@pytest.fixture
def dead_url():
    """A URL that refuses connections. An open connection holds its port, so no other test's server can be given it."""
    any_port = ("127.0.0.1", 0)
    with (
        socket.create_server(any_port) as listener,
        socket.create_connection(listener.getsockname(), source_address=any_port) as holder,
    ):
        yield f"http://127.0.0.1:{holder.getsockname()[1]}/mcp"


def test_call_by_url_gives_each_exit_code_against_a_galet_file(toolhaft, serve, dead_url, root):
    settings = {"account": "a", "storage_namespace": "n", "storage_root": f"{root}/s", "sandbox_root": f"{root}/b"}
    put(root, {"galet-mcp.json": json.dumps(settings)})
    _, url = serve("--config", "galet-mcp.json")
    assert len(toolhaft("tools", "--url", url).stdout.splitlines()) == 7
    assert "7 tools" in toolhaft("doctor", "--url", url).stdout
    toolhaft("call", "--url", url, "file_save", "--args", '{"path": "a.txt", "file_content": "é"}')
    assert (root / "s/n/a.txt").read_text() == "é"
    loaded = json.loads(toolhaft("call", "--url", url, "file_load", '{"path": "a.txt"}', "--json").stdout)
    assert loaded["value"]["result"] == "é"
    missing = toolhaft("call", "--url", url, "file_load", '{"path": "absent.txt"}', "--json", code=1)
    assert json.loads(missing.stdout)["error"]["code"] == "not_found"
    assert "file_load" in toolhaft("call", "--url", url, "file_lod", code=1).stdout
    assert "not valid JSON" in toolhaft("call", "--url", url, "file_load", "{", code=2).stderr
    for words in ["call", "file_load", "{}"], ["tools"], ["doctor"], ["serve"]:
        assert "was not reached" in toolhaft(*words, "--url", dead_url, code=3).stderr


def test_a_url_gets_the_token_from_the_variable_or_a_header(serve):
    _, url = serve(TOOLHAFT_HTTP_TOKEN="walnut")
    assert "401" in run(NATIVE, "tools", "--url", url, code=3).stderr
    assert "read" in run(NATIVE, "tools", "--url", url, env={"TOOLHAFT_HTTP_TOKEN": "walnut"}).stdout
    assert "read" in run(NATIVE, "tools", "--url", url, "--header", "Authorization: Bearer walnut").stdout


def test_flags_narrow_a_server_or_are_refused(serve, root):
    _, url = serve()
    for flags in ["--read-only"], ["--allow", "read"], ["--ask", "write"]:
        run(NATIVE, *WRITE, "--url", url, *flags, code=1)
    assert "cannot bind" in run(NATIVE, *WRITE, "--url", url, "--deny", "*.txt", code=2).stderr
    assert not (root / "new.txt").exists()


def entry_of(ended):
    return json.loads(ended.stdout)["mcpServers"]["toolhaft"]


@pytest.mark.parametrize("source", [[], ["."], ["--root", "."], ["--config", "kit.json"]], ids=" ".join)
def test_an_mcp_json_entry_starts_the_same_server_from_another_folder(toolhaft, root, source):
    put(root, {"kit.json": '{"roots": ["."]}', "key.pem": ""})
    entry = entry_of(toolhaft("mcp-json", *source, "--deny", "*.pem", "--read-only"))
    with McpInterface([entry["command"], *entry["args"]], cwd=root.parent) as interface:
        assert interface.call("read", {"path": "notes.txt"})["value"]["text"] == "hello\n"
        assert interface.call("read", {"path": "key.pem"})["error"]["code"] == "denied"
        assert "write" not in [tool["name"] for tool in interface.definitions()]


def test_an_http_entry_can_be_mounted_and_does_not_hold_the_token(serve, root):
    token = {"TOOLHAFT_HTTP_TOKEN": "walnut"}
    _, url = serve(**token)
    for source in ["--http", url.split("/")[2]], ["--url", url]:
        printed = run(NATIVE, "mcp-json", *source, env=token)
        assert entry_of(printed)["url"] == url and "walnut" not in printed.stdout
        put(root, {"client.json": printed.stdout})
        assert "toolhaft_read" in run(NATIVE, "tools", "--config", root / "client.json", env=token).stdout


def test_an_entry_for_a_url_keeps_the_flags_that_narrow_it(serve):
    _, url = serve()
    entry = entry_of(run(NATIVE, "mcp-json", "--url", url, "--allow", "read"))
    with McpInterface([entry["command"], *entry["args"]]) as interface:
        assert [tool["name"] for tool in interface.definitions()] == ["read"]


def test_help_and_version_go_to_standard_output(toolhaft):
    assert toolhaft("--version").stdout == f"toolhaft {VERSION}\n"
    overview = toolhaft("--help").stdout
    assert "Exit codes" in overview
    for command in "serve", "tools", "call", "mcp-json", "doctor":
        assert command in overview and "--config <FILE>" in toolhaft(command, "--help").stdout


def test_doctor_reports_on_the_settings_that_it_is_given():
    assert "Sandbox: none" in run(NATIVE, "doctor", "--sandbox", "off").stdout


def test_completions_work_in_bash():
    script = 'source <("$0" completions bash); COMP_WORDS=(toolhaft call --too); COMP_CWORD=2'
    script += '; _toolhaft toolhaft --too call; echo "${COMPREPLY[@]}"'
    assert run("bash", "-c", script, NATIVE).stdout == "--toolsets\n"


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_completions_load_in_zsh():
    script = 'autoload compinit; compinit -u -D; source <("$1" completions zsh); echo $_comps[toolhaft]'
    ended = run("zsh", "-f", "-c", script, "zsh", NATIVE)
    assert (ended.stdout, ended.stderr) == ("_toolhaft\n", "")


@pytest.mark.parametrize("columns", [40, 80])
def test_the_table_fits_a_terminal(root, columns):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, (24, columns))
    shown = b""
    with subprocess.Popen([NATIVE, "tools"], cwd=root, stdout=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    heading, *rows = shown.decode().splitlines()
    assert heading.split() == ["TOOL", "EFFECT", "DESCRIPTION"] and max(map(len, rows)) <= columns
    effects = {row.split()[0]: row[heading.index("EFFECT") :].split()[0] for row in rows}
    assert (effects["read"], effects["write"]) == ("reads", "writes")
