"""Adds to a kit the tools of a saved one, as the core's operation `kit` gives it."""

from __future__ import annotations

import sys
from typing import Any

from .._declaring import add_tool
from .._handle import HasHandle
from .._outcome import ToolError
from .installed import digest
from .parts import FORMAT
from .restoring import Runtime

SCHEMAS = ("input_schema", "output_schema")


def add_saved_tools(kit: HasHandle, saved: dict[str, Any]) -> None:
    runtime = Runtime(kit, saved["reference"])
    for tool in saved["tools"]:
        name = tool["spec"]["name"]
        code = tool["code"]
        subject = f"the tool `{name}` of {saved['reference']}"
        try:
            _check_compatible(subject, code)
            declared = add_tool(kit._handle, runtime._make(code), options_from(tool["spec"], code))
        except (Exception, SystemExit) as error:
            runtime._forget()
            if isinstance(error, ToolError):
                raise
            problem = f"{subject} could not be loaded: {type(error).__name__}: {str(error).removesuffix('.')}."
            if isinstance(error, ModuleNotFoundError):
                raise ToolError(f"{problem} Install it for {sys.executable}.", "not_found") from error
            raise ToolError(problem) from error
        declared.saved_code = code


def options_from(spec: dict[str, Any], code: dict[str, Any]) -> dict[str, Any]:
    """A saved tool's options. Schemas that came from hints are derived again, so that the core can see a change."""
    options = {key: value for key, value in spec.items() if value is not None and key not in SCHEMAS}
    return options | {key: spec[key] for key in code["given"]} | {"inline": code["inline"]}


def _check_compatible(subject: str, code: dict[str, Any]) -> None:
    if code.get("format") != FORMAT:
        raise ToolError(f"{subject} was saved by a newer Toolhaft. Upgrade this one.", "unsupported")
    for module, pinned in code["pins"].items():
        if digest(module) != pinned:
            raise ToolError(
                f"{subject} is in the module `{module}`, which has changed: it no longer matches its hash, "
                "so its code or its schema may differ. Install the version that was saved, or save a new version.",
                "conflict",
            )
