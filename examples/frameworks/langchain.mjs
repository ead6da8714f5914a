// A LangChain agent edits a README.md, pauses for approval, and resumes. The change is then undone.
//
// Run, with `toolhaft`, `langchain` and its peers installed: node examples/frameworks/langchain.mjs REPOSITORY

import { fakeModel } from "@langchain/core/testing";
import { Command, MemorySaver } from "@langchain/langgraph";
import { AIMessage, createAgent } from "langchain";
import { Toolkit } from "toolhaft";

Object.assign(process.env, { LANGSMITH_TRACING: "false", LANGCHAIN_TRACING_V2: "false" });

const kit = new Toolkit({ toolsets: ["files"], roots: [process.argv[2] ?? "."], ask: ["edit"] });
const mark = kit.checkpoint();

const edit = { path: "README.md", insert_line: 0, new_string: "Reviewed.\n" };
// Put a provider's model in the place of this scripted one.
const model = fakeModel()
  .respondWithTools([{ name: "edit", args: edit }])
  .respond(new AIMessage("Done."));

const agent = createAgent({ model, tools: kit.toLangChain({ approvals: true }), checkpointer: new MemorySaver() });
const thread = { configurable: { thread_id: "review" } };
let result = await agent.invoke({ messages: [{ role: "user", content: "Mark the README as reviewed." }] }, thread);
while (result.__interrupt__) {
  const [{ id, value }] = result.__interrupt__;
  console.log(value.actionRequests[0].description);
  // Ask a person here.
  const answer = { decisions: [{ type: "approve" }] };
  result = await agent.invoke(new Command({ resume: { [id]: answer } }), thread);
}
console.log(result.messages.at(-1).text);

console.log(await kit.diff({ since: mark }));
console.log((await kit.undo({ to: mark })).text);
await kit.close();
