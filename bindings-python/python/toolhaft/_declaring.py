"""Adds a function or a class-style tool to a kit: its definition goes to the core, and its function stays here."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ._callables import underlying
from ._checks import check_flag
from ._class_options import ClassStyleTool, attach, options_of
from ._functions import Function
from ._handle import Handle
from ._native import SetupError
from ._options import marks_of, merge_options, note_added
from ._results import presenter
from ._schema import Signature

ToolObject = ClassStyleTool | Callable[..., Any]


class DeclaredTool(Function):
    """A tool or a task that the host wrote in Python, with all that is needed to run it and to save it."""

    __slots__ = ("given_options", "saved_code", "signature", "source")

    def __init__(self, tool: ToolObject, given_options: dict[str, Any]) -> None:
        is_class_style = isinstance(tool, ClassStyleTool)
        function = tool.call if isinstance(tool, ClassStyleTool) else tool
        options = merge_options(own_options(tool), given_options)
        name, class_doc, function_doc = _describe(tool, function, options.get("name"))
        signature = Signature(function, name, class_doc, function_doc, context_first=is_class_style)
        if not isinstance(options.get("output_schema"), Mapping | bool | None):
            signature.set_output_type(options.pop("output_schema"))

        spec = {"input_schema": signature.input_schema, "output_schema": signature.output_schema, **options}
        spec["name"] = name
        _check_schemas(spec, underlying(function))
        spec["checks_patterns"] = signature.checks_patterns
        if spec.get("description") is None:
            spec["description"] = signature.description

        super().__init__(name, function, signature.call)
        self.inline = check_flag("inline", spec.pop("inline", None))
        self.spec = spec
        hinted_schema = None if "output_schema" in options else signature.output_schema
        self.present = presenter(hinted_schema, signature.serialise, errors_as_text=is_class_style)
        self.signature = signature
        self.source = tool
        self.given_options = given_options
        self.saved_code: dict[str, Any] | None = None
        """The stored code that the tool was made from, if its kit was loaded."""


def add_tool(handle: Handle, given: object, options: dict[str, Any]) -> DeclaredTool:
    """Adds a function, a class-style tool, or the class of one."""
    tool = _instance_of(given)
    declared = DeclaredTool(tool, options)
    handle.functions.add_tool(declared)
    note_added(given, handle.functions.kit_id, declared.name)
    if isinstance(tool, ClassStyleTool):
        attach(tool, handle, declared.spec)
    return declared


def find_declared(handle: Handle, name: str) -> DeclaredTool | None:
    """Returns None for a built-in or mounted tool, and for one in another language."""
    function = handle.functions.tools.get(name)
    return function if isinstance(function, DeclaredTool) else None


def own_options(tool: ToolObject) -> dict[str, Any]:
    """The options that decorators or class attributes have put on the tool itself."""
    if isinstance(tool, ClassStyleTool):
        return options_of(tool)
    return marks_of(underlying(tool)) | marks_of(tool)


def _instance_of(tool: object) -> ToolObject:
    if isinstance(tool, type):
        if not issubclass(tool, ClassStyleTool):
            raise SetupError(f"the class `{tool.__name__}` is not a BaseTool. Pass a function, or a callable object.")
        try:
            return tool()
        except TypeError as error:
            raise SetupError(f"`{tool.__name__}()` failed: {error}. Pass an instance.") from error
    if not isinstance(tool, ClassStyleTool) and not callable(tool):
        advice = " Built-in tools are chosen with the keyword `toolsets`." if isinstance(tool, str) else ""
        raise SetupError(f"a tool must be a function or a BaseTool, not {type(tool).__name__}.{advice}")
    return tool


def _describe(tool: ToolObject, function: Callable[..., Any], name: str | None) -> tuple[str, str, str]:
    """The tool's name, the docstring of its class, and the docstring of its function."""
    source = underlying(function)
    if not isinstance(tool, ClassStyleTool) and source is not type(function).__call__:
        return name or source.__name__, "", inspect.getdoc(source) or ""
    # An object is named and described by its class, and its method describes the parameters.
    cls = type(tool)
    class_doc = inspect.cleandoc(cls.__doc__ or "")
    # A dataclass with no docstring gets its signature as one, which would show its defaults to the model.
    if class_doc.startswith(f"{cls.__name__}("):
        class_doc = ""
    # `getdoc` would give a method with no docstring that of the method that it overrides.
    method_doc = inspect.getdoc(source) if source.__doc__ else None
    return name or cls.__name__, class_doc, method_doc or ""


def _check_schemas(spec: dict[str, Any], source: Callable[..., Any]) -> None:
    subject = f"tool `{spec['name']}`"
    if isinstance(spec["input_schema"], type):
        raise SetupError(f"{subject}: `input_schema` takes a JSON Schema. To take a model, hint a parameter with it.")
    is_generator = inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source)
    output = spec["output_schema"]
    if is_generator and isinstance(output, Mapping) and "array" not in output.get("type", "array"):
        raise SetupError(f"{subject}: a generator's result is the list of what it yields. Hint it as `Iterator[...]`.")
