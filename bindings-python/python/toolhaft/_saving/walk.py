"""The state of the walk over what a kit's tools use.

The walk is recursive: to write a definition or a value is to ask for the names in it. So the writers depend on this
base class, and `collecting.Collector` fills in its abstract methods by calling the writers.
"""

from __future__ import annotations

import ast
import functools
import re
import sys
import typing
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from .installed import address_of, is_installed
from .parts import Module, Part, Unsavable
from .secrets import Origins, Secrets
from .sources import innermost, methods_of, parsed, statements, texts_of

_MAX_BYTES = 4 << 20


class Walk(ABC):
    def __init__(self) -> None:
        self._modules: dict[int, Module] = {}
        self._bytes_left = _MAX_BYTES
        self.cells: dict[object, tuple[Part, object]] = {}
        """The part for each variable of an enclosing function, and its value."""
        self.hinted: dict[str, Any] = {}
        """The local names that the present tool's hints were resolved with."""
        self.secrets = Secrets()
        self.texts = functools.cache(lambda module: texts_of(module.names))
        self.origins = functools.cache(lambda module: Origins(self.top_level(module)))

    @abstractmethod
    def variable(self, module: Module, name: str) -> Part:
        """The part for one of the module's global variables."""

    @abstractmethod
    def fill_variable(self, part: Part, name: str, value: Any, lines: list[ast.stmt], origins: Origins) -> None:
        """Writes the part for a variable that got its value from `lines`."""

    @abstractmethod
    def expression(self, value: Any, part: Part, as_tool: bool = False) -> str:
        """Text that gives the value inside `part`. With `as_tool`, it may be an instance of the author's own class."""

    @abstractmethod
    def reference(self, value: Any, part: Part, hint: str = "", as_tool: bool = False) -> str:
        """Like `expression`, but the text is always a name. If the value has none, one is made from `hint`."""

    @abstractmethod
    def attributes(self, value: object, paths: Iterable[list[str]]) -> list[Part]:
        """The parts that it takes for each path, such as `value.a.b`, to work if the value is a module."""

    def module(self, names: dict[str, Any]) -> Module:
        """The module with these globals. An empty dict stands for one that only holds imports."""
        key = id(names) if names else 0
        if key not in self._modules:
            # The label must not depend on how the module came to be loaded.
            label = re.sub(r"^_toolhaft_(folder_\d+\.?|saved_\d+_|app_)", "", names.get("__name__", "")) or "imports"
            while any(module.label == label for module in self._modules.values()):
                label += "_"
            self._modules[key] = Module(label, names)
        return self._modules[key]

    def top_level(self, module: Module) -> list[ast.stmt]:
        """The statements that ran in the module's global scope."""
        return list(statements(line for text in self.texts(module) for line in parsed(text).body))

    def defining_module(self, value: Any) -> Module | None:
        """The module of a function or class whose text must be kept. It is None for any other value."""
        if not isinstance(value, type):
            function = innermost(value)
            if function is None or address_of(value):
                return None
            return self.module(function.__globals__)
        if typing.get_origin(value) or (is_installed(value.__module__) and value.__module__ in sys.modules):
            return None
        # A file that was run by its path may have no entry in `sys.modules`.
        candidates = [method.__globals__ for method in methods_of(value)]
        candidates.append(getattr(sys.modules.get(value.__module__), "__dict__", {}))
        candidates += [module.names for module in self._modules.values()]
        for names in candidates:
            if names.get("__name__") == value.__module__:
                return self.module(names)
        return None

    def check_string(self, text: str, part: Part) -> None:
        """Refuses a string that is a secret, or that makes the kit too large."""
        self.count_bytes(len(text))
        self.secrets.check_value(text, self.texts(part.module))

    def count_bytes(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise Unsavable(f"takes the kit's data past {_MAX_BYTES >> 20} MiB. Read it from a file inside the tool")
