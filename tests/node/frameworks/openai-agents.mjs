// The OpenAI Agents SDK's loop. loops.mjs describes the interface. A call may also be one of the SDK's own items.

import "./quiet.mjs";
import { Agent, Runner, RunState, Usage } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";

export const runner = new Runner({ tracingDisabled: true });

/** A model that gives each of these lists of calls in turn, and then ends. It notes what it saw in `seen`. */
export function scriptedModel(replies, seen = {}) {
  const respond = ({ request: { input, tools } }) => {
    seen.offered = tools.map(({ name, parameters }) => ({ name, schema: parameters }));
    const results = [input].flat().filter(({ type }) => /_(result|output)$/.test(type));
    results.sort((a, b) => a.callId.localeCompare(b.callId));
    seen.read = results.map((result) => ({ text: result.output.text ?? result.output[0].text, raw: result }));
    const reply = replies.find(([{ callId }]) => !results.some((result) => result.callId === callId));
    return { usage: new Usage({ requests: 1 }), output: reply ?? [assistantMessage("Done.")] };
  };
  return new ScriptedModel(Array.from({ length: 20 }, () => modelResponder(respond)));
}

export function loopOf({ stream }) {
  return async (kit, { calls, ending, approvals, caller, user, signal, saved, decisions }) => {
    const toItem = (call, index) => {
      const callId = `c${index}`;
      const item = Array.isArray(call) ? functionCall(...call, { callId }) : { ...call, callId };
      return { ...item, status: ending ? "incomplete" : (item.status ?? "completed") };
    };
    const seen = {};
    const tools = kit.toOpenAiAgents({ approvals, caller: caller && (({ context }) => caller(context.user)) });
    const agent = new Agent({ name: "agent", model: scriptedModel([calls.map(toItem)], seen), tools });
    const input = saved ? await RunState.fromString(agent, saved) : "Go.";
    for (const item of saved ? input.getInterruptions() : []) {
      const decision = decisions[item.rawItem.callId];
      if (decision?.approved) input.approve(item);
      else if (decision) input.reject(item, { message: decision.reason });
    }
    const result = await runner.run(agent, input, { stream, signal, ...(!saved && { context: { user } }) });
    await result.completed;
    const pauses = result.interruptions.map(({ rawItem }) => ({ id: rawItem.callId, description: undefined }));
    return { ...seen, pauses, saved: result.state.toString() };
  };
}
