"""Works out the command with which an MCP client can start a server for a running kit."""

from __future__ import annotations

import inspect
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ._handle import HasHandle, ToolkitBase
from ._native import SetupError


def client_settings(
    kit: HasHandle, transport: str, host: str | None, port: int | None, command: Sequence[str] | None
) -> str:
    """The JSON text that `to_mcp_json` returns."""
    if port == 0:
        raise SetupError("a client needs a fixed `port`, and not 0. Pass that of the running server.")
    if command is not None and (transport != "stdio" or isinstance(command, str)):
        raise SetupError('`command` is a list of words, for `transport="stdio"`.')
    folder = None
    if transport == "stdio" and command is None:
        command, folder = _command_for(kit)
    settings = kit._handle.query("mcp_json", transport=transport, host=host, port=port, command=list(command or ()))
    if folder:
        [entry] = settings["mcpServers"].values()
        entry["cwd"] = folder
    return json.dumps(settings, indent=2)


def launcher_here() -> list[str]:
    """The `toolhaft` command, tied to the working directory.

    A client starts a server in a folder of its own choosing, where an app's relative paths would mean something else.
    """
    return [sys.executable, "-m", "toolhaft", "--directory", os.getcwd()]


def import_location(file: Path) -> tuple[Path, str]:
    """The folder to import a file from, and its module's name there. A package's files may import relatively."""
    folder = file.parent
    parts = [] if file.stem == "__init__" else [file.stem]
    while (folder / "__init__.py").is_file() and (folder.name.isidentifier() or not parts):
        parts.insert(0, folder.name)
        folder = folder.parent
    return folder, ".".join(parts)


def module_reference(module: ModuleType) -> str:
    """How `--app` names the module: by its file if that gives the same module, since a client drops PYTHONPATH."""
    file = Path(os.path.abspath(getattr(module, "__file__", None) or ""))
    if not module.__spec__:
        return str(file)
    name = module.__spec__.name
    if file.is_file() and "site-packages" not in file.parts and import_location(file)[1] == name:
        return str(file)
    return name


def _command_for(kit: HasHandle) -> tuple[list[str], str | None]:
    """The command that serves `kit` on stdio, and the folder to run it in unless the command names that."""
    if isinstance(kit, ToolkitBase) and (app := _variable_holding(kit)):
        return [*launcher_here(), "serve", "--stdio", "--app", app], None
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):
        return [sys.executable, "-m", spec.name.removesuffix(".__main__")], os.getcwd()
    program = getattr(main, "__file__", "")
    if os.path.isfile(program):
        return [sys.executable, os.path.abspath(program)], os.getcwd()
    raise SetupError("no file holds this kit, so a client could not start it. Pass `command=`, or use HTTP.")


def _variable_holding(kit: object) -> str | None:
    """The top-level variable that holds the kit, as `--app` names it."""
    main = sys.modules["__main__"]
    modules = [module for module in list(sys.modules.values()) if inspect.ismodule(module)]
    # The program comes last, since loading it runs more than its kit needs.
    modules.sort(key=lambda module: module is main)
    for module in modules:
        # `vars` would make a lazy module load.
        variables = object.__getattribute__(module, "__dict__")
        for name, value in list(variables.items()):
            if value is kit and _assigns(module, name):
                return f"{module_reference(module)}:{name}"
    return None


def _assigns(module: ModuleType, name: str) -> bool:
    """Whether importing the module makes the variable, which it does not under `if __name__ == "__main__"`."""
    import ast

    try:
        statements = ast.parse(Path(module.__file__ or "").read_bytes()).body
    except (AttributeError, OSError, SyntaxError, ValueError):
        return False
    targets = [target for node in statements if isinstance(node, ast.Assign) for target in node.targets]
    targets += [node.target for node in statements if isinstance(node, ast.AnnAssign) and node.value]
    return any(isinstance(target, ast.Name) and target.id == name for target in targets)
