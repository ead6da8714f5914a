"""Listing, calling, progress, cancellation and list changes, over both transports and in both eras."""

import pytest
from support.files import put
from support.processes import eventually, marked, new_marker
from wire import HANDSHAKES, STATELESS, code


@pytest.mark.parametrize("version", [*HANDSHAKES, STATELESS])
def test_every_version_is_served_as_asked(servers, transport, version, root):
    wire = servers.connect(transport, version)
    assert version in wire.hello.get("supportedVersions", [wire.hello.get("protocolVersion")])
    assert wire.hello["capabilities"] == {"tools": {"listChanged": True}}
    assert "read" in wire.tools()
    put(root, {"notes": "héllo\n"})
    result = wire.call("read", {"path": "notes"})
    assert (result["structuredContent"]["text"], code(result)) == ("héllo\n", None)
    assert result.get("resultType") == ("complete" if version == STATELESS else None)


def test_a_handshake_with_an_unknown_version_is_offered_the_newest(servers):
    assert servers.connect("stdio", "2023-01-01").hello["protocolVersion"] == HANDSHAKES[-1]


def test_tools_are_listed_with_annotations_and_output_schemas_that_their_results_fit(connect):
    wire = connect(host=True, toolsets=["files"])
    tools = wire.tools()
    assert tools["add"]["annotations"] == {"readOnlyHint": True, "idempotentHint": True}
    assert tools["pay"]["annotations"] == {"destructiveHint": True}
    assert tools["delete"]["annotations"]["destructiveHint"]
    assert tools["add"]["outputSchema"]["properties"] == {"result": {"type": "integer"}}
    assert wire.call("add", {"left": 2, "right": "3"})["structuredContent"] == {"result": 5}
    assert tools["mirror"]["outputSchema"]["required"] == ["x", "y"]
    assert wire.call("mirror", {"x": 1, "y": 2})["structuredContent"] == {"x": 2, "y": 1}


def test_a_failure_is_a_result_and_an_unknown_or_hidden_tool_is_a_protocol_error(connect):
    wire = connect(allowlist=["read"])
    assert code(wire.call("read", {"path": "absent"})) == "not_found"
    assert code(wire.call("read", {"path": []})) == "invalid_arguments"
    assert code(wire.request("tools/call", {"name": "read", "arguments": None})["result"]) == "invalid_arguments"
    assert [wire.start(tool).result(60)["error"]["code"] for tool in ("raed", "tree")] == [-32602, -32602]


def test_progress_is_sent_before_the_result_and_only_when_asked_for(connect):
    wire = connect(host=True)
    wire.call("count")
    wire.call("count", _meta={"progressToken": 7})
    reports = [(n["progressToken"], n["progress"], n["total"]) for n in wire.notices("notifications/progress")]
    assert reports == [(7, 1, 2), (7, 2, 2)]


def test_a_commands_output_arrives_as_progress_while_it_runs(connect, root):
    wire = connect(toolsets=["shell"])
    command = "echo early; until [ -e go ]; do sleep 0.05; done"
    reply = wire.start("bash", {"command": command}, _meta={"progressToken": "mine"})
    [notice] = eventually(lambda: wire.notices("notifications/progress"))
    assert (notice["progressToken"], notice["message"]) == ("mine", "early\n")
    put(root, {"go": ""})
    assert reply.result(60)["result"]["structuredContent"]["stdout"] == "early\n"


def test_cancelling_ends_one_call_and_going_away_ends_the_rest(connect, root):
    wire, cancelled, other = connect(host=True, toolsets=["shell"]), new_marker(), new_marker()
    doomed = [wire.start("bash", {"command": f"sleep {cancelled}", "timeout": 0}), wire.start("wait", {"name": "a"})]
    wire.start("bash", {"command": f"sleep {other}", "timeout": 0})
    eventually(lambda: marked(cancelled) and marked(other) and (root / "a.started").exists())
    for reply in doomed:
        wire.cancel(reply)
    eventually(lambda: not marked(cancelled) and (root / "a.cancelled").exists())
    assert wire.call("add", {"left": 1, "right": 1})["structuredContent"] == {"result": 2}
    assert marked(other)
    wire.leave()
    eventually(lambda: not marked(other))
