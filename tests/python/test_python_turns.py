"""A provider's message in, and a turn out."""

import asyncio
import json
import threading

import pydantic
import pytest
from toolhaft import ToolError, Toolkit

either_way = pytest.mark.parametrize(
    "handle", [Toolkit.handle, lambda *words: asyncio.run(Toolkit.ahandle(*words))], ids=["handle", "ahandle"]
)


def add(left: int, right: int) -> int:
    """Add two integers."""
    return left + right


def uses(*calls):
    blocks = [
        {"type": "tool_use", "id": f"id{n}", "name": name, "input": given} for n, (name, given) in enumerate(calls)
    ]
    return {"role": "assistant", "content": blocks}


@pytest.mark.parametrize("format", ["mcp", "openai", "openai-strict", "openai-responses", "anthropic", "gemini"])
def test_tools_are_listed_in_every_format(format):
    [listed] = Toolkit("shop", [add]).definitions(format)
    assert all(word in json.dumps(listed) for word in ('"add"', "Add two integers.", '"left"'))


def test_an_unknown_format_and_an_unreadable_message_raise():
    kit = Toolkit("shop", [add])
    with pytest.raises(ToolError, match="anthropic"):
        kit.definitions("antropic")
    circular = []
    circular.append(circular)
    for message in 3, object(), circular:
        with pytest.raises(ToolError) as raised:
            kit.handle(message)
        assert raised.value.code == "invalid_arguments"


@either_way
@pytest.mark.parametrize("read_only", [False, True])
def test_each_outcome_has_its_own_cause(handle, read_only):
    kit = Toolkit("shop", [add])

    @kit.tool(read_only=read_only)
    async def crash(key: str):
        raise KeyError(key)

    turn = handle(
        kit, uses(("crash", {"key": "a"}), ("crash", {"key": "b"}), ("add", {"left": 1, "right": 2}), ("x", {}))
    )
    first, second, added, unknown = turn.outcomes
    assert (first.error.cause.args, second.error.cause.args, added.value) == (("a",), ("b",), 3)
    assert (unknown.error.code, unknown.error.cause) == ("unknown_tool", None)
    [message] = turn.messages
    assert [block["tool_use_id"] for block in message["content"]] == [call["id"] for call in turn.calls]


@either_way
def test_plain_functions_that_only_read_run_side_by_side(handle):
    kit, both = Toolkit(), threading.Barrier(2)
    kit.tool(lambda: both.wait(30), name="meet", read_only=True)
    assert sorted(outcome.value for outcome in handle(kit, uses(("meet", {}), ("meet", {}))).outcomes) == [0, 1]


@either_way
def test_a_message_with_no_calls_gives_an_empty_turn(handle):
    turn = handle(Toolkit(), {"role": "assistant", "content": "Done."})
    assert (turn.messages, turn.outcomes) == ([], [])


def test_an_sdks_objects_are_read_with_their_bytes():
    class Part(pydantic.BaseModel):
        text: str | None = None
        thought_signature: bytes | None = None
        function_call: dict | None = None

    class Content(pydantic.BaseModel):
        role: str
        parts: list[Part]

    part = Part(thought_signature=b"\xff\xfe", function_call={"name": "add", "args": {"left": 1.0, "right": 2}})
    content = Content(role="model", parts=[part])
    for message in content, content.model_dump(), [part], {"role": "model", "parts": [part]}:
        turn = Toolkit("shop", [add]).handle(message)
        assert (turn.format, turn.outcomes[0].value) == ("gemini", 3)


@pytest.mark.parametrize("value", [2**70 + 1, float("nan"), "\ud800"], ids=["huge", "nan", "surrogate"])
def test_an_argument_that_json_cannot_hold_fails_only_its_own_call(value):
    message = uses(("add", {"left": value, "right": 1}), ("add", {"left": 1, "right": 2}))
    refused, added = Toolkit("shop", [add]).handle(message).outcomes
    assert (refused.error.code, added.value) == ("invalid_arguments", 3)


def test_half_an_emoji_is_named_where_a_server_gives_the_arguments_as_an_object():
    call = {"id": "c", "function": {"name": "say", "arguments": {"text": "Done \ud83d"}}}
    [outcome] = Toolkit(tools={"say": lambda text: text}).handle({"tool_calls": [call], "\ud83d": 1}).outcomes
    assert outcome.error.code == "invalid_arguments" and "surrogate" in outcome.text


def test_a_bound_view_handles_as_its_caller():
    turn = Toolkit("shop", [add]).bind(principal=[]).handle(uses(("add", {"left": 1, "right": 2})))
    assert turn.outcomes[0].error.code == "denied"
