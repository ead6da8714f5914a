// An OpenAI Agents SDK agent edits a README.md, pauses for approval, and resumes. The change is then undone.
//
// Run, with `toolhaft` and `@openai/agents` installed: node examples/frameworks/openai-agents.mjs REPOSITORY

import { Agent, run, setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { Toolkit } from "toolhaft";

setTracingDisabled(true);

const kit = new Toolkit({ toolsets: ["files"], roots: [process.argv[2] ?? "."], ask: ["edit"] });
const mark = kit.checkpoint();

const edit = { path: "README.md", insert_line: 0, new_string: "Reviewed.\n" };
// Put a provider's model in the place of this scripted one.
const model = new ScriptedModel([[functionCall("edit", edit, { callId: "call_1" })], [assistantMessage("Done.")]]);

const agent = new Agent({ name: "reviewer", model, tools: kit.toOpenAiAgents({ approvals: true }) });
let result = await run(agent, "Mark the README as reviewed.");
while (result.interruptions.length > 0) {
  const requests = await kit.approvals.list();
  for (const item of result.interruptions) {
    const request = requests.findLast(({ toolCallId }) => toolCallId === item.rawItem.callId);
    // The SDK also pauses at arguments that are not JSON. Such a call has no request, and cannot run.
    if (request) console.log(`${request.message}\n\n${request.diff}`);
    // Ask a person here.
    result.state.approve(item);
  }
  result = await run(agent, result.state);
}
console.log(result.finalOutput);

console.log(await kit.diff({ since: mark }));
console.log((await kit.undo({ to: mark })).text);
await kit.close();
