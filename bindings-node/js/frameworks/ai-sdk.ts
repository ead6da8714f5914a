// A kit's tools for the Vercel AI SDK, versions 6 and 7. They are plain objects, so nothing here imports it.

import type { Foreign } from "../turns.js";
import type { ProposedCall } from "../wire.js";
import type { KitCall, OfferedTool } from "./offered.js";
import { Pauses, runInOrder } from "./order.js";
import { toModelOutput, toOutput, toVersion7Part } from "./tool-output.js";

export interface AiSdkTool<Context = Foreign> {
  description: string;
  inputSchema: Foreign;
  /** This is never set. Version 7 reads the type of `toolsContext` from it. */
  contextSchema?: ContextSchema<Context>;
  /** Gives the tool's value if the model reads just that, and otherwise the whole outcome. */
  execute(input: unknown, options?: { abortSignal?: AbortSignal | undefined }): Promise<unknown>;
  toModelOutput(result: { output: unknown }): Foreign;
  /** This is set with `approvals`. */
  needsApproval?: (input: unknown, options: Foreign) => Promise<boolean>;
  /** For version 7's option of this name, which puts the message and the diff in the request's `reason`. */
  toolApproval(input: unknown, options: Foreign): Promise<{ type: "user-approval"; reason: string } | undefined>;
}

/** A Standard Schema, as far as its types go. */
interface ContextSchema<Context> {
  "~standard": {
    version: 1;
    vendor: string;
    validate: Foreign;
    jsonSchema: Foreign;
    types?: { input: unknown; output: Context };
  };
}

/** What the SDK gives to a tool's functions. */
interface SdkOptions {
  toolCallId?: string;
  /** The SDK gives the same list to all the calls of a step. */
  messages?: Message[];
  abortSignal?: AbortSignal | undefined;
  /** The context, as version 6, version 7 and version 7's `toolApproval` name it. */
  experimental_context?: unknown;
  context?: unknown;
  toolContext?: unknown;
}

interface Message {
  role: string;
  content: string | { type: string; toolCallId?: string; approvalId?: string; approved?: boolean }[];
}

interface Step {
  pauses: Pauses;
  /** The calls that are said to be approved, but whose requests this store never had. */
  unseen: Set<string | undefined>;
}

const steps = new WeakMap<object, Step>();

/** @internal */
export function toAiSdk(tools: OfferedTool[]): Record<string, AiSdkTool> {
  // Version 7 also takes version 6's parts, with a warning, so those are used until a call has shown the version.
  let isVersion7 = false;
  const toTool = (tool: OfferedTool): AiSdkTool => ({
    description: tool.offer.description,
    // This is what the SDK's `jsonSchema()` makes. With no `validate`, the core gets the model's arguments unchanged.
    inputSchema: { [Symbol.for("vercel.ai.schema")]: true, jsonSchema: tool.offer.inputSchema, validate: undefined },
    execute(input, options = {}) {
      isVersion7 = "context" in options;
      return execute(tool, input, options);
    },
    toModelOutput: ({ output }) => toModelOutput(tool.kit.kitHandle, output, isVersion7 ? toVersion7Part : undefined),
    async toolApproval(input, options) {
      const request = await requestFor(tool, input, options);
      return request ? { type: "user-approval", reason: request.description } : undefined;
    },
    ...(tool.options.approvals && {
      needsApproval: async (input, options) => (await requestFor(tool, input, options)) !== null,
    }),
  });
  return Object.fromEntries(tools.map((tool) => [tool.offer.name, toTool(tool)]));
}

/** The SDK asks for this before a call, and again when it resumes one that was approved. */
async function requestFor(tool: OfferedTool, input: unknown, options: SdkOptions): Promise<ProposedCall | null> {
  const { pauses, unseen } = stepOf(options);
  const isResumed = isApproved(options);
  return pauses.ask(options.toolCallId, tool.mayOverlap, async () => {
    const call = await callOf(tool, input, options);
    const request = await call.propose({ fresh: !isResumed });
    if (isResumed && request?.is_new) unseen.add(options.toolCallId);
    return request;
  });
}

function execute(tool: OfferedTool, input: unknown, options: SdkOptions): Promise<unknown> {
  return runInOrder(options.messages, tool.mayOverlap, async () => {
    const call = await callOf(tool, input, options);
    const { pauses, unseen } = stepOf(options);
    if (!isApproved(options)) return toOutput(await call.run({ overtakes: pauses.overtakes(options.toolCallId) }));
    return toOutput(await call.run(unseen.has(options.toolCallId) ? {} : { decision: { decision: "allow" } }));
  });
}

function callOf(tool: OfferedTool, input: unknown, options: SdkOptions): Promise<KitCall> {
  const context = options.experimental_context ?? options.context ?? options.toolContext;
  return tool.callFor(context, { input, id: options.toolCallId, signal: options.abortSignal });
}

function stepOf({ messages = [] }: SdkOptions): Step {
  const step = steps.get(messages) ?? { pauses: new Pauses(messages), unseen: new Set() };
  steps.set(messages, step);
  return step;
}

/** Whether the SDK is resuming this call. As in the SDK, the last message must approve it, and not yet answer it. */
function isApproved({ messages = [], toolCallId }: SdkOptions): boolean {
  const last = messages.at(-1);
  if (last?.role !== "tool") return false;
  const partsOf = ({ content }: Message) => (typeof content === "string" ? [] : content);
  if (partsOf(last).some((part) => part.type === "tool-result" && part.toolCallId === toolCallId)) return false;
  // A model may use an id again, so only the latest request for it counts.
  const parts = messages.flatMap(partsOf);
  const request = parts.findLast((part) => part.type === "tool-approval-request" && part.toolCallId === toolCallId);
  const responses = partsOf(last).filter((part) => part.type === "tool-approval-response");
  return responses.find((response) => response.approvalId === request?.approvalId)?.approved === true;
}
