// LangChain's `createAgent`, and a graph with LangGraph's `ToolNode`. loops.mjs describes the interface.

import "./quiet.mjs";
import { deserialize, serialize } from "node:v8";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { convertToOpenAITool } from "@langchain/core/utils/function_calling";
import { Command, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { createAgent } from "langchain";

/** It makes the script's calls, and ends its turn once they are answered. It notes what it saw in `seen`. */
class ScriptedModel extends BaseChatModel {
  constructor(script, seen) {
    super({});
    Object.assign(this, { script, seen });
  }

  _llmType() {
    return "script";
  }

  bindTools(tools) {
    const functions = tools.map((tool) => convertToOpenAITool(tool).function);
    this.seen.offered = functions.map(({ name, parameters }) => ({ name, schema: parameters }));
    return this;
  }

  async _generate(messages) {
    const results = messages.filter(({ type }) => type === "tool");
    results.sort((a, b) => a.tool_call_id.localeCompare(b.tool_call_id));
    this.seen.read = results.map((result) => ({ text: result.text, raw: result }));
    const { calls, ending } = this.script;
    const tool_calls = results.length > 0 ? [] : calls.map(([name, args], index) => ({ name, args, id: `c${index}` }));
    const message = new AIMessage({ content: "", tool_calls, response_metadata: { finish_reason: ending } });
    return { generations: [{ text: "", message }] };
  }
}

export function graphOf(kind, tools, script, { seen = {}, checkpointer = new MemorySaver(), middleware } = {}) {
  const model = new ScriptedModel(script, seen);
  if (kind === "createAgent") return createAgent({ model, tools, checkpointer, middleware });
  return new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({ messages: [await model.bindTools(tools).invoke(messages)] }))
    .addNode("tools", new ToolNode(tools))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile({ checkpointer });
}

function toDecision({ approved, reason, edited }, name) {
  if (edited) return { type: "edit", editedAction: { name, args: edited } };
  return approved ? { type: "approve" } : { type: "reject", message: reason };
}

export function loopOf(kind) {
  return async (kit, script) => {
    const { calls, approvals, caller, user, signal, saved, decisions } = script;
    const tools = kit.toLangChain({ approvals, caller: caller && (({ context }) => caller(context.user)) });
    const checkpointer = Object.assign(new MemorySaver(), saved && deserialize(Buffer.from(saved, "base64")));
    let input = { messages: [{ role: "user", content: "Go." }] };
    if (saved) {
      const [[id, decision]] = Object.entries(decisions);
      input = new Command({ resume: { decisions: [toDecision(decision, calls[id.slice(1)][0])] } });
    }

    const seen = {};
    const graph = graphOf(kind, tools, script, { seen, checkpointer });
    const result = await graph.invoke(input, { configurable: { thread_id: "t" }, context: { user }, signal });
    const pauses = (result.__interrupt__ ?? []).map(({ value }) => {
      const [{ name, args, description }] = value.actionRequests;
      const index = calls.findIndex((call) => JSON.stringify(call) === JSON.stringify([name, args]));
      return { id: `c${index}`, description };
    });
    const { storage, writes } = checkpointer;
    return { ...seen, pauses, saved: serialize({ storage, writes }).toString("base64") };
  };
}
