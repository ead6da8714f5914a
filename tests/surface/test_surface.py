"""Each public surface is as its snapshot has it, and the generated reference pages and types are current.

`UPDATE_SURFACE=1 .venv/bin/pytest tests/surface` writes them again, from what scripts/build made last.
"""

import difflib
import functools
import os
import re
from pathlib import Path

import pytest
from additions import with_additions_apart
from cli_reference import cli_reference
from settings_reference import settings_reference
from support.builds import REPOSITORY
from surface_c import c, cpp, operations
from surface_core import cli, settings, tools
from surface_node import node
from surface_python import python
from surface_rust import rust
from tool_reference import reference
from types_node import node_arguments, node_settings
from types_python import python_settings

START = "<!-- This part is generated: see CONTRIBUTING.md. -->"
END = "<!-- The generated part ends here. -->"


def with_generated_part(page, generate):
    """The page's lines, with those between its two markers made afresh."""
    lines = page.read_text().splitlines()
    return [*lines[: lines.index(START) + 1], "", *generate(), "", *lines[lines.index(END) :]]


def snapshot(read):
    return with_additions_apart(read.__name__, read())


SETTINGS_PAGE = REPOSITORY / "docs/reference/settings.md"
CLI_PAGE = REPOSITORY / "docs/reference/cli.md"
SNAPSHOTS = Path(__file__).parent / "snapshots"
READERS = [rust, c, cpp, operations, python, node, cli, settings, tools]
FILES = {
    REPOSITORY / "bindings-python/python/toolhaft/_settings.py": python_settings,
    REPOSITORY / "bindings-node/js/generated/settings.ts": node_settings,
    REPOSITORY / "bindings-node/js/generated/arguments.ts": node_arguments,
    REPOSITORY / "docs/reference/tools.md": reference,
    SETTINGS_PAGE: lambda: with_generated_part(SETTINGS_PAGE, settings_reference),
    CLI_PAGE: lambda: with_generated_part(CLI_PAGE, cli_reference),
    **{SNAPSHOTS / f"{read.__name__}.txt": functools.partial(snapshot, read) for read in READERS},
}

ONLY_IN_PYTHON = {
    # Python's frameworks
    *("from_fastmcp", "to_deepagents", "to_fastmcp", "to_pydantic_ai", "to_pydantic_workspace"),
    # Node has `signal`
    "cancelled",
}
ONLY_IN_NODE = {
    # Node's frameworks
    *("to_ai_sdk", "to_mastra"),
    "signal",
    # Python has `FileSystemTool.validate_path` and `PermissionManager`
    "resolve_path",
    # Only for TypeScript's types
    "checked",
}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_generated_file_is_current(file):
    lines = FILES[file]()
    if os.environ.get("UPDATE_SURFACE"):
        file.write_text("\n".join([*lines, ""]))
    changes = "\n".join(difflib.unified_diff(file.read_text().splitlines(), lines, file.name, "now", lineterm=""))
    assert not changes, f"{changes}\n\nIf this is meant, run `UPDATE_SURFACE=1 .venv/bin/pytest tests/surface`."


def snake_case(name):
    """Node's name as Python spells it, where a vendor's name is one word."""
    name = name.replace("OpenAi", "Openai").replace("LangChain", "Langchain")
    return re.sub("[A-Z]", r"_\g<0>", name).lower()


def member_names(lines, classes):
    body = "\n".join(re.findall(rf"^(?:class|interface) (?:{classes})\b.*((?:\n    .*)+)", "\n".join(lines), re.M))
    return set(
        re.findall(r"^    (?:(?:classmethod|static|async|def|readonly|get) )*([a-z]\w*)[^\w ]", body + "\n", re.M)
    )


def test_python_and_node_have_the_same_members():
    in_python, in_node = python(), node()
    for classes in "Toolkit|BoundToolkit", "ToolContext", "Approvals", "Approval", "Tasks", "TaskHandle", "TaskRecord":
        ours = member_names(in_python, classes)
        twins = {f"{name}_sync" for name in ours} | {f"a{name}" for name in ours}
        theirs = {snake_case(name) for name in member_names(in_node, classes)}
        assert ours, classes
        assert ours - twins - ONLY_IN_PYTHON == theirs - ONLY_IN_NODE - {"constructor"}, classes
