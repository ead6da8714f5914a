// Mastra's loop. loops.mjs describes the interface. A script may also have `options`, for the run.

import "./quiet.mjs";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { RequestContext } from "@mastra/core/request-context";
import { InMemoryStore } from "@mastra/core/storage";
import { languageModel } from "./language-model.mjs";

export function loopOf({ stream }) {
  return async (kit, script) => {
    const { approvals, caller, user, signal, saved, decisions } = script;
    const tools = kit.toMastra({ approvals, caller: caller && ((context) => caller(context.get("user"))) });
    const seen = {};
    const model = languageModel("v3", script, seen);
    const agent = new Agent({ id: "agent", name: "agent", instructions: "Work.", model, tools });
    const storage = new InMemoryStore();
    new Mastra({ agents: { agent }, storage, logger: false });
    const workflows = await storage.getStore("workflows");

    const options = { requestContext: new RequestContext([["user", user]]), abortSignal: signal, ...script.options };
    let result;
    if (saved) {
      const runs = JSON.parse(saved);
      for (const run of runs) await workflows.persistWorkflowSnapshot(run);
      const [[toolCallId, { approved, reason, edited, resumeData }]] = Object.entries(decisions);
      const resuming = { ...options, runId: runs[0].runId, toolCallId };
      const data = resumeData ?? (edited && { approved, arguments: edited });
      const suffix = stream ? "" : "Generate";
      if (data) result = await agent[stream ? "resumeStream" : "resumeGenerate"](data, resuming);
      else if (approved) result = await agent[`approveToolCall${suffix}`](resuming);
      else result = await agent[`declineToolCall${suffix}`]({ ...resuming, reason });
    } else {
      result = await agent[stream ? "stream" : "generate"]("Go.", options);
    }

    if (stream) result = await result.getFullOutput();
    const paused = result.finishReason === "suspended" ? [result.suspendPayload] : [];
    const pauses = paused.map(({ toolCallId, suspendPayload }) => {
      return { id: toolCallId, description: suspendPayload?.description };
    });
    const { runs } = await workflows.listWorkflowRuns();
    return { ...seen, pauses, saved: JSON.stringify(runs), payload: paused[0]?.suspendPayload };
  };
}
