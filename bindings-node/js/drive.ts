// Drives one native call: runs the JavaScript functions that it asks for, until its outcome comes.

import { setImmediate } from "node:timers/promises";
import type { BoundToolkit, Listener } from "./calling.js";
import { Output, sorted } from "./content.js";
import { current, type Scope, ToolContext } from "./context.js";
import { required } from "./functions.js";
import { camelKeys, stringify } from "./json.js";
import { type Audience, tell } from "./listening.js";
import type { NativeCall } from "./native.js";
import { isOutcome, type Outcome, readOutcome, ToolError, type ToolEvent, valueFrom } from "./outcome.js";
import type { HttpRequest } from "./serving.js";
import type { ToolCall } from "./trust.js";
import { whenReady } from "./wakeup.js";

/** A request that needs an answer. */
export type Question = { id: number; call_id: string; caller?: Caller | undefined; kit?: number; direct: boolean } & (
  | ({ op: "invoke" } & ToolCall)
  | ({ op: "approve"; approval_id: string; message: string; diff: string | null; expires_in: number | null } & ToolCall)
  | { op: "credential"; name: string }
  | { op: "locations" }
  | ({ op: "caller" } & HttpRequest)
  | ({ op: "hook"; index: number; outcome?: object } & ToolCall)
);

/** A caller, as the core spells it. */
export interface Caller {
  user_id?: string | undefined;
  session_id?: string | undefined;
  principal?: string[] | undefined;
}

type Last = { op: "done"; outcome: object; more?: "events" | "requests" } | { op: "end" };
type Request = Question | Last | { op: "cancel"; id: number } | { op: ToolEvent["type"] };

export interface Extras {
  /** Gets what functions throw, by call id, for an operation that makes several calls. */
  causes?: Map<string, unknown>;
  /** Answers a server's request `caller`. */
  identify?: ((request: HttpRequest) => unknown) | undefined;
  /** A library prints nothing. In a server or under the `toolhaft` command, though, nobody else could see an exception. */
  isReporting?: boolean;
}

export class Driver {
  readonly #call: NativeCall;
  #kit: BoundToolkit | undefined;
  readonly #listeners: Listener[];
  readonly #audience: Audience;
  readonly #running = new Map<number, ToolContext>();
  #wake: (() => void) | undefined;
  #cause: unknown;
  #isReleased = false;
  readonly #extras: Extras;
  readonly #isReporting: boolean;

  constructor(call: NativeCall, kit: BoundToolkit, extras: Extras = {}) {
    this.#extras = extras;
    this.#call = call;
    this.#kit = kit;
    this.#listeners = kit.view.listeners;
    const key = this.#listeners.length > 0 ? JSON.stringify([kit.functions.id, kit.view.callers]) : "";
    this.#audience = { kit: kit.functions.id, key };
    // A served tool may pass a nested call's failure on, and then nobody has seen its exception.
    this.#isReporting = extras.isReporting ?? current.getStore()?.context?.isReporting ?? false;
  }

