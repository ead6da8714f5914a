"""From a function or a class-style tool to what the core and the drive loop each hold."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ._checks import check_flag
from ._classes import BaseTool, options_of
from ._functions import Function, waitless_code
from ._native import SetupError
from ._options import marks_of, options_for
from ._results import presenter
from ._schema import Signature, underlying


def instance_of(tool: object) -> BaseTool | Callable[..., Any]:
    if isinstance(tool, type):
        if not issubclass(tool, BaseTool):
            raise SetupError(f"the class `{tool.__name__}` is not a BaseTool. Pass a function, or a callable object.")
        try:
            return tool()
        except TypeError as error:
            raise SetupError(f"`{tool.__name__}()` failed: {error}. Pass an instance.") from error
    if not isinstance(tool, BaseTool) and not callable(tool):
        raise SetupError(f"a tool must be a function or a BaseTool, not {type(tool).__name__}.")
    return tool


def declare(tool: BaseTool | Callable[..., Any], given: dict[str, Any]) -> Function:
    """The tool's function, with a definition that leaves nothing to work out."""
    is_class_style = isinstance(tool, BaseTool)
    function = tool.call if isinstance(tool, BaseTool) else tool
    source = underlying(function)
    marks = options_of(tool) if isinstance(tool, BaseTool) else marks_of(source) | marks_of(function)
    options = options_for(marks, given)
    # An object is named and described by its class, and its method describes the parameters.
    owner = type(tool) if is_class_style or source is type(function).__call__ else None
    name = options.get("name") or (owner or source).__name__
    about = inspect.cleandoc(owner.__doc__ or "") if owner else ""
    # A dataclass with no docstring gets its signature as one, which shows its defaults.
    if owner and about.startswith(f"{owner.__name__}("):
        about = ""
    details = (source.__doc__ and inspect.getdoc(source) if owner else inspect.getdoc(source)) or ""
    signature = Signature(function, name, about, details, context_first=is_class_style)
    if not isinstance(options.get("output_schema"), Mapping | bool | None):
        signature.give(options.pop("output_schema"))
    spec = {"input_schema": signature.input_schema, "output_schema": signature.output_schema, **options, "name": name}
    _check_schemas(spec, source)
    spec["checks_patterns"] = signature.checks_patterns
    if spec.get("description") is None:
        spec["description"] = signature.description
    entry = Function(name, function, signature.call, check_flag("inline", spec.pop("inline", None)))
    entry.spec, entry.signature, entry.waitless_code = spec, signature, waitless_code(function)
    is_hinted = "output_schema" not in options
    entry.present = presenter(signature.output_schema if is_hinted else None, signature.serialise, is_class_style)
    return entry


def _check_schemas(spec: dict[str, Any], source: Callable[..., Any]) -> None:
    subject, output = f"tool `{spec['name']}`", spec["output_schema"]
    if isinstance(spec["input_schema"], type):
        raise SetupError(f"{subject}: `input_schema` takes a JSON Schema. To take a model, hint a parameter with it.")
    is_generator = inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source)
    kinds = output.get("type", "array") if isinstance(output, Mapping) else "array"
    if is_generator and "array" not in kinds:
        raise SetupError(f"{subject}: a generator's result is the list of what it yields. Hint it as `Iterator[...]`.")
