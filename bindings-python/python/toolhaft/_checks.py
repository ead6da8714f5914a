"""Checks the options that stay in Python. The core checks those that reach it."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._native import SetupError


def check_flag(name: str, value: object) -> bool:
    """Accepts only a real flag or None, since `bool` would take the text "false" for a yes."""
    if value not in (True, False, None):
        raise SetupError(f"`{name}` must be True or False, not {type(value).__name__}.")
    return bool(value)


def check_function(name: str, value: object) -> None:
    if not callable(value):
        raise SetupError(f"`{name}` must be a function, not {type(value).__name__}.")
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise SetupError(f"`{name}` is a generator, so calling it would run none of its code. Remove its `yield`.")


def check_functions(**optional: object) -> None:
    for name, value in optional.items():
        if value is not None:
            check_function(name, value)


def hooks_in(hooks: object) -> list[tuple[str, Callable[..., Any]]]:
    """Checks the option `hooks`, and returns each hook with its stage."""
    if not hooks and not callable(hooks):
        return []
    if not isinstance(hooks, Mapping):
        raise SetupError(f"`hooks` must be a dict of `before`, `around` and `after`, not {type(hooks).__name__}.")
    if unknown := set(hooks) - {"before", "around", "after"}:
        raise SetupError(f"`hooks` takes `before`, `around` and `after`, not {unknown}.")
    found = []
    for stage, listed in hooks.items():
        if not isinstance(listed, Iterable):
            raise SetupError(f"`hooks`: `{stage}` must be a list of functions, not {type(listed).__name__}.")
        for hook in listed:
            check_function(stage, hook)
            found.append((stage, hook))
    return found


def resources_in(resources: Mapping[str, Any] | None) -> dict[str, Any]:
    """Checks the option `resources`, and returns a copy."""
    # `dict` would take a list of two-letter names for pairs.
    is_list_of_names = isinstance(resources, list | tuple) and any(isinstance(item, str) for item in resources)
    if not is_list_of_names:
        with contextlib.suppress(TypeError, ValueError):
            return dict(resources or {})
    raise SetupError(f"`resources` must be a dict, not {type(resources).__name__}.")


def paths_in(roots: Iterable[str | os.PathLike[str]] | None) -> object:
    """Makes a list of text of the paths. Any other value stays as it is, for the core to refuse."""
    if isinstance(roots, str | Mapping) or not isinstance(roots, Iterable):
        return roots
    return [os.fspath(root) if isinstance(root, os.PathLike) else root for root in roots]


def permissions_in(principal: Iterable[str] | None) -> object:
    """Makes a list of a collection of names. Anything else is passed on for the core to refuse."""
    # Iterating over `{"admin": False}` would grant `admin`.
    if isinstance(principal, str | Mapping) or not isinstance(principal, Iterable):
        return principal
    return list(principal)
