// A Mastra agent edits a README.md, pauses for approval, and resumes. The change is then undone.
//
// Run, with `toolhaft` and `@mastra/core` installed: node examples/frameworks/mastra.mjs REPOSITORY

import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { Toolkit } from "toolhaft";

process.env.MASTRA_TELEMETRY_DISABLED = "1";

const kit = new Toolkit({ toolsets: ["files"], roots: [process.argv[2] ?? "."], ask: ["edit"] });
const mark = kit.checkpoint();

const edit = { path: "README.md", insert_line: 0, new_string: "Reviewed.\n" };
const usage = { inputTokens: {}, outputTokens: {} };
const reply = (part, unified) => ({ content: [part], finishReason: { unified }, usage, warnings: [] });
const replies = [
  reply({ type: "tool-call", toolCallId: "call_1", toolName: "edit", input: JSON.stringify(edit) }, "tool-calls"),
  reply({ type: "text", text: "Done." }, "stop"),
];
// Put a provider's model in the place of this scripted one.
const doGenerate = async () => replies.shift();
const model = { specificationVersion: "v3", provider: "script", modelId: "script", doGenerate };

const tools = kit.toMastra({ approvals: true });
const agent = new Agent({ id: "reviewer", name: "Reviewer", instructions: "Review the repository.", model, tools });
// Mastra keeps a suspended run in its storage.
new Mastra({ agents: { agent }, storage: new InMemoryStore() });

let result = await agent.generate("Mark the README as reviewed.");
while (result.finishReason === "suspended") {
  const { toolCallId, suspendPayload } = result.suspendPayload;
  console.log(suspendPayload.description);
  // Ask a person here.
  result = await agent.approveToolCallGenerate({ runId: result.runId, toolCallId });
}
console.log(result.text);

console.log(await kit.diff({ since: mark }));
console.log((await kit.undo({ to: mark })).text);
await kit.close();
