"""Opens a kit from its settings and the host's functions, and closes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._checks import check_functions, hooks_in, resources_in
from ._context import ToolContext
from ._declaring import add_tool
from ._drive import start
from ._functions import Function, Functions
from ._handle import Handle
from ._handlers import (
    Approver,
    AuditListener,
    Hooks,
    Locator,
    Resolver,
    as_approver,
    as_around_hook,
    as_audit_listener,
    as_hook,
)
from ._listening import acatch_up_with_kit, catch_up_with_kit
from ._outcome import Listener, ToolError

if TYPE_CHECKING:
    from concurrent.futures import Future


def open_kit(
    name: str | None = None,
    tools: Mapping[str, object] | Iterable[object] = (),
    *,
    on_event: Listener | None = None,
    approver: Approver | str | None = None,
    hooks: Hooks | None = None,
    resources: Mapping[str, Any] | None = None,
    credentials: Resolver | None = None,
    locations: Locator | None = None,
    on_audit: AuditListener | None = None,
    **settings: Any,
) -> Handle:
    """Makes a kit from the arguments of `Toolkit`, and waits for the servers that its settings mount."""
    if isinstance(approver, str):
        settings["approver"] = approver
        approver = None
    if locations is not None:
        settings["locations"] = True
    check_functions(
        approver=approver, credentials=credentials, on_event=on_event, locations=locations, on_audit=on_audit
    )
    resources = resources_in(resources)
    staged_hooks = hooks_in(hooks)

    native = _native.Kit({"name": name, **settings})
    functions = Functions(native)
    for stage, hook in staged_hooks:
        functions.handlers[stage, native.add_handler(stage)] = (
            as_around_hook(hook) if stage == "around" else as_hook(hook)
        )
    if approver is not None:
        functions.handlers["approve", native.add_handler("approver")] = as_approver(approver)
    if locations is not None:
        functions.handlers["locations", native.add_handler("locations")] = Function("locations", locations, locations)
    if on_audit is not None:
        functions.handlers["audit", native.add_handler("audit")] = as_audit_listener(on_audit)
    # Every kit takes spans, since one that it mounts may have `tracing`.
    native.add_handler("tracer")
    if native.is_tracing():
        _require_opentelemetry()

    listeners = () if on_event is None else (on_event,)
    handle = Handle(native, functions, ToolContext, resources=resources, resolver=credentials, listeners=listeners)

    if isinstance(tools, Mapping):
        for key, tool in tools.items():
            add_tool(handle, tool, {"name": key})
    else:
        for tool in tools:
            add_tool(handle, tool, {})
    try:
        start(handle, "connect").value()
    except ToolError as error:
        close_kit(handle)
        raise _native.SetupError(error.message) from None
    return handle


def _require_opentelemetry() -> None:
    try:
        from . import _tracing  # noqa: F401
    except ImportError as error:
        raise _native.SetupError("`tracing` needs OpenTelemetry's API: pip install opentelemetry-api") from error


def close_kit(handle: Handle) -> None:
    start(handle, "close").finish()
    catch_up_with_kit(handle.functions.kit_id, is_closed=True)
    for closing in _close_python_side(handle):
        closing.result()


async def aclose_kit(handle: Handle) -> None:
    import asyncio

    await start(handle, "close").afinish()
    await acatch_up_with_kit(handle.functions.kit_id, is_closed=True)
    for closing in _close_python_side(handle):
        await asyncio.wrap_future(closing)


def _close_python_side(handle: Handle) -> list[Future[None]]:
    """Starts to close what the kit's functions use, and the same for its mounts. Returns what is left to wait for."""
    # The core leaves a mounted kit open while another open kit has mounted it.
    if not handle.query("is_closed"):
        return []
    functions = handle.functions
    functions.loop.stop()
    closers, functions.closers = functions.closers, []
    closing = [close() for close in closers]
    for inner in handle.mounted:
        closing += _close_python_side(inner)
    return closing
