// A kit's tools for the OpenAI Agents SDK. They are plain objects, so nothing here imports it.

import type { OfferedTool } from "./offered.js";
import { type Agent, toNativeTool, watchNativeCalls } from "./openai-native.js";
import { type RunContext, runOf } from "./openai-runs.js";
import { runInOrder } from "./order.js";
import { type Media, rootCause, textAndMedia } from "./results.js";

interface CallDetails {
  toolCall?: { callId: string; name: string; status?: string };
  signal?: AbortSignal;
}

/** @internal */
export function toOpenAiAgents(tools: OfferedTool[]): object[] {
  const hasNativeTools = tools.some((tool) => tool.offer.native);
  return tools.map((tool) => (tool.offer.native ? toNativeTool(tool) : toFunctionTool(tool, hasNativeTools)));
}

function toFunctionTool(tool: OfferedTool, hasNativeTools: boolean): object {
  const { name, description, inputSchema } = tool.offer;
  const never = async () => false;
  const ask = (context: RunContext, input: unknown, id?: string) =>
    runOf(context).needsApproval(tool, context, { input, id });
  const functionTool = {
    type: "function",
    name,
    description,
    parameters: inputSchema,
    // Strict mode cannot express a map, such as a command's `env`, and the kit validates in any case.
    strict: false,
    needsApproval: tool.options.approvals ? ask : never,
    invoke: (context: RunContext, input: string, details?: CallDetails) => invoke(tool, context, input, details),
    isEnabled(context: RunContext, agent: Agent): Promise<boolean> {
      runOf(context).noteListing();
      if (hasNativeTools) watchNativeCalls(agent);
      if (functionTool.needsApproval === never) functionTool.needsApproval = sdksOwnNever(agent);
      return tool.isOfferedTo(context);
    },
  };
  return functionTool;
}

/**
 * The SDK pauses at arguments that are not a JSON object, unless its own `tool()` made the tool's `needsApproval`.
 * Its ESM and CommonJS copies each know only their own, so one is taken from the copy that the agent comes from.
 */
function sdksOwnNever(agent: Agent): () => Promise<boolean> {
  return agent.asTool({ toolName: "unused", toolDescription: "", needsApproval: false }).needsApproval;
}

function invoke(tool: OfferedTool, context: RunContext, input: string, { toolCall, signal }: CallDetails = {}) {
  return runInOrder(context.usage, tool.mayOverlap, async () => {
    const call = await tool.callFor(context, { input, id: toolCall?.callId, signal });
    const refusal = await call.refusal(toolCall?.status, true);
    const toolName = toolCall?.name ?? tool.offer.name;
    const outcome = refusal ?? (await runOf(context).perform(tool, context, call, toolName, toolCall?.callId));
    const cause = rootCause(outcome);
    // A guardrail throws one of these to stop the run.
    if (cause instanceof Error && cause.name.endsWith("GuardrailTripwireTriggered")) throw cause;
    const [text, media] = textAndMedia(call.kit.kitHandle, outcome, { audio: false });
    return media.length > 0 ? [{ type: "text", text }, ...media.map(toOutput)] : text;
  });
}

function toOutput({ isImage, data, mimeType, filename }: Media): object {
  if (isImage) return { type: "image", image: { data, mediaType: mimeType } };
  return { type: "file", file: { data, mediaType: mimeType, filename } };
}
