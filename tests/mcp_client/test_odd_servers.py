"""Lists and answers at the edges of the protocol."""

import json

import pytest
from peers import names, saying
from support.processes import eventually
from toolhaft import SetupError, Toolkit

OBJECT = {"type": "object"}
WRAPPER = {"type": "object", "properties": {"result": {"type": "integer"}}, "required": ["result"]}


def text(words):
    return {"type": "text", "text": words}


def test_every_page_of_a_list_is_followed(mount, raw):
    assert names(mount(raw.entry)) == ["reply", "wait", "die", "relist", "about", "spawn", "http", "look"]
    assert len(raw.heard("tools/list")) == 3


def test_a_list_with_no_end_is_refused(mount, start_raw, transport):
    with pytest.raises(SetupError, match="no end"):
        # The refusal comes after 1,000 pages, which a loaded machine does not get through in the usual time.
        mount({**start_raw(transport, "endless").entry, "timeout": 120})


@pytest.mark.parametrize("quirk", ["oldest", "deaf", "fragile"])
def test_an_old_server_is_started_once_whatever_it_does_with_unknown_methods(mount, start_raw, quirk):
    raw = start_raw("stdio", quirk)
    assert mount(raw.entry).call("reply", saying("hello")).text == "hello"
    assert len(raw.heard("start")) == 1 and not raw.heard("server/discover")


def test_results_become_text_values_and_blocks(mount, raw):
    kit = mount(raw.entry)

    def outcome(**result):
        outcome = kit.call("reply", {"answer": {"result": result}})
        assert outcome.ok, outcome.text
        return outcome.text, outcome.value, outcome.content

    assert outcome(content=[text("a"), text("b")]) == ("a\nb", "a\nb", [])
    assert outcome(content=[text("7")], structuredContent={"result": 7}) == ("7", 7, [])
    assert outcome(content=[text('{"result": 7}')], structuredContent={"result": 7})[1] == {"result": 7}
    assert outcome(structuredContent={"a": 1}) == ('{"a":1}', {"a": 1}, [])
    assert outcome()[1:] == outcome(content=[])[1:] == outcome(_meta={"a": 1})[1:] == (None, [])
    audio = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
    resource = {"type": "resource", "resource": {"uri": "note://1", "text": "body"}}
    assert outcome(content=[audio, resource])[2] == [
        {"type": "audio", "data": "AAAA", "mime_type": "audio/wav"},
        {"type": "resource", "uri": "note://1", "text": "body"},
    ]
    assert "note://2" in outcome(content=[{"type": "resource_link", "uri": "note://2", "name": "two"}])[0]
    assert outcome(content=[text("kept"), {"type": "hologram"}])[0] == 'kept\n{"type":"hologram"}'


def test_base64_is_tidied_and_a_block_that_stays_bad_is_left_out_alone(mount, raw):
    sent = ["QUJD\nRA==\n", "QUJDRA", "data:image/png;base64,QUJDRA==", "/tmp/shot.png"]
    pictures = [{"type": "image", "data": data, "mimeType": "image/png"} for data in sent]
    outcome = mount(raw.entry).call("reply", {"answer": {"result": {"content": [text("Saved."), *pictures]}}})
    assert (outcome.value, [block["data"] for block in outcome.content]) == ("Saved.", ["QUJDRA=="] * 3)
    assert outcome.text.startswith("Saved.\nA block of the result was left out")


@pytest.mark.parametrize(
    ("answer", "code", "told", "value"),
    [
        (
            {"result": {"isError": True, "content": [text("no")], "structuredContent": {"a": 1}}},
            "failed",
            "no",
            {"a": 1},
        ),
        ({"result": {"isError": True, "content": []}}, "failed", "did not say why", None),
        ({"result": {"isError": True, "content": [text("no"), {"type": "hologram"}]}}, "failed", "no", None),
        ({"error": {"code": -32602, "message": "bad size"}}, "invalid_arguments", "bad size", None),
        (
            {"result": {"isError": True, "content": [], "structuredContent": {"why": "no"}}},
            "failed",
            "no",
            {"why": "no"},
        ),
        ({"error": {"code": -32602, "message": "bad", "data": ["size"]}}, "invalid_arguments", "size", ["size"]),
        ({"error": {"code": -32603, "message": "broke"}}, "failed", "broke", None),
        ({"result": {"content": "words"}}, "invalid_output", "not a tool's result", None),
        ({"result": {"isError": "yes", "content": []}}, "invalid_output", "not a tool's result", None),
        ({"result": {"resultType": "input_required", "requestState": "x"}}, "failed", "more input", None),
    ],
)
def test_a_failure_is_never_a_success_and_keeps_the_connection(mount, raw, answer, code, told, value):
    kit = mount(raw.entry)
    outcome = kit.call("reply", {"answer": answer})
    assert (outcome.error.code, outcome.value) == (code, value) and told in outcome.text
    assert kit.call("reply", saying("next")).ok and len(raw.heard("initialize")) == 1


@pytest.mark.parametrize("result", ["[" * 300 + "]" * 300, "{"])
def test_an_answer_that_cannot_be_read_is_an_error_and_no_wait(mount, raw, result):
    kit = mount(raw.entry)
    assert kit.call("reply", {"lines": [f'{{"jsonrpc": "2.0", "id": ID, "result": {result}}}']}).error.code == "failed"
    assert kit.call("reply", saying("next")).ok


