"""No call in a reply is passed over, and none runs that the model did not finish or did not mean for this kit."""

import json
import typing

import pytest
from anthropic.types.beta import BetaStopReason
from google.genai.types import FinishReason, GenerateContentResponse
from toolhaft import ToolError, Toolkit, Turn


@pytest.fixture
def ran():
    return []


@pytest.fixture
def kit(ran):
    return Toolkit(tools={"note": lambda word: ran.append(word)})


def use(word, **more):
    return {"type": "tool_use", "id": word, "name": "note", "input": {"word": word}, **more}


def function(word):
    return {"name": "note", "arguments": json.dumps({"word": word})}


def item(word, **more):
    return {"type": "function_call", "call_id": word, **function(word), **more}


def chat_message(*words, **more):
    return {"role": "assistant", "tool_calls": [{"id": word, "function": function(word)} for word in words], **more}


def anthropic(reason, *after):
    return {"role": "assistant", "content": [use("a"), use("b"), *after], "stop_reason": reason}


def chat(reason, **more):
    return {"choices": [{"message": chat_message("a", "b"), "finish_reason": reason, **more}]}


def responses(status, reason=None, *after):
    details = reason and {"reason": reason}
    return {"output": [item("a"), item("b"), *after], "status": status, "incomplete_details": details}


def gemini(reason, *after):
    parts = [{"functionCall": {"name": "note", "args": {"word": word}}} for word in "ab"]
    return {"candidates": [{"content": {"role": "model", "parts": [*parts, *after]}, "finishReason": reason}]}


def assert_runs(kit, ran, reply, words):
    turn = kit.handle(reply)
    assert ran == list(words)
    assert ["not run" in outcome.text for outcome in turn.outcomes] == [word not in words for word in "ab"]


@pytest.mark.parametrize("reason", typing.get_args(BetaStopReason))
def test_each_of_anthropics_stop_reasons(kit, ran, reason):
    cut = dict.fromkeys(["max_tokens", "model_context_window_exceeded", "server_timeout"], "a")
    assert_runs(kit, ran, anthropic(reason), (cut | {"refusal": "", "schema_enforcement_failed": ""}).get(reason, "ab"))


@pytest.mark.parametrize("reason", FinishReason)
def test_each_of_geminis_finish_reasons(kit, ran, reason):
    words = {"STOP": "ab", "FINISH_REASON_UNSPECIFIED": "ab", "MAX_TOKENS": "a", "CONTINUATION": "a"}
    assert_runs(kit, ran, GenerateContentResponse.model_validate(gemini(reason.value)), words.get(reason.value, ""))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (chat("stop", stop_reason="</tool>"), "ab"),
        (chat("eos"), "ab"),
        (chat(None), "ab"),
        (chat("tool_callsstop"), "ab"),
        (chat("function_calls"), "ab"),
        (chat("FinishReason.STOP"), "ab"),
        (chat("tool_callslength"), ""),
        (chat("tool_calls", native_finish_reason="a_word_of_its_own"), "ab"),
        (chat("tool_calls", native_finish_reason="max_tokens"), "a"),
        ({"message": chat_message("a", "b"), "done_reason": "length"}, "a"),
        (gemini(1), "ab"),
        (gemini(2), "a"),
        (gemini(3), ""),
        (responses("requires_action"), "ab"),
        (chat("length"), "a"),
        (chat("content_filter"), ""),
        (chat("error"), ""),
        (chat_message("a", "b", refusal="I cannot."), ""),
        (responses("completed"), "ab"),
        (responses("incomplete"), "a"),
        (responses("incomplete", "max_output_tokens"), "a"),
        (responses("incomplete", "content_filter"), ""),
        (responses("failed"), ""),
        (responses("in_progress"), ""),
        (responses("completed", None, {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}), ""),
        ([item("a", status="completed"), item("b", status="incomplete")], "a"),
        (anthropic("max_tokens", {"type": "text", "text": "And th"}), "ab"),
        (anthropic("refusal", {"type": "text", "text": "And th"}), ""),
        (gemini("MAX_TOKENS", {"text": ""}), "a"),
        ([use("a"), {"type": "incomplete_tool_use", "tool_use_id": "b", "name": "note", "partial_json": ""}], "a"),
        ([{"name": "note", "args": {"word": "a"}}, {"name": "note", "args": {}, "willContinue": True}], "a"),
        ([use("a", toolset_name=None), use("b", toolset_name="crm")], "a"),
        ([item("a", namespace="functions"), item("b", namespace="crm")], "a"),
    ],
)
def test_only_a_finished_call_to_this_kit_runs(kit, ran, reply, words):
    assert_runs(kit, ran, reply, words)


def test_a_namespace_that_is_named_after_the_kit_is_its_own(ran):
    kit = Toolkit("notes", tools={"note": lambda word: ran.append(word)})
    assert_runs(kit, ran, [item("a", namespace="notes"), item("b", namespace="crm")], "a")


