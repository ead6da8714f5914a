"""What every interface shares, asked of the built packages: the command line, the settings and the built-in tools."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from support.builds import NATIVE
from support.programs import run
from surface_syntax import indented
from toolhaft import SetupError, Toolkit

TOOLSETS = ("files", "shell", "storage", "images")
PERMISSIONS = ("files.read", "files.write", "shell.run", "images.generate")
UNKNOWN = "unheard_of"


def cli(*words):
    """Usage, arguments and flags with their defaults and choices, but not the words that explain them."""
    page = run(NATIVE, *words, "-h").stdout
    [usage] = re.findall(r"^Usage: (.*)", page, re.MULTILINE)
    rows = re.findall(r"^ +([-<\[].*?)(?:  +(.*))?$", page, re.MULTILINE)
    flags = [form for flag, words in rows for form in forms(flag, words)]
    listed = page.partition("\nCommands:\n")[2].partition("\n\n")[0]
    commands = sorted(set(re.findall(r"^  (\S+)", listed, re.MULTILINE)) - {"help"})
    return [usage, *indented(flags), *(one for command in commands for one in cli(*words, command))]


def forms(flag, words):
    """A flag whose value may be left out has two forms: with the value, and with its default."""
    notes = re.findall(r"\[(?:default|possible values): .*?\]", words)
    if optional := re.fullmatch(r"(--\S+) \[(<.*>)\]", flag):
        return [f"{optional[1]} {optional[2]}", " ".join([optional[1], *notes])]
    return [" ".join([flag, *notes])]


def known(path, value, complaint):
    """The names that the core offers when it refuses `value` at `path` with that complaint."""
    for key in reversed(path):
        value = {key: value}
    # A second mistake, so that no kit is made, and no file with it, where the value is a valid one.
    with pytest.raises(SetupError) as refusal:
        Toolkit(**value, second_mistake=0)
    found = re.search(rf"{complaint}.* Known: (.*)\.", str(refusal.value))
    return found[1].split(", ") if found else []


def keys_at(*path):
    return known(path, {UNKNOWN: 0}, f"{UNKNOWN}` is not a known key")


def settings(*path):
    """`*` stands for a name of the user's choosing."""
    keys, refused = keys_at(*path), f"cannot be `{UNKNOWN}`"
    choices = path and (known(path, UNKNOWN, refused) or known(path, [UNKNOWN], refused))
    if not keys and keys_at(*path, "*"):
        return settings(*path, "*")
    own = [f"{'.'.join(path)}: {' | '.join(choices)}"] if choices else []
    return own + [one for key in sorted(keys) for one in settings(*path, key)] or [".".join(path)]


def built_in(toolset, **settings):
    """Each tool's MCP definition with its `permission`, as on a machine that has zsh."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "zsh").symlink_to(shutil.which("sh"))
        storage = {"account": "a", "storage_root": folder, "storage_namespace": "n", "sandbox_root": folder}
        with (
            mock.patch.dict(os.environ, PATH=folder),
            Toolkit(toolsets=[toolset], roots=[folder], **storage, **settings) as kit,
        ):
            needs = {tool["name"]: one for one in PERMISSIONS for tool in kit.bind(principal=[one]).definitions()}
            return [tool | {"permission": needs[tool["name"]]} for tool in kit.definitions()]


def without_words(schema):
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if not (key == "description" and isinstance(value, str))}
    return {key: without_words(value) for key, value in kept.items()}


def tools():
    lines = []
    for toolset in TOOLSETS:
        for tool in built_in(toolset):
            schema = without_words(tool["inputSchema"])
            arguments = [f"{name}: {json.dumps(one)}" for name, one in schema.pop("properties").items()]
            traits = [f"{key} {json.dumps(tool[key])}" for key in ("permission", "annotations")]
            lines += [f"{toolset}: {tool['name']}", *indented([*traits, json.dumps(schema), *indented(arguments)])]
    return lines
