"""Reads a function's signature as a tool's schemas, and calls the function with a tool's arguments."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Generator, Iterator
from types import GenericAlias
from typing import Any, get_args, get_origin

from .._blocks import Block
from .._context import ToolContext
from .._foreign import converter_for
from .._generators import GENERATORS, collect
from .._native import SetupError
from .._outcome import Outcome, ToolError
from .docstring import Docstring
from .hints import Namespace, alternatives, note_of
from .plain import PlainHint, is_plain_value, plain

Convert = Callable[[dict[str, Any]], dict[str, Any]]

_GENERATOR_HINTS = (Iterator, Generator, AsyncIterator, AsyncIterable, AsyncGenerator)


class _Absent:
    """The default of a key that `**kwargs` may lack. It is a class, since pydantic copies any other default."""


class Signature:
    """A function's schemas and description, and the conversion of its arguments and results."""

    checks_patterns = False
    """Whether pydantic validates the arguments, whose regular expressions differ from JSON Schema's."""

    def __init__(self, function: Callable[..., Any], name: str, class_doc: str, doc: str, context_first: bool) -> None:
        """`class_doc` is the docstring of its class. With `context_first`, the context needs no hint."""
        self._function = function
        self._name = name
        self.namespace = Namespace(function)
        self._context_parameter: str | None = None
        self._by_position: list[inspect.Parameter] = []
        self._fields: dict[str, tuple[Any, Any]] = {}
        """Each argument's hint and default, which is `...` if it has none."""
        self._aliases: dict[str, str] = {}
        self._returns: Any = Any
        self._restore: Callable[[Any], Any] | None = None
        self._extra_hint: Any = None
        """The hint of `**kwargs`, or None if the function has none."""
        try:
            signature = inspect.signature(function)
        except (NameError, ValueError) as error:
            raise self._refusal(f"its signature cannot be read: {error}.") from error
        # What a partial has bound is the host's choice, and not the model's to replace.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        for index, parameter in enumerate(signature.parameters.values()):
            if parameter.name not in bound:
                self._read_parameter(parameter, index == 0, context_first)

        self._parameters = signature.parameters
        class_docstring = Docstring(class_doc)
        docstring = Docstring(doc)
        self.input_schema, self._convert = self._input_schema(class_docstring.parameters | docstring.parameters)
        if bound and self._extra_hint is not None:
            self.input_schema["propertyNames"] = {"not": {"enum": list(bound)}}
        self.output_schema, self.serialise = self._output_schema(signature.return_annotation)
        if self.output_schema and docstring.returns:
            self.output_schema["description"] = docstring.returns
        main_docstring = class_docstring if class_doc else docstring
        self.description = main_docstring.description(with_returns=not self.output_schema)

    def call(self, context: ToolContext) -> Any:
        """Calls the function with the arguments of the context's request."""
        keywords = self._convert(context._request["arguments"])
        if self._context_parameter:
            keywords[self._context_parameter] = context
        if self._by_position:
            positional = [keywords.pop(parameter.name, parameter.default) for parameter in self._by_position]
            result = self._function(*positional, **keywords)
        else:
            result = self._function(**keywords)
        return collect(result, context) if type(result) in GENERATORS else result

    def set_output_type(self, hint: Any) -> None:
        """Takes a type that was given as `output_schema`, in place of the return hint."""
        is_type = not isinstance(hint, str | list | tuple)
        if is_type:
            self.output_schema, self.serialise = self._output_schema(hint)
        if not is_type or self.output_schema is None:
            raise self._refusal(
                "`output_schema` must be a JSON Schema, or a type that has one, such as a pydantic model."
            )

    def takes(self, name: str) -> bool:
        return name in self._fields

    def name_arguments(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """The reverse of `call`: a Python call's arguments, as the schema names them. The core checks the rest."""
        names = [name for name in self._parameters if name in self._fields]
        names = [name for name in names if self._parameters[name].kind is not inspect.Parameter.KEYWORD_ONLY]
        given = [value for value in positional if not isinstance(value, ToolContext)]
        if len(given) > len(names):
            problem = f"`{self._name}` takes {len(names)} arguments by position, and got {len(given)}."
            raise ToolError(problem, "invalid_arguments")
        named = dict(zip(names, given, strict=False))
        for name in named:
            if name in keywords:
                raise ToolError(f"`{self._name}` got `{name}` both by position and by name.", "invalid_arguments")
        return {self._aliases.get(name, name): value for name, value in (named | keywords).items()}

    def restore(self, value: Any) -> Any:
        """Converts a stored result to the type that the return hint names."""
        if self._restore is None:
            if form := plain(self._returns):
                self._restore = form.convert or (lambda value: value)
            else:
                from . import rich

                self._restore = rich.reader(self._returns, self.namespace, self._name)
        return self._restore(value)

    def _read_parameter(self, parameter: inspect.Parameter, is_first: bool, context_first: bool) -> None:
        name = parameter.name
        has_no_hint = parameter.annotation is parameter.empty
        if parameter.kind is parameter.VAR_POSITIONAL:
            raise self._refusal(f"*{name} has no name that a model could use. Take a list.")
        if is_first and has_no_hint and name == "self":
            raise self._refusal("it is a method with no object. Add `instance.method` to the kit.")
        if parameter.kind is parameter.POSITIONAL_ONLY:
            self._by_position.append(parameter)
        if parameter.kind is parameter.VAR_KEYWORD:
            self._read_keywords(self._hint(parameter))
        elif self._is_context(parameter, is_first, context_first):
            self._context_parameter = name
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            self._fields[name] = (self._hint(parameter), default)

    def _is_context(self, parameter: inspect.Parameter, is_first: bool, context_first: bool) -> bool:
        has_no_hint = parameter.annotation is parameter.empty
        if is_first and has_no_hint and (context_first or parameter.name == "ctx"):
            return True
        # A class that was written for another library names that library's context.
        if is_first and context_first and parameter.name.strip("_") in ("ctx", "context"):
            return True
        return any(option is ToolContext for option in alternatives(self._hint(parameter)))

    def _read_keywords(self, hint: Any) -> None:
        if getattr(get_origin(hint), "_name", None) != "Unpack":
            self._extra_hint = hint
            return
        from .rich import unpacked

        for name, (inner, is_required) in unpacked(get_args(hint)[0], self.namespace).items():
            self._fields[name] = (inner, ... if is_required else _Absent)

    def _hint(self, parameter: inspect.Parameter) -> Any:
        try:
            return self.namespace.resolve(parameter.annotation)
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            problem = f"the hint of `{parameter.name}` cannot be resolved: {error}. Define its types in the module."
            raise self._refusal(problem) from error

    def _input_schema(self, documented: dict[str, str]) -> tuple[dict[str, Any], Convert]:
        if found := self._plain_input_schema():
            schema, convert = found
        else:
            from . import rich

            schema, self._aliases, convert = rich.parameters(self._fields, self._extra_hint, self.namespace, self._name)
            self.checks_patterns = True
        if self._extra_hint is None:
            schema["additionalProperties"] = False
        for name, (hint, _) in self._fields.items():
            field = schema["properties"].get(self._aliases.get(name, name), {})
            if note := note_of(hint) or documented.get(name):
                field.setdefault("description", note)
            if isinstance(default := field.get("default"), float) and not math.isfinite(default):
                del field["default"]
        if any(default is _Absent for _, default in self._fields.values()):
            return schema, lambda given: {key: value for key, value in convert(given).items() if value is not _Absent}
        return schema, convert

    def _plain_input_schema(self) -> tuple[dict[str, Any], Convert] | None:
        """Returns None if any parameter needs pydantic."""
        forms: dict[str, PlainHint] = {}
        for name, (hint, default) in self._fields.items():
            if (form := plain(hint)) is None or not (default is ... or is_plain_value(default)):
                return None
            forms[name] = form
            if default is not ... and default is not None:
                form.schema["default"] = default
        more = plain(Any if self._extra_hint is None else self._extra_hint)
        if more is None or more.convert:
            return None
        schema: dict[str, Any] = {"type": "object", "properties": {name: form.schema for name, form in forms.items()}}
        if required := [name for name, (_, default) in self._fields.items() if default is ...]:
            schema["required"] = required
        schema["additionalProperties"] = more.schema or True
        numbers = [(name, self._fields[name][0], form.convert) for name, form in forms.items() if form.convert]
        tool = self._name

        def convert(arguments: dict[str, Any]) -> dict[str, Any]:
            for name, hint, exact in numbers:
                if type(arguments.get(name)) is not hint and name in arguments:
                    try:
                        arguments[name] = exact(arguments[name])
                    except OverflowError:
                        problem = f"invalid arguments for `{tool}`: `{name}` is too large to be an exact integer."
                        raise ToolError(problem, "invalid_arguments") from None
            return arguments

        return schema, convert

    def _output_schema(self, annotation: object) -> tuple[dict[str, Any] | None, Callable[[Any], Any] | None]:
        """The result's schema, and what serialises it. If JSON Schema cannot express the hint, there is no check."""
        try:
            hint = self.namespace.resolve(annotation)
        except (NameError, AttributeError, SyntaxError, TypeError):
            return None, None
        if get_origin(hint) in _GENERATOR_HINTS and get_args(hint):
            # A generator's result is the list of what it yields.
            hint = GenericAlias(list, get_args(hint)[0])
        if hint is type(None) or _mentions_blocks(hint):
            return None, None
        if form := plain(hint):
            self._returns = hint
            return form.schema or None, None
        from . import rich

        schema, serialise = rich.result(hint, self.namespace, self._name) or (None, None)
        self._returns = hint if serialise else Any
        return schema or None, serialise

    def _refusal(self, problem: str) -> SetupError:
        return SetupError(f"tool `{self._name}`: {problem}")


def _mentions_blocks(hint: Any) -> bool:
    if isinstance(hint, type) and not get_args(hint):
        kind: type = hint
        return converter_for(kind) is not None or issubclass(kind, (Block, Outcome))
    return any(map(_mentions_blocks, get_args(hint)))
