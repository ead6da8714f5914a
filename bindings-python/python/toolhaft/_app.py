"""Loads the kit that the command line's `--app` or `--kit` names."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from types import ModuleType
from typing import Any

from ._launching import import_location, module_reference
from ._native import SetupError
from ._outcome import ToolError
from ._threads import BackgroundLoop
from ._toolkit import Toolkit

_USAGE = "`--app` takes MODULE:NAME, FILE.py:NAME or a folder of tools."


def load_app(app: str) -> tuple[Toolkit, str]:
    """Returns the kit, and the `--app` value that names it for a client.

    Raises `SetupError`, whose `__cause__` is what the app's own code raised, if it did.
    """
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    app = os.path.expanduser(app)
    if os.path.isdir(app):
        folder = os.path.abspath(app)
        return _load_folder(folder), folder
    source, name = app, ""
    if ":" in app and not os.path.isfile(app):
        source, name = app.rsplit(":", 1)
    if source.endswith(".py") or os.sep in source:
        module = _load_file(source)
        reference = os.path.abspath(source)
    else:
        module = _load_module(source)
        reference = module_reference(module)
    name = name or _only_kit(module, source)
    return _kit_named(module, name), f"{reference}:{name}"


def load_saved(reference: str) -> tuple[Toolkit, str]:
    """Like `load_app`, for `--kit`. The core has already made `--registry-db` the default store."""
    try:
        return Toolkit.load(reference), reference
    except ToolError as error:
        raise SetupError(error.message) from error.__cause__


def _load_folder(folder: str) -> Toolkit:
    kit = Toolkit(os.path.basename(folder) or None)
    if not kit.load_directory(folder):
        raise SetupError(
            f"{folder} holds no tools. Each is a file, such as `lookup_order.py` that exports `lookup_order`."
        )
    return kit


def _load_file(source: str) -> ModuleType:
    if not os.path.isfile(source):
        raise SetupError(f"there is no file {os.path.abspath(source)}. {_USAGE}")
    try:
        return _import_file(Path(os.path.abspath(source)))
    except (Exception, SystemExit) as error:
        raise _failed(f"loading `{source}`", error) from error


def _load_module(name: str) -> ModuleType:
    if not all(name.split(".")):
        raise SetupError(f"`{name}` is not a module's name. {_USAGE}")
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        # The module or its package may be missing, or else only something that it imports.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise SetupError(
                f"there is no module `{name}` in {os.getcwd()} or in the packages of {sys.executable}. {_USAGE}"
            ) from None
        raise _failed(f"loading `{name}`", error) from error


def _import_file(file: Path) -> ModuleType:
    folder, name = import_location(file)
    sys.path.insert(0, str(folder))
    if folder != file.parent:
        # The file is in a package. It can also import its neighbours directly, as when it is run as a script.
        sys.path.append(str(file.parent))
        return importlib.import_module(name)
    # The module keeps its own name if that is free, so that a neighbour which imports it gets the same kit.
    if name in sys.modules:
        name = f"_toolhaft_app_{name}"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError("a Python file's name must end in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _kit_names(module: ModuleType) -> list[str]:
    """One name for each kit at the module's top level."""
    names = {id(value): name for name, value in vars(module).items() if isinstance(value, Toolkit)}
    return list(names.values())


def _only_kit(module: ModuleType, source: str) -> str:
    names = _kit_names(module)
    if not names:
        raise SetupError(f"`{source}` has no Toolkit at its top level. Name a function that makes one: {source}:NAME.")
    if len(names) > 1:
        raise SetupError(f"`{source}` has several kits: {', '.join(names)}. Name one, as in {source}:{names[0]}.")
    return names[0]


def _kit_named(module: ModuleType, name: str) -> Toolkit:
    found: object = module
    for part in name.removesuffix("()").split("."):
        if not hasattr(found, part):
            kits = ", ".join(_kit_names(module))
            advice = f"Its kits are: {kits}." if kits else 'Make the kit outside `if __name__ == "__main__"`.'
            raise SetupError(f"the module has no `{name}`. {advice}")
        found = getattr(found, part)
    verb = "is"
    if callable(found):
        verb = "returned"
        try:
            found = found()
            if inspect.iscoroutine(found):
                found = _run_async_factory(found)
        except (Exception, SystemExit) as error:
            raise _failed(f"calling `{name}` with no arguments", error) from error
    if not isinstance(found, Toolkit):
        kind = type(found).__name__
        raise SetupError(f"`{name}` {verb} a {kind}. Name a Toolkit, or a function that returns one.")
    return found


def _run_async_factory(making: Coroutine[Any, Any, object]) -> object:
    """Runs it on a loop that then becomes the kit's, since the clients that it opens are bound to that loop."""
    import asyncio

    loop = BackgroundLoop()
    made = asyncio.run_coroutine_threadsafe(making, loop.get()).result()
    if isinstance(made, Toolkit):
        made._handle.functions.loop = loop
    return made


def _failed(doing: str, error: BaseException) -> SetupError:
    advice = f" Install it for {sys.executable}." if isinstance(error, ModuleNotFoundError) else ""
    return SetupError(f"{doing} failed with {type(error).__name__}: {str(error).removesuffix('.')}.{advice}")
