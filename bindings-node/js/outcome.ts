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

/** The end of a call. `JSON.stringify` gives the form that every language shares. */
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
  /** Set if the call has been put aside, and has not ended. */
  pending?: Pending;
}

/** What a call waits for. */
export interface Pending {
  /** What to resume, and for an approval what to decide. */
  id: string;
  /** `call` is an earlier call of the same message. */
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

/** News from a running call. `omittedBytes` is output before `text` that a slow listener missed. */
export type ToolEvent = { callId: string } & (
  | { type: "progress"; progress: number; total: number | null; message: string | null }
  | { type: "output"; jobId: string; stream: "stdout" | "stderr"; text: string; omittedBytes: number }
  | { type: "changed"; paths: string[] }
);

/** A failure whose message the model reads. Throw it in a tool; `run` throws it for any failure, or a pending call. */
export class ToolError extends Error {
  override name = "ToolError";
  /** `pending` is for a call that has been put aside, and `outcome.pending` says what it waits for. */
  readonly code: ErrorCode | "pending";
  /** The whole outcome, where `run` threw this. */
  outcome?: Outcome;

  constructor(message: string, options?: { code?: ErrorCode | "pending"; cause?: unknown });
  /** `code` may be one of your own, which then reaches `outcome.error.code` as it is. */
  constructor(message: string, options?: { code?: string; cause?: unknown });
  constructor(message: string, options: { code?: string; cause?: unknown } = {}) {
    super(message, options);
    this.code = (typeof options === "string" ? options : (options?.code ?? "failed")) as ErrorCode;
  }
}

/** Settings or a tool's definition were refused. */
export class SetupError extends Error {
  override name = "SetupError";
}

/** A plugin could not be loaded. `cause` is what it threw. */
export class PluginError extends SetupError {
  override name = "PluginError";

  constructor(
    /** The package's name. */
    readonly plugin: string,
    problem: string,
    options?: { cause?: unknown },
  ) {
    super(`the plugin \`${plugin}\` failed: ${problem}`, options);
  }
}

const outcomeMethods = {
  get ok(): boolean {
    return (this as unknown as Outcome).status === "ok";
  },
};

export function readOutcome(form: object, cause?: unknown): Outcome {
  const outcome: Outcome = Object.assign(Object.create(outcomeMethods), form);
  // Not enumerable, since an exception's message must not travel to the model with the outcome.
  if (outcome.error && cause !== undefined) Object.defineProperty(outcome.error, "cause", { value: cause });
  return outcome;
}

/** @internal Whether a call gave this very object. A copy of it is data like any other. */
export function isOutcome(value: unknown): value is Outcome {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === outcomeMethods;
}

/** The outcome of a call whose text is its value's JSON. */
export function succeeded(text: string): Outcome {
  const outcome: Outcome = Object.create(outcomeMethods);
  outcome.status = "ok";
  outcome.text = text;
  outcome.value = JSON.parse(text);
  return outcome;
}

export function valueFrom<Value>(outcome: Outcome): Value {
  if (outcome.status === "ok") return outcome.value as Value;
  throw Object.assign(new ToolError(outcome.error?.message ?? outcome.text, outcome.error ?? { code: "pending" }), {
    outcome,
  });
}

/** Runs native set-up code, whose errors are all about what the caller gave. */
export function settingUp<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw new SetupError(error instanceof Error ? error.message : String(error));
  }
}
