"""Each provider's format, by its documented rules. The operations are the core's, so one interface stands for all."""

import base64
import json
import threading

import jsonschema
import pytest
from toolhaft import ToolError, Toolkit

FORMATS = ["mcp", "openai", "openai-strict", "openai-responses", "anthropic", "gemini"]
PNG64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PNG = base64.b64decode(PNG64)
STRICT_KEYWORDS = {
    *("type", "description", "enum", "required", "properties", "additionalProperties", "items", "anyOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"),
    *("pattern", "format", "$ref", "$defs"),
}


def listed(fields, format, name="t", **top):
    """The schema that `format` gets for a tool with these fields."""
    kit = Toolkit()
    kit._handle.native.register({"name": name, "input_schema": {"type": "object", "properties": fields, **top}})
    return schemas(kit, format)[name]


def schemas(kit, format):
    definitions = kit.definitions(format)
    if format == "gemini":
        definitions = definitions[0]["functionDeclarations"]
    keys = ("inputSchema", "input_schema", "parameters", "parametersJsonSchema")
    functions = [definition.get("function", definition) for definition in definitions]
    return {one["name"]: next(one[key] for key in keys if key in one) for one in functions}


def nodes(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", [])]
    for one in [*inner, *filter(None, [schema.get("items")])]:
        yield from nodes(one)


def assert_strict(schema):
    for node in nodes(schema):
        assert set(node) <= STRICT_KEYWORDS
        assert set(node) == {"$ref"} or ("$ref" not in node and {"type", "anyOf"} & set(node))
        if "object" in node.get("type", ""):
            assert (node["additionalProperties"], node["required"]) == (False, list(node["properties"]))


@pytest.fixture
def kit(root):
    (root / "a.txt").write_text("one\n")
    (root / "p.png").write_bytes(PNG)
    with Toolkit(toolsets=["files", "shell"], roots=[root]) as kit:
        yield kit


@pytest.mark.parametrize("format", FORMATS)
def test_every_built_in_is_listed_with_a_valid_schema(kit, format):
    found = schemas(kit, format)
    assert list(found) == [tool["name"] for tool in kit.definitions()]
    for schema in found.values():
        jsonschema.Draft202012Validator.check_schema(schema)
        if format == "openai-strict":
            assert_strict(schema)


def test_what_strict_mode_lets_a_model_write_is_accepted(kit):
    schema = schemas(kit, "openai-strict")["cmd"]
    arguments = dict.fromkeys(schema["required"]) | {"command": ["echo $A", ["true", "true"]], "env": '{"A": "set"}'}
    jsonschema.validate(arguments, schema)
    assert kit.call("cmd", arguments).value["steps"][0]["stdout"] == "set\n"


def test_strict_mode_moves_what_it_lacks_into_the_description():
    fields = {
        "code": {"type": "string", "minLength": 2, "format": "uri", "default": "ab", "description": "A code."},
        "kind": {"const": "x"},
        "size": {"enum": ["s", "m"]},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}], "maxItems": 2},
        "pet": {"oneOf": [{"$ref": "#/$defs/Cat"}, {"type": "string"}], "discriminator": {"propertyName": "kind"}},
        "title": {"allOf": [{"$ref": "#/$defs/Cat"}, {"properties": {"age": {"type": "integer"}}}]},
    }
    cat = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    schema = listed(fields, "openai-strict", required=["kind"], **{"$defs": {"Cat": cat}})
    assert_strict(schema)
    got = schema["properties"]
    assert got["code"] == {
        "type": ["string", "null"],
        "description": 'A code. (minLength: 2, format: "uri", default: "ab")',
    }
    assert got["kind"] == {"enum": ["x"], "type": "string"}
    assert got["pet"]["anyOf"] == [cat | {"additionalProperties": False}, {"type": "string"}, {"type": "null"}]
    assert got["title"]["required"] == ["name", "age"]
    jsonschema.validate(dict.fromkeys(got) | {"kind": "x", "pair": ["a", 1]}, schema)


