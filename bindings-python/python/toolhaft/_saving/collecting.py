"""Walks from a tool to all that it uses. It follows the running objects, so it keeps their present values."""

from __future__ import annotations

import ast
import builtins
import enum
import functools
import inspect
import sys
import typing
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from .._context import context
from .._declaring import DeclaredTool
from .._handle import HasHandle
from .._tasks import Task
from .definitions import DefinitionWriter
from .imports import Import, imports_of
from .installed import address_of, digest, follow, is_installed, is_installed_namespace
from .parts import RUNTIME, Module, Part, Unsavable, reachable, through
from .secrets import Origins, check_name
from .sources import innermost
from .values import ValueWriter, is_record, is_shared
from .walk import Walk


class Collector(Walk):
    def __init__(self, kit: HasHandle) -> None:
        super().__init__()
        self._kit = kit
        self._made: dict[int, tuple[Part, object]] = {}
        """The part that makes each object, by the object's id. The object is held so that its id is not reused."""
        # A small value, such as a number, can be the same object as a resource by chance.
        self._resource_ids = {id(value) for value in kit._handle.resources.values() if _has_identity(value)}

    def entry(self, tool: DeclaredTool) -> Part:
        """The part that makes a tool, from which all the others that it needs are reachable."""
        self.hinted = tool.signature.namespace.locals
        code = _code_of(tool.source)
        package = code.__module__ if is_installed(getattr(code, "__module__", None)) else None
        if package:
            self._check_package(package)
        part = self._part_for(tool.source, self.defining_module(code) or self.module({}), tool.name, as_tool=True)
        # A default in a schema was computed as the script ran, so it may be a secret too.
        self.secrets.check_text(repr(tool.spec))
        if package and (pinned := digest(package)):
            part.pins[package] = pinned
        return part

    def variable(self, module: Module, name: str) -> Part:
        if name not in module.parts:
            part = module.add(name)
            with through(name):
                if is_installed_namespace(module.names):
                    part.text = Import(module.names["__name__"], name).statement(name)
                else:
                    self.fill_variable(part, name, module.names[name], self.top_level(module), self.origins(module))
        return module.parts[name]

    def fill_variable(self, part: Part, name: str, value: Any, lines: list[ast.stmt], origins: Origins) -> None:
        candidates = imports_of(name, lines, part.module.names.get("__package__"))
        if imported := next((candidate for candidate in candidates if candidate.value() is value), None):
            if is_installed(imported.module):
                part.text = imported.statement(part.key)
                return
            if imported.attribute and not isinstance(value, ModuleType):
                source = self.variable(self.module(vars(sys.modules[imported.module])), imported.attribute)
                if source.text or id(value) in self._made:
                    part.text = f"{part.key} = {self._use(source, part)}"
                    return
        is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType | HasHandle | Task)
        if not is_code:
            check_name(name, value)
            origins.check(name)
        self._fill(part, value)

    def expression(self, value: Any, part: Part, as_tool: bool = False) -> str:
        self.count_bytes(8)
        self._refuse_resource(value)
        if value is self._kit:
            return f"{RUNTIME}.kit"
        if isinstance(value, HasHandle):
            raise Unsavable("is another kit, or a view of one. Use `ctx.call`")
        if value is context:
            return f"{RUNTIME}.context"
        if isinstance(value, Task):
            if not self._is_own_task(value):
                raise Unsavable("is a task of another kit")
            return f"{RUNTIME}.task({value.name!r}, {self.expression(value._function, part, as_tool=True)})"
        if isinstance(value, ModuleType) and not is_installed(value.__name__):
            return f"{RUNTIME}.module({self.module(vars(value)).label!r})"
        name = value.__name__ if isinstance(value, type) else ""
        if name and vars(builtins).get(name) is value and name not in part.module.names:
            return name
        is_variable = id(value) in part.module.name_of and (is_shared(value) or _is_type(value))
        is_named = (
            isinstance(value, ModuleType) or id(value) in self._made or self.defining_module(value) or address_of(value)
        )
        if is_variable or is_named or (as_tool and _is_own_instance(value)):
            return self.reference(value, part, as_tool=as_tool)
        return ValueWriter(self, part).write(value)

    def reference(self, value: Any, part: Part, hint: str = "", as_tool: bool = False) -> str:
        return self._use(self._part_for(value, part.module, hint, as_tool), part)

    def attributes(self, value: object, paths: Iterable[list[str]]) -> list[Part]:
        if not isinstance(value, ModuleType):
            return []
        parts = []
        for path in paths:
            if is_installed(value.__name__):
                # `import xml` alone does not bring `xml.dom`, so each submodule on the path is imported too.
                for end in range(1, len(path) + 1):
                    name = ".".join([value.__name__, *path[:end]])
                    submodule = sys.modules.get(name)
                    if getattr(submodule, "__name__", None) == name:
                        parts.append(self._part_for(submodule, self.module({}), name.replace(".", "_")))
            elif not path:
                raise Unsavable("is a module that is not installed, and is used as a whole. Import names from it")
            elif path[0] in vars(value):
                parts.append(self.variable(self.module(vars(value)), path[0]))
                parts += self.attributes(vars(value)[path[0]], [path[1:]])
        return parts

    def _fill(self, part: Part, value: Any, as_tool: bool = False) -> None:
        """Writes the part as a definition, an import, new data, or else an assignment from other parts."""
        self._refuse_resource(value)
        home = None if id(value) in self._made else self.defining_module(value)
        if home is part.module or (_is_type(value) and not home and part.key in part.module.names):
            # The entry comes first, since a definition may refer to itself.
            self._made.setdefault(id(value), (part, value))
            if DefinitionWriter(self, part).write(value):
                return
            if home:
                raise Unsavable("has no source text that can be read. Define it with a `class` statement in a file")
            if self._made[id(value)][0] is part:
                del self._made[id(value)]
        has_no_other_part = not home and id(value) not in self._made
        if isinstance(value, ModuleType) and is_installed(value.__name__):
            part.text = Import(value.__name__).statement(part.key)
        elif has_no_other_part and (address := address_of(value)):
            module, path = address
            first, _, rest = path.partition(".")
            part.text = Import(module, first).statement(part.key)
            if rest:
                part.text += f"\n{part.key} = {part.key}.{rest}"
        elif has_no_other_part and (is_shared(value) or (as_tool and _is_own_instance(value))):
            self._made[id(value)] = part, value
            writer = ValueWriter(self, part)
            part.text = f"{part.key} = {writer.write(value) if is_shared(value) else writer.instance(value)}"
            if part in reachable(part.needs, with_uses=False):
                raise Unsavable("holds itself")
        else:
            part.text = f"{part.key} = {self.expression(value, part)}"

    def _part_for(self, value: Any, module: Module, hint: str, as_tool: bool = False) -> Part:
        """The part that makes the value. A new one goes into the module that defines the value, or else `module`."""
        if id(value) in self._made:
            return self._made[id(value)][0]
        module = self.defining_module(value) or module
        name = module.name_of.get(id(value))
        is_tool_instance = as_tool and _is_own_instance(value)
        # A part with no text is still being written, and so cannot be used yet.
        if name and not is_tool_instance and (name not in module.parts or module.parts[name].text):
            return self.variable(module, name)
        if name and name not in module.parts:
            self.origins(module).check(name)
            part = module.add(name)
        elif isinstance(value, type | FunctionType) and value.__name__.isidentifier():
            part = module.add_unnamed(value.__name__)
        else:
            part = module.add_unnamed(hint or getattr(value, "__name__", "self"))
        # A method or a nested class is reached through the class that holds it.
        holder, _, attribute = getattr(value, "__qualname__", "").rpartition(".")
        first, *rest = holder.split(".")
        owner = follow(module.names.get(first), rest)
        if isinstance(owner, type) and getattr(owner, attribute, None) is value:
            part.text = f"{part.key} = {self.reference(owner, part)}.{attribute}"
        else:
            self._fill(part, value, as_tool)
        self._made.setdefault(id(value), (part, value))
        return part

    def _use(self, source: Part, user: Part) -> str:
        """Notes that `user` needs `source`, and returns the name by which it reaches it."""
        user.needs.append(source)
        if source.module is user.module:
            return source.key
        return f"{RUNTIME}.module({source.module.label!r}).{source.key}"

    def _check_package(self, package: str) -> None:
        """Refuses a tool from an installed module if importing it again would not give the same tool."""
        if package.startswith("toolhaft."):
            raise Unsavable("belongs to a mounted server or to another kit. Add that after loading")
        variables = vars(sys.modules[package]).copy().values() if package in sys.modules else ()
        if any(map(self._is_own_task, variables)):
            # Importing the module would make a second kit, and its tools would defer to that one.
            raise Unsavable(f"is in the installed module `{package}`, which adds tasks to this kit. Use `--app` for it")

    def _is_own_task(self, value: object) -> bool:
        return isinstance(value, Task) and value._handle.functions is self._kit._handle.functions

    def _refuse_resource(self, value: object) -> None:
        if id(value) in self._resource_ids:
            raise Unsavable("is one of the kit's `resources`, and those are never stored. Use `ctx.resource`")


def _code_of(tool: Any) -> Any:
    """The function or class whose code the tool runs."""
    while isinstance(tool, functools.partial):
        tool = tool.func
    code = getattr(tool, "__func__", tool) if inspect.isroutine(tool) else type(tool)
    return innermost(code) or code


def _has_identity(value: object) -> bool:
    return is_shared(value) or (isinstance(value, str | bytes) and len(value) >= 8)


def _is_type(value: object) -> bool:
    """Whether it is an alias, a TypeVar, or a class that a call made. The assignment of one is its definition."""
    is_made = isinstance(value, type) and not address_of(value)
    return is_made or typing.get_origin(value) is not None or type(value).__module__ in ("typing", "typing_extensions")


def _is_own_instance(value: object) -> bool:
    """Whether it is an instance of the author's own class. One is kept only if it, or its method, is the tool."""
    is_special = isinstance(value, type | tuple | enum.Enum) or is_record(value)
    return not is_special and not is_installed(type(value).__module__)