  async finish(signal?: AbortSignal, keepAlive = true): Promise<Outcome> {
    const cancel = () => this.#call.cancel();
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const last = await this.#untilLast(keepAlive).finally(() => signal?.removeEventListener("abort", cancel));
    if (last.op !== "done") throw new Error("the call ended with no outcome");
    // Listening alone must not keep the kit, and so the job, alive.
    if (last.more === "events") this.#kit = undefined;
    if (last.more) void this.#untilLast(last.more === "requests").finally(() => this.#call.free());
    else this.#call.free();
    return readOutcome(last.outcome, this.#cause);
  }

  /** What is left of a closed server, such as its jobs' events, is no reason to keep Node alive. */
  release(): void {
    this.#isReleased = true;
    this.#wake?.();
  }

  async #untilLast(keepAlive: boolean): Promise<Last> {
    for (;;) {
      const text = this.#call.poll();
      const request: Request | null = text === null ? null : JSON.parse(text);
      if (request === null) {
        await new Promise<void>((resolve) => {
          this.#wake = whenReady(this.#call, keepAlive && !this.#isReleased, resolve);
        });
      } else if (request.op === "done" || request.op === "end") return request;
      else if (request.op === "cancel") this.#running.get(request.id)?.controller.abort();
      else if ("id" in request) this.#answer(request);
      else {
        this.#tell(request);
        // A flood of events must leave the loop time for other work.
        await setImmediate(undefined, { ref: keepAlive && !this.#isReleased });
      }
    }
  }

  #tell({ op, ...fields }: { op: string }): void {
    const event = { type: op, ...camelKeys<object>(fields) } as ToolEvent;
    for (const listener of this.#listeners) tell(listener, event, this.#audience);
  }

  #answer(question: Question): void {
    if (!this.#kit) return;
    const kit = question.kit === undefined ? this.#kit : this.#kit.reach(question.kit);
    const context = new ToolContext(kit ?? this.#kit, question);
    context.isReporting = this.#isReporting;
    void this.attend(context, { context, caller: question.caller }, () =>
      question.op === "caller"
        ? required(this.#extras.identify)({ headers: question.headers })
        : required(kit).functions.run(question, context, context.kit.view.credentials),
    );
  }

  /** Answers the context's question with what `work` gives or throws. */
  async attend(context: ToolContext, scope: Scope, work: () => unknown): Promise<void> {
    const { question } = context;
    this.#running.set(question.id, context);
    let answer: string;
    try {
      const given = current.run(scope, work);
      // Some libraries' promises, such as a query builder's, start their work only in `then`.
      const result = isThenable(given) ? current.run(scope, () => Promise.resolve(given)) : given;
      const stop = context.suspension?.reached;
      const settled = stop ? await Promise.race([result, stop]) : isThenable(result) ? await result : result;
      if (question.op === "invoke" && isOutcome(settled)) this.#noteCause(question, settled.error?.cause);
      answer = question.op === "invoke" ? answerOfTool(settled) : success(settled);
    } catch (error) {
      this.#noteCause(question, error);
      answer = failure(error);
      if (this.#isReporting && !(error instanceof ToolError)) report(context, scope, error);
    }
    // Work that the function left behind belongs to no call, but is still that caller's. That of a tool which has
    // stopped to wait stays with it, and can start nothing more.
    if (context.suspension?.isReached) context.controller.abort();
    else scope.context = undefined;
    this.#running.delete(question.id);
    this.#call.answer(question.id, answer);
    this.#wake?.();
  }

  #noteCause(question: Question, error: unknown): void {
    if (question.direct) this.#cause = error;
    this.#extras.causes?.set(question.call_id, error);
  }
}

/** An exception may quote a credential, and a resolver's or a `caller`'s may quote one that is not known. */
function report(context: ToolContext, scope: Scope, error: unknown): void {
  const { question } = context;
  const subject = question.op === "invoke" ? question.tool : question.op;
  const text = printable(error instanceof Error ? (error.stack ?? error) : error);
  if (question.op === "credential" || question.op === "caller") {
    const frames = error instanceof Error ? (text.match(/^ +at .*/gm) ?? []) : [];
    console.error([`toolhaft: \`${subject}\` failed with ${nameOf(error)}`, ...frames].join("\n"));
  } else {
    console.error(`toolhaft: \`${subject}\` failed: ${context.kit.now({ op: "redact", text }, scope)}`);
  }
}

/** A tool that returns a nested call's failure has failed too. */
export function answerOfTool(result: unknown): string {
  if (!isOutcome(result) || result.ok) return success(sorted(result));
  return result.error ? stringify({ failed_outcome: result }) : valueFrom(result);
}

export function isThenable<Value>(value: Value | PromiseLike<Value>): value is PromiseLike<Value> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

function success(value: unknown): string {
  try {
    if (value instanceof Output) return stringify({ output: { value: value.value ?? null, content: value.content } });
    return `{"value":${stringify(value)}}`;
  } catch (error) {
    const message = `the function ran, but its result cannot be used: ${printable(error)}.`;
    throw new ToolError(message, { code: "invalid_output", cause: error });
  }
}

function failure(error: unknown): string {
  const message = printable(error);
  if (error instanceof ToolError) {
    const code = typeof error.code === "string" || typeof error.code === "number" ? printable(error.code) : "failed";
    return JSON.stringify({ error: { code, message } });
  }
  return JSON.stringify({ exception: { name: nameOf(error), message } });
}

function nameOf(error: unknown): string {
  return error instanceof Error ? error.constructor.name : "an exception";
}

export function printable(error: unknown): string {
  try {
    // Through UTF-8, which replaces lone surrogates.
    return Buffer.from(String(error instanceof Error ? error.message : error)).toString();
  } catch {
    return "(its message cannot be shown)";
  }
}
