"""Reads the JSON Schemas from which the bindings' types are generated."""

import functools
import json

from support.builds import REPOSITORY

FILE = REPOSITORY / "bindings-node/settings.schema.json"
# A binding declares these by itself, since it takes a function for them or gives them a place of their own.
DECLARED_BY_BINDINGS = ("name", "approver", "locations")
CONFIG = {"type": ["string", "null"], "description": "A settings file, whose keys the other settings replace."}


@functools.cache
def settings_schema():
    """The schema of the settings as a program gives them, which differs a little from that of a file."""
    schema = json.loads(FILE.read_text())
    keys = {key: one for key, one in schema["properties"].items() if key not in ("$schema", *DECLARED_BY_BINDINGS)}
    return schema | {"properties": {"config": CONFIG, **keys}}


def settings_tables(schema):
    """Each schema that has keys of its own, with the inner ones first."""
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("additionalProperties")]
    tables = [table for one in inner if isinstance(one, dict) for table in settings_tables(one)]
    return [*tables, schema] if "properties" in schema else tables


def resolved(schema):
    """The schema that an alias refers to. Any other is returned as it is."""
    if "$ref" not in schema:
        return schema
    target = settings_schema()
    for step in schema["$ref"].split("/")[1:]:
        target = target[int(step) if isinstance(target, list) else step]
    return target


def kinds(schema):
    return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]


def described(schema):
    """What an editor should show for a key."""
    if "$ref" in schema:
        return f"Another spelling of `{schema['$ref'].rpartition('/')[2]}`."
    if schema.get("doNotSuggest"):
        return "A key of other MCP clients."
    words, default = schema.get("description", ""), schema.get("default", False)
    if default is False:
        return words
    return f"{words} The default is {'true' if default is True else format(default, ',.15g')}."
