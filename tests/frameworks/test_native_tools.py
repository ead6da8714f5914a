"""The vendors' own tools and deferred loading, through each vendor's SDK and held to its published types."""

import pytest
from stand_in import anthropic_reply, responses_reply
from test_provider_sdks import Anthropic, Responses, assert_typed


def refund(order: int) -> str:
    """Pay an order back."""
    return f"refunded {order}"


@pytest.fixture
def kit(new_kit, root):
    return new_kit(native_tools=True, memory_root=root.with_name("memory"), tools=[refund], defer_tools=["ref*"])


def test_anthropics_client(kit, provider, root):
    from anthropic.types import ToolResultBlockParam, ToolUnionParam

    calls = [
        ("t1", "str_replace_based_edit_tool", {"command": "create", "path": "a", "file_text": "walnut\n"}),
        ("t2", "bash", {"command": "cat a"}),
        ("t3", "memory", {"command": "view", "path": "/memories"}),
        ("t4", "refund", {"order": 7}),
    ]
    reply = anthropic_reply("On it.", calls)
    found = {
        "type": "tool_search_tool_search_result",
        "tool_references": [{"type": "tool_reference", "tool_name": "refund"}],
    }
    reply["content"][:0] = [
        {"type": "server_tool_use", "id": "s1", "name": "tool_search_tool_bm25", "input": {"query": "refund"}},
        {"type": "tool_search_tool_result", "tool_use_id": "s1", "content": found},
    ]
    provider.replies += [reply, anthropic_reply("Done.")]
    client, tools = Anthropic(provider.url), kit.definitions("anthropic")
    response = client.ask(tools)
    [message] = kit.handle(response).messages
    client.ask(tools, response, [message])

    assert_typed(tools, ToolUnionParam)
    assert_typed(message["content"], ToolResultBlockParam)
    assert [answer["content"] for answer in message["content"][1:]] == [
        "walnut\n",
        "/memories has nothing to list.",
        "refunded 7",
    ]
    assert provider.requests[1]["messages"][-1] == message


def test_openais_client(kit, provider, root):
    from openai.types.responses import ToolParam
    from openai.types.responses.response_input_param import ApplyPatchCallOutput, FunctionCallOutput, ShellCallOutput

    tools = kit.definitions("openai-responses")
    reply = responses_reply("On it.", [("c0", "refund", {"order": 7})])
    reply["output"][-1]["namespace"] = "refund"
    search = {"id": "s1", "call_id": None, "execution": "server", "status": "completed"}
    reply["output"][:0] = [
        {"type": "tool_search_call", "arguments": {"paths": ["refund"]}, **search},
        {"type": "tool_search_output", "tools": tools[-1:], **search},
    ]
    operation = {"type": "create_file", "path": "a", "diff": "+walnut\n"}
    action = {"commands": ["cat a", "sleep 60"], "timeout_ms": 1500, "max_output_length": 4096}
    reply["output"] += [
        {"type": "apply_patch_call", "id": "p1", "call_id": "c1", "status": "completed", "operation": operation},
        {"type": "shell_call", "id": "h1", "call_id": "c2", "status": "in_progress", "action": action},
    ]
    provider.replies += [reply, responses_reply("Done.")]
    client = Responses(provider.url)
    response = client.ask(tools)
    answers = kit.handle(response).messages
    client.ask(tools, response, answers)

    assert_typed(tools, ToolParam)
    for answer, kind in zip(answers, [FunctionCallOutput, ApplyPatchCallOutput, ShellCallOutput], strict=True):
        assert_typed([answer], kind)
    assert answers[0]["output"] == "refunded 7"
    assert [(one["stdout"], one["outcome"]["type"]) for one in answers[2]["output"]] == [
        ("walnut\n", "exit"),
        ("", "timeout"),
    ]
    assert provider.requests[1]["input"][-3:] == answers
