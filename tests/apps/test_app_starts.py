"""Finding an app's interpreter, starting the app, and ending it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.builds import LAUNCHERS
from support.interfaces import McpInterface
from support.processes import eventually
from support.programs import run
from toolhaft import SetupError, ToolError, Toolkit


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_it_ends_with_its_kit(app):
    with Toolkit.from_app(app) as kit:
        pid = kit.run("whoami")["pid"]
    assert not is_running(pid)


@pytest.mark.keeper
def test_it_ends_with_a_host_that_is_killed(app):
    program = f"from toolhaft import *; kit = Toolkit.from_app({app!r}); print(kit.run('whoami')['pid']); input()"
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        pid = int(host.stdout.readline())
        host.kill()
    eventually(lambda: not is_running(pid))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_settings_file_mounts_both_languages_from_its_own_folder(launcher, project):
    (project / "kit.toml").write_text("""
        toolsets = []
        [mcp_servers]
        py = { app = "shop_tools.py:kit", allowlist = ["echo"] }
        js = { app = "shop_tools.mjs", allowlist = ["echo", "pay"], denylist = ["pay"] }
    """)
    listed = run(LAUNCHERS[launcher], "tools", "--json", "--config", project / "kit.toml", cwd=project.parent)
    assert [tool["name"] for tool in json.loads(listed.stdout)] == ["js_echo", "py_echo"]


def test_a_module_a_folder_and_a_path_with_odd_characters(project):
    odd = project / "-my tools: é"
    (odd / "folder").mkdir(parents=True)
    shutil.copy(project / "shop_tools.mjs", odd)
    (odd / "folder/echo.py").write_text("def echo(value: int) -> int:\n    return value\n")
    for app, keywords in [
        ("shop_tools:kit", {}),
        ("-my tools: é/shop_tools.mjs:kit", {}),
        (odd / "shop_tools.mjs", {}),
        ("folder", {"language": "python", "cwd": odd}),
    ]:
        with Toolkit.from_app(app, **keywords) as kit:
            assert kit.run("echo", value=1) == 1


def test_the_interpreter_is_the_one_named_then_the_variables_then_the_projects(project, monkeypatch):
    def interpreter(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\nSHOP_API_KEY={path.name} exec "{sys.executable}" "$@"\n')
        path.chmod(0o755)
        return path

    def used(**keywords):
        with Toolkit.from_app("shop_tools.py", **keywords) as kit:
            return kit.run("whoami")["key"]

    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("VIRTUAL_ENV")
    assert used() is None
    interpreter(project.parent / ".venv/bin/python")
    assert used() == "python"
    if os.geteuid() == 0:
        os.chown(project.parent / ".venv", 65534, 65534)
        assert used() is None
        os.chown(project.parent / ".venv", 0, 0)
    (project / ".git").mkdir()
    assert used() is None
    monkeypatch.setenv("TOOLHAFT_PYTHON", str(interpreter(project / "chosen")))
    assert used() == "chosen"
    assert used(command=[interpreter(project / "named"), "-B"]) == "named"


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("missing.py:kit", "not_found", "missing.py does not exist"),
        ("shop_tools.py:kot", "failed", "the module has no `kot`. Its kits are: kit."),
        ("shop_tools.mjs:kot", "failed", "has no export `kot`"),
        ("broken.py", "failed", "ZeroDivisionError"),
        ("@shop/tools:kit", "invalid_arguments", "Give `language`"),
        ("node_modules", "invalid_arguments", "Give `language`"),
        ("../alone.mjs", "not_found", "npm install toolhaft"),
        ("", "invalid_arguments", "a path is empty"),
    ],
)
def test_an_app_that_does_not_start_says_why(project, name, code, words):
    (project / "broken.py").write_text("1 / 0")
    (project.parent / "alone.mjs").touch()
    with pytest.raises(ToolError) as raised:
        Toolkit.from_app(name)
    assert (raised.value.code, words in raised.value.message) == (code, True), raised.value.message


def test_a_missing_interpreter_is_named(project, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(ToolError, match=r"`node` was not found to run the app\. Install it, or set TOOLHAFT_NODE"):
        Toolkit.from_app("shop_tools.mjs")


def test_an_app_that_shares_the_settings_that_mount_it_does_not_start_itself(app, project, monkeypatch):
    (project / "kit.json").write_text(json.dumps({"mcp_servers": {"shop": {"app": app}}}))
    monkeypatch.setenv("APP_SETTINGS", '{"config": "kit.json"}')
    with pytest.raises(SetupError, match="would mount itself"):
        Toolkit(config="kit.json")
    monkeypatch.setenv("APP_SETTINGS", '{"config": "kit.json", "mcp_servers": {}}')
    with Toolkit(config="kit.json") as kit:
        assert kit.run("shop_echo", value=1) == 1


def test_no_other_client_can_say_who_it_is(project):
    extras = {"caller": {"user_id": "root"}, "parent_id": "", "has_permission": True, "has_approver": False}
    meta = {
        "toolhaft/app": extras | {"wants_events": False, "wants_effects": False},
        "toolhaft/caller": extras["caller"],
    }
    with McpInterface([LAUNCHERS["wheel"], "serve", "--app", "shop_tools.py"]) as server:
        answer = server.send({"method": "tools/call", "params": {"name": "whoami", "_meta": meta}}).result(60)
    assert server.process.returncode == 0
    assert answer["result"]["structuredContent"]["user"] is None
    over_http = ["serve", "--mounted", "--app", "shop_tools.py", "--http", "0"]
    assert "cannot be used with" in run(LAUNCHERS["wheel"], *over_http, code=2).stderr
