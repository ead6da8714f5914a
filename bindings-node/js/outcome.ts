// How a call ends, and what it reports on the way.

import type { Content } from "./content.js";

export type ErrorCode =
  | "unknown_tool"
  | "invalid_arguments"
  | "invalid_output"
  | "denied"
  | "not_found"
  | "conflict"
  | "no_match"
  | "ambiguous"
  | "too_large"
  | "timeout"
  | "cancelled"
  | "command_failed"
  | "unsupported"
  | "failed";

/** The result of a call. `JSON.stringify` gives the form that every language shares. */
export interface Outcome<Value = unknown> {
  status: "ok" | "error" | "pending";
  readonly ok: boolean;
  /** What the model reads. */
  text: string;
  /** What programs read. */
  value: Value;
  content?: Content[];
  /** `cause` is what a JavaScript function threw. */
  error?: { code: ErrorCode; message: string; cause?: unknown };
  /** This is set if the call is suspended, and has not ended. */
  pending?: Pending;
}

/** What a call waits for. */
export interface Pending {
  /** The id to pass to `resume`, and for an approval to `approve` or `deny`. */
  id: string;
  /** `call` means that it waits for an earlier call of the same message. */
  kind: "approval" | "task" | "call";
  message: string;
}

/** A tool as MCP lists it. */
export interface ToolDefinition {
  name: string;
  description: string;
  inputSchema: { type: "object"; [keyword: string]: unknown };
  outputSchema?: { type: "object"; [keyword: string]: unknown };
  annotations?: Record<string, boolean>;
}

/** An event from a running call. `omittedBytes` counts the output before `text` that a slow listener missed. */
export type ToolEvent = { callId: string } & (
  | { type: "progress"; progress: number; total: number | null; message: string | null }
  | { type: "output"; jobId: string; stream: "stdout" | "stderr"; text: string; omittedBytes: number }
  | { type: "changed"; paths: string[] }
);

/** With the setting `announceJobs`, a listener gets this too. Declare its parameter as `ToolEvent | JobEndedEvent`. */
export interface JobEndedEvent {
  type: "job_ended";
  callId: string;
  jobId: string;
  status: string;
  exitCode: number | null;
}

export type Listener = (event: ToolEvent) => unknown;

/** A failure whose message the model reads. Throw it in a tool; `run` throws it for any failure, or a pending call. */
export class ToolError extends Error {
  override name = "ToolError";
  /** `pending` is for a call that is suspended, and `outcome.pending` says what it waits for. */
  readonly code: ErrorCode | "pending";
  /** The whole outcome, if `run` threw this error. */
  outcome?: Outcome;

  constructor(message: string, options?: { code?: ErrorCode | "pending"; cause?: unknown });
  /** `code` may be one of your own, which then reaches `outcome.error.code` as it is. */
  constructor(message: string, options?: { code?: string; cause?: unknown });
  constructor(message: string, options: { code?: string; cause?: unknown } = {}) {
    super(message, options);
    this.code = (typeof options === "string" ? options : (options?.code ?? "failed")) as ErrorCode;
  }
}

/** Every outcome inherits `ok` from this, so that it stays out of the outcome's JSON. */
const outcomePrototype = {
  get ok(): boolean {
    return (this as unknown as Outcome).status === "ok";
  },
};

/** Makes an outcome of the core's JSON form. `cause` is what the call's function threw. */
export function readOutcome(form: object, cause?: unknown): Outcome {
  const outcome: Outcome = Object.assign(Object.create(outcomePrototype), form);
  // The cause is not enumerable, since an exception's message must not travel to the model with the outcome.
  if (outcome.error && cause !== undefined) Object.defineProperty(outcome.error, "cause", { value: cause });
  return outcome;
}

/** Makes the outcome of a successful call whose text is its value's JSON. */
export function outcomeFromJson(text: string): Outcome {
  const outcome: Outcome = Object.create(outcomePrototype);
  outcome.status = "ok";
  outcome.text = text;
  outcome.value = JSON.parse(text);
  return outcome;
}

/** Whether a call gave this very object. A copy of an outcome is data like any other. */
export function isOutcome(value: unknown): value is Outcome {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === outcomePrototype;
}

export function valueOrThrow<Value>(outcome: Outcome): Value {
  if (outcome.status === "ok") return outcome.value as Value;
  const error = new ToolError(outcome.error?.message ?? outcome.text, outcome.error ?? { code: "pending" });
  error.outcome = outcome;
  throw error;
}
