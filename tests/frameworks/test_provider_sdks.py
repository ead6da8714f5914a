"""`definitions` and `handle` with each provider's real SDK, against a stand-in.

OpenAI's and Anthropic's clients send whatever they are given, so requests are also held to their published types.
"""

import asyncio
import base64
import json
from collections.abc import Iterator
from functools import cache
from typing import Literal

import pytest
from agent_loops import PNG
from pydantic import BaseModel, TypeAdapter
from stand_in import anthropic_reply, chat_reply, gemini_reply, responses_reply

ASKED = {"role": "user", "content": "Go."}
ORDER = {"lines": [{"item": "nut", "count": 2, "box": {"size": "small"}}]}
CALLS = [("call_1", "order", ORDER), ("call_2", "read", {"path": "absent"}), ("call_3", "read", {"path": "dot.png"})]


class Box(BaseModel):
    size: Literal["small", "large"]


class Line(BaseModel):
    item: str
    count: int = 1
    box: Box | None = None


def order(lines: list[Line]) -> str:
    """Order some items."""
    return ", ".join(f"{line.count} {line.item} in a {line.box.size} box" for line in lines)


@pytest.fixture
def kit(new_kit, root):
    (root / "dot.png").write_bytes(PNG)
    folders = {"storage_root": root / "saved", "sandbox_root": root / "work", "external_roots": {"team": root}}
    toolsets = ["files", "shell", "storage", "images"]
    return new_kit(tools=[order], toolsets=toolsets, account="demo", storage_namespace="notes", **folders)


def settled(value):
    """pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: settled(item) for key, item in value.items()}
    return [settled(item) for item in value] if isinstance(value, list | Iterator) else value


adapter = cache(TypeAdapter)


def assert_typed(items, kind):
    """Validation drops a key that the type does not have."""
    assert [settled(adapter(kind).validate_python(item)) for item in items] == items


class Chat:
    format, reply, history = "openai", staticmethod(chat_reply), "messages"

    def __init__(self, url):
        import openai

        self.client = openai.OpenAI(base_url=url, api_key="stand-in", max_retries=0)

    def ask(self, tools, response=None, answers=()):
        said = [response.choices[0].message] if response else []
        return self.client.chat.completions.create(model="stand-in", tools=tools, messages=[ASKED, *said, *answers])

    def forms(self, response):
        return [response, response.choices[0].message, response.choices[0].message.tool_calls]

    def check(self, tools, answers):
        from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

        assert_typed(tools, ChatCompletionFunctionToolParam)
        assert_typed(answers, ChatCompletionMessageParam)

    def names(self, tools):
        return [tool["function"]["name"] for tool in tools]

    def read(self, answers):
        """The text for each call's id, and the picture."""
        *results, attached = answers
        picture = attached["content"][-1]["image_url"]["url"].removeprefix("data:image/png;base64,")
        return {result["tool_call_id"]: result["content"] for result in results}, picture


class StrictChat(Chat):
    format = "openai-strict"

    def ask(self, tools, response=None, answers=()):
        """`parse` refuses a tool that is not strict."""
        said = [response.choices[0].message] if response else []
        return self.client.chat.completions.parse(model="stand-in", tools=tools, messages=[ASKED, *said, *answers])


class Responses(Chat):
    format, reply, history = "openai-responses", staticmethod(responses_reply), "input"

    def ask(self, tools, response=None, answers=()):
        said = response.output if response else []
        return self.client.responses.create(model="stand-in", tools=tools, input=[ASKED, *said, *answers])

    def forms(self, response):
        return [response, response.output]

    def check(self, tools, answers):
        from openai.types.responses import FunctionToolParam
        from openai.types.responses.response_input_param import FunctionCallOutput

        assert_typed(tools, FunctionToolParam)
        assert_typed(answers, FunctionCallOutput)

    def names(self, tools):
        return [tool["name"] for tool in tools]

    def read(self, answers):
        texts = {answer["call_id"]: answer["output"] for answer in answers}
        words, picture = texts["call_3"]
        return texts | {"call_3": words["text"]}, picture["image_url"].removeprefix("data:image/png;base64,")


