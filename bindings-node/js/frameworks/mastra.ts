// A kit's tools for Mastra. They are plain objects, so nothing here imports it.

import type { Foreign } from "../turns.js";
import type { FrameworkDecision, ProposedCall } from "../wire.js";
import type { OfferedTool } from "./offered.js";
import { runInOrder } from "./order.js";
import { toModelOutput, toOutput } from "./tool-output.js";

export interface MastraTool {
  id: string;
  description: string;
  inputSchema: Foreign;
  /** Gives the tool's value if the model reads just that, and otherwise the whole outcome. */
  execute(input: unknown, context?: Foreign): Promise<unknown>;
  toModelOutput(output: unknown): Foreign;
}

/** The parts of Mastra's `ToolExecutionContext` that are used. */
interface ExecutionContext {
  runId?: string;
  requestContext?: unknown;
  abortSignal?: AbortSignal;
  agent?: AgentContext;
}

interface AgentContext {
  toolCallId: string;
  suspend(payload: object): Promise<unknown>;
  /** What `suspend` was given. It is set only when that very call is resumed. */
  suspendPayload?: unknown;
  resumeData?: unknown;
  getMessages?: () => { content: { parts: { toolInvocation?: { toolCallId: string; args: unknown } }[] } }[];
}

const TEXT = { type: "string" };

const SUSPEND_SCHEMA = {
  type: "object",
  properties: { message: TEXT, diff: { type: ["string", "null"] }, description: TEXT, error: TEXT },
  required: ["message", "diff", "description"],
};

const RESUME_SCHEMA = {
  type: "object",
  properties: { approved: { type: "boolean" }, reason: TEXT, arguments: { type: "object" } },
  required: ["approved"],
  additionalProperties: false,
};

/** @internal */
export function toMastra(tools: OfferedTool[]): Record<string, MastraTool> {
  return Object.fromEntries(tools.map((tool) => [tool.offer.name, toTool(tool)]));
}

function toTool(tool: OfferedTool): MastraTool {
  const { name, description, inputSchema } = tool.offer;
  const pausing = { suspendSchema: unchecked(SUSPEND_SCHEMA), resumeSchema: unchecked(RESUME_SCHEMA) };
  // Without the mark, Mastra takes this for a tool of the AI SDK. Without `strict: false`, it rewrites the schema.
  const flags = { [Symbol.for("mastra.core.tool.Tool")]: true, strict: false };
  return {
    ...flags,
    ...(tool.options.approvals && pausing),
    id: name,
    description,
    inputSchema: unchecked(inputSchema),
    execute: (input, context: ExecutionContext = {}) =>
      runInOrder(context.runId, tool.mayOverlap, () => execute(tool, input, context)),
    toModelOutput: (output) => toModelOutput(tool.kit.kitHandle, output),
  };
}

/** Gives a Standard Schema that shows `schema` and lets every value pass, so that the core can repair it. */
function unchecked(schema: object): object {
  const copy = () => structuredClone(schema);
  const validate = (value: unknown) => ({ value });
  return { "~standard": { version: 1, vendor: "toolhaft", validate, jsonSchema: { input: copy, output: copy } } };
}

async function execute(tool: OfferedTool, input: unknown, context: ExecutionContext): Promise<unknown> {
  const { agent, requestContext, runId, abortSignal } = context;
  const call = await tool.callFor(requestContext, { input, id: agent?.toolCallId, scope: runId, signal: abortSignal });
  if (!tool.options.approvals || !agent || hasModelsOwnAnswer(agent)) return toOutput(await call.run());

  const isResumed = agent.suspendPayload !== undefined;
  const request = await call.propose({ fresh: !isResumed });
  // A new request on a resume is one that nobody has seen, so it is shown before any answer counts.
  if (request && (!isResumed || request.is_new)) return suspend(agent, request);
  if (!isResumed) return toOutput(await call.run());

  const decision = readDecision(agent.resumeData);
  if (decision) return toOutput(await call.run({ decision }));
  const error = "Resume with { approved: true, arguments? } or { approved: false, reason? }.";
  if (request) return suspend(agent, request, { error });
  throw new TypeError(error);
}

async function suspend(agent: AgentContext, request: ProposedCall, more: object = {}): Promise<undefined> {
  const { message, diff, description } = request;
  await agent.suspend({ message, diff, description, ...more });
}

/** Mastra prefers a `resumeData` among the model's arguments to the host's. Such a call must never be suspended. */
function hasModelsOwnAnswer({ getMessages, toolCallId }: AgentContext): boolean {
  const parts = getMessages?.().flatMap((message) => message.content.parts) ?? [];
  const invocation = parts.findLast((part) => part.toolInvocation?.toolCallId === toolCallId)?.toolInvocation;
  // If the model's arguments cannot be found, they cannot be cleared of it.
  return !invocation || Object(invocation.args).resumeData != null;
}

/** Gives nothing if the data does not fit `RESUME_SCHEMA`. */
function readDecision(resumeData: unknown): FrameworkDecision | undefined {
  const { approved, reason, arguments: edited, ...others } = Object(resumeData);
  if (Object.keys(others).length > 0) return undefined;
  if (approved === true && (edited === undefined || Object(edited) === edited)) {
    return { decision: "allow", arguments: edited };
  }
  if (approved === false && typeof (reason ?? "") === "string") return { decision: "deny", reason };
  return undefined;
}
