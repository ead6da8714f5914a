// Drives one native call: runs the JavaScript functions that it asks for, until its outcome comes.

import { setImmediate, setTimeout } from "node:timers/promises";
import { errorAnswer, required, toolAnswer, valueAnswer } from "./answers.js";
import { classNameOf, printable, stackFrames } from "./errors.js";
import { ActiveRequest, findKit, type KitHandle } from "./handle.js";
import { camelKeys } from "./json.js";
import { eventSink, noteFollower } from "./listeners.js";
import type { NativeCall } from "./native.js";
import { isOutcome, type Outcome, readOutcome, ToolError, type ToolEvent } from "./outcome.js";
import { isThenable } from "./promises.js";
import { currentScope, performSync, type Scope, scopeOf } from "./scope.js";
import { Suspension } from "./suspension.js";
import { endSpan, insideSpan, startSpan } from "./tracing.js";
import { whenReady } from "./wakeup.js";
import type { FinalRequest, Question, Request } from "./wire.js";

export interface DriverOptions {
  /** Collects what functions throw, by call id, for an operation that makes several calls. */
  causes?: Map<string, unknown>;
  /** Says who sent an HTTP request to a server. */
  identify?: ((request: { headers: Record<string, string | undefined> }) => unknown) | undefined;
  /**
   * Writes functions' exceptions to stderr. A library should print nothing, but in a server or under the `toolhaft`
   * command nobody else could see them.
   */
  reportsErrors?: boolean;
  /** The call is a server or a worker, whose functions run for other people. */
  isShared?: boolean;
}

export class Driver {
  readonly #call: NativeCall;
  #kit: KitHandle | undefined;
  readonly #options: DriverOptions;
  readonly #reportsErrors: boolean;
  readonly #emit: (event: ToolEvent) => void;
  readonly #active = new Map<number, ActiveRequest>();
  /** Ends the current wait for the core. */
  #wake: (() => void) | undefined;
  /** What a function of the call itself threw, as opposed to one of its steps. */
  #cause: unknown;
  #isUnrefed = false;
  #yieldedAt = 0;

  constructor(call: NativeCall, kit: KitHandle, options: DriverOptions = {}) {
    this.#call = call;
    this.#kit = kit;
    this.#options = options;
    this.#emit = eventSink(kit);
    // A nested call inherits this, because a served tool may pass its failure on without anyone seeing the exception.
    this.#reportsErrors = options.reportsErrors ?? currentScope.getStore()?.request?.reportsErrors ?? false;
  }

