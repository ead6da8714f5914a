// An AI SDK agent edits a README.md, pauses for approval, and resumes. The change is then undone.
//
// Run, with `toolhaft` and `ai` 6 installed: node examples/frameworks/ai-sdk.mjs REPOSITORY

import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Toolkit } from "toolhaft";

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
const model = new MockLanguageModelV3({ doGenerate: async () => replies.shift() });

const tools = kit.toAiSdk({ approvals: true });
const messages = [{ role: "user", content: "Mark the README as reviewed." }];
for (;;) {
  const result = await generateText({ model, tools, messages, stopWhen: stepCountIs(20) });
  messages.push(...result.response.messages);
  const pauses = result.content.filter((part) => part.type === "tool-approval-request");
  if (pauses.length === 0) {
    console.log(result.text);
    break;
  }

  const requests = await kit.approvals.list();
  const responses = [];
  for (const { approvalId, toolCall } of pauses) {
    const request = requests.findLast(({ toolCallId }) => toolCallId === toolCall.toolCallId);
    // A request that has expired is not listed, and its call cannot run.
    if (request) console.log(`${request.message}\n\n${request.diff}`);
    // Ask a person here.
    responses.push({ type: "tool-approval-response", approvalId, approved: true });
  }
  messages.push({ role: "tool", content: responses });
}

console.log(await kit.diff({ since: mark }));
console.log((await kit.undo({ to: mark })).text);
await kit.close();
