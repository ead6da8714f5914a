// Each framework's agent loop behind one interface, so that the same tests run on all of them.
//
// `loop(kit, script)` makes a new agent on a scripted model, and runs it until it ends or pauses. The script has:
//   calls     the model's one reply, as pairs of a tool and its arguments. Their ids are c0, c1 and so on
//   ending    "length" if that reply was cut off
//   approvals, caller, signal   as the adapters take them, except that `caller` is given `user`
//   user      what to put in the framework's context
//   saved     the text of a paused run, which is then resumed
//   decisions what to resume it with: { approved, reason, edited } by the id of each paused call
//
// It gives `pauses` (each call's id, and the description if the framework shows one), `saved`, `offered` (the names and
// schemas that the model saw) and `read` (what the model read of each call, in the framework's own shape, as `text`
// and `raw`).

import "./quiet.mjs";

const loaders = {
  "AI SDK 6": async () => (await import("./ai-sdk.mjs")).loopOf(6, "generateText"),
  "AI SDK 6, streaming": async () => (await import("./ai-sdk.mjs")).loopOf(6, "streamText"),
  "AI SDK 7": async () => (await import("./ai-sdk.mjs")).loopOf(7, "generateText"),
  "AI SDK 7, streaming": async () => (await import("./ai-sdk.mjs")).loopOf(7, "streamText"),
  "Agents SDK": async () => (await import("./openai-agents.mjs")).loopOf({ stream: false }),
  "Agents SDK, streaming": async () => (await import("./openai-agents.mjs")).loopOf({ stream: true }),
  createAgent: async () => (await import("./langchain.mjs")).loopOf("createAgent"),
  ToolNode: async () => (await import("./langchain.mjs")).loopOf("ToolNode"),
  Mastra: async () => (await import("./mastra.mjs")).loopOf({ stream: false }),
  "Mastra, streaming": async () => (await import("./mastra.mjs")).loopOf({ stream: true }),
};

export const LOOPS = Object.keys(loaders);

/** Only the framework that is asked for is loaded, since each takes up to a second. */
export function loopCalled(name) {
  return async (kit, script) => (await loaders[name]())(kit, script);
}
