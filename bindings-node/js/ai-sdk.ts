// A kit's tools for the Vercel AI SDK, versions 6 and 7. They are plain objects, so nothing here imports it.

import type { BoundToolkit } from "./calling.js";
import type { Content } from "./content.js";
import { type Outcome, type ToolDefinition, ToolError } from "./outcome.js";
import type { Foreign } from "./providers.js";

export interface AiSdkTool {
  description: string;
  inputSchema: Foreign;
  /** Gives the value where the model reads just that, and else the whole outcome. */
  execute(input: unknown, options?: { abortSignal?: AbortSignal | undefined }): Promise<unknown>;
  toModelOutput(result: { output: unknown }): Foreign;
}

/** Version 6 shows the model an error's message, and version 7 its string. */
class ShownError extends ToolError {
  override toString(): string {
    return this.message;
  }
}

/** A tool under a name and a schema that every provider takes. */
interface Offer extends ToolDefinition {
  /** The kit's name for it. */
  tool: string;
  /** The own name of each field that is offered under an alias. */
  fields: Record<string, string>;
}

/** The calls of each step so far, by the list of messages that the SDK gives to all of them. */
const steps = new WeakMap<object, { readOnly: boolean; ended: Promise<unknown> }[]>();

/** The SDK starts a step's calls at once. As in `handle`, they run in order, and only those that change nothing overlap. */
function inOrder(step: unknown, readOnly: boolean, call: () => Promise<Outcome>): Promise<Outcome> {
  if (!Array.isArray(step)) return call();
  const earlier = steps.get(step) ?? [];
  const ahead = earlier.filter((other) => !(other.readOnly && readOnly));
  const ended = Promise.allSettled(ahead.map((other) => other.ended)).then(call);
  steps.set(step, [...earlier, { readOnly, ended }]);
  return ended;
}

function withOwnNames(input: unknown, fields: Offer["fields"]): object {
  const aliases = new Map(Object.entries(fields));
  if (aliases.size === 0 || typeof input !== "object" || input === null || Array.isArray(input)) return input as object;
  return Object.fromEntries(Object.entries(input).map(([name, value]) => [aliases.get(name) ?? name, value]));
}

/** @internal */
export function toAiSdk(kit: BoundToolkit): Record<string, AiSdkTool> {
  // Version 7 takes version 6's parts too, with a warning, so those serve until a call has shown which one this is.
  let takesFileParts = false;
  const offers = kit.now<Offer[]>({ op: "offer" });
  const tools = offers.map(({ name, description, inputSchema, annotations, tool, fields }): [string, AiSdkTool] => [
    name,
    {
      description,
      // What the SDK's `jsonSchema()` makes. With no `validate`, the arguments reach the core as the model wrote them.
      inputSchema: { [Symbol.for("vercel.ai.schema")]: true, jsonSchema: inputSchema, validate: undefined },
      async execute(input, options = {}) {
        takesFileParts = "context" in options;
        const call = () => kit.call(tool, withOwnNames(input, fields), { signal: options.abortSignal });
        const step = "messages" in options ? options.messages : undefined;
        const outcome = await inOrder(step, annotations?.readOnlyHint === true, call);
        // The SDK knows only results and errors, and a pending call has no result.
        if (!outcome.ok)
          throw Object.assign(new ShownError(outcome.text, outcome.error ?? { code: "pending" }), { outcome });
        return saysMoreThanItsValue(outcome) ? { ...outcome } : outcome.value;
      },
      // The SDK also calls this on outputs that an application has stored, so it may rely on nothing else.
      toModelOutput({ output }) {
        if (!isOutcome(output)) return { type: typeof output === "string" ? "text" : "json", value: output };
        if (!output.content) return { type: "text", value: output.text };
        const presenting = { op: "present", text: output.text, content: output.content, audio: true };
        const { text, content } = kit.now<{ text: string; content: Content[] }>(presenting, null);
        if (content.length === 0) return { type: "text", value: text };
        const parts = content.map((block) => toPart(block, takesFileParts));
        return { type: "content", value: [...(text ? [{ type: "text", text }] : []), ...parts] };
      },
    },
  ]);
  return Object.fromEntries(tools);
}

function saysMoreThanItsValue({ text, value, content }: Outcome): boolean {
  return !!content || isOutcome(value) || text !== (typeof value === "string" ? value : JSON.stringify(value));
}

function isOutcome(output: unknown): output is Outcome {
  const fields = output as Partial<Outcome> | null | undefined;
  return fields?.status === "ok" && typeof fields.text === "string" && "value" in fields;
}

function toPart(block: Content, takesFileParts: boolean): object {
  const [data, mediaType] = [block.type === "resource" ? block.blob : block.data, block.mime_type];
  if (takesFileParts) return { type: "file", data: { type: "data", data }, mediaType };
  return { type: mediaType?.startsWith("image/") ? "image-data" : "file-data", data, mediaType };
}