class Anthropic:
    format, reply, history = "anthropic", staticmethod(anthropic_reply), "messages"

    def __init__(self, url):
        import anthropic

        self.client = anthropic.Anthropic(base_url=url, api_key="stand-in", max_retries=0)

    def ask(self, tools, response=None, answers=()):
        said = [{"role": "assistant", "content": response.content}] if response else []
        messages = [ASKED, *said, *answers]
        return self.client.messages.create(model="stand-in", max_tokens=100, tools=tools, messages=messages)

    def forms(self, response):
        return [response, response.content, {"role": "assistant", "content": response.content}]

    def check(self, tools, answers):
        from anthropic.types import ToolParam, ToolResultBlockParam

        assert_typed(tools, ToolParam)
        for answer in answers:
            assert_typed(answer["content"], ToolResultBlockParam)

    def names(self, tools):
        return [tool["name"] for tool in tools]

    def read(self, answers):
        [answer] = answers
        assert answer["role"] == "user" and [part["is_error"] for part in answer["content"]] == [False, True, False]
        texts = {part["tool_use_id"]: part["content"] for part in answer["content"]}
        words, picture = texts["call_3"]
        return texts | {"call_3": words["text"]}, picture["source"]["data"]


class Gemini:
    format, reply, history = "gemini", staticmethod(gemini_reply), "contents"

    def __init__(self, url):
        from google import genai

        self.client = genai.Client(api_key="stand-in", vertexai=False, http_options={"base_url": url})

    def ask(self, tools, response=None, answers=()):
        said = [response.candidates[0].content] if response else []
        contents = [{"role": "user", "parts": [{"text": "Go."}]}, *said, *answers]
        return self.client.models.generate_content(model="stand-in", contents=contents, config={"tools": tools})

    def forms(self, response):
        content = response.candidates[0].content
        return [response, response.candidates[0], content, content.parts]

    def check(self, tools, answers):
        from google.genai.types import Content, Tool

        for kind, items in (Tool, tools), (Content, answers):
            for item in items:
                kind.model_validate_json(json.dumps(item))

    def names(self, tools):
        return [function["name"] for tool in tools for function in tool["functionDeclarations"]]

    def read(self, answers):
        answer, attached = answers
        results = [part["functionResponse"] for part in answer["parts"]]
        keys = ["output", "error", "output"]
        texts = {result["id"]: result["response"][key] for result, key in zip(results, keys, strict=True)}
        return texts, attached["parts"][-1]["inlineData"]["data"].replace("-", "+").replace("_", "/")


@pytest.fixture(params=[Chat, StrictChat, Responses, Anthropic, Gemini])
def sdk(request, provider):
    sdk = request.param(provider.url)
    with sdk.client:
        yield sdk


def test_the_sdk_sends_every_definition(sdk, provider, kit):
    provider.replies.append(sdk.reply("Hello."))
    response = sdk.ask(kit.definitions(sdk.format))
    sent = provider.requests[0]["tools"]
    sdk.check(sent, [])
    assert sdk.names(sent) == [tool["name"] for tool in kit.definitions()]
    assert {"read", "cmd", "file_load", "execute_command2", "generate_image"} <= set(sdk.names(sent))
    assert '"enum": ["small", "large"]' in json.dumps(sent)
    turn = kit.handle(response)
    assert (turn.messages, turn.outcomes) == ([], [])


def test_results_errors_and_pictures_go_back_in_the_next_request(sdk, provider, kit):
    provider.replies += [sdk.reply("Working.", CALLS), sdk.reply("Done.")]
    tools = kit.definitions(sdk.format)
    response = sdk.ask(tools)
    turn = kit.handle(response)
    assert [outcome.ok for outcome in turn.outcomes] == [True, False, True]
    assert turn.outcomes[0].value == "2 nut in a small box"

    sdk.ask(tools, response, turn.messages)
    sent = provider.requests[1][sdk.history][-len(turn.messages) :]
    sdk.check([], sent)
    texts, picture = sdk.read(sent)
    assert texts == {id: outcome.text for (id, *_), outcome in zip(CALLS, turn.outcomes, strict=True)}
    assert base64.b64decode(picture) == PNG


def test_handle_takes_each_of_the_sdks_objects(sdk, provider, kit):
    provider.replies.append(sdk.reply("Working.", CALLS))
    response = sdk.ask(kit.definitions(sdk.format))
    expected = kit.handle(sdk.reply("Working.", CALLS)).messages
    assert expected and asyncio.run(kit.ahandle(response)).messages == expected
    for form in [*sdk.forms(response), response.model_dump()]:
        assert kit.handle(form).messages == expected, type(form)
