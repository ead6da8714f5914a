"""`defer_tools` leaves tools out of the definitions, and a model finds and calls them through two others."""

import json

import pytest
from toolhaft import SetupError, ToolError, Toolkit
from vendor_calls import anthropic, names

FORMATS = ["mcp", "openai", "openai-strict", "openai-responses", "anthropic", "gemini"]


def list_issues(repository: str, state: str = "open") -> list[str]:
    """List a repository's issues."""
    return [f"{repository}: {state}"]


def close_issue(number: int) -> str:
    """Close an issue as done."""
    return f"closed {number}"


def send_email(to: str) -> str:
    """Send a message by email."""
    return f"sent to {to}"


@pytest.fixture
def mounted(make_kit):
    def make(**settings):
        kit = make_kit(toolsets=["files"], defer_tools=["hub_*", "mail_*"], **settings)
        kit.mount(Toolkit(tools=[list_issues, close_issue]), "hub_", permission="hub")
        kit.mount(Toolkit(tools=[send_email]), "mail_", permission="mail")
        return kit

    return make


def found(kit, query, **others):
    return [tool["name"] for tool in kit.call("tool_search", {"query": query, **others}).value["tools"]]


@pytest.mark.parametrize("format", FORMATS)
def test_the_list_stays_the_same_whatever_is_mounted_found_or_removed(make_kit, mounted, format):
    before = make_kit(toolsets=["files"], defer_tools=["hub_*", "mail_*"]).definitions(format)
    kit = mounted()
    found(kit, "issues")
    kit.remove("mail_send_email")
    assert kit.definitions(format) == before
    assert "tool_search" in json.dumps(before)


def test_a_search_gives_what_is_needed_to_call_a_tool(mounted):
    kit = mounted()
    outcome = kit.call("tool_search", {"query": "show the open issues of a repo", "limit": 1})
    [tool] = outcome.value["tools"]
    assert (tool["name"], tool["description"]) == ("hub_list_issues", "List a repository's issues.")
    assert tool["input_schema"]["required"] == ["repository"]
    assert json.loads(outcome.text) == tool
    assert kit.call("tool_call", {"name": tool["name"], "arguments": {"repository": "nuts"}}).value == ["nuts: open"]


def test_a_search_follows_changes(mounted):
    kit = mounted()
    assert found(kit, "email") == ["mail_send_email"]
    kit.remove("mail_send_email")
    assert "No tool matches. Try other words" in kit.call("tool_search", {"query": "email"}).text
    kit.register(send_email, name="mail_post")
    assert found(kit, "email") == ["mail_post"]


def test_a_caller_finds_and_calls_only_what_it_may(mounted):
    kit = mounted(denylist=["*_close_*"])
    caller = kit.bind(principal=["hub"])
    assert names(caller, "mcp") == ["tool_search", "tool_call"]
    assert found(caller, "issue email", limit=9) == ["hub_list_issues"]
    assert caller.call("tool_call", {"name": "mail_send_email", "arguments": {"to": "a"}}).error.code == "denied"
    refusal = caller.call("tool_call", {"name": "hub_close_issue", "arguments": {"number": 1}})
    assert refusal.error.code == "unknown_tool"
    assert "`tool_search` finds more" in refusal.text


def test_the_gate_sees_the_real_tool(mounted, tmp_path):
    log = tmp_path / "audit.jsonl"
    kit = mounted(ask=["hub_close_*"], approver="defer", audit_log=log)
    call = {"name": "hub_close_issue", "arguments": '{"number": "7"}'}
    assert kit.check("tool_call", call) == "ask"
    pending = kit.call("tool_call", call).pending
    kit.approvals.approve(pending.id)
    assert kit.resume(pending.id).value == "closed 7"
    tools = [json.loads(line)["tool"] for line in log.read_text().splitlines()]
    assert tools == ["hub_close_issue", f"approve:{pending.id}", "hub_close_issue"]


def test_handle_answers_under_the_name_that_the_model_used(mounted):
    call = {"name": "tool_call", "args": {"name": "mail_send_email", "arguments": {"to": "a"}}}
    [message] = mounted().handle({"role": "model", "parts": [{"functionCall": call}]}).messages
    assert message["parts"] == [{"functionResponse": {"name": "tool_call", "response": {"output": "sent to a"}}}]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "`name`"),
        ({"name": "hub_close_issue", "number": 1}, "`number`"),
        ({"name": "hub_close_issue"}, "invalid arguments for `hub_close_issue`"),
        ({"name": "tool_call", "arguments": {"name": "read"}}, "not `tool_call` itself"),
    ],
)
def test_a_bad_call_says_what_is_wrong(mounted, arguments, words):
    outcome = mounted().call("tool_call", arguments)
    assert outcome.error.code == "invalid_arguments"
    assert words in outcome.text


