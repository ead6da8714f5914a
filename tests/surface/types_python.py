"""Writes the Python package's types for the settings, from their JSON Schema."""

import json
import keyword
import sys
import textwrap

from support.builds import REPOSITORY
from support.programs import run
from toolhaft._mounting import ENTRY_KEYS
from types_schema import described, kinds, resolved, settings_schema, settings_tables

HEADER = '''\
"""The types of a kit's settings. They are generated from the core's definition: see CONTRIBUTING.md."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

# A path is taken wherever a string is.
Text = str | PathLike[str]


class ValueOfAKnownKey:
    """No value has this type. mypy names it for a table with a misspelt key or a wrong value, so it says why."""


# A `dict[str, Any]` fits this although it fits no TypedDict. A dict that is written out does not, and so is checked.
AnyDict = Mapping[str, ValueOfAKnownKey]
'''
SCALARS = {"string": "Text", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}

# These are parameters of `load` too, which takes no path for them.
SAVED_AS = ("namespace", "version")


def annotation(schema):
    schema = resolved(schema)
    if "anyOf" in schema:
        return " | ".join(map(annotation, schema["anyOf"]))
    if "type" not in schema:
        return "Any"
    return " | ".join(of_kind(kind, schema) for kind in kinds(schema))


def of_kind(kind, schema):
    if kind == "array":
        return f"Iterable[{annotation(schema['items'])}]"
    if kind == "object" and "title" in schema:
        return f"{schema['title']} | AnyDict"
    if kind == "object":
        return f"Mapping[str, {annotation(schema['additionalProperties'])}]"
    if kind == "string" and "enum" in schema:
        # An editor offers the choices. `str` admits a variable, such as a list of toolsets with no annotation.
        return f"Literal[{', '.join(json.dumps(choice) for choice in schema['enum'] if choice)}] | str"
    return SCALARS[kind]


def typed_dict(name, keys, bases=(), total=False, takes_any_value=False):
    """A class with these keys. Those that cannot be an attribute's name are in a base of their own."""
    lines, body = [], []
    odd = {key: annotation(schema) for key, schema in keys.items() if not key.isidentifier() or keyword.iskeyword(key)}
    if odd:
        lines.append(f'_{name} = TypedDict("_{name}", {json.dumps(odd)}, total={total})')
        bases = [*bases, f"_{name}"]
    for key, schema in keys.items():
        if key not in odd:
            type_ = annotation(schema).replace("Text", "str") if key in SAVED_AS else annotation(schema)
            if takes_any_value:
                type_ = f"{type_.removesuffix(' | None')} | object | None"
            body += [f"{key}: {type_}", *textwrap.wrap(f'"""{described(schema)}"""', 116)]
    heading = f"class {name}({', '.join(bases) or 'TypedDict'}, total={total}):"
    return [*lines, heading, *(f"    {line}" for line in body or ["pass"])]


def classes(table):
    name, keys = table["title"], dict(table["properties"])
    lines, bases = [], []
    # Python 3.10 has no `Required`, so those keys are in a base too.
    if required := {key: keys.pop(key) for key in table.get("required", ())}:
        bases.append(f"Required{name}")
        lines += typed_dict(bases[-1], required, total=True)
    if name == "Settings":
        heading, *body = typed_dict(name, keys)
        summary = "The settings that every language shares, as keywords of `Toolkit`. None stands for the default."
        return [heading, f'    """{summary}"""', *body]
    return lines + typed_dict(name, keys, bases)


def keyword_classes(tables):
    """The keys as keywords. They are in parts, because `load` and `from_mcp` do not take them all."""
    settings, server = (dict(tables[name]["properties"]) for name in ("Settings", "ServerSettings"))
    parts = {
        "SavedAsKeys": {key: settings.pop(key) for key in SAVED_AS},
        "EnvKey": {"env": settings.pop("env")},
        "CommonKeys": settings,
        "ServerKeywords": {key: schema for key, schema in server.items() if key in ENTRY_KEYS},
    }
    return [
        "# A keyword's name is checked, and its type is only a hint. A table in a variable with no annotation fits no",
        "# TypedDict, and a value from a dict of mixed values is an `object`, but both work.",
        *(line for name, keys in parts.items() for line in typed_dict(name, keys, takes_any_value=True)),
    ]


def python_settings():
    tables = {table["title"]: table for table in settings_tables(settings_schema())}
    lines = [line for table in tables.values() for line in classes(table)] + keyword_classes(tables)
    return run(
        sys.executable, "-m", "ruff", "format", "-", input="\n".join([HEADER, *lines]), cwd=REPOSITORY
    ).stdout.splitlines()
