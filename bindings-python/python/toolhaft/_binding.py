"""Narrows a handle to one caller."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, cast

from ._checks import check_functions, paths_in, permissions_in, resources_in
from ._handle import Binding, Handle
from ._handlers import Resolver
from ._native import SetupError
from ._outcome import Listener, ToolError
from ._wire import Caller


def bind(
    handle: Handle,
    user_id: str | None,
    session_id: str | None,
    principal: Iterable[str] | None = None,
    resources: Mapping[str, Any] | None = None,
    credentials: Resolver | None = None,
    on_event: Listener | None = None,
    roots: Iterable[str | os.PathLike[str]] | None = None,
    read_only: bool = False,
) -> Handle:
    """Checks the arguments of `BoundToolkit.bind`, and returns the handle of the new view."""
    # `on_event=verbose and print` passes False for no listener.
    if cast(object, on_event) is False:
        on_event = None
    check_functions(credentials=credentials, on_event=on_event)
    permissions = permissions_in(principal)
    view = handle.with_bindings(Binding(resources_in(resources), credentials, on_event))
    identity: Caller = {"user_id": user_id, "session_id": session_id, "principal": permissions}
    view.callers += ({**identity, "roots": paths_in(roots), "read_only": read_only},)
    try:
        # The core merges the callers into one, and refuses a later one that contradicts an earlier one.
        view.callers = (view.query("caller"),)
    except ToolError as error:
        raise SetupError(f"bind: {error}") from None
    return view
