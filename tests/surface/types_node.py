"""Writes the npm package's types for the settings and for the built-in tools' arguments, from their JSON Schemas."""

import json
import re
import textwrap

from support.builds import REPOSITORY
from support.programs import run
from surface_core import TOOLSETS, built_in
from types_schema import described, kinds, resolved, settings_schema, settings_tables

SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean"}

# These differ from a file's: a program may give a `URL` or `process.env`, and should not mix numbers and strings.
OWN_TYPES = {
    "Settings": {"port": "number"},
    # The first release took any key here, with any value.
    "TaskSettings": {"temporal": "TemporalSettings | { address: string; [key: string]: unknown }"},
    "ServerSettings": {
        "command": "string | string[]",
        "args": "string[]",
        "env": "Record<string, string | undefined>",
        "url": "string | URL",
        "headers": "Record<string, string>",
    },
}
# The keys of these tables are typed in the core's spelling too.
IN_BOTH_SPELLINGS = ("TemporalSettings", "TlsSettings")


def camel_case(key):
    return re.sub("_([a-z])", lambda found: found[1].upper(), key)


def annotation(schema, readonly=False):
    """Null is left out, since a program leaves a key out instead."""
    schema = resolved(schema)
    if "enum" in schema:
        return " | ".join(json.dumps(choice) for choice in schema["enum"] if choice is not None)
    if "anyOf" in schema:
        return " | ".join(filter(None, (annotation(one, readonly) for one in schema["anyOf"])))
    if "type" not in schema:
        return "unknown"
    return " | ".join(dict.fromkeys(of_kind(kind, schema, readonly) for kind in kinds(schema) if kind != "null"))


def of_kind(kind, schema, readonly):
    if kind == "array":
        return f"{'readonly ' * readonly}({annotation(schema['items'], readonly)})[]"
    if kind != "object":
        return SCALARS[kind]
    if "properties" in schema:
        return schema.get("title") or arguments(schema)
    return f"Record<string, {annotation(schema['additionalProperties'], readonly)}>"


def comment(text):
    # A glob in the text could otherwise end the comment.
    lines = textwrap.wrap(text.replace("*/", "*\\/"), 106, break_on_hyphens=False)
    if len(lines) <= 1:
        return "".join(f"/** {line} */\n" for line in lines)
    return "/**\n" + "".join(f" * {line}\n" for line in lines) + " */\n"


def member(key, table, type_, text):
    return f"{comment(text)}{key}{'' if key in table.get('required', ()) else '?'}: {type_};\n"


def formatted(source, *declarations):
    heading = f"// Generated from {source}: see CONTRIBUTING.md."
    biome = [REPOSITORY / "node_modules/.bin/biome", "format", "--stdin-file-path=types.ts"]
    return run(*biome, input="\n\n".join([heading, *declarations]), cwd=REPOSITORY).stdout.splitlines()


def settings_type(table):
    name, members = table["title"], ""
    for key, schema in table["properties"].items():
        if schema.get("doNotSuggest"):
            continue
        type_ = OWN_TYPES.get(name, {}).get(key) or annotation(schema)
        text = re.sub("`[a-z_]+`", lambda found: in_node(found[0]), described(schema))
        members += member(camel_case(key), table, type_, text)
        if name in IN_BOTH_SPELLINGS and "_" in key:
            members += member(key, table, type_, f"Another spelling of `{camel_case(key)}`.")
    if name != "Settings":
        # tsc spells a private alias out in a user's declaration file. An interface would have to be exported.
        return f"type {name} = {{\n{members}}};"
    return f"{comment('The settings that every language shares, in camelCase.')}export interface {name} {{\n{members}}}"


def in_node(word):
    """Respells a word in backticks if it is a setting's key, and not such as a tool's name."""
    is_key = any(word.strip("`") in table["properties"] for table in settings_tables(settings_schema()))
    return camel_case(word) if is_key else word


def node_settings():
    tables = settings_tables(settings_schema())
    return formatted("the core's definition of the settings", *map(settings_type, tables))


def arguments(schema):
    members = [
        member(key, schema, annotation(one, readonly=True), one.get("description", ""))
        for key, one in schema["properties"].items()
    ]
    return f"{{\n{''.join(members)}}}"


def node_arguments():
    toolsets = ""
    for toolset in TOOLSETS:
        # With this setting, the shell tools have one more argument.
        tools = built_in(toolset, sandbox={"on_block": "ask"})
        members = "".join(f"{tool['name']}: {arguments(tool['inputSchema'])};\n" for tool in tools)
        toolsets += f"{toolset}: {{\n{members}}};\n"
    summary = comment("The arguments of each built-in tool, by its toolset and its name.")
    return formatted("the built-in tools' schemas", f"{summary}export interface BuiltInArguments {{\n{toolsets}}}")
