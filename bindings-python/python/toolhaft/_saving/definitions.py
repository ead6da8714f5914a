"""Keeps a function, a class or a type as its text, with the names that the text takes from around it."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import enum
import functools
import inspect
import sys
import typing
from collections.abc import Iterator
from types import CellType, FrameType, FunctionType
from typing import Any

from .._handle import HasHandle
from .imports import imports_of
from .installed import follow, is_installed
from .names import Names, bodies, locals_of, path_of
from .parts import Part, Unsavable, through
from .secrets import Origins, check_name
from .sources import Source, find_assignment, find_class, find_function, innermost, methods_of, text_of, wrapper_layers
from .values import attributes_of, is_plain
from .walk import Walk

_UNSET = object()
_COMPUTED = object()


class DefinitionWriter:
    """Fills one part with the statement that defined a value."""

    def __init__(self, walk: Walk, part: Part) -> None:
        self._walk = walk
        self._part = part
        self._module = part.module
        self._cells: dict[str, CellType] = {}

    def write(self, value: Any) -> bool:
        """Writes the value's definition into the part. Returns False if no statement is known to have made it."""
        if function := innermost(value):
            self._write_function(value, function)
        elif isinstance(value, type) and (found := find_class(value, self._module.names)):
            self._write_class(value, found)
        elif found := find_assignment(self._part.key, self._module.names):
            self._write_text(value, found, text_of(found))
        else:
            return False
        return True

    def _write_function(self, value: Any, function: FunctionType) -> None:
        part = self._part
        found = find_function(function)
        layers = wrapper_layers(value)
        if any(len(getattr(layer, "registry", ())) > 1 for layer in layers if hasattr(layer, "dispatch")):
            raise Unsavable("dispatches to functions that other statements registered. Use `match` or `isinstance`")
        decorators = getattr(found.node, "decorator_list", [])
        # A plain function needs none of its decorators. Only a wrapper from a library is made by running them again.
        kept = []
        if value is not function:
            depth = len(layers) - 1
            kept = [decorator for decorator in decorators if not self._is_our_decorator(decorator)][-depth:]
            if not kept:
                raise Unsavable("was wrapped by a call to a library. Apply that as a decorator")
        self._note_cells(function)
        dropped = [decorator for decorator in decorators if decorator not in kept]
        text = text_of(found, dropped, self._computed_defaults(function, found))
        if isinstance(found.node, ast.Lambda):
            text = f"{part.key} = ({text})" if "\n" in text else f"{part.key} = {text}"
        self._write_text(function, found, text)
        if value is function:
            self._write_attributes(function, found)

    def _write_attributes(self, function: FunctionType, found: Source) -> None:
        """Writes what was set on the function after its `def`."""
        part = self._part
        attributes = attributes_of(function)
        if inner := attributes.pop("__wrapped__", None):
            update = self._walk.expression(functools.update_wrapper, part)
            wrapped = self._walk.expression(inner, part)
            part.text += f"\n{update}({part.key}, {wrapped})"
        else:
            written = None if isinstance(found.node, ast.Lambda) else ast.get_docstring(found.node)
            if function.__doc__ and inspect.cleandoc(function.__doc__).split() != (written or "").split():
                attributes["__doc__"] = function.__doc__
            if function.__name__ != function.__code__.co_name:
                attributes["__name__"] = function.__name__
        for name, value in attributes.items():
            with through(name):
                check_name(name, value)
                part.text += f"\n{part.key}.{name} = {self._walk.expression(value, part)}"

    def _computed_defaults(self, function: FunctionType, found: Source) -> list[tuple[ast.expr, str]]:
        """The defaults to replace by their values, since the variables that they came from may have changed."""
        given = found.node.args
        replaced = []
        positional = reversed([*given.posonlyargs, *given.args])
        defaults = list(zip(positional, reversed(given.defaults), reversed(function.__defaults__ or ()), strict=False))
        by_name = function.__kwdefaults__ or {}
        pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
        defaults += [(name, node, by_name[name.arg]) for name, node in pairs if node and name.arg in by_name]
        for parameter, node, value in defaults:
            with through(parameter.arg):
                check_name(parameter.arg, value)
                is_computed = any(isinstance(inner, ast.Name) for inner in ast.walk(node))
                if is_computed and is_plain(value):
                    self._origins(found).check_expression(node)
                    replaced.append((node, self._walk.expression(value, self._part)))
        return replaced

    def _write_class(self, cls: type, found: Source) -> None:
        for method in methods_of(cls):
            self._note_cells(method)
        decorators = [each for node in ast.walk(found.node) for each in getattr(node, "decorator_list", ())]
        self._write_text(cls, found, text_of(found, filter(self._is_our_decorator, decorators)))
        if not issubclass(cls, enum.Enum):
            self._write_class_attributes(cls, found)

    def _write_class_attributes(self, cls: type, found: Source) -> None:
        """Writes the data that was set on the class, or changed, after its `class` statement."""
        part = self._part
        written = {}
        for line in bodies([found.node]):
            for target in getattr(line, "targets", None) or [getattr(line, "target", None)]:
                if isinstance(target, ast.Name) and (node := getattr(line, "value", None)):
                    written[target.id] = _literal(node)
                    check_name(target.id, written[target.id])
        for name, value in vars(cls).items():
            first = written.get(name, _UNSET)
            if name[0] != "_" and first is not _COMPUTED and is_plain(value) and first != value:
                with through(name):
                    check_name(name, value)
                    self._origins(found).check(cls.__name__)
                    part.text += f"\n{part.key}.{name} = {self._walk.expression(value, part)}"

    def _note_cells(self, function: FunctionType) -> None:
        self._cells |= zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._cells.pop("__class__", None)

    def _is_our_decorator(self, decorator: ast.expr) -> bool:
        """Toolhaft's own decorators are dropped, since the options that they set are in the stored definition."""
        path = path_of(decorator.func if isinstance(decorator, ast.Call) else decorator)
        if not path or path[0] not in self._module.names:
            return path[-1:] in (["tool"], ["task"], ["register"], ["auto_timeout"], ["require_human_approval"])
        found = follow(self._module.names[path[0]], path[1:])
        is_method_of_kit = isinstance(getattr(found, "__self__", None), HasHandle)
        return is_method_of_kit or str(getattr(found, "__module__", "")).startswith("toolhaft.")

    def _write_text(self, value: Any, found: Source, text: str) -> None:
        """Makes `text` the part's, and walks on to each name that it takes from around it."""
        part, module, walk = self._part, self._module, self._walk
        walk.secrets.check_text(text)
        part.text = text
        if isinstance(own := getattr(found.node, "name", None), str) and own != part.key:
            part.defines = own
        is_postponed = module.names.get("annotations") is __future__.annotations
        if is_postponed:
            part.needs.append(walk.variable(module, "annotations"))
        names = Names(text, is_postponed)
        outer = locals_of(found.around) | set(self._cells)
        # These find things by other means than their names, so what they need cannot be known.
        if "globals" in {*names.now, *names.later} - outer - module.names.keys():
            raise Unsavable("calls `globals()`, which may read any variable. Name the ones that it needs")
        if any(getattr(node, "attr", None) == "__subclasses__" for node in ast.walk(names.tree)):
            raise Unsavable("calls `__subclasses__()`, which may find any class. List the ones that it needs")
        for imported in names.imports():
            if imported.startswith(".") or not is_installed(imported):
                raise Unsavable(f"imports `{imported}` as it runs, and that is not installed. Import it at the top")
        for name in dict.fromkeys([*names.now, *names.later, *self._cells, *names.hinted]):
            is_read = name in names.now or name in names.later or name in self._cells
            # A function that reads an enclosing variable when it is called has a cell for it. Otherwise it is a global.
            if name in outer and (name in self._cells or name not in names.later or name in names.now):
                source, held = self._local(name, value, found, is_read)
            elif name in module.names:
                source, held = walk.variable(module, name), module.names[name]
            elif is_read and name not in names.written and not hasattr(builtins, name):
                raise Unsavable(f"uses `{name}`, which is not defined. Save the kit after defining it")
            else:
                continue
            if source is None:
                continue
            with through(name):
                sources = [source, *walk.attributes(held, names.paths(name))]
            if name in names.now:
                part.needs += sources
            else:
                part.uses += sources

    def _local(self, name: str, value: Any, found: Source, is_read: bool) -> tuple[Part | None, Any]:
        """The part and the value of an enclosing function's variable. Functions that shared it go on sharing it."""
        walk, module, cell = self._walk, self._module, self._cells.get(name)
        held = next(self._values_of(name, value, found), _UNSET)
        if held is _UNSET:
            if is_read:
                raise Unsavable(f"uses `{name}` of a function that has returned. Move `{name}` to the top level")
            return None, None
        # A variable that no function has a cell for is only read as the text runs, so its value identifies it.
        identity = id(cell) if cell is not None else (module, name, id(held))
        if identity not in walk.cells:
            walk.cells[identity] = module.add_unnamed(name), held
            with through(name):
                walk.fill_variable(walk.cells[identity][0], name, held, bodies(found.around), self._origins(found))
        source = walk.cells[identity][0]
        self._part.closure[name] = source.key
        return source, held

    def _values_of(self, name: str, value: Any, found: Source) -> Iterator[Any]:
        """The values that an enclosing function's variable may have had, with the likeliest first."""
        if name in self._cells:
            with contextlib.suppress(ValueError):
                yield self._cells[name].cell_contents
            return
        if name in (remembered := getattr(value, "__toolhaft_names__", {})):
            yield remembered[name]
        yield from (each for each in _types_in(value) if isinstance(each, type) and each.__name__ == name)
        frame: FrameType | None = sys._getframe()
        while frame := frame and frame.f_back:
            is_around = any(getattr(node, "name", None) == frame.f_code.co_name for node in found.around)
            if is_around and frame.f_globals is self._module.names and name in frame.f_locals:
                yield frame.f_locals[name]
        if name in self._walk.hinted:
            yield self._walk.hinted[name]
        for imported in imports_of(name, bodies(found.around), self._module.names.get("__package__")):
            if imported.module in sys.modules:
                yield imported.value()

    def _origins(self, found: Source) -> Origins:
        """Which of the variables that the definition can see came from the environment."""
        if not found.around:
            return self._walk.origins(self._module)
        return Origins(self._walk.top_level(self._module) + bodies(found.around))


def _literal(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _COMPUTED


def _types_in(value: Any) -> Iterator[Any]:
    """The value's base classes, and the types in its hints."""
    waiting = [*getattr(value, "__mro__", ()), *getattr(value, "__annotations__", {}).values()]
    while waiting:
        hint = waiting.pop()
        yield hint
        waiting += typing.get_args(hint)