def test_a_result_holds_only_whole_tools(make_kit):
    kit = make_kit(toolsets=[], defer_tools=["*"], limits={"output_bytes": 3000})
    for number in range(5):
        kit.register(send_email, name=f"send_{number}", description="Send it. " * 100)
    outcome = kit.call("tool_search", {"query": "send"})
    assert [tool["name"] for tool in outcome.value["tools"]] == ["send_0", "send_1"]
    assert "3 more tools did not fit. The next is `send_2`" in outcome.text


def test_a_host_still_has_every_tool(mounted, make_kit):
    kit = mounted(allowlist=["hub_*"])
    assert [name for name, _ in kit.items()] == ["hub_list_issues", "hub_close_issue"]
    assert kit.call("hub_close_issue", {"number": 1}).value == "closed 1"
    outer = make_kit(toolsets=[])
    outer.mount(kit)
    assert names(outer, "mcp") == ["hub_list_issues", "hub_close_issue"]


@pytest.mark.parametrize(
    ("format", "search"), [("anthropic", "tool_search_tool_bm25"), ("openai-responses", "tool_search")]
)
def test_a_provider_that_can_searches_by_itself(mounted, format, search):
    kit = mounted(native_tools=True)
    deferred = ["hub_list_issues", "hub_close_issue", "mail_send_email"]
    assert names(kit, format)[-4:] == [search, *deferred]
    assert [tool["name"] for tool in kit.definitions(format) if tool.get("defer_loading")] == deferred
    assert "tool_call" not in names(kit, format)
    assert names(kit.bind(principal=["mail"]), format) == [search, "mail_send_email"]
    assert names(kit.bind(principal=[]), format) == []
    assert anthropic(kit, "mail_send_email", to="a")["content"] == "sent to a"


def test_lists_take_globs_and_the_denylist_wins(make_kit):
    kit = make_kit(allowlist=["read", "{w,e}*", "?s"], denylist=["ed*", "generate_image"], ask=["wr*"])
    assert names(kit, "mcp") == ["read", "write", "ps"]
    assert kit.check("write", {"path": "a", "content": ""}) == "ask"
    assert kit.call("edit", {}).error.code == "unknown_tool"


def test_a_variant_describes_its_arguments_when_cmd_is_not_listed(make_kit):
    for settings in ({"denylist": ["cmd"]}, {"defer_tools": ["cmd"]}, {"allowlist": ["ba*"]}):
        [bash] = [tool for tool in make_kit(**settings).definitions() if tool["name"] == "bash"]
        assert "description" in bash["inputSchema"]["properties"]["command"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"denylist": ["delte"]}, "`denylist` names `delte`.* Did you mean `delete`"),
        ({"denylist": ["gihtub_*"]}, "`denylist` has `gihtub_\\*`, which matches none"),
        ({"ask": ["gihtub_*"]}, "`ask` has"),
        ({"allowlist": ["read", "gihtub_*"]}, "`allowlist` has"),
        ({"defer_tools": ["*"], "ask": ["tool_call"]}, "`ask` cannot bind `tool_call`"),
        ({"defer_tools": ["*"], "denylist": ["tool_search"]}, "`denylist` cannot bind `tool_search`"),
        ({"defer_tools": ["raed"]}, "`defer_tools` names `raed`"),
        ({"defer_tools": ["[a"]}, "`defer_tools`: `\\[a` is not a valid glob"),
    ],
)
def test_a_rule_that_would_do_nothing_is_an_error(make_kit, settings, words):
    with pytest.raises((SetupError, ToolError), match=words):
        make_kit(**settings).definitions()


def test_a_removed_tool_is_gone_and_its_name_is_free(make_kit):
    kit = make_kit(tools=[send_email], name="demo")
    kit.remove("send_email")
    assert kit.call("send_email", {"to": "a"}).error.code == "unknown_tool"
    kit.register(close_issue, name="send_email")
    assert kit.call("send_email", {"number": 1}).value == "closed 1"
    with pytest.raises(SetupError, match=r"no such tool to remove\. Did you mean `delete`"):
        kit.remove("delte")
    kit.remove("delete")
    assert "delete" not in names(kit, "mcp")
    with pytest.raises((SetupError, ToolError), match="the removal of `delete` cannot be kept"):
        kit.save()


def test_a_removed_tool_does_not_come_back_with_its_mounts_next_change(make_kit):
    kit, inner = make_kit(toolsets=[]), Toolkit(tools=[list_issues, close_issue])
    kit.mount(inner)
    kit.remove("close_issue")
    inner.register(send_email)
    inner.remove("list_issues")
    assert names(kit, "mcp") == ["send_email"]


def test_a_tool_that_is_removed_while_its_call_waits_does_not_run(make_kit):
    kit = make_kit(tools=[send_email], ask=["send_email"], approver=lambda request: kit.remove("send_email") or True)
    assert kit.call("send_email", {"to": "a"}).error.code == "unknown_tool"
