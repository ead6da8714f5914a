"""Whatever a server lists, each provider is offered a tool that it takes, and the call reaches the server."""

import json
import random
import re
import sys

import jsonschema
import pytest
from toolhaft import Toolkit

ECHO = """
import json, sys

tools, about = json.load(open(sys.argv[1])), {"name": "echo", "version": "1"}
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [], "structuredContent": request.get("params")},
    }
    if request["method"] in results:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]}), flush=True)
"""
FORMATS = ["openai", "openai-strict", "openai-responses", "anthropic", "gemini"]
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


@pytest.fixture
def serving(tmp_path):
    """A kit with a server's tools, given as names and input schemas."""
    kit = Toolkit()

    def serving(schemas, **more):
        tools = [{"name": name, "inputSchema": schema, **more} for name, schema in schemas.items()]
        (tmp_path / "tools").write_text(json.dumps(tools))
        kit.mount(Toolkit.from_mcp(command=[sys.executable, "-c", ECHO, tmp_path / "tools"]))
        return kit

    with kit:
        yield serving


def offered(kit, format):
    """Each definition, with its schema as `schema`."""
    listed = kit.definitions(format)
    listed = listed[0]["functionDeclarations"] if format == "gemini" else [one.get("function", one) for one in listed]
    return [one | {"schema": next(value for value in one.values() if isinstance(value, dict))} for one in listed]


