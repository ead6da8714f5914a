"""What is particular to one framework, and what happens without it."""

import sys

import pytest
from agent_loops import LangChain, PydanticAi
from support.programs import run
from toolhaft import Toolkit


def test_no_framework_is_imported_until_it_is_asked_for():
    program = "import sys, toolhaft; toolhaft.Toolkit(toolsets=['files']).definitions(); print(*sys.modules)"
    assert not {"pydantic_ai", "agents", "langchain_core", "fastmcp"} & set(
        run(sys.executable, "-c", program).stdout.split()
    )


@pytest.mark.parametrize(
    ("method", "module", "package"),
    [
        ("to_pydantic_ai", "pydantic_ai", "pydantic-ai-slim"),
        ("to_openai_agents", "agents", "openai-agents"),
        ("to_langchain", "langchain_core", "langchain-core"),
        ("to_fastmcp", "fastmcp", "fastmcp"),
    ],
)
def test_a_missing_framework_names_the_package_to_install(method, module, package):
    program = f"import sys, toolhaft; sys.modules[{module!r}] = None; toolhaft.Toolkit().{method}()"
    last = run(sys.executable, "-c", program, code=1).stderr.splitlines()[-1]
    assert last.startswith("ModuleNotFoundError") and last.endswith(f"`pip install --upgrade {package}`.")


def test_pydantic_ai_keeps_the_outcome_in_a_history_that_can_be_saved(kit):
    from pydantic_ai import ModelMessagesTypeAdapter

    loop = PydanticAi(kit, [[("tree", {})], [("tree", "[")]])
    loop.run()
    loop.messages = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(loop.messages))
    assert loop.parts[0].metadata == kit.call("tree").to_dict()


def test_the_pydantic_ai_toolset_can_be_filtered_and_renamed(kit):
    class Wrapped(PydanticAi):
        def keywords(self, tools):
            return {"toolsets": [tools.filtered(lambda _, tool: tool.annotations.read_only).prefixed("fs")]}

    loop = Wrapped(kit, [[("fs_tree", {})]])
    loop.run()
    assert "fs_read" in loop.offered and "fs_write" not in loop.offered
    assert loop.results[0].text == kit.call("tree").text


def test_langchain_keeps_the_outcome_as_the_artifact(kit):
    calls = [("tree", {}), ("read", {"path": "absent"})]
    loop = LangChain(kit, [calls])
    loop.run()
    assert [message.artifact for message in loop.messages] == [kit.call(*call).to_dict() for call in calls]


def test_langchain_lists_a_mounted_tool_with_a_key_that_only_looks_like_a_reference(kit):
    link = {"type": "object", "properties": {"$ref": {"type": "string"}}, "examples": [{"$ref": "users/7"}]}
    inner = Toolkit()
    inner.tool(lambda to: to, name="link", input_schema={"type": "object", "properties": {"to": link}})
    kit.mount(inner)
    loop = LangChain(kit, [[("link", {"to": {"$ref": "users/8"}})]])
    loop.run()
    assert "`$ref`" in loop.offered["link"][1]["properties"]["to"]["description"]
    assert loop.results[0].text == '{"$ref":"users/8"}'


def test_a_langchain_tool_can_be_renamed_and_invoked_alone(kit, root):
    (root / "a.txt").write_text("hello\n")
    [read] = [tool for tool in kit.to_langchain() if tool.name == "read"]
    read.name = "read_file"
    assert "path" in read.args
    assert (
        read.invoke({"path": "a.txt"}) == read.invoke('{"path": "a.txt"}') == kit.call("read", {"path": "a.txt"}).text
    )
