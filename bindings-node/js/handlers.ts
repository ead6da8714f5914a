// The host's functions other than its tools: the approver, the hooks, the locator and the audit listener.

import { required } from "./answers.js";
import { ToolContext } from "./context.js";
import type { ActiveRequest } from "./handle.js";
import { camelKeys, snakeKeys } from "./json.js";
import { perform } from "./operations.js";
import { type Outcome, readOutcome, valueOrThrow } from "./outcome.js";
import { scopeOf } from "./scope.js";
import type { Question } from "./wire.js";

/** A value, or a promise of one. */
export type Eventually<Value> = Value | PromiseLike<Value>;

/** A call that waits for approval. */
export interface ApprovalRequest {
  id: string;
  tool: string;
  arguments: Record<string, unknown>;
  /** What to ask: the command, or what happens to which files. */
  message: string;
  diff: string | null;
  userId: string | undefined;
  sessionId: string | undefined;
  /** The seconds until the request expires. */
  expiresIn: number | null;
  /** Aborts when the answer is no longer wanted. */
  signal: AbortSignal;
}

/** An approver's answer, in full. */
export interface Decision {
  /** `defer` stores the request under its `id`, and the call is `pending`. */
  decision: "allow" | "deny" | "defer";
  /** The reason for a denial, which the model reads. */
  reason?: string;
  /** Arguments to run with instead. They are validated and checked again. */
  arguments?: Record<string, unknown>;
  remember?: "session";
  /** Who has decided, for the audit record. */
  by?: string;
}

export type Approver = (request: ApprovalRequest) => Eventually<Decision | boolean | "defer">;

/** One caller's folders for the toolset `storage`, as absolute paths. The caller has no folder that is left out. */
export interface Locations {
  storage?: string;
  sandbox?: string;
  external?: Record<string, string>;
}

/** Chooses a caller's folders. Returning nothing, or throwing, denies the call. */
export type Locator = (context: ToolContext) => Eventually<Locations | null | undefined>;

/** The call that a hook is about. */
export interface ToolCall {
  tool: string;
  arguments: Record<string, unknown>;
}

/** A hook may return a replacement, or change what it was given. Throwing, or returning `false`, denies the call. */
export interface Hooks {
  before?: ((context: ToolContext, call: ToolCall) => unknown)[];
  /** These wrap the tool's run, and give the call's outcome. They may call `next` several times, or not at all. */
  around?: ((context: ToolContext, call: ToolCall, next: () => Promise<Outcome>) => Eventually<Outcome>)[];
  after?: ((context: ToolContext, call: ToolCall, outcome: Outcome) => unknown)[];
}

/** What the audit log says of one call. A field that has nothing to say is left out. */
export interface AuditRecord {
  time: string;
  callId: string;
  parentId: string | null;
  userId: string | null;
  sessionId: string | null;
  tool: string;
  /** Only a built-in tool's paths, ids and command lines have their values. */
  arguments: Record<string, unknown> | null;
  approved?: boolean;
  approvedBy?: string;
  deniedBy?: string;
  /** The back end that confined its commands. */
  sandbox?: string;
  changeId?: string;
  /** The first 100 paths that it changed. */
  changed?: string[];
  omittedChanges?: number;
  /** The destinations that its commands were kept from. */
  blocked?: string[];
  status: Outcome["status"];
  code: string | null;
  durationMs: number;
}

/** @internal */
export interface Handlers extends Required<Hooks> {
  approver: Approver | undefined;
  locator: Locator | undefined;
  onAudit: ((record: AuditRecord) => unknown) | undefined;
}

/** A tool whose `approval` is a function. */
interface DecidingTool {
  approval(input: Record<string, unknown>, context: ToolContext): unknown;
}

/** @internal Runs the handler that a request names, and gives its answer as the core takes it. */
export function runHandler(handlers: Handlers, request: ActiveRequest): unknown {
  const { question } = request;
  const context = new ToolContext(request);
  switch (question.op) {
    case "approve": {
      const { approval_id: id, tool, arguments: input, message, diff, expires_in: expiresIn } = question;
      const { userId, sessionId, signal } = context;
      const approver = required(handlers.approver);
      const answer = approver({ id, tool, arguments: input, message, diff, userId, sessionId, expiresIn, signal });
      return Promise.resolve(answer).then((decision) => (decision === "defer" ? { decision } : decision));
    }
    case "needs_approval": {
      const tool = required(request.kit.tools.get(question.tool)).definition as DecidingTool;
      return tool.approval(question.arguments, context);
    }
    case "hook":
      return runHook(handlers, question, context);
    case "audit":
      return Promise.resolve(required(handlers.onAudit)(camelKeys(question.record))).then(() => null);
    case "locations": {
      const answer = required(handlers.locator)(context);
      return Promise.resolve(answer).then((locations) => locations && snakeKeys(locations));
    }
    default:
      return required(undefined);
  }
}

/** A hook that returns nothing may have changed its argument in place, so that argument is then the answer. */
async function runHook(hooks: Handlers, question: Question & { op: "hook" }, context: ToolContext): Promise<unknown> {
  const call = { tool: question.tool, arguments: question.arguments };
  if (question.stage === "around") {
    const next = async (...given: unknown[]) => {
      if (given.length > 0) throw new TypeError("`next` takes no arguments. Change those in a `before` hook");
      const outcome = await perform(context.request.kit, { op: "next" }, undefined, scopeOf(context.request));
      // A durable tool has stopped to wait. A cache would keep that as the result, so it is thrown.
      if (outcome.status === "pending") valueOrThrow(outcome);
      return outcome;
    };
    return required(hooks.around[question.index])(context, call, next);
  }
  if (question.outcome) {
    const outcome = readOutcome(question.outcome);
    const replacement = await required(hooks.after[question.index])(context, call, outcome);
    return replacement ?? outcome;
  }
  const replacement = await required(hooks.before[question.index])(context, call);
  if (replacement === call) return call.arguments;
  return replacement ?? call.arguments;
}
