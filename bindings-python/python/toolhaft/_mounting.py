"""Converts the arguments of `from_mcp` to the server entry that the core takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._native import SetupError

Word = str | os.PathLike[str]
Command = Word | Sequence[Word]

ENTRY_KEYS = (
    "url",
    "command",
    "args",
    "headers",
    "env",
    "cwd",
    "timeout",
    "prefix",
    "permission",
    "transport",
    "language",
    "optional",
)


def split_keywords(
    server: Command | Mapping[str, Any] | None, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the server's entry, and the keywords that are left for the kit."""
    entry = {key: keywords[key] for key in ENTRY_KEYS if keywords.get(key) is not None}
    for_kit = {key: value for key, value in keywords.items() if key not in ENTRY_KEYS}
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
    return entry, for_kit
