"""Tells installed modules, which another process can import, from those that lie beside a script."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import os
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def is_installed(name: object) -> bool:
    """Whether the module of this name is installed. This imports nothing.

    A module that cannot be found counts as installed, since there is nothing to keep of it.
    """
    if not isinstance(name, str) or name == "__main__" or name.startswith("_toolhaft_"):
        return False
    top = name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return False
    if spec is None or top == "toolhaft":
        return True
    places = list(spec.submodule_search_locations or ())
    if not places and spec.has_location and spec.origin:
        places = [spec.origin]
    return not places or any(_holds_packages(Path(place).parent.resolve(), top) for place in places)


def is_installed_namespace(names: dict[str, Any]) -> bool:
    """Whether these are the globals of an installed module."""
    module = sys.modules.get(names.get("__name__", ""))
    return getattr(module, "__dict__", None) is names and is_installed(names["__name__"])


@functools.lru_cache(maxsize=1024)
def _holds_packages(folder: Path, top: str) -> bool:
    """Whether another process would find the top-level package `top` in this folder too."""
    sites = [Path(path).resolve() for path in (*site.getsitepackages(), site.getusersitepackages())]
    library = Path(os.__file__).parent.resolve()
    if folder in (*sites, library) or folder.name in ("site-packages", "dist-packages", "lib-dynload"):
        return True
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script and folder == Path(script).resolve().parent:
        return False
    listed = [Path(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if os.path.isabs(path)]
    # Editable installs add a folder through a .pth file, or else a finder of their own.
    for file in (file for place in sites for file in place.glob("*.pth")):
        with contextlib.suppress(OSError, ValueError):
            listed += [file.parent / line for line in file.read_text().splitlines() if line.strip()]
    finders = (finder for finder in sys.meta_path if "editable" in getattr(finder, "__module__", ""))
    return (
        any(os.path.realpath(path) == str(folder) for path in listed)
        or any(folder.glob("*.dist-info"))
        or any(finder.find_spec(top, None) for finder in finders)
    )


def address_of(value: object) -> tuple[str, str] | None:
    """The installed module that exports `value`, and its name there."""
    home, path = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(home, str) or not is_installed(home):
        return None
    # The public package is tried first, since private modules move between versions.
    public = ".".join(itertools.takewhile(lambda step: step[:1] != "_", home.lstrip("_").split(".")))
    for module in public, home:
        if isinstance(path, str) and follow(sys.modules.get(module), path.split(".")) is value:
            return module, path
    # It may be an object that the package made for itself, such as a tool's instance.
    exported = getattr(sys.modules.get(home), "__dict__", {})
    return next(((home, name) for name, held in list(exported.items()) if held is value), None)


def follow(start: object, path: Iterable[str]) -> Any:
    """The value at a path of attributes, or None if one is missing."""
    for name in path:
        start = getattr(start, name, None)
    return start


def digest(module: str) -> str | None:
    """The hash of the module's file. The standard library has none, since it changes with every Python."""
    if module.partition(".")[0] in (*sys.stdlib_module_names, "toolhaft"):
        return None
    spec = importlib.util.find_spec(module)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {module!r}", name=module)
    if not spec.origin or not spec.origin.endswith(".py") or not hasattr(spec.loader, "get_data"):
        return None
    return hashlib.sha256(spec.loader.get_data(spec.origin)).hexdigest()  # type: ignore[union-attr]
