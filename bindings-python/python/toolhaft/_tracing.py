"""Makes the spans that the core asks for, with the program's own OpenTelemetry. Importing this needs that API."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ._native import VERSION
from ._wire import HostRequest

# The core speaks the W3C's headers, whichever propagator the program has chosen for its own requests.
_W3C = TraceContextTextMapPropagator()
# A context holds the `span_id` of the call that it is inside.
_CALL = context.create_key("toolhaft-call")

_tracer = trace.get_tracer("toolhaft", VERSION)
_open_spans: dict[int, trace.Span] = {}


def start_span(request: HostRequest, is_shared: bool) -> dict[str, str]:
    """Starts a span, and returns its headers. In a server or a worker, the current span has not caused the call."""
    parent = _context_for(request, context.Context() if is_shared else context.get_current())
    # A call that is in another trace is linked to the span that is current here.
    current = trace.get_current_span().get_span_context()
    is_elsewhere = current.is_valid and current.trace_id != trace.get_current_span(parent).get_span_context().trace_id
    links = [trace.Link(current)] if is_elsewhere else []
    span = _tracer.start_span(request["name"], parent, attributes=request["attributes"], links=links)
    _open_spans[request["span_id"]] = span
    headers: dict[str, str] = {}
    _W3C.inject(headers, trace.set_span_in_context(span))
    return headers


def end_span(request: HostRequest) -> None:
    if span := _open_spans.pop(request["span_id"], None):
        span.set_attributes(request["attributes"])
        if "error.type" in request["attributes"]:
            span.set_status(trace.StatusCode.ERROR, request["message"])
        span.end()


@contextlib.contextmanager
def inside_span(request: HostRequest) -> Iterator[None]:
    """Makes the span of a request's call the current one."""
    token = context.attach(_context_for(request, context.get_current()))
    try:
        yield
    finally:
        context.detach(token)


def _context_for(request: HostRequest, current: context.Context) -> context.Context:
    span_id = request.get("span")
    # Code that already runs inside the call may have started a span of its own, which then stays the current one.
    if span_id is not None and context.get_value(_CALL) == span_id:
        return current
    if span_id is not None and span_id in _open_spans:
        return context.set_value(_CALL, span_id, trace.set_span_in_context(_open_spans[span_id]))
    return _W3C.extract(request.get("trace", {}), current)
