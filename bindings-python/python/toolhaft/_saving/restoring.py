"""Runs stored parts, to make a kit's functions again."""

from __future__ import annotations
import __future__

import ast
import collections
import itertools
import linecache
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .._context import context
from .._handle import HasHandle
from .._tasks import Task
from .parts import RUNTIME
from .sources import nested_codes

_load_numbers = itertools.count(1)


class Runtime:
    """The modules of one loaded kit. Stored code uses the public members by name, so they must stay as they are."""

    def __init__(self, kit: HasHandle, reference: str) -> None:
        self.kit = kit
        self.context = context
        self._reference = reference
        self._number = next(_load_numbers)
        self._modules: dict[str, ModuleType] = {}
        self._cells: dict[tuple[str, str], CellType] = collections.defaultdict(CellType)
        self._made: dict[int, Any] = {}

    def module(self, label: str) -> ModuleType:
        if label not in self._modules:
            module = self._modules[label] = ModuleType(f"_toolhaft_saved_{self._number}_{label}")
            vars(module).update({RUNTIME: self, "__files__": []})
            # dataclasses and pydantic look there for the names in a class's hints.
            sys.modules[module.__name__] = module
        return self._modules[label]

    def instance(self, cls: Any, attributes: dict[str, Any]) -> Any:
        made = cls.__new__(cls)
        for name, value in attributes.items():
            object.__setattr__(made, name, value)
        return made

    def task(self, name: str, function: Any) -> Task[Any, Any, Any]:
        return Task(self.kit._handle, name, function)

    def _make(self, code: dict[str, Any]) -> Any:
        """Runs a tool's parts, and returns the tool. A part that an earlier tool had does not run again."""
        lines = code["source"].split("\n")
        for part in code["parts"]:
            if part["number"] not in self._made:
                first = part["line"]
                self._made[part["number"]] = self._run(part, lines[first : first + part["lines"]])
        return self._made[code["entry"]]

    def _forget(self) -> None:
        """Removes the modules and their lines from the interpreter's tables."""
        for module in self._modules.values():
            sys.modules.pop(module.__name__, None)
            for file in module.__files__:
                linecache.cache.pop(file, None)

    def _run(self, part: dict[str, Any], lines: list[str]) -> Any:
        """Runs one part, and returns the value that it makes."""
        label, key = part["module"], part["key"]
        text = "\n".join(lines)
        names = vars(self.module(label))
        # Tracebacks read the lines from this cache. An entry with no modification time is never dropped as stale.
        file = f"<{self._reference}, load {self._number}>/{label}/{key}"
        linecache.cache[file] = len(text), None, [f"{line}\n" for line in lines], file
        names["__files__"].append(file)
        flags = __future__.annotations.compiler_flag if names.get("annotations") is __future__.annotations else 0

        def compiled(body: list[ast.stmt]) -> CodeType:
            code: CodeType = compile(ast.Module(body, []), file, "exec", flags, dont_inherit=True)
            return code

        first, *rest = ast.parse(text, file).body
        own = part.get("defines", key)
        closure = part.get("closure", {})
        # The statement may define another name than the part's key. A variable of that name is put back afterwards.
        before = {own: names[own]} if own in names else {}
        if closure:
            [outer] = nested_codes(compiled([_enclosed(first, own, closure)]))
            [inner] = nested_codes(outer)
            cells = {name: self._cells[label, closure[name]] for name in inner.co_freevars}
            made = FunctionType(inner, names, closure=tuple(cells.values()))()
            # A function that calls itself has just taken the place of what its cell held.
            if own in closure and closure[own] in names and closure[own] != own:
                cells[own].cell_contents = names[closure[own]]
        else:
            exec(compiled([first]), names)
            made = names[own]
        names.pop(own, None)
        names.update(before | {key: made})
        exec(compiled(rest), names)
        if closure and isinstance(made, FunctionType):
            # Hints in quotes are resolved later, and cannot see a closure.
            known = {name: names[held] for name, held in closure.items() if held in names}
            made.__toolhaft_names__ = known  # type: ignore[attr-defined]
        self._cells[label, key].cell_contents = names[key]
        return names[key]


def _enclosed(statement: ast.stmt, own: str, closure: dict[str, str]) -> ast.stmt:
    """Wraps the statement in a function whose free variables are the closure's, and which returns what it defines."""
    free = ", ".join(closure)
    shared = "pass" if own in closure else f"global {own}"
    outer: Any = ast.parse(f"def saved({free}):\n def saved():\n  nonlocal {free}; {shared}\n  return {own}").body[0]
    outer.body[0].body.insert(2, statement)
    return outer  # type: ignore[no-any-return]