def test_strict_mode_gets_no_lookaround_and_no_null_for_a_unions_tag():
    fields = {"span": {"type": "string", "pattern": "^P(?!W)"}, "kind": {"const": "cat", "default": "cat"}}
    got = listed(fields, "openai-strict", required=["span"])["properties"]
    assert got["span"] == {"type": "string", "description": '(pattern: "^P(?!W)")'}
    assert (got["kind"]["type"], got["kind"]["enum"]) == ("string", ["cat"])


@pytest.mark.parametrize("format", ["openai-strict", "gemini"])
def test_a_recursive_type_keeps_a_reference_with_nothing_beside_it(format):
    node = {"type": "object", "properties": {"next": {"$ref": "#/definitions/Node", "description": "The rest."}}}
    schema = listed({"list": {"$ref": "#/definitions/Node"}}, format, definitions={"Node": node})
    assert [node for node in nodes(schema) if "$ref" in node] == [{"$ref": "#/$defs/Node_0"}] * 2
    end = {"next": None} if format == "openai-strict" else {}
    jsonschema.validate({"list": {"next": {"next": end}}}, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({"list": {"next": {"next": 1}}})


def test_draft_7_tuples_and_bare_arrays_are_brought_up_to_date():
    fields = {
        "pair": {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
        "any": {"type": "array"},
    }
    schema = listed(fields, "anthropic", **{"$schema": "http://json-schema.org/draft-07/schema#"})
    assert schema == {
        "type": "object",
        "properties": {
            "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": False},
            "any": {"type": "array", "items": {}},
        },
    }


DOUBLING = {f"d{n}": {"properties": {side: {"$ref": f"#/$defs/d{n + 1}"} for side in "ab"}} for n in range(40)}


@pytest.mark.parametrize(
    ("format", "name", "fields", "top", "words"),
    [
        ("openai", "a.b", {}, {}, "`name`"),
        ("openai-responses", "x" * 65, {}, {}, "at most 64"),
        ("anthropic", "a.b", {}, {}, "`name`"),
        ("gemini", "1st", {}, {}, "start with a letter"),
        ("anthropic", "t", {"a b": {}}, {}, "`a b`"),
        ("anthropic", "t", {}, {"anyOf": [{"properties": {"a": {}}}]}, "`anyOf` at the top"),
        ("openai-strict", "t", {"a": {"type": "array", "items": {"type": "object"}}}, {}, "`a[]` takes names"),
        ("openai-strict", "t", {"a": {"properties": {"b": {}}}}, {}, "`a.b` may be any value"),
        ("openai-strict", "t", {"a": {"enum": list(range(1001))}}, {}, "`a` takes the schema past"),
        ("gemini", "t", {"a": {"$ref": "#"}}, {"required": ["a"]}, "`a` contains itself"),
        ("gemini", "t", {"a": {"$ref": "#/$defs/d0"}}, {"$defs": DOUBLING | {"d40": {}}}, "too large"),
    ],
)
def test_what_cannot_be_expressed_names_the_tool_and_the_field(format, name, fields, top, words):
    with pytest.raises(ToolError) as refused:
        listed(fields, format, name, **top)
    assert f"tool `{name}` cannot be listed for {format}" in str(refused.value)
    assert words in str(refused.value)


def test_a_misspelt_format_is_refused_with_the_nearest(kit):
    with pytest.raises(ToolError, match="Did you mean `anthropic`"):
        kit.definitions("antropic")


def chat(*calls):
    functions = ({"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls)
    listed = [{"id": f"c{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def test_chat_completions_get_pictures_after_the_last_result(kit):
    turn = kit.handle({"choices": [{"message": chat(("read", {"path": "p.png"}), ("nothing", {}))}]})
    picture, failure = turn.outcomes
    assert turn.messages == [
        {"role": "tool", "tool_call_id": "c0", "content": picture.text},
        {"role": "tool", "tool_call_id": "c1", "content": failure.text},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "From the tool call c0:"},
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG64}"}},
            ],
        },
    ]


def test_responses_are_answered_by_call_id(kit):
    call = {"type": "function_call", "id": "fc_1", "name": "read"}
    items = [{"type": "reasoning"}, call | {"call_id": "a", "arguments": '{"path": "p.png"}'}]
    turn = kit.handle({"output": [*items, call | {"call_id": "b", "arguments": '{"path": '}]})
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG64}"}
    words = {"type": "input_text", "text": turn.outcomes[0].text}
    assert turn.messages == [
        {"type": "function_call_output", "call_id": "a", "output": [words, picture]},
        {"type": "function_call_output", "call_id": "b", "output": turn.outcomes[1].text},
    ]
    assert turn.outcomes[1].error.code == "invalid_arguments"