def test_stray_prints_and_a_servers_own_requests_do_not_disturb_a_call(mount, raw):
    ping, sampling = ({"jsonrpc": "2.0", "id": name, "method": name} for name in ["ping", "sampling/createMessage"])
    lines = ["debug: starting", "[1, 2]", '{"level": "info"}', json.dumps(ping), json.dumps(sampling)]
    assert mount(raw.entry).call("reply", {"lines": lines, **saying("done")}).text == "done"
    eventually(lambda: {answer["id"]: "result" in answer for answer in raw.heard(None)}.get("ping"))


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_print_neither_hides_an_answer_nor_passes_for_one(mount, start_raw, size):
    answer = json.dumps({"jsonrpc": "2.0", "id": 0, **saying("x" * size)["answer"]}).replace('"id": 0', '"id": ID')
    logged = 'received {"jsonrpc": "2.0", "id": ID, "method": "tools/call"}'
    lines = ['{"id": ID, "name": "a row"}', logged, f"working...{answer}"]
    assert mount(start_raw("stdio").entry).run("reply", lines=lines) == "x" * size


def test_progress_comes_in_order_and_before_the_outcome(mount, raw):
    events = []
    assert mount(raw.entry, on_event=events.append).call("reply", {"steps": 5, **saying("done")}).ok
    steps = [event.progress for event in events]
    assert steps == sorted(steps) and (steps[-1], events[-1].total, events[-1].message) == (5, 5, "working")


def test_a_change_that_a_call_makes_to_the_list_is_there_when_it_returns(mount, raw):
    kit = mount(raw.entry)
    assert kit.call("relist", {"tools": [{"name": "new", "inputSchema": OBJECT}]}).ok
    assert kit.run("new")["tool"] == "new"
    assert kit.call("look", {"number": 1}).error.code == "unknown_tool"


def test_every_odd_name_gets_a_usable_one_of_its_own(raw):
    odd = ["a b", "a/b", "a_b", "读取", "写入", "x" * 200, "x" * 201]
    with Toolkit(mcp_servers={"my server": raw.entry}) as kit:
        kit.run("my_server_relist", tools=[{"name": name, "inputSchema": OBJECT} for name in odd])
        given = eventually(lambda: names(kit)[7:] if "my_server_look" not in names(kit) else None)
        assert [kit.run(name)["tool"] for name in given] == odd
        assert given[2] == "my_server_a_b"


def test_an_odd_definition_costs_neither_its_tool_nor_the_others(mount, raw):
    kit = mount(raw.entry)
    elsewhere = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
    tools = [
        {"name": "bare"},
        {"name": "untyped", "description": None, "inputSchema": {}, "annotations": {"readOnlyHint": "yes"}},
        {"name": "referring", "inputSchema": elsewhere, "outputSchema": elsewhere},
        {"description": "It has no name."},
        {"name": "misfit", "inputSchema": OBJECT, "outputSchema": WRAPPER},
    ]
    kit.run("relist", tools=tools)
    eventually(lambda: names(kit)[7:] == ["bare", "untyped", "referring", "misfit"])
    for name in "bare", "untyped", "referring":
        assert kit.run(name, a=1) == {"tool": name, "arguments": {"a": 1}}
    assert kit.call("misfit").error.code == "invalid_output"


def test_an_output_schema_that_does_not_compile_is_not_offered_to_others(mount, raw):
    kit = mount(raw.entry)
    kit.run("relist", tools=[{"name": "odd", "outputSchema": {"type": "object", "properties": {"a": {"type": "int"}}}}])
    assert "outputSchema" not in kit.definitions()[-1] and kit.run("odd")["tool"] == "odd"


def test_empty_repeated_and_long_names_cost_no_tool(raw):
    with Toolkit.from_mcp(raw.entry) as server, Toolkit() as kit:
        server.run("relist", tools=[{"name": name} for name in ["", "twice", "twice", "x" * 90, "x" * 89 + "y"]])
        kit.mount(server, prefix="p" * 60)
        assert [kit.run(name)["tool"] for name in names(kit)[7:]] == ["", "twice", "x" * 90, "x" * 89 + "y"]


@pytest.mark.parametrize("quirk", ["empty-cursor-goes-on", "empty-cursor-starts-again", "empty-cursor-is-refused"])
def test_an_empty_cursor_gives_each_tool_once_whatever_the_server_means_by_it(mount, start_raw, quirk):
    kit = mount(start_raw("stdio", quirk).entry)
    assert names(kit) == ["reply", "wait", "die", "relist", "about", "spawn", "http", "look"]


@pytest.mark.parametrize(("transport", "quirk"), [("stdio", "plain"), ("http", "plain"), ("http", "json")])
def test_half_an_emoji_costs_only_itself(mount, start_raw, transport, quirk):
    kit = mount(start_raw(transport, quirk, "half-emoji").entry)
    assert kit.definitions()[-1]["description"] == "Cut \ufffd"
    result = r'{"content": [{"type": "text", "text": "\ud83d\ude00 \ude00 \\ud83d \ud83d"}]}'
    answered = kit.call("reply", {"lines": [f'{{"jsonrpc": "2.0", "id": ID, "result": {result}}}']})
    assert (answered.ok, answered.text) == (True, "😀 \ufffd \\ud83d \ufffd")
    refused = kit.call(
        "reply", {"lines": [r'{"jsonrpc": "2.0", "id": ID, "error": {"code": 1, "message": "no \ud83d"}}']}
    )
    assert refused.error.message == "no \ufffd"


def test_a_listing_that_is_refused_is_tried_again_without_a_call(mount, raw):
    kit = mount(raw.entry)
    kit.run("relist", tools=[{"name": "new"}], refusals=3)
    eventually(lambda: "new" in names(kit))
    assert len(raw.heard("initialize")) == 1


def test_a_change_is_found_although_the_stream_of_announcements_was_refused(mount, start_raw):
    raw = start_raw("http", "busy-stream")
    kit = mount(raw.entry)
    eventually(lambda: raw.heard("GET"))
    kit.run("relist", tools=[{"name": "new"}], quietly=True)
    eventually(lambda: "new" in names(kit))
