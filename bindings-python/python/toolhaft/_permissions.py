"""The core's path rules, for code that opens paths itself."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from ._lifetime import open_kit
from ._outcome import ToolError

Paths = Iterable[str | os.PathLike[str]]


class PermissionManager:
    """`allowed_paths` and `denied_paths` are the settings `roots` and `deny_paths`."""

    def __init__(self, allowed_paths: Paths | None = None, denied_paths: Paths | None = None) -> None:
        self._settings = path_settings(allowed_paths, denied_paths)
        self._handle = open_kit(**self._settings)

    def is_allowed(self, path: str | os.PathLike[str], write: bool = False) -> bool:
        """Whether a file tool could reach the path, which need not exist."""
        try:
            self._handle.query("resolve_path", path=path, write=write)
        except ToolError:
            return False
        return True


def path_settings(allowed_paths: Paths | None, denied_paths: Paths | None) -> dict[str, Any]:
    return {"roots": _as_list(allowed_paths), "deny_paths": _as_list(denied_paths)}


def _as_list(paths: Paths | os.PathLike[str] | None) -> list[str | os.PathLike[str]] | None:
    if paths is None:
        return None
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)