def use(id, name, **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def test_anthropic_gets_one_message_with_errors_marked(kit):
    turn = kit.handle(
        [{"type": "text", "text": "Looking."}, use("a", "read", path="p.png"), use("b", "read", path="no")]
    )
    [message] = turn.messages
    picture, failure = message["content"]
    assert picture["content"][1] == {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PNG64},
    }
    assert failure == {"type": "tool_result", "tool_use_id": "b", "content": turn.outcomes[1].text, "is_error": True}


def test_a_call_that_the_token_limit_cut_short_is_answered_but_not_run(kit, root):
    content = [use("a", "write", path="b.txt", content="whole"), use("b", "write", path="a.txt", content="ha")]
    turn = kit.handle({"role": "assistant", "content": content, "stop_reason": "max_tokens"})
    assert [outcome.ok for outcome in turn.outcomes] == [True, False]
    assert (root / "a.txt").read_text() == "one\n"


@pytest.mark.parametrize("key", ["functionCall", "function_call"])
def test_gemini_calls_need_no_id(kit, key):
    parts = [{key: {"name": "read", "args": {"path": "a.txt"}}}, {key: {"id": "x", "name": "read", "args": None}}]
    turn = kit.handle({"candidates": [{"content": {"role": "model", "parts": [{"text": "Hm.", key: None}, *parts]}}]})
    answers = [
        {"name": "read", "response": {"output": turn.outcomes[0].text}},
        {"name": "read", "response": {"error": turn.outcomes[1].text}, "id": "x"},
    ]
    assert turn.messages == [{"role": "user", "parts": [{"functionResponse": answer} for answer in answers]}]


def test_geminis_bare_list_of_calls_is_read_too(kit):
    assert kit.handle([{"id": None, "name": "read", "args": {"path": "a.txt"}}]).outcomes[0].value["text"] == "one\n"


def test_a_message_with_no_call_needs_no_answer(kit):
    turn = kit.handle({"role": "assistant", "content": "Done.", "tool_calls": None})
    assert (turn.messages, turn.outcomes) == ([], [])


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"text": "hello"}, "not a model's message"),
        ([chat(("delete", {"path": "a.txt"})), {"role": "tool", "content": "ok"}], "not the conversation"),
        (
            {"role": "assistant", "tool_calls": [{"name": "delete", "args": {"path": "a.txt"}}]},
            "lacks the name or the id",
        ),
        ([chat(("delete", {"path": "a.txt"})), use("a", "tree")], "two providers"),
        (chat(*[("delete", {"path": "a.txt"})] * 1001), "at most 1000"),
    ],
)
def test_a_message_that_cannot_be_read_runs_nothing(kit, root, message, words):
    with pytest.raises(ToolError, match=words):
        kit.handle(message)
    assert (root / "a.txt").exists()


def test_only_neighbouring_read_only_calls_overlap():
    kit, log, meeting = Toolkit(), [], threading.Barrier(2, timeout=60)

    @kit.tool(read_only=True)
    def look(n: int):
        meeting.wait()
        log.append("look")

    @kit.tool
    def change():
        log.append("change")

    looks = [("look", {"n": 1}), ("look", {"n": 2})]
    turn = kit.handle(chat(("change", {}), *looks, ("change", {}), *looks))
    assert all(outcome.ok for outcome in turn.outcomes)
    assert log == ["change", "look", "look"] * 2
