// Makes the spans that the core asks for, with the program's own OpenTelemetry.

import { SetupError } from "./errors.js";
import { MANIFEST, requireFromPackage } from "./installed.js";
import type { Question } from "./wire.js";

// The API is an optional peer, so the parts of it that are used here are declared here.
interface SpanContext {
  traceId: string;
  spanId: string;
  traceFlags: number;
  traceState?: { serialize(): string } | undefined;
  isRemote?: boolean;
}

interface Span {
  spanContext(): SpanContext;
  setAttributes(attributes: object): void;
  setStatus(status: { code: number; message: string | undefined }): void;
  end(): void;
}

interface Context {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): Context;
}

interface Api {
  ROOT_CONTEXT: Context;
  context: { active(): Context; with<Result>(context: Context, work: () => Result): Result };
  trace: {
    getTracer(name: string, version: string): { startSpan(name: string, options: object, parent: Context): Span };
    getTracerProvider(): { getDelegate?(): { forceFlush?(): Promise<void> } };
    getSpanContext(context: Context): SpanContext | undefined;
    setSpan(context: Context, span: Span): Context;
    setSpanContext(context: Context, span: SpanContext): Context;
  };
  createTraceState(header: string): SpanContext["traceState"];
  isSpanContextValid(span: SpanContext): boolean;
  SpanStatusCode: { ERROR: number };
}

/** Every copy of the API keeps the program's SDK under this global key. */
const REGISTERED = Symbol.for("opentelemetry.js.api.1");
/** A context holds the `span_id` of the call that it is inside. */
const CALL = Symbol("toolhaft.call");
const TRACEPARENT = /^[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/;

const openSpans = new Map<number, Span>();
let loaded: Api | undefined;

/** Gives the API. Throws `SetupError` if it is not installed. */
export function loadApi(): Api {
  try {
    loaded ??= requireFromPackage("@opentelemetry/api") as Api;
    return loaded;
  } catch (cause) {
    throw new SetupError("`tracing` needs OpenTelemetry's API: npm install @opentelemetry/api", { cause });
  }
}

/** Starts a span, and gives its W3C headers. In a server or a worker, the current span has not caused the call. */
export function startSpan(question: Question & { op: "start_span" }, isShared: boolean): Record<string, string> {
  const api = loadApi();
  const parent = contextFor(api, question, isShared ? api.ROOT_CONTEXT : api.context.active());
  // A call that is in another trace is linked to the span that is current here.
  const current = api.trace.getSpanContext(api.context.active());
  const links = current && current.traceId !== api.trace.getSpanContext(parent)?.traceId ? [{ context: current }] : [];
  const tracer = api.trace.getTracer("toolhaft", MANIFEST.version);
  const span = tracer.startSpan(question.name, { attributes: question.attributes, links }, parent);
  openSpans.set(question.span_id, span);

  if (!api.isSpanContextValid(span.spanContext())) return {};
  const { traceId, spanId, traceFlags, traceState } = span.spanContext();
  const flags = traceFlags.toString(16).padStart(2, "0");
  return { traceparent: `00-${traceId}-${spanId}-${flags}`, tracestate: traceState?.serialize() ?? "" };
}

export function endSpan({ span_id, attributes, message }: Question & { op: "end_span" }): void {
  const span = openSpans.get(span_id);
  openSpans.delete(span_id);
  span?.setAttributes(attributes);
  if ("error.type" in attributes)
    span?.setStatus({ code: loadApi().SpanStatusCode.ERROR, message: message ?? undefined });
  span?.end();
}

/** Runs `work` with the span of a question's call as the current one, if it has one and the program has an SDK. */
export function insideSpan(question: Question, work: () => void): void {
  const api = question.span === undefined && !question.trace ? undefined : apiInUse();
  if (api) api.context.with(contextFor(api, question, api.context.active()), work);
  else work();
}

/** Sends the spans that the SDK still holds. The `toolhaft` command exits outright, which would lose them. */
export async function flushSpans(): Promise<void> {
  const provider = apiInUse()?.trace.getTracerProvider().getDelegate?.();
  // The exporter reports its own failures.
  await provider?.forceFlush?.().catch(() => {});
}

function apiInUse(): Api | undefined {
  try {
    return REGISTERED in globalThis ? loadApi() : undefined;
  } catch {
    return undefined;
  }
}

function contextFor(api: Api, { span: id, trace }: Question, current: Context): Context {
  // Code that already runs inside the call may have started a span of its own, which then stays the current one.
  if (id !== undefined && current.getValue(CALL) === id) return current;
  const span = id === undefined ? undefined : openSpans.get(id);
  if (span) return api.trace.setSpan(current, span).setValue(CALL, id);

  const [, traceId, spanId, flags] = TRACEPARENT.exec(trace?.traceparent ?? "") ?? [];
  if (!traceId || !spanId || !flags) return current;
  const traceState = trace?.tracestate ? api.createTraceState(trace.tracestate) : undefined;
  const remote = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), traceState, isRemote: true };
  return api.isSpanContextValid(remote) ? api.trace.setSpanContext(current, remote) : current;
}
