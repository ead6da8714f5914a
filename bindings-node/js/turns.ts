// Answers the tool calls in a model's message. The types are such that the providers' SDKs take them as they are.

import { Driver } from "./driver.js";
import { refreshEnvironment } from "./environment.js";
import { printable } from "./errors.js";
import type { KitHandle } from "./handle.js";
import { camelKeys, snakeKeys, stringifyMessage } from "./json.js";
import type { NativeCall } from "./native.js";
import { start } from "./operations.js";
import { type CallOptions, plainOptions } from "./options.js";
import { type Outcome, type Pending, readOutcome, type ToolDefinition, ToolError, valueOrThrow } from "./outcome.js";
import { currentScope, effectiveKit, operationOptions } from "./scope.js";

/** A value whose type belongs to a package that may not be installed. */
// biome-ignore lint/suspicious/noExplicitAny: only `any` is assignable to a type that cannot be named here
export type Foreign = any;

type Parameters = { type: "object"; [keyword: string]: unknown };

interface Signature {
  name: string;
  description: string;
  parameters: Parameters;
}

/** One item of `definitions(format)`. With `nativeTools`, an item may be any `AnyDefinition`. */
export interface Definitions {
  mcp: ToolDefinition;
  openai: { type: "function"; function: Signature };
  /** At run time, `strict` is false for a mounted tool that strict mode cannot express. */
  "openai-strict": { type: "function"; function: Signature & { strict: true } };
  "openai-responses": Signature & { type: "function"; strict: boolean };
  anthropic: { name: string; description: string; input_schema: Parameters };
  gemini: { functionDeclarations: { name: string; description: string; parametersJsonSchema: Parameters }[] };
}

export type Format = keyof Definitions;

/** The vendors' own tools. Their searches are offered if tools are deferred. */
interface NativeDefinitions {
  anthropic:
    | { type: "text_editor_20250728"; name: "str_replace_based_edit_tool" }
    | { type: "bash_20250124"; name: "bash" }
    | { type: "memory_20250818"; name: "memory" }
    | { type: "tool_search_tool_bm25_20251119"; name: "tool_search_tool_bm25" };
  "openai-responses":
    | { type: "shell"; environment: { type: "local" } }
    | { type: "apply_patch" }
    | { type: "tool_search" };
}

/** One item of `definitions(format)` on a kit with `nativeTools`: one of ours, or one of the vendor's own. */
export type AnyDefinition<Name extends Format> = Name extends keyof NativeDefinitions
  ? (Definitions[Name] & { defer_loading?: true }) | NativeDefinitions[Name]
  : Definitions[Name];

/** The answers to one message of a model. */
export interface Turn<Message = Foreign> {
  /** The format that the message was in, or null if it held no call. */
  format: Format | null;
  /** What to append to the conversation, after the model's own message. It is empty if the model called no tool. */
  messages: Message[];
  /** The outcome of each call, in the order of the calls. */
  outcomes: Outcome[];
  /**
   * The calls. `id` is the provider's, and Gemini may give none. `callId` is the one that events and contexts carry.
   */
  calls: { id: string | null; tool: string; callId: string }[];
  /** The approvals and tasks that its calls wait for. While there are any, `resume` the turn. */
  pending: Pending[];
}

/** @internal */
export async function handleMessage(
  kit: KitHandle,
  message: object,
  options: CallOptions & { format?: Format },
): Promise<Turn> {
  const { signal, ...others } = plainOptions(options, "handle", ["signal"]);
  const scope = currentScope.getStore();
  refreshEnvironment();
  let call: NativeCall;
  try {
    call = kit.native.start(stringifyMessage({ ...others, op: "handle", message, ...operationOptions(kit, scope) }));
  } catch (cause) {
    throw new ToolError(`the message cannot be read: ${printable(cause)}.`, { code: "invalid_arguments", cause });
  }
  const causes = new Map<string, unknown>();
  const outcome = await new Driver(call, effectiveKit(kit, scope), { causes }).finish(signal);
  return readTurn(valueOrThrow(outcome), causes);
}

/** @internal Runs the operation `resume` on a turn. */
export async function resumeTurn(kit: KitHandle, turn: Turn, resume: object, signal?: AbortSignal): Promise<Turn> {
  // The core makes the messages anew, so they are not sent back.
  const form = { format: turn.format, messages: [], calls: turn.calls?.map(snakeKeys), outcomes: turn.outcomes };
  const causes = new Map<string, unknown>();
  const outcome = await start(kit, { ...resume, turn: form }, { causes }).finish(signal);
  return readTurn(valueOrThrow(outcome), causes, turn);
}

/** `causes` holds what each call's function threw. A call that did not run again keeps its cause from `previous`. */
function readTurn(form: Turn, causes: Map<string, unknown>, previous?: Turn): Turn {
  const calls = form.calls.map(camelKeys<Turn["calls"][number]>);
  const outcomes = form.outcomes.map((outcome, index) => {
    const cause = causes.get(calls[index]?.callId ?? "");
    return readOutcome(outcome, previous ? (cause ?? previous.outcomes[index]?.error?.cause) : cause);
  });
  const allPending = outcomes.flatMap((outcome) => outcome.pending ?? []);
  const approvalsAndTasks = allPending.filter(({ kind }) => kind !== "call");
  // If calls wait only for other calls, those are listed, so that the turn does not look finished.
  return { ...form, outcomes, calls, pending: approvalsAndTasks.length > 0 ? approvalsAndTasks : allPending };
}
