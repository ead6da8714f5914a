"""From a kit to what the core's `save` takes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .._classes import BaseTool, options_of
from .._declaring import declare
from .._options import marks_of
from .._outcome import ToolError
from .._schema import underlying
from .collecting import Collector
from .loading import SCHEMAS, options_from
from .parts import Refusal, in_order, stored
from .restoring import Runtime

if TYPE_CHECKING:
    from .._toolkit import Toolkit

LANGUAGE = "python"
# Not `-m`, which would prefer a `toolhaft` in the working directory. That may be a stranger's repository.
_LAUNCH = "import sys; sys.path[:] = filter(None, sys.path); from toolhaft.__main__ import main; sys.exit(main())"


def save_request(kit: Toolkit) -> dict[str, Any]:
    # Code that was loaded is stored as it was, whatever its variables have come to hold since.
    is_as_loaded = kit._saved_code.keys() == kit._given.keys()
    codes = kit._saved_code if is_as_loaded else _collect(kit)
    specs = {name: kit._functions.tools[name].spec for name in codes}
    tools = {name: {"signature": _signature(specs[name]), "code": code} for name, code in codes.items()}
    return {"language": LANGUAGE, "launcher": [sys.executable, "-c", _LAUNCH], "tools": tools}


def _collect(kit: Toolkit) -> dict[str, dict[str, Any]]:
    collector, entries = Collector(kit), {}
    for name, (tool, _) in kit._given.items():
        try:
            entries[name] = collector.entry(name, tool)
        except Refusal as refusal:
            trail = [step for index, step in enumerate(refusal.trail) if index or step != name]
            raise _refused(kit, name, "".join(f"uses `{step}`, which " for step in trail) + refusal.problem) from None
        except RecursionError:
            raise _refused(kit, name, "uses data that holds itself, or is nested too deeply") from None
    order = in_order(entries.values())
    codes = {name: stored(entry, order) | _options(kit, name) for name, entry in entries.items()}
    _rehearse(kit, codes)
    return codes


def _options(kit: Toolkit, name: str) -> dict[str, Any]:
    """What the core's definition of the tool does not say."""
    tool, given = kit._given[name]
    marks = options_of(tool) if isinstance(tool, BaseTool) else marks_of(underlying(tool)) | marks_of(tool)
    return {"inline": kit._functions.tools[name].inline, "given": [key for key in SCHEMAS if key in marks | given]}


def _rehearse(kit: Toolkit, codes: dict[str, dict[str, Any]]) -> None:
    """So that what would not load is refused now, while its author still has the script."""
    runtime = Runtime(kit, "unsaved")
    try:
        for name, code in codes.items():
            spec = kit._functions.tools[name].spec
            try:
                again = declare(runtime._make(code), options_from(spec, code)).spec
            except Exception as error:
                raise _refused(kit, name, f"cannot be made again from its text: {error!r}") from error
            if key := next((key for key in SCHEMAS if again[key] != spec[key]), None):
                raise _refused(kit, name, f"has an `{key}` that its text does not give again. Pass `{key}=`")
    finally:
        runtime._forget()


def _signature(spec: dict[str, Any]) -> str:
    """From the schemas, since each Python prints hints in its own way."""

    def kind(schema: Any) -> str:
        if not isinstance(schema, dict):
            return "any"
        options = schema.get("anyOf") or schema.get("oneOf")
        named = schema.get("type") or str(schema.get("$ref", "any")).rpartition("/")[2]
        return " | ".join(map(kind, options) if options else [named] if isinstance(named, str) else named)

    fields, required = spec["input_schema"].get("properties", {}), spec["input_schema"].get("required", ())
    parameters = ", ".join(f"{name}{'' if name in required else '?'}: {kind(fields[name])}" for name in fields)
    return f"{spec['name']}({parameters}) -> {kind(spec['output_schema'])}"


def _refused(kit: Toolkit, tool: str, problem: str) -> ToolError:
    subject = f"`{kit.name}`" if kit.name else "the kit"
    return ToolError(f"{subject} cannot be saved, because `{tool}` {problem}. Nothing was saved.", "unsupported")