def heard(kit, format, name, arguments):
    calls = {
        "anthropic": {"type": "tool_use", "id": "c", "name": name, "input": arguments},
        "gemini": {"functionCall": {"name": name, "args": arguments}},
    }
    turn = kit.handle([calls.get(format, {"id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}})])
    assert turn.outcomes[0].ok, turn.outcomes[0].text
    assert turn.calls[0]["tool"] == name
    return turn.outcomes[0].value


@pytest.mark.parametrize("format", FORMATS)
def test_each_name_becomes_one_that_the_provider_takes_and_leads_to_its_own_tool(serving, format):
    names = ["a.b", "a_b", "a..b", "7zip", "-x", ".", "x" * 40 + "1" + "x" * 50, "x" * 40 + "2" + "x" * 50]
    kit = serving({name: {} for name in names})
    given = [one["name"] for one in offered(kit, format)]
    rule = {"anthropic": r"[\w-]{1,128}", "gemini": r"[A-Za-z_][\w.-]{0,127}"}.get(format, r"[\w-]{1,64}")
    assert all(re.fullmatch(rule, name) for name in given) and given[1] == "a_b"
    assert [heard(kit, format, name, {})["name"] for name in given] == names


def test_anthropic_is_offered_aliases_for_the_fields_that_it_would_refuse(serving):
    names = ["$filter", "filter", "page[size]", "größe", "y" * 65]
    kit = serving({"t": {"properties": dict.fromkeys(names, INTEGER), "required": names}})
    [schema] = [one["schema"] for one in offered(kit, "anthropic")]
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in schema["properties"])
    arguments = {name: number for number, name in enumerate(schema["required"])}
    jsonschema.validate(arguments, schema | {"additionalProperties": False})
    assert heard(kit, "anthropic", "t", arguments)["arguments"] == {name: number for number, name in enumerate(names)}


def test_another_dialect_is_translated(serving):
    fields = {
        "count": {"type": "int", "minimum": 0, "exclusiveMinimum": True, "required": True, "description": None},
        "tags": {"type": "list", "items": "str"},
        "state": {"type": "string", "enum": ["on"], "nullable": True},
        "owner": {"$ref": "#/components/schemas/User", "description": "Who."},
        "name": {"type": "string", "pattern": r"^\p{L}+$"},
        "file": {"type": "file"},
    }
    [tool] = offered(serving({"t": {"properties": fields, "required": None}}), "openai")
    assert tool["schema"] == {
        "type": "object",
        "properties": {
            "count": {"type": "integer", "exclusiveMinimum": 0},
            "tags": {"type": "array", "items": STRING},
            "state": {"type": ["string", "null"], "enum": ["on", None]},
            "owner": {"description": "Who."},
            "name": {"type": "string", "description": r'(pattern: "^\\p{L}+$")'},
            "file": {},
        },
        "required": ["count"],
    }


@pytest.mark.parametrize("format", FORMATS)
def test_a_union_at_the_top_becomes_one_object(serving, format):
    by_id = {"properties": {"by": {"const": "id"}, "id": INTEGER}, "required": ["by", "id"]}
    by_url = {"properties": {"by": {"const": "url"}, "url": STRING}}
    kit = serving({"t": {"oneOf": [{"$ref": "#/$defs/id"}, by_url], "$defs": {"id": by_id}}})
    [schema] = [one["schema"] for one in offered(kit, format)]
    assert list(schema["properties"]) == ["by", "id", "url"]
    assert schema["description"] == '(give the fields of one of: by="id", id | by="url", url?)'
    for arguments in {"by": "id", "id": 1}, {"by": "url", "url": "x"}:
        jsonschema.validate(arguments, schema)
        assert heard(kit, format, "t", arguments)["arguments"] == arguments


def test_only_the_tool_that_strict_mode_cannot_express_is_not_strict(serving):
    free = [{"type": "object"}, {"type": "object", "properties": {}}, {}, STRING | {"nullable": True}]
    schemas = {f"t{number}": {"properties": {"a": field}} for number, field in enumerate([STRING, *free])}
    assert [one["strict"] for one in offered(serving(schemas), "openai-strict")] == [True] + [False] * len(free)


@pytest.mark.parametrize("choices", [["'", '"'], [",", "\n"], [f"{number:060}" for number in range(251)]])
def test_strict_mode_is_told_in_words_of_an_enum_that_it_would_refuse(serving, choices):
    kit = serving({"t": {"properties": {"a": {"enum": choices}, "b": {"enum": choices[:1]}}, "required": ["a", "b"]}})
    [tool] = offered(kit, "openai-strict")
    described = STRING | {"description": f"(enum: {json.dumps(choices, separators=(',', ':'))})"}
    assert tool["strict"] and tool["schema"]["properties"] == {"a": described, "b": STRING | {"enum": choices[:1]}}
    assert kit.call("t", {"a": "other", "b": choices[0]}).error.code == "invalid_arguments"


def test_gemini_gets_no_required_loop_and_requires_only_listed_fields(serving):
    tree = {"properties": {"children": {"type": "array", "items": {"$ref": "#"}}}, "required": ["children", "id"]}
    [tool] = offered(serving({"t": tree}), "gemini")
    assert "$ref" not in json.dumps(tool) and tool["schema"]["required"] == ["children"]


def test_the_server_judges_null_and_formats_in_arguments_and_results(serving):
    day = {"oneOf": [STRING | {"format": "date"}, STRING | {"format": "date-time"}]}
    fields = {
        "to": {"allOf": [STRING], "nullable": True},
        "day": day,
        "note": STRING,
        "name": STRING | {"format": "uri"},
    }
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": fields}
    kit = serving({"t": schema}, outputSchema=schema)
    assert kit.run("t", to=None, day="today", note=None)["arguments"] == {"to": None, "day": "today"}


KEYWORDS = [
    *("type", "properties", "items", "prefixItems", "required", "enum", "const", "anyOf", "oneOf", "allOf", "not"),
    *("$ref", "$defs", "nullable", "pattern", "minimum", "exclusiveMinimum", "maxLength", "additionalProperties"),
    *("patternProperties", "description", "default", "format", "$id"),
]
LEAVES = [
    None,
    True,
    False,
    -1,
    1.5,
    "",
    "object",
    "array",
    "int",
    "#",
    "#/$defs/a",
    "#/properties/a",
    "(",
    [],
    ["a", "a"],
]


def nonsense(chance, depth):
    if depth == 0 or chance.random() < 0.3:
        return chance.choice(LEAVES)
    if chance.random() < 0.2:
        return [nonsense(chance, depth - 1) for _ in range(2)]
    keys = chance.sample(KEYWORDS, 4) if chance.random() < 0.7 else ["a", "b c"]
    return {key: nonsense(chance, depth - 1) for key in keys}


def test_any_json_at_all_is_offered_as_a_valid_schema(serving):
    chance = random.Random(0)
    schemas = {f"t{number}": nonsense(chance, 4) for number in range(60)}
    schemas |= {f"f{number}": {"properties": {"a": nonsense(chance, 3)}} for number in range(60)}
    kit = serving(schemas)
    for format in FORMATS:
        tools = offered(kit, format)
        assert [tool["name"] for tool in tools] == list(schemas)
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool["schema"])
            assert tool["schema"]["type"] == "object" and not {"anyOf", "oneOf", "allOf"} & set(tool["schema"])
    for tool in kit.definitions():
        assert all(isinstance(field, dict) for field in tool["inputSchema"].get("properties", {}).values())
        assert all(isinstance(name, str) for name in tool["inputSchema"].get("required", []))
        outcome = kit.call(tool["name"], {"a": {"a": [1]}})
        assert outcome.ok or outcome.error.code == "invalid_arguments"
