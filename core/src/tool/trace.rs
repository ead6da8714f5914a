//! Where a call stands in an OpenTelemetry trace.

use std::collections::HashMap;

/// The W3C's headers. Baggage is left behind, since it may hold what a stranger's server should not see.
const HEADERS: [&str; 2] = ["traceparent", "tracestate"];
/// The W3C asks that a `tracestate` of this length be passed on, and lets a longer one be dropped.
const MAX_HEADER_BYTES: usize = 512;

/// A trace context as it crosses between processes: `traceparent`, and perhaps `tracestate`.
pub(crate) type TraceHeaders = HashMap<String, String>;

/// The nearest span around a call.
pub(crate) struct Trace {
    /// The number by which the host knows the span, if it is one of the host's.
    pub(crate) span_id: Option<u64>,
    /// The span, if the host is a Rust program.
    pub(crate) span: Option<tracing::Span>,
    pub(crate) headers: TraceHeaders,
}

impl Trace {
    /// Stands for a span in another process, if `headers` name one.
    pub(crate) fn remote(headers: TraceHeaders) -> Option<Self> {
        headers.contains_key(HEADERS[0]).then_some(Self { span_id: None, span: None, headers })
    }

    /// Picks the trace context out of any headers, such as a request's `_meta`.
    pub(crate) fn headers_in<'a>(look_up: impl Fn(&str) -> Option<&'a str>) -> TraceHeaders {
        let mut headers = TraceHeaders::new();
        for name in HEADERS {
            if let Some(value) = look_up(name)
                && (1..=MAX_HEADER_BYTES).contains(&value.len())
            {
                headers.insert(name.into(), value.into());
            }
        }
        headers
    }
}
