"""Reads import statements, so that a name is imported again from where its author took it."""

from __future__ import annotations

import ast
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass
class Import:
    """`import module`, or `from module import attribute`."""

    module: str
    attribute: str | None = None

    def value(self) -> Any:
        """What the import gives. For an attribute that is missing it is this object, which no variable holds."""
        module = sys.modules.get(self.module)
        return getattr(module, self.attribute, self) if self.attribute else module

    def statement(self, name: str) -> str:
        start = f"from {self.module} import {self.attribute}" if self.attribute else f"import {self.module}"
        return start if name == (self.attribute or self.module) else f"{start} as {name}"


def imports_of(name: str, lines: Iterable[ast.stmt], package: str | None) -> Iterator[Import]:
    """Each way in which the statements may have imported the name."""
    for line in lines:
        if isinstance(line, ast.Import):
            for alias in line.names:
                if name == (alias.asname or alias.name.partition(".")[0]):
                    yield Import(alias.name if alias.asname else name)
        elif isinstance(line, ast.ImportFrom) and (package or not line.level):
            module = importlib.util.resolve_name("." * line.level + (line.module or ""), package)
            for alias in line.names:
                if (alias.asname or alias.name) in (name, "*"):
                    yield Import(module, name if alias.name == "*" else alias.name)
