"""Bad input gets a JSON-RPC error, and the server carries on."""

import json

import pytest
from support.processes import eventually
from wire import ERAS, StdioWire, code


def refusal(wire, data):
    wire.unasked.clear()
    wire.write(data)
    [reply] = eventually(lambda: wire.unasked, 60)
    return reply.get("id"), reply["error"]["code"]


def test_what_is_not_json_or_not_a_request_is_refused(connect):
    wire = connect()
    for data in b"not JSON", b'{"jsonrpc": "2.0", "method":', b"\xff\xfe", b"[" * 100_000:
        assert refusal(wire, data) == (None, -32700), data[:40]
    assert refusal(wire, b'{"jsonrpc": "2.0", "id": 7, "method":') == (7, -32700)
    for data in b"[]", b"7", b"null", b"{}", b'[{"jsonrpc": "2.0", "id": 7, "method": "ping"}]':
        assert refusal(wire, data) == (None, -32600), data
    for data in b'{"id": 7, "method": "ping"}', b'{"jsonrpc": "2.0", "id": 7, "method": 5}':
        assert refusal(wire, data) == (7, -32600), data
    assert code(wire.call("tree")) is None


def test_a_request_with_an_unusable_id_is_refused_and_runs_nothing(connect, root):
    wire = connect()
    call = wire.message("tools/call", {"name": "mkdir", "arguments": {"path": "new"}})
    for number in None, True, 1.5, [], 2**64:
        assert refusal(wire, json.dumps(call | {"id": number}).encode())[1] == -32600, number
    assert wire.call("tree")["structuredContent"]["entries"] == []


def test_a_lone_surrogate_or_deep_nesting_is_refused_under_its_id(connect):
    wire = connect()
    for content in "\ud800", json.loads("[" * 300 + "]" * 300):
        assert wire.start("write", {"path": "new", "content": content}).result(60)["error"]["code"] == -32700
    assert wire.call("tree")["structuredContent"]["entries"] == []


def test_half_an_emoji_is_named_in_a_call_and_harmless_in_any_other_message(connect):
    wire = connect()
    assert "lone surrogate" in wire.start("write", {"path": "a", "content": "\ud83d"}).result(60)["error"]["message"]
    assert wire.request("tools/list", {"_meta": {"title": "cut \ud83d"}})["result"]["tools"]


def test_bad_parameters_are_told_from_an_unknown_method(connect):
    wire = connect()
    assert wire.request("no/such/method")["error"]["code"] == -32601
    for params in {}, {"name": 5}, {"name": "tree", "arguments": []}:
        assert wire.request("tools/call", params)["error"]["code"] == -32602, params


def test_an_unknown_notification_or_a_stray_answer_is_ignored(connect):
    wire = connect()
    wire.notify("notifications/no_such_thing")
    wire.notify("notifications/cancelled", requestId=99)
    wire.tell({"id": 99, "result": {}})
    assert code(wire.call("tree")) is None


def test_an_oversized_line_is_refused_under_its_id(servers):
    wire = servers.connect("stdio", ERAS[0])
    start, padding = b'{"jsonrpc": "2.0", "method": "ping", ', b'"params": {"padding": "%s"}' % (b"x" * (161 << 20))
    assert refusal(wire, start + b'"id": 7, ' + padding + b"}") == (7, -32600)
    # The TypeScript SDK puts the id last.
    assert refusal(wire, start + padding + b', "id": 8}') == (8, -32600)
    assert code(wire.call("tree")) is None


@pytest.mark.parametrize(
    "early",
    [
        {"id": 7, "method": "tools/list"},
        {"id": 7, "method": "initialize", "params": {"protocolVersion": 5}},
        {"method": "notifications/initialized"},
        {"id": 7, "result": {}},
        {"id": None, "error": {"code": -32700, "message": "what?"}},
    ],
    ids=["request", "bad-handshake", "notice", "answer", "error"],
)
def test_a_message_before_the_handshake_does_not_end_the_server(servers, era, early, root):
    wire = StdioWire(servers.command("stdio"), root, era, {})
    servers.callback(wire.leave)
    wire.tell(early)
    assert code(wire.greet().call("tree")) is None
