"""Finds the names that a piece of source text takes from around it."""

from __future__ import annotations
import __future__

import ast
import dis
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType

from .sources import Function, Scope, compiled, nested_codes, parsed, statements


class Names:
    """The names in one statement. `is_postponed` says whether its module postpones annotations."""

    def __init__(self, text: str, is_postponed: bool) -> None:
        self.tree = parsed(text)
        self.now: list[str] = []
        """The names that are read as the text runs."""
        self.later: list[str] = []
        """The names that are read when its functions are called."""
        self.written: set[str] = set()
        """The globals that its functions assign."""
        self.hinted = [name for hint in self._hints() for name in _names_in(hint)]
        rebound = [name for node in ast.walk(self.tree) if isinstance(node, ast.Nonlocal) for name in node.names]
        flags = __future__.annotations.compiler_flag if is_postponed else 0
        if rebound:
            # A function with `nonlocal` compiles only inside one that has those variables.
            inner = ast.unparse(self.tree).replace("\n", "\n ")
            own = f"global {getattr(self.tree.body[0], 'name', '_')}"
            [outer] = nested_codes(compiled(f"def _({', '.join(set(rebound))}):\n {own}\n {inner}", flags))
            self._read(outer, self.now)
        else:
            self._read(compiled(text, flags), self.now)

    def _read(self, code: CodeType, into: list[str]) -> None:
        own = {"__annotations__", "__name__"}
        for step in dis.get_instructions(code):
            if step.opname == "STORE_NAME":
                own.add(step.argval)
            elif step.opname == "STORE_GLOBAL":
                self.written.add(step.argval)
            elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS") and step.argval not in own:
                into.append(step.argval)
        for inner in nested_codes(code):
            is_called_later = inner.co_flags & inspect.CO_NEWLOCALS and not inner.co_name.endswith("comp>")
            self._read(inner, self.later if is_called_later else into)

    def _hints(self) -> Iterator[ast.AST]:
        for node in ast.walk(self.tree):
            if hint := getattr(node, "annotation", None) or getattr(node, "returns", None):
                yield hint

    def paths(self, name: str) -> list[list[str]]:
        """Each chain of attributes on the name, like `["path", "join"]` for `os`. It is empty for a bare use."""
        hints = [tree for hint in self._hints() for tree in _quoted(hint)]
        return [path[1:] for tree in (self.tree, *hints) for path in _paths(tree) if path[0] == name]

    def imports(self) -> Iterator[str]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield "." * node.level + (node.module or "")


def _quoted(node: ast.AST) -> Iterator[ast.AST]:
    """The hints in quotes. The strings in `Literal`, in calls and after `Annotated`'s type are only text."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield parsed(node.value)
    elif isinstance(node, ast.Subscript) and (kind := path_of(node.value)[-1:]) in (["Literal"], ["Annotated"]):
        if kind == ["Annotated"] and isinstance(node.slice, ast.Tuple):
            yield from _quoted(node.slice.elts[0])
    elif not isinstance(node, ast.Call):
        for child in ast.iter_child_nodes(node):
            yield from _quoted(child)


def _names_in(hint: ast.AST) -> list[str]:
    return [path[0] for tree in (hint, *_quoted(hint)) for path in _paths(tree)]


def path_of(node: ast.AST) -> list[str]:
    """`a.b.c` as a list, which is empty for any other expression."""
    if isinstance(node, ast.Attribute):
        start = path_of(node.value)
        return [*start, node.attr] if start else []
    return [node.id] if isinstance(node, ast.Name) else []


def _paths(node: ast.AST) -> Iterator[list[str]]:
    if path := path_of(node):
        yield path
    else:
        for child in ast.iter_child_nodes(node):
            yield from _paths(child)


def bodies(around: Iterable[Scope]) -> list[ast.stmt]:
    """The statements of these functions and classes."""
    return list(statements(line for node in around if isinstance(node.body, list) for line in node.body))


def locals_of(around: Iterable[Scope]) -> set[str]:
    """The local variables of the functions among these scopes."""
    functions = [node for node in around if isinstance(node, Function)]
    names = {node.arg for function in functions for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    declared_global = set()
    for line in bodies(functions):
        if isinstance(line, ast.Global):
            declared_global |= set(line.names)
        elif isinstance(line, ast.Import | ast.ImportFrom):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in line.names}
        elif isinstance(line, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(line.name)
        elif isinstance(line, ast.For):
            names |= _assigned_in(line.target)
        elif isinstance(line, ast.With):
            names |= _assigned_in(*line.items)
        elif not hasattr(line, "body"):
            names |= _assigned_in(line)
    return names - declared_global


def _assigned_in(*trees: ast.AST) -> set[str]:
    names = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
