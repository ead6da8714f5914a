// The Vercel AI SDK's loop. loops.mjs describes the interface.

import { languageModel } from "./language-model.mjs";

export function loopOf(version, method) {
  return async (kit, script) => {
    const ai = await import(version === 6 ? "ai" : "ai7");
    const { approvals, caller, user, signal, saved, decisions } = script;
    const tools = kit.toAiSdk({ approvals, caller: caller && ((context) => caller(context.user)) });
    const forEachTool = (pick) => Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, pick(tool)]));
    const messages = saved ? JSON.parse(saved) : [{ role: "user", content: "Go." }];
    if (saved) {
      const requests = messages
        .flatMap(({ content }) => content)
        .filter(({ type }) => type === "tool-approval-request");
      const content = requests.map(({ approvalId, toolCallId }) => {
        const { approved, reason } = decisions[toolCallId];
        return { type: "tool-approval-response", approvalId, approved, reason };
      });
      messages.push({ role: "tool", content });
    }

    const seen = {};
    const errors = [];
    const result = await ai[method]({
      model: languageModel(version === 6 ? "v3" : "v4", script, seen),
      tools,
      messages,
      stopWhen: ai.stepCountIs(3),
      abortSignal: signal,
      onError: ({ error }) => errors.push(error),
      ...(version === 6 ? { experimental_context: { user } } : { toolsContext: forEachTool(() => ({ user })) }),
      // One of version 7's loops goes through `toolApproval`, and the other through `needsApproval`.
      ...(version === 7 && method === "generateText" && { toolApproval: forEachTool((tool) => tool.toolApproval) }),
    });
    await result.consumeStream?.();
    if (errors.length > 0) throw errors[0];
    const requests = (await result.content).filter(({ type }) => type === "tool-approval-request");
    const pauses = requests.map(({ toolCall, reason }) => ({ id: toolCall.toolCallId, description: reason }));
    return { ...seen, pauses, saved: JSON.stringify([...messages, ...(await result.response).messages]) };
  };
}
