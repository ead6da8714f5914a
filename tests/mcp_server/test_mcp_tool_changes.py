"""A client hears of each tool that is added once the server has answered its greeting or its subscription."""

import json
import subprocess

from support.processes import eventually
from wire import HANDSHAKES, STATELESS, StdioWire, Wire

CHANGED = "notifications/tools/list_changed"


def test_a_tool_that_is_added_later_is_announced(connect):
    wire = connect(host=True)
    wire.follow_changes()
    assert "grown" not in wire.tools()
    wire.call("grow")
    eventually(lambda: wire.notices(CHANGED))
    assert "grown" in wire.tools()


def test_a_tool_that_is_added_before_the_handshake_ends_is_announced(servers, root):
    wire = StdioWire(servers.command("stdio", host=True), root, HANDSHAKES[-1], {})
    servers.callback(wire.leave)
    client = {"name": "tests", "version": "0"}
    wire.request("initialize", {"protocolVersion": wire.version, "capabilities": {}, "clientInfo": client})
    assert "grown" not in wire.tools()
    wire.call("grow")
    wire.notify("notifications/initialized")
    eventually(lambda: wire.notices(CHANGED))


def test_a_tool_that_is_added_while_a_subscription_is_acknowledged_is_announced(servers, root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = servers.enter_context(subprocess.Popen(servers.command("stdio", host=True), cwd=root, **pipes))
    servers.callback(server.kill)
    wire = Wire(STATELESS, {})

    def send(message):
        server.stdin.write(json.dumps(message).encode() + b"\n")
        server.stdin.flush()

    send(wire.message("server/discover"))
    server.stdout.readline()
    send(wire.message("tools/call", {"name": "grow", "arguments": {"when_exists": "go"}}))
    # The acknowledgement repeats this id, which is so long that the server waits for us to read it.
    subscription = wire.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    send(subscription | {"id": "a" * 2_000_000})
    server.stdout.peek()
    (root / "go").touch()
    eventually((root / "grown").exists)
    methods = (json.loads(line).get("method") for line in server.stdout)
    assert next(methods) == "notifications/subscriptions/acknowledged"
    assert CHANGED in methods
