"""Converts the arguments of `from_mcp` to the server entry that the core takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._native import SetupError

Word = str | os.PathLike[str]
Command = Word | Sequence[Word]

_ENTRY_KEYS = ("url", "command", "args", "headers", "env", "cwd", "timeout", "prefix", "permission", "transport")


def take_entry(server: Command | Mapping[str, Any] | None, keywords: dict[str, Any]) -> dict[str, Any]:
    """Builds the entry, and removes its keys from `keywords`, which leaves those that are for the kit."""
    entry = {}
    for key in _ENTRY_KEYS:
        value = keywords.pop(key, None)
        if value is not None:
            entry[key] = value
    if isinstance(server, Mapping):
        entry = {**server, **entry}
    elif server is not None:
        if "url" in entry or "command" in entry:
            raise SetupError("`from_mcp` takes one server: a URL or a command.")
        is_url = isinstance(server, str) and "://" in server.partition(" ")[0]
        entry["url" if is_url else "command"] = server
    command = entry.get("command")
    # A string is split into words, unless it is the path of a program, which may hold spaces too.
    if isinstance(command, str) and "args" not in entry and not os.path.exists(command):
        import shlex

        try:
            entry["command"] = shlex.split(command)
        except ValueError as error:
            raise SetupError(f"`command` cannot be split into words: {error}. Pass a list.") from None
    return entry
