"""Builds the request with which the core saves a kit."""

from __future__ import annotations

import sys
from typing import Any

from .._declaring import DeclaredTool, own_options
from .._handle import HasHandle
from .._outcome import ToolError
from .collecting import Collector
from .loading import SCHEMAS, options_from
from .parts import Unsavable, in_order, stored_form
from .restoring import Runtime

LANGUAGE = "python"
# This starts a child process for the kit. `-m` would prefer a `toolhaft` in the working directory, which may be a
# stranger's repository.
_LAUNCH = "import sys; sys.path[:] = filter(None, sys.path); from toolhaft.__main__ import main; sys.exit(main())"

Code = dict[str, Any]


def save_request(kit: HasHandle, kit_name: str | None) -> dict[str, Any]:
    """The fields of the operation `save`."""
    # The dictionary is copied, since another thread may add a tool meanwhile.
    tools = [tool for tool in kit._handle.functions.tools.copy().values() if isinstance(tool, DeclaredTool)]
    # Code that was loaded is stored as it was, whatever its variables have come to hold since.
    codes = {tool.name: tool.saved_code for tool in tools if tool.saved_code is not None}
    if len(codes) < len(tools):
        codes = _collect(kit, kit_name, tools)
        _check_loads(kit, kit_name, tools, codes)
    entries = {tool.name: {"signature": _signature(tool.spec), "code": codes[tool.name]} for tool in tools}
    return {"language": LANGUAGE, "launcher": [sys.executable, "-c", _LAUNCH], "tools": entries}


def _collect(kit: HasHandle, kit_name: str | None, tools: list[DeclaredTool]) -> dict[str, Code]:
    collector = Collector(kit)
    entries = {}
    for tool in tools:
        try:
            entries[tool.name] = collector.entry(tool)
        except Unsavable as error:
            trail = error.trail[1:] if error.trail[:1] == [tool.name] else error.trail
            problem = "".join(f"uses `{step}`, which " for step in trail) + error.problem
            raise _refused(kit_name, tool, problem) from None
        except RecursionError:
            raise _refused(kit_name, tool, "uses data that holds itself, or is nested too deeply") from None
    order = in_order(entries.values())
    return {tool.name: stored_form(entries[tool.name], order) | _python_options(tool) for tool in tools}


def _python_options(tool: DeclaredTool) -> dict[str, Any]:
    """What the core's definition of the tool does not say: `inline`, and which schemas did not come from hints."""
    options = own_options(tool.source) | tool.given_options
    return {"inline": tool.inline, "given": [key for key in SCHEMAS if key in options]}


def _check_loads(kit: HasHandle, kit_name: str | None, tools: list[DeclaredTool], codes: dict[str, Code]) -> None:
    """Loads the code once, so that what would not load is refused while its author still has the script."""
    runtime = Runtime(kit, "unsaved")
    try:
        for tool in tools:
            code = codes[tool.name]
            try:
                loaded = DeclaredTool(runtime._make(code), options_from(tool.spec, code))
            except Exception as error:
                raise _refused(kit_name, tool, f"cannot be made again from its text: {error!r}") from error
            for key in SCHEMAS:
                if loaded.spec[key] != tool.spec[key]:
                    raise _refused(kit_name, tool, f"has an `{key}` that its text does not give again. Pass `{key}=`")
    finally:
        runtime._forget()


def _signature(spec: dict[str, Any]) -> str:
    """A signature for people to read. It comes from the schemas, since each Python prints hints in its own way."""
    fields = spec["input_schema"].get("properties", {})
    required = spec["input_schema"].get("required", ())
    parameters = ", ".join(f"{name}{'' if name in required else '?'}: {_type_name(fields[name])}" for name in fields)
    return f"{spec['name']}({parameters}) -> {_type_name(spec['output_schema'])}"


def _type_name(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_type_name, branches))
    named = schema.get("type") or str(schema.get("$ref", "any")).rpartition("/")[2]
    return named if isinstance(named, str) else " | ".join(named)


def _refused(kit_name: str | None, tool: DeclaredTool, problem: str) -> ToolError:
    subject = f"`{kit_name}`" if kit_name else "the kit"
    return ToolError(f"{subject} cannot be saved, because `{tool.name}` {problem}. Nothing was saved.", "unsupported")