def test_an_answer_has_the_type_and_the_caller_of_its_call_even_when_resumed(kit):
    program = {"type": "program", "caller_id": "p"}
    custom = {"type": "custom_tool_call", "call_id": "a", "name": "note", "input": '{"word": "a"}'}
    turn = kit.handle([custom, item("b", caller=program)])
    assert turn.messages == [
        {"type": "custom_tool_call_output", "call_id": "a", "output": "null"},
        {"type": "function_call_output", "call_id": "b", "output": "null", "caller": program},
    ]
    assert kit.resume(Turn.from_dict(turn.to_dict())).messages == turn.messages


@pytest.mark.parametrize("nameless", [{"function": {"name": None}}, {"function": {}}, {"type": "function"}])
def test_a_call_with_no_name_is_answered_as_unknown(kit, nameless):
    message = chat_message("a")
    message["tool_calls"].insert(0, {"id": "x", **nameless})
    unknown, noted = kit.handle(message).outcomes
    assert (unknown.error.code, noted.ok) == ("unknown_tool", True)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"choices": [{"delta": chat_message("a")}]}, "`delta`"),
        ({"type": "content_block_start", "content_block": use("a")}, "`content_block`"),
        ({"type": "response.output_item.done", "item": item("a")}, "`item`"),
        ({"type": "response.completed", "response": responses("completed")}, "`response`"),
        ({"role": "assistant", "content": [use("a"), {"toolUse": {"toolUseId": "b"}}]}, "`toolUse`"),
        ([{"type": "tool-call", "toolCallId": "a", "toolName": "note"}], "`tool-call`"),
        ({"type": "ai", "content": "", "tool_calls": [{"id": "a", "name": "note", "args": {}}]}, "adapter"),
        ({"type": "ai", "tool_calls": [], "invalid_tool_calls": [{"id": "a"}]}, "`invalid_tool_calls`"),
        ({"type": "constructor", "kwargs": {"tool_calls": [{"id": "a"}]}}, "`kwargs`"),
        ({"parts": [{"part_kind": "tool-call", "tool_name": "note"}]}, "`tool-call`"),
        ({"role": "assistant", "tool_calls": {"id": "a", "function": function("a")}}, "`tool_calls`"),
        ([{"toolName": "note", "args": {}}], "`toolName`"),
        ({"role": "assistant", "parts": [{"type": "tool-note", "toolCallId": "a"}]}, "`toolCallId`"),
        ([{"type": "tool-invocation", "toolInvocation": {"toolCallId": "a"}}], "`toolInvocation`"),
        ([{"contentBlockStart": {"start": {"toolUse": {"toolUseId": "a"}}}}], "`contentBlockStart`"),
        ({"role": "assistant", "blocks": [{"block_type": "tool_call", "tool_name": "note"}]}, "`blocks`"),
        ({"role": "assistant", "items": [{"content_type": "function_call", **function("a")}]}, "`items`"),
        ([{"type": "function", "id": "a", **function("a")}], "`function`"),
        ([{"name": "note", "parameters": {"word": "a"}}], "lacks the `type`"),
        ([item("a"), {"type": "shell_call", "call_id": "b"}], "`shell_call`"),
        ({"type": "computer_call", "call_id": "b"}, "`computer_call`"),
        ({"output": [{"type": "mcp_approval_request", "id": "b"}]}, "`mcp_approval_request`"),
        ({"choices": [{"message": {"content": "Hm."}}, {"message": chat_message("a")}]}, "choice"),
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED_FUNCTION_CALL"),
    ],
)
def test_a_call_that_cannot_be_answered_is_refused_for_what_it_is(kit, ran, message, words):
    with pytest.raises(ToolError, match=words):
        kit.handle(message)
    assert ran == []


def test_what_the_provider_ran_itself_needs_no_answer(kit):
    hosted = [
        {"type": "web_search_call", "id": "w"},
        {"type": "mcp_call", "id": "m", "name": "note", "arguments": "{}", "output": "Noted."},
        {"type": "shell_call", "call_id": "s"},
        {"type": "shell_call_output", "call_id": "s", "output": []},
        {"type": "tool_search_call", "call_id": "t", "execution": "server"},
    ]
    offered = {"tools": kit.definitions("openai-responses"), "tool_choice": {"type": "function", "name": "note"}}
    assert kit.handle({"output": hosted, "status": "completed", **offered}).outcomes == []
    assert kit.handle([use("a", type="server_tool_use"), use("b", type="mcp_tool_use")]).outcomes == []
    searched = gemini("STOP", {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB", "toolName": "search"}})
    for reply in (searched, GenerateContentResponse.model_validate(searched)):
        assert [outcome.ok for outcome in kit.handle(reply).outcomes] == [True, True]
