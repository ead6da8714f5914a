// The shapes that the core gives each provider, typed so that the providers' SDKs take them as they are.

import { camelKeys, snakeKeys } from "./json.js";
import { type Outcome, type Pending, readOutcome, type ToolDefinition } from "./outcome.js";

/** A value whose type belongs to a package that may not be installed. */
// biome-ignore lint/suspicious/noExplicitAny: only `any` is assignable to a type that cannot be named here
export type Foreign = any;

type Parameters = { type: "object"; [keyword: string]: unknown };

interface Signature {
  name: string;
  description: string;
  parameters: Parameters;
}

/** One item of `definitions(format)`. */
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

/** The answers to one message of a model. */
export interface Turn<Message = Foreign> {
  /** The format that the message was in, or null if it held no call. */
  format: Format | null;
  /** What to append to the conversation, after the model's own message. Empty if that called no tool. */
  messages: Message[];
  /** One for each call, in their order. */
  outcomes: Outcome[];
  /** In the same order: the provider's id (Gemini may give none), and the `callId` that events and contexts carry. */
  calls: { id: string | null; tool: string; callId: string }[];
  /** The approvals and tasks that its calls wait for. While there are any, `resume` the turn. */
  pending: Pending[];
}

/** @internal `causeOf` gives what the function of a call threw. */
export function readTurn<Message>(
  form: Turn<Message>,
  causeOf: (callId: string, index: number) => unknown,
): Turn<Message> {
  const calls = form.calls.map(camelKeys<Turn["calls"][number]>);
  const outcomes = form.outcomes.map((one, index) => readOutcome(one, causeOf(calls[index]?.callId ?? "", index)));
  const waiting = outcomes.flatMap((one) => one.pending ?? []);
  const awaited = waiting.filter(({ kind }) => kind !== "call");
  // A turn in which a call is still held must not look finished.
  return { ...form, outcomes, calls, pending: awaited.length > 0 ? awaited : waiting };
}

/** @internal As the core gave it, less the messages, which it makes anew. */
export function coreTurn({ format, calls, outcomes }: Turn): object {
  return { format, messages: [], calls: calls?.map(snakeKeys), outcomes };
}
