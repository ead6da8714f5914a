"""Finds tools in installed packages and in folders."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from ._class_options import ClassStyleTool
from ._declaring import add_tool
from ._handle import Handle
from ._native import SetupError
from ._options import is_marked, marks_of

_folder_numbers = itertools.count(1)


class PluginError(SetupError):
    """A plugin, or a file of tools, could not be loaded. What it raised is the `__cause__`."""

    plugin = ""
    """The entry point's name, or the file's path."""


def load_plugins(kit: Any, loaded: set[tuple[str, str]]) -> list[str]:
    """Applies the entry points that are not yet in `loaded`. `kit` is the public object, which plugins are given."""
    from importlib.metadata import entry_points

    names = []
    for entry in sorted(entry_points(group="toolhaft.tools"), key=lambda entry: (entry.name, entry.value)):
        if (entry.name, entry.value) not in loaded:
            with _as_plugin_error(entry.name, f"plugin `{entry.name}` ({entry.value})"):
                _apply(entry.load(), kit)
            loaded.add((entry.name, entry.value))
            names.append(entry.name)
    return names


def _apply(plugin: Any, kit: Any) -> None:
    if isinstance(plugin, list | tuple):
        for tool in plugin:
            kit.register(tool)
    elif _is_class_style(plugin) or is_marked(plugin):
        kit.register(plugin)
    elif inspect.iscoroutinefunction(plugin):
        raise TypeError("its function is async, and loading does not wait. Make it a plain one.")
    else:
        plugin(kit)


def load_directory(handle: Handle, folder: str | os.PathLike[str]) -> list[str]:
    """Imports all the files first, so that no tool is added if one of them cannot be imported."""
    folder = os.path.abspath(os.path.expanduser(folder))
    with _as_plugin_error(folder, f"the folder {folder}"):
        files = sorted(name for name in os.listdir(folder) if name.endswith(".py") and name[0] not in "_.")
    # The folder becomes a package, so that its files can import their neighbours and a `json.py` hides no module.
    package = types.ModuleType(f"_toolhaft_folder_{next(_folder_numbers)}")
    package.__path__ = [folder]
    sys.modules[package.__name__] = package
    importlib.invalidate_caches()
    found = {}
    for file in files:
        path, name = os.path.join(folder, file), file.removesuffix(".py")
        with _as_plugin_error(path, path):
            if not name.isidentifier():
                raise ValueError("its name is not one that a function can have.")
            tool = getattr(importlib.import_module(f"{package.__name__}.{name}"), name, None)
            if not callable(tool) and not _is_class_style(tool):
                raise ValueError(f"it must export a tool named `{name}`. Start a helper's file name with `_`.")
            has_own_name = _is_class_style(tool) or "name" in marks_of(tool)
            found[path] = tool, ({} if has_own_name else {"name": name})
    names = []
    for path, (tool, options) in found.items():
        with _as_plugin_error(path, path):
            names.append(add_tool(handle, tool, options).name)
    return names


def _is_class_style(tool: object) -> bool:
    return issubclass(tool if isinstance(tool, type) else type(tool), ClassStyleTool)


@contextlib.contextmanager
def _as_plugin_error(name: str, subject: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        failure = PluginError(f"{subject} could not be loaded: {type(error).__name__}: {error}")
        failure.plugin = name
        raise failure from error
