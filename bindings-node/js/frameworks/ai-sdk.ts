// A kit's tools for the Vercel AI SDK, versions 6 and 7. They are plain objects, so nothing here imports it.

import type { Content } from "../content.js";
import type { KitHandle } from "../handle.js";
import type { CallOptions } from "../options.js";
import { type Outcome, ToolError } from "../outcome.js";
import { performSync } from "../scope.js";
import type { Foreign } from "../turns.js";
import type { Offer } from "../wire.js";

export interface AiSdkTool {
  description: string;
  inputSchema: Foreign;
  /** Gives the tool's value if the model reads just that, and otherwise the whole outcome. */
  execute(input: unknown, options?: { abortSignal?: AbortSignal | undefined }): Promise<unknown>;
  toModelOutput(result: { output: unknown }): Foreign;
}

/** Version 6 shows the model an error's message, and version 7 its string. This error makes the two the same. */
class ShownError extends ToolError {
  override toString(): string {
    return this.message;
  }
}

/** The calls of each step so far. A step is known by its list of messages, which the SDK gives to all of its calls. */
const steps = new WeakMap<object, { readOnly: boolean; ended: Promise<unknown> }[]>();

/** The kit's public `call`. It is passed in, so that a subclass that overrides it sees the SDK's calls too. */
type CallTool = (tool: string, input: object, options: CallOptions) => Promise<Outcome>;

/** @internal */
export function toAiSdk(kit: KitHandle, callTool: CallTool): Record<string, AiSdkTool> {
  // Version 7 also takes version 6's parts, with a warning, so those are used until a call has shown the version.
  let isVersion7 = false;
  const toTool = ({ description, inputSchema, annotations, tool, fields }: Offer): AiSdkTool => ({
    description,
    // This is what the SDK's `jsonSchema()` makes. With no `validate`, the core gets the model's arguments unchanged.
    inputSchema: { [Symbol.for("vercel.ai.schema")]: true, jsonSchema: inputSchema, validate: undefined },
    async execute(input, options = {}) {
      isVersion7 = "context" in options;
      const call = () => callTool(tool, withRealNames(input, fields) as object, { signal: options.abortSignal });
      const step = "messages" in options ? options.messages : undefined;
      return toOutput(await runInOrder(step, annotations?.readOnlyHint === true, call));
    },
    toModelOutput: ({ output }) => toModelOutput(kit, output, isVersion7),
  });
  const offers = performSync<Offer[]>(kit, { op: "offer" });
  return Object.fromEntries(offers.map((offer) => [offer.name, toTool(offer)]));
}

/** The SDK starts a step's calls at once. This runs them in order, as `handle` does: only read-only ones overlap. */
function runInOrder(step: unknown, readOnly: boolean, call: () => Promise<Outcome>): Promise<Outcome> {
  if (!Array.isArray(step)) return call();
  const earlier = steps.get(step) ?? [];
  const blocking = earlier.filter((other) => !(other.readOnly && readOnly));
  const ended = Promise.allSettled(blocking.map((other) => other.ended)).then(call);
  steps.set(step, [...earlier, { readOnly, ended }]);
  return ended;
}

function withRealNames(input: unknown, fields: Offer["fields"]): unknown {
  const aliases = new Map(Object.entries(fields));
  if (aliases.size === 0 || typeof input !== "object" || input === null || Array.isArray(input)) return input;
  return Object.fromEntries(Object.entries(input).map(([name, value]) => [aliases.get(name) ?? name, value]));
}

/** Gives what `execute` returns for an outcome. The SDK knows only results and errors, so a pending call throws too. */
function toOutput(outcome: Outcome): unknown {
  if (!outcome.ok) {
    const error = new ShownError(outcome.text, outcome.error ?? { code: "pending" });
    error.outcome = outcome;
    throw error;
  }
  const { text, value, content } = outcome;
  if (content || looksLikeOutcome(value)) return { ...outcome };
  const valueAsText = typeof value === "string" ? value : JSON.stringify(value);
  return text === valueAsText ? value : { ...outcome };
}

/** The SDK also calls this on outputs that an application has stored, so it cannot rely on having seen the call. */
function toModelOutput(kit: KitHandle, output: unknown, isVersion7: boolean): object {
  if (!looksLikeOutcome(output)) return { type: typeof output === "string" ? "text" : "json", value: output };
  if (!output.content) return { type: "text", value: output.text };
  const operation = { op: "present", text: output.text, content: output.content, audio: true };
  const { text, content } = performSync<{ text: string; content: Content[] }>(kit, operation, null);
  if (content.length === 0) return { type: "text", value: text };
  const parts = content.map((block) => toPart(block, isVersion7));
  return { type: "content", value: text ? [{ type: "text", text }, ...parts] : parts };
}

function looksLikeOutcome(output: unknown): output is Outcome {
  const fields = output as Partial<Outcome> | null | undefined;
  return fields?.status === "ok" && typeof fields.text === "string" && "value" in fields;
}

function toPart(block: Content, isVersion7: boolean): object {
  const data = block.type === "resource" ? block.blob : block.data;
  const mediaType = block.mime_type;
  if (isVersion7) return { type: "file", data: { type: "data", data }, mediaType };
  return { type: mediaType?.startsWith("image/") ? "image-data" : "file-data", data, mediaType };
}
