"""The limits in docs/reference/mcp.md and docs/reference/mounting.md."""

import threading

import pytest
from mcp_client.peers import RawPeer
from mcp_server.wire import HANDSHAKES, STATELESS, HttpWire, StdioWire
from refusals import MIB
from support.builds import NATIVE
from support.interfaces import McpInterface
from support.processes import eventually
from toolhaft import SetupError, Toolkit


def test_a_stdio_line_is_not_held_whole(root):
    with McpInterface([NATIVE, "serve"], root) as interface:
        for _ in range(1024):
            interface.process.stdin.write(b"a" * MIB)
        interface.write("")
        assert interface.call("tree")["status"] == "ok"
        [reply] = interface.unasked
        assert (reply["error"]["code"], str(160 * MIB) in reply["error"]["message"]) == (-32600, True), reply


def test_a_messages_nesting(root):
    with McpInterface([NATIVE, "serve"], root) as interface:
        interface.write("[" * MIB)
        assert interface.call("tree")["status"] == "ok"
        [reply] = interface.unasked
        assert (reply["error"]["code"], "recursion limit" in reply["error"]["message"]) == (-32700, True), reply


def client(kit):
    return HttpWire(kit.serve(port=0, wait=False).url, STATELESS, {})


def test_http_body_bytes():
    with Toolkit() as kit:
        response = client(kit).open(iter([b" " * MIB] * 33)).getresponse()
        said = response.read().decode()
    assert (response.status, str(32 * MIB) in said, "http_body_bytes" in said) == (413, True, True), said


def test_http_calls():
    started, done = threading.Event(), threading.Event()
    with Toolkit(tools={"wait": lambda: started.set() or done.wait(120)}, limits={"http_calls": 1}) as kit:
        wire = client(kit)
        wire.start("wait")
        eventually(started.is_set, 60)
        response = wire.post("tools/call", {"name": "wait"})
        done.set()
        assert (response.status, b"limits.http_calls" in response.read()) == (503, True)


def test_http_sessions():
    with Toolkit(limits={"http_sessions": 2}) as kit:
        url = kit.serve(port=0, wait=False).url
        wires = [HttpWire(url, HANDSHAKES[-1], {}).greet() for _ in range(50)]
        assert [wire.post().status for wire in wires] == [404] * 48 + [200] * 2


def test_calls_that_wait_for_a_clients_user(root):
    wire = StdioWire([NATIVE, "serve", "--ask", "tree", "--root", root], root, STATELESS, {"elicitation": {"form": {}}})
    for _ in range(1000):
        assert wire.start("tree").result(60)["result"]["resultType"] == "input_required"
    assert "1000 calls" in wire.start("tree").result(60)["error"]["message"]
    wire.leave()


def test_the_pages_of_a_mounted_servers_list(tmp_path):
    with pytest.raises(SetupError, match="1000 pages"):
        Toolkit(mcp_servers={"peer": RawPeer("stdio", tmp_path / "journal", ["endless"]).entry})
