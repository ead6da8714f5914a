"""The core's log, in Python's `logging` and on the command's standard error."""

import asyncio
import json
import logging
import sys
import urllib.error
import urllib.request

import pytest
from support.builds import LAUNCHERS, NATIVE
from support.processes import eventually
from support.programs import run
from toolhaft import Toolkit

CHATTY = [sys.executable, "-c", "import sys; print('\\x1b[2Jkey', sys.argv[1], file=sys.stderr)"]


def test_debug_records_follow_the_loggers_level(caplog):
    kit = Toolkit(toolsets=["files"])
    kit.call("read", {"path": "missing"})
    assert caplog.records == []
    with caplog.at_level(logging.DEBUG, "toolhaft"):
        kit.call("write", {"path": "/outside", "content": "a secret"})
    kit.call("read", {"path": "missing"})
    [record] = caplog.records
    assert (record.name, record.levelno) == ("toolhaft", logging.DEBUG)
    assert json.loads(record.getMessage().removeprefix("call "))["arguments"] == {"path": "/outside", "content": None}


def test_a_servers_records_come_while_it_waits(caplog):
    def knock(url):
        with pytest.raises(urllib.error.HTTPError) as refused:
            urllib.request.urlopen(url)
        refused.value.close()
        eventually(lambda: "refused with HTTP 401" in caplog.text)

    async def main():
        async with await Toolkit(http_token="right").aserve(port=0, wait=False) as server:
            await asyncio.to_thread(knock, server.url)

    caplog.set_level(logging.INFO, "toolhaft")
    asyncio.run(main())


def test_a_library_prints_nothing():
    program = "from toolhaft import *; Toolkit(mcp_servers={'a': {'command': 'false', 'optional': True}}).definitions()"
    assert run(sys.executable, "-c", program).stderr == ""


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_command_logs_at_the_level_that_it_is_given(launcher, root):
    def logged(*flags, **env):
        return run(LAUNCHERS[launcher], "call", "tree", *flags, cwd=root, env=env).stderr

    assert logged() == logged("--log", "off", TOOLHAFT_LOG="debug") == ""
    for text in logged("--log", "debug"), logged(TOOLHAFT_LOG=" DEBUG"):
        assert text.startswith('toolhaft: debug: call {"time":')


def test_a_bad_level_is_refused(root):
    assert (
        "TOOLHAFT_LOG must be one of off," in run(NATIVE, "tools", cwd=root, env={"TOOLHAFT_LOG": "all"}, code=2).stderr
    )


def test_a_servers_stderr_is_logged_without_its_secrets_or_escapes(root):
    entry = {"command": [*CHATTY, "${CHATTY_KEY}"]}
    (root / "kit.json").write_text(json.dumps({"mcp_servers": {"chatty": entry}}))
    env = {"CHATTY_KEY": "a-long-secret"}
    logged = run(NATIVE, "tools", "--config", "kit.json", "--log", "debug", cwd=root, env=env, code=3).stderr
    assert "wrote: \\u{1b}[2Jkey [redacted]\n" in logged
    assert "a-long-secret" not in logged