  /** Gives the call's outcome. Any requests that follow the outcome are served in the background. */
  async finish(signal?: AbortSignal, keepAlive = true): Promise<Outcome> {
    const cancel = () => this.#call.cancel();
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const last = await this.#serveRequests(keepAlive).finally(() => signal?.removeEventListener("abort", cancel));
    if (last.op !== "done") throw new Error("the call ended with no outcome");
    if (last.more) this.#follow(last.more === "requests");
    else this.#call.free();
    return readOutcome(last.outcome, this.#cause);
  }

  /** Lets Node exit although the call has more to send, such as the events of a closed server's jobs. */
  unref(): void {
    this.#isUnrefed = true;
    this.#wake?.();
  }

  /** Answers `request` with what `work` returns or throws. */
  async answer(request: ActiveRequest, scope: Scope, work: () => unknown): Promise<void> {
    const { question, suspension } = request;
    this.#active.set(question.id, request);
    let answer: string;
    try {
      let result = currentScope.run(scope, work);
      // Some libraries' promises, such as a query builder's, start their work only in `then`, so call it in the scope.
      if (isThenable(result)) result = currentScope.run(scope, () => Promise.resolve(result));
      if (suspension) result = await Promise.race([result, suspension.reached]);
      else if (isThenable(result)) result = await result;

      const isPassedOn = question.op === "invoke" || (question.op === "hook" && question.stage === "around");
      if (isPassedOn && isOutcome(result)) this.#recordCause(question, result.error?.cause);
      answer = question.op === "invoke" ? toolAnswer(result) : valueAnswer(result);
    } catch (error) {
      this.#recordCause(question, error);
      answer = errorAnswer(error);
      if (this.#reportsErrors && !(error instanceof ToolError)) reportError(request, scope, error);
    }
    // What a suspended tool leaves running stays tied to its request, so that it can start nothing more.
    if (suspension?.isReached) request.controller.abort();
    else scope.request = undefined;
    this.#active.delete(question.id);
    this.#call.answer(question.id, answer);
    this.#wake?.();
  }

  /** Serves what goes on after the outcome. */
  #follow(hasRequests: boolean): void {
    const kit = required(this.#kit);
    // Listening to a job's events must not keep the kit alive, since the kit keeps the job alive.
    if (!hasRequests) this.#kit = undefined;
    const ended = this.#serveRequests(hasRequests).finally(() => this.#call.free());
    noteFollower(kit, ended);
  }

  async #serveRequests(keepAlive: boolean): Promise<FinalRequest> {
    for (;;) {
      const text = this.#call.poll();
      if (text === null) {
        await new Promise<void>((resolve) => {
          this.#wake = whenReady(this.#call, keepAlive && !this.#isUnrefed, resolve);
        });
        continue;
      }
      const request: Request = JSON.parse(text);
      if (request.op === "done" || request.op === "end") return request;
      if (request.op === "cancel") {
        this.#active.get(request.id)?.controller.abort();
      } else if (request.op === "start_span" || request.op === "end_span") {
        this.#startOrEndSpan(request);
      } else if ("id" in request) {
        insideSpan(request, () => this.#startFunction(request));
      } else {
        const { op, ...fields } = request;
        this.#emit({ type: op, ...camelKeys<object>(fields) } as ToolEvent);
        await this.#yieldToLoop(keepAlive && !this.#isUnrefed);
      }
    }
  }

  /** Leaves the event loop time for other work, even in a flood of events. */
  async #yieldToLoop(keepAlive: boolean): Promise<void> {
    if (keepAlive) return setImmediate();
    // An idle loop sleeps without running an unreferenced immediate, so this needs a timer.
    // A timer takes a millisecond, which is too long to spend on each event.
    if (performance.now() - this.#yieldedAt < 1) return;
    await setTimeout(0, undefined, { ref: false });
    this.#yieldedAt = performance.now();
  }

  #startOrEndSpan(question: Question & { op: "start_span" | "end_span" }): void {
    let answer: string;
    try {
      const isShared = this.#options.isShared ?? false;
      answer = valueAnswer(question.op === "start_span" ? startSpan(question, isShared) : endSpan(question));
    } catch (error) {
      answer = errorAnswer(error);
    }
    this.#call.answer(question.id, answer);
  }

  #startFunction(question: Question): void {
    if (!this.#kit) return;
    const kit = question.kit === undefined ? this.#kit : findKit(this.#kit, question.kit);
    const isDurable = question.op === "invoke" && kit?.tools.get(question.tool)?.spec.durable;
    const suspension = isDurable ? new Suspension() : undefined;
    const request = new ActiveRequest(kit ?? this.#kit, question, this.#reportsErrors, suspension);
    void this.answer(request, scopeOf(request), () => this.#runFunction(kit, request));
  }

  #runFunction(kit: KitHandle | undefined, request: ActiveRequest): unknown {
    const { question } = request;
    switch (question.op) {
      case "caller":
        return required(this.#options.identify)({ headers: question.headers });
      case "invoke": {
        const tool = required(kit).tools.get(question.tool);
        // A call may have been waiting, as for approval, when its tool was removed.
        if (!tool) throw new ToolError("the tool has been removed. Do without it.", { code: "unknown_tool" });
        return tool.run(question.arguments, request);
      }
      case "credential":
        return required(kit).credentials?.(request, question.name);
      default:
        return required(kit).runHandler(request);
    }
  }

  #recordCause(question: Question, error: unknown): void {
    if (question.direct) this.#cause = error;
    this.#options.causes?.set(question.call_id, error);
  }
}

/** Writes an exception to stderr, with the caller's credentials masked. */
function reportError({ kit, question }: ActiveRequest, scope: Scope, error: unknown): void {
  const subject = question.op === "invoke" ? question.tool : question.op;
  const text = printable(error instanceof Error ? (error.stack ?? error) : error);
  // These two functions may quote a secret that the core has not seen and cannot mask, so their message is left out.
  if (question.op === "credential" || question.op === "caller") {
    const frames = error instanceof Error ? stackFrames(text) : [];
    console.error([`toolhaft: \`${subject}\` failed with ${classNameOf(error)}`, ...frames].join("\n"));
    return;
  }
  console.error(`toolhaft: \`${subject}\` failed: ${performSync(kit, { op: "redact", text }, scope)}`);
}
