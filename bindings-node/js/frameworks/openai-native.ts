// The OpenAI Agents SDK's own `shell` and `apply_patch` tools, which a kit with `nativeTools` answers.

import { randomUUID } from "node:crypto";
import { SetupError } from "../errors.js";
import { camelKeys, snakeKeys } from "../json.js";
import type { Foreign } from "../turns.js";
import type { OfferedTool } from "./offered.js";
import { type RunContext, runOf } from "./openai-runs.js";

/** @internal The parts of the SDK's `Agent` that are used. */
export interface Agent {
  on(event: "agent_tool_start", listener: typeof noteStart): unknown;
  asTool(options: object): { needsApproval: () => Promise<boolean> };
}

interface NativeCall {
  callId: string;
  status?: string;
  action?: object;
  operation?: object;
}

/** The SDK hands these tools an action or an operation, but not its call. This leads from one to the other. */
const calls = new WeakMap<object, { context: RunContext; id: string | undefined; status?: string | undefined }>();
const watchedAgents = new WeakSet<Agent>();

/** @internal The SDK does not ask `needsApproval` about an approved call, so only its event tells of that one. */
export function watchNativeCalls(agent: Agent): void {
  if (watchedAgents.has(agent)) return;
  watchedAgents.add(agent);
  agent.on("agent_tool_start", noteStart);
}

function noteStart(context: RunContext, _tool: unknown, { toolCall }: { toolCall: NativeCall }): void {
  const input = toolCall.action ?? toolCall.operation;
  if (input) calls.set(input, { context, id: toolCall.callId, status: toolCall.status });
}

/** @internal */
export function toNativeTool(tool: OfferedTool): object {
  const { name } = tool.offer;
  const needsApproval = async (context: RunContext, input: object, id?: string) => {
    calls.set(input, { context, id });
    if (!tool.options.approvals) return false;
    return runOf(context).needsApproval(tool, context, { input: snakeKeys(input), id });
  };
  if (name === "shell") {
    const run = async (action: { maxOutputLength?: number }) => {
      const { output } = await answer(tool, action);
      const inSdkSpelling = output.map((one: Foreign) => ({ ...one, outcome: camelKeys(one.outcome) }));
      return { output: inSdkSpelling, maxOutputLength: action.maxOutputLength };
    };
    return { type: name, name, needsApproval, environment: { type: "local" }, shell: { run } };
  }
  const apply = (operation: object) => answer(tool, operation);
  return { type: name, name, needsApproval, editor: { createFile: apply, updateFile: apply, deleteFile: apply } };
}

/** Makes the call, and gives its answer in OpenAI's shape. */
async function answer(tool: OfferedTool, given: object): Promise<Foreign> {
  const { name } = tool.offer;
  const known = calls.get(given);
  if (!known) {
    throw new SetupError(`\`${name}\` cannot tell whose call this is. Give the agent the kit's function tools too.`);
  }
  const { context, id = randomUUID(), status } = known;
  const input = snakeKeys(given);
  const call = await tool.callFor(context, { input, id });
  // OpenAI marks a shell call as in progress when it is whole, and waits for its output.
  const isWhole = name === "shell" && status === "in_progress";
  const refusal = isWhole ? undefined : await call.refusal(status, true);
  // The SDK gives an exception's message to the model, in the shape of this tool's failures.
  if (refusal) throw new Error(refusal.text);
  if (tool.options.approvals) return (await runOf(context).perform(tool, context, call, name, id)).value;
  const item = { type: `${name}_call`, call_id: id, [name === "shell" ? "action" : "operation"]: input };
  return (await call.kit.handle([item])).messages[0];
}
