"""Writes the tables of keys in docs/reference/settings.md from the settings' JSON Schema."""

import json

from tool_reference import plain
from types_schema import FILE, kinds

SIZE_UNITS = {"GiB": 2**30, "MiB": 2**20}


def keys(table):
    """Leaves out aliases, and the keys of other MCP clients' files."""
    return {key: one for key, one in table["properties"].items() if not one.get("doNotSuggest") and key != "$schema"}


def inner_table(schema):
    """The table that a key holds, by itself, as one of its forms, or as each of its named entries."""
    forms = [schema, *schema.get("anyOf", ()), schema.get("additionalProperties")]
    return next((form for form in forms if isinstance(form, dict) and "properties" in form), None)


def either(names):
    *first, last = names
    return f"{', '.join(first)} or {last}" if first else last


def type_name(schema, anchor):
    if "enum" in schema:
        return either(f"`{choice}`" for choice in schema["enum"] if choice is not None)
    forms = schema.get("anyOf", [schema])
    return either(kind_name(kind, form, anchor) for form in forms for kind in kinds(form) if kind != "null")


def kind_name(kind, schema, anchor):
    if kind == "array":
        return f"list of {type_name(schema['items'], anchor)}"
    if kind != "object":
        return kind
    if "properties" in schema:
        return f"[table](#{anchor})"
    return f"map from name to {type_name(schema['additionalProperties'], anchor)}"


def default(key, schema):
    value = schema.get("default")
    if value is None:
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    for unit, size in SIZE_UNITS.items():
        if key.endswith("_bytes") and value % size == 0:
            return f"{value // size} {unit}"
    return format(value, ",.15g")


def sections(table, path):
    """The table's keys, and then a section for each table inside it."""
    lines = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    inner_sections = []
    for key, schema in keys(table).items():
        inner_path = [*path, key]
        value = "required" if key in table.get("required", ()) else default(key, schema)
        meaning = plain(schema["description"].replace("\n", " "))
        lines.append(f"| `{key}` | {type_name(schema, ''.join(inner_path))} | {value} | {meaning} |")
        if inner := inner_table(schema):
            inner_sections += ["", f"### `{'.'.join(inner_path)}`", "", *sections(inner, inner_path)]
    return [*lines, *inner_sections]


def settings_reference():
    return sections(json.loads(FILE.read_text()), [])
