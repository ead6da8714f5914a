"""Writes docs/reference/tools.md from the built-in tools' own specs."""

from surface_core import TOOLSETS, built_in

GUIDES = {"files": "files.md", "shell": "shell.md", "storage": "storage.md", "images": "storage.md#image-tools"}
HINTS = {"readOnlyHint": "read-only", "destructiveHint": "destructive", "idempotentHint": "idempotent"}
INTRODUCTION = """\
# Tool reference

<!-- Generated from the tools' specs: see CONTRIBUTING.md. -->

Each built-in tool, in the words that a model reads. `*` marks a required argument, and a boolean is false by default,
except `write`'s `overwrite` and where it says otherwise.
`toolhaft tools --json --toolsets A,B` prints the schemas themselves.
"""


def kind(schema):
    if "enum" in schema:
        return " or ".join(f"`{choice}`" for choice in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(kind, schema["anyOf"]))
    if schema["type"] == "array":
        return f"list of {kind(schema['items'])}" if schema["items"] else "list"
    if "properties" in schema:
        return "{" + ", ".join(marked(name, schema) for name in schema["properties"]) + "}"
    if schema["type"] == "object":
        return f"object of {kind(schema['additionalProperties'])}"
    if "minimum" in schema:
        upper = f"to {schema['maximum']}" if "maximum" in schema else "or more"
        return f"{schema['type']}, {schema['minimum']} {upper}"
    return schema["type"] + ", not empty" * (schema.get("minLength") == 1)


def marked(name, schema):
    return f"`{name}{'*' * (name in schema.get('required', ()))}`"


def plain(text):
    """Globs and tags in a description are not Markdown."""
    parts = text.split("`")
    parts[::2] = [part.replace("\\", "\\\\").replace("*", "\\*").replace("<", "\\<") for part in parts[::2]]
    return "`".join(parts).replace("|", "\\|").replace("\n", "<br>")


def section(tool, earlier):
    summary, _, sample = tool["description"].partition("\n")
    hints = [word for key, word in HINTS.items() if tool["annotations"].get(key)]
    lines = [f"### `{tool['name']}`", "", plain(summary), ""]
    lines += ["```text", *sample.splitlines(), "```", ""] if sample else []
    lines += [f"Permission `{tool['permission']}`" + "".join(f"; {hint}" for hint in hints) + ".", ""]
    schema = tool["inputSchema"]
    if twin := next((other for other in earlier if other["inputSchema"] == schema), None):
        return [*lines, f"It takes what [`{twin['name']}`](#{twin['name']}) takes.", ""]
    lines += ["| Argument | Type | Meaning |", "|---|---|---|"]
    for name, argument in schema["properties"].items():
        lines.append(f"| {marked(name, schema)} | {kind(argument)} | {plain(argument.get('description', ''))} |")
    return [*lines, ""]


def reference():
    index, sections = ["| Toolset | Tools | Results, behaviour and limits |", "|---|---|---|"], []
    for toolset in TOOLSETS:
        tools, guide = built_in(toolset), GUIDES[toolset]
        links = ", ".join(f"[`{tool['name']}`](#{tool['name']})" for tool in tools)
        index.append(f"| `{toolset}` | {links} | [{guide.partition('#')[0]}]({guide}) |")
        sections += [f"## Toolset `{toolset}`", ""]
        sections += [line for at, tool in enumerate(tools) for line in section(tool, tools[:at])]
    return [*INTRODUCTION.splitlines(), "", *index, "", *sections[:-1]]
