// A kit's tools for LangChain. It needs instances of its own classes, so it is loaded when they are asked for.

import { printable, SetupError } from "../errors.js";
import type { Outcome } from "../outcome.js";
import type { Foreign } from "../turns.js";
import { askForDecision } from "./langgraph-interrupt.js";
import { type Position, positionOf, type Runtime } from "./langgraph-order.js";
import type { KitCall, OfferedTool } from "./offered.js";
import { type Media, rootCause, textAndMedia } from "./results.js";

interface LangChain {
  tool(run: (input: unknown, runtime: Runtime) => Promise<unknown>, fields: object): Foreign;
  ToolMessage: new (fields: object) => object;
}

/** This gives the CommonJS copy. LangChain knows its classes by their marks, so the ESM copy takes them as its own. */
function loadLangChain(): LangChain {
  // Bundlers let a package be missing only if its `require` stands directly inside a `try`.
  try {
    return {
      tool: require("@langchain/core/tools").tool,
      ToolMessage: require("@langchain/core/messages").ToolMessage,
    };
  } catch (cause) {
    const [problem] = printable(cause).split("\n");
    throw new SetupError(`toLangChain needs @langchain/core (${problem}). Run \`npm install @langchain/core\`.`, {
      cause,
    });
  }
}

/** @internal */
export function toLangChain(tools: OfferedTool[]): object[] {
  const langChain = loadLangChain();
  // The names are read at each call, since a host may change them.
  const mayOverlapByName = () => new Map(made.map((tool, index) => [tool.name, tools[index]?.mayOverlap === true]));
  const made: { name: string }[] = tools.map((tool) => {
    const { name, description, inputSchema, annotations } = tool.offer;
    const run = async (input: unknown, runtime: Runtime) => {
      const position = positionOf(runtime, tool.mayOverlap, mayOverlapByName());
      return toMessage(langChain, tool, runtime, await position.run(() => makeCall(tool, input, runtime, position)));
    };
    return withoutValidation(langChain.tool(run, { name, description, schema: inputSchema, metadata: annotations }));
  });
  return [...made];
}

/** LangChain's `call` would refuse arguments that the core can repair, so it is run with a schema that takes any. */
function withoutValidation(tool: Foreign): Foreign {
  const { call } = tool;
  tool.call = (...given: unknown[]) => call.apply(Object.create(tool, { schema: { value: {} } }), given);
  return tool;
}

async function makeCall(tool: OfferedTool, input: unknown, runtime: Runtime, position: Position): Promise<Outcome> {
  const { toolCall, configurable, signal } = runtime;
  const scope = configurable?.checkpoint_ns || undefined;
  const call = await tool.callFor(runtime, { input, id: toolCall?.id, scope, signal });
  const refusal = await call.refusal(position.finishReason, position.isLastCall);
  const outcome = refusal ?? (await runApproved(tool, call, input, runtime, position));
  const cause = rootCause(outcome);
  // LangGraph marks the exceptions that steer it, such as that of `interrupt()`.
  if (Object(cause).is_bubble_up === true) throw cause;
  return outcome;
}

async function runApproved(tool: OfferedTool, call: KitCall, input: unknown, runtime: Runtime, position: Position) {
  const action = { name: runtime.toolCall?.name ?? tool.offer.name, args: input };
  const decision = await askForDecision(call, action, runtime);
  position.markDecided();
  return call.run({ decision, repeats: position.mayRepeat });
}

function toMessage({ ToolMessage }: LangChain, tool: OfferedTool, { toolCall }: Runtime, outcome: Outcome): unknown {
  const [text, media] = textAndMedia(tool.kit.kitHandle, outcome, { audio: false });
  const content = media.length > 0 ? [{ type: "text", text }, ...media.map(toBlock)] : text;
  if (!toolCall?.id) return content;
  const status = outcome.ok ? "success" : "error";
  return new ToolMessage({ content, tool_call_id: toolCall.id, name: toolCall.name, status, artifact: { ...outcome } });
}

function toBlock({ isImage, data, mimeType, filename }: Media): object {
  return isImage ? { type: "image", data, mimeType } : { type: "file", data, mimeType, metadata: { filename } };
}
