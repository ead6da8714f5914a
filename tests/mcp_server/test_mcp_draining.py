"""`/healthz`, and how an HTTP server ends on SIGTERM."""

import json
import re
import signal
import subprocess
import threading

import pytest
from support.builds import LAUNCHERS, NATIVE, REPOSITORY
from support.processes import eventually, marked, new_marker
from toolhaft import Toolkit
from wire import ACCEPT, HANDSHAKES, STATELESS, HttpWire, code

UNTIL_TOLD = {"command": "touch started; until test -e go; do sleep 0.02; done; echo finished", "timeout": 0}
APPS = {
    "wheel": ("app.py", "from toolhaft import Toolkit\nkit = Toolkit(toolsets=['shell'])"),
    "npm": ("app.mjs", "import { Toolkit } from 'toolhaft';\nexport default new Toolkit({ toolsets: ['shell'] });"),
}


def health(url, **options):
    with HttpWire(url, STATELESS, {}).open(None, method="GET", path="/healthz", **options).getresponse() as response:
        return response.status, json.load(response)["status"]


@pytest.fixture
def serve(servers, root):
    """Takes a launcher and its flags, and gives the server's process and URL."""

    def start(launcher, *flags):
        process = subprocess.Popen(
            [launcher, "serve", "--http", "0", *flags], cwd=root, stderr=subprocess.PIPE, text=True
        )
        servers.enter_context(process)
        servers.callback(process.kill)
        return process, re.search(r"http://\S+", process.stderr.readline())[0]

    return start


def test_health_needs_no_token_and_no_allowed_host(servers):
    url = servers.url(http_token="secret")
    assert health(url) == health(url, headers={"Host": "10.1.2.3:8765"}) == (200, "ok")


@pytest.mark.parametrize(
    ("launcher", "has_app"), [*((name, False) for name in LAUNCHERS), *((name, True) for name in APPS)]
)
def test_sigterm_lets_a_running_call_finish_and_refuses_new_ones(serve, servers, era, root, launcher, has_app):
    flags = ["--toolsets", "shell"]
    if has_app:
        name, source = APPS[launcher]
        (root / name).write_text(source)
        (root / "node_modules").symlink_to(REPOSITORY / "node_modules")
        flags = ["--app", name]
    process, url = serve(LAUNCHERS[launcher], *flags)
    wire = servers.join(url, era)
    wire.follow_changes()
    running = wire.start("cmd", UNTIL_TOLD)
    eventually((root / "started").exists)

    process.terminate()
    eventually(lambda: health(url) == (503, "draining"))
    with wire.post("tools/call", {"name": "cmd", "arguments": {"command": "touch late"}}) as refused:
        assert (refused.status, "shutting down. Nothing ran" in refused.read().decode()) == (503, True)
    (root / "go").touch()
    assert "finished" in running.result(60)["result"]["content"][0]["text"]
    assert (process.wait(60), (root / "late").exists()) == (0, False)


def test_a_call_that_outlasts_the_limit_is_cancelled_and_its_client_is_told(serve, servers, era, root):
    (root / "kit.json").write_text('{"toolsets": ["shell"], "limits": {"drain_timeout": 0.2}, "audit_log": "../audit"}')
    process, url = serve(NATIVE, "--config", "kit.json")
    marker = new_marker()
    running = servers.join(url, era).start("cmd", {"command": f"sleep {marker}", "timeout": 0})
    eventually(lambda: marked(marker))
    process.terminate()
    assert code(running.result(60)["result"]) == "cancelled"
    assert (process.wait(60), marked(marker)) == (0, [])
    assert "`limits.drain_timeout`" in process.stderr.read()
    assert json.loads((root.parent / "audit").read_text())["code"] == "cancelled"


def test_an_approval_can_still_be_answered_while_it_drains(serve, servers, era, root):
    process, url = serve(NATIVE, "--ask", "changes")
    wire = servers.join(url, era, {"elicitation": {}})

    def answer():
        process.terminate()
        eventually(lambda: health(url)[0] == 503)
        return ACCEPT

    wire.answerers["elicitation/create"] = answer
    assert code(wire.call("write", {"path": "a", "content": "new"})) is None
    assert (process.wait(60), (root / "a").read_text()) == (0, "new")


def test_a_second_sigterm_ends_it_at_once(serve, servers, root):
    process, url = serve(NATIVE, "--toolsets", "shell")
    servers.join(url, HANDSHAKES[-1]).start("cmd", UNTIL_TOLD)
    eventually((root / "started").exists)
    process.terminate()
    eventually(lambda: health(url)[0] == 503)
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM


def test_a_host_drains_its_own_server(servers, root):
    records = []
    with Toolkit(toolsets=["shell"], roots=[root], on_audit=records.append) as kit:
        server = kit.serve(port=0, wait=False)
        running = servers.join(server.url, STATELESS).start("cmd", UNTIL_TOLD)
        eventually((root / "started").exists)
        draining = threading.Thread(target=server.drain)
        draining.start()
        eventually(lambda: health(server.url)[0] == 503)
        (root / "go").touch()
        draining.join(60)
        assert (code(running.result(60)["result"]), [record["status"] for record in records]) == (None, ["ok"])
