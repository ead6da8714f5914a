"""The limits that hold for any tool: settings.md, providers.md, durable.md and saved.md in docs/reference."""

import asyncio
import os

import pytest
from refusals import MIB, check
from toolhaft import SetupError, ToolContext, ToolError, Toolkit

HELD = "x" * (4 * MIB + 1)


async def never(*_):
    await asyncio.sleep(120)


def test_output_bytes():
    text = Toolkit(tools={"flood": lambda: "a" * 32 * MIB}).call("flood", {}).text
    assert len(text) <= 30_000
    assert "bytes omitted" in text


def test_call_timeout():
    async def wait():
        await never()

    check(Toolkit(tools=[wait], limits={"call_timeout": 0.1}).call("wait", {}).error, "timeout", "limit of 0.1 s")


def test_approval_timeout():
    kit = Toolkit(tools={"pay": lambda: 1}, ask=["pay"], approver=never, limits={"approval_timeout": 0.1})
    check(kit.call("pay", {}).error, "denied", "0.1 s")


def test_nested_calls():
    def dive(context: ToolContext):
        raise ToolError((error := context.call("dive", {}).error).message, error.code)

    check(Toolkit(tools=[dive]).call("dive", {}).error, "too_large", "16 levels")


@pytest.mark.parametrize("form", ["text", "objects"])
def test_nested_arguments(form):
    nested = {}
    for _ in range(10_000):
        nested = {"a": nested}
    arguments = {"text": '{"a":' * MIB, "objects": nested}[form]
    check(Toolkit(tools={"take": lambda a: 1}).call("take", arguments).error, "invalid_arguments")


def test_repair_takes_linear_time():
    def count(names: dict[str, str]) -> int:
        return len(names)

    assert Toolkit(tools=[count]).run("count", names=dict.fromkeys(map(str, range(60_000))) | {"a": ""}) == 1


def test_a_settings_file(root):
    (root / "settings.json").touch()
    os.truncate(root / "settings.json", 4096 * MIB)
    with pytest.raises(SetupError, match=f"larger than {MIB} bytes"):
        Toolkit(config=str(root / "settings.json"))


def test_only_the_start_of_a_tool_search_counts(root):
    kit = Toolkit(toolsets=["files"], roots=[root], defer_tools=["mkdir"])
    assert "mkdir" in kit.call("tool_search", {"query": "mkdir " + "a_b " * 8 * MIB}).text
    assert "No tool matches" in kit.call("tool_search", {"query": "a_b " * 1024 + "mkdir"}).text


@pytest.mark.parametrize("size", [4 * MIB + 1, 16 * MIB])
def test_the_credentials_of_one_call(size):
    def use(context: ToolContext):
        context.credentials.resolve_sync("key")

    check(Toolkit(tools=[use], credentials=lambda *_: "x" * size).call("use", {}).error, "too_large", 4 * MIB)


def test_a_tools_name():
    with pytest.raises(SetupError, match="1 to 128"):
        Toolkit(tools={"a" * 129: lambda: 1})


def test_the_answered_calls_in_a_message_take_linear_time():
    kinds = ["shell_call", "shell_call_output"]
    items = [{"type": kind, "call_id": str(number)} for kind in kinds for number in range(20_000)]
    assert Toolkit().handle({"output": items}).calls == []


def test_the_calls_in_a_message():
    calls = [{"type": "tool_use", "id": str(number), "name": "ping", "input": {}} for number in range(1001)]
    with pytest.raises(ToolError) as refused:
        Toolkit(tools={"ping": pytest.fail}).handle({"role": "assistant", "content": calls})
    check(refused.value, "too_large", 1000)


def fields(properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def levels(count):
    return fields({"a": levels(count - 1)}) if count else {"type": "string"}


def doubling(count):
    refer = [{"$ref": f"#/$defs/{level}"} for level in range(count + 1)]
    halves = {str(level): fields({"a": refer[level + 1], "b": refer[level + 1]}) for level in range(count)}
    return fields({"a": refer[0]}) | {"$defs": halves | {str(count): {"type": "string"}}}


SCHEMAS = {
    "nodes": ("gemini", doubling(40), "too large once its references"),
    "levels": ("openai-strict", levels(12), "10 objects"),
    "fields": ("openai-strict", fields({f"a{number}": {"type": "null"} for number in range(5001)}), "5,000 fields"),
    "enum values": ("openai-strict", fields({"a": {"enum": list(range(1001))}}), "1,000 enum values"),
    "a field's name": ("anthropic", fields({"a" * 65: {"type": "null"}}), "64"),
}


@pytest.mark.parametrize("case", SCHEMAS)
def test_a_schema_for_a_provider(case):
    provider, schema, limit = SCHEMAS[case]
    kit = Toolkit()
    kit.tool(lambda **_: 1, name="take", input_schema=schema)
    with pytest.raises(ToolError) as refused:
        kit.definitions(provider)
    check(refused.value, "failed", "`take`", limit)


def test_a_tasks_arguments():
    kit = Toolkit()

    @kit.task
    def keep(text: str):
        pass

    with pytest.raises(ToolError) as refused:
        keep.defer_sync("a" * 16 * MIB)
    check(refused.value, "too_large", 16 * MIB)


def holding():
    return HELD


def test_a_saved_kits_data():
    with pytest.raises(ToolError) as refused:
        Toolkit("large", tools=[holding]).save()
    check(refused.value, "unsupported", "4 MiB")
