// Each framework takes its adapter's result. This is only compiled.

import type { ToolRuntime } from "@langchain/core/tools";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { Agent as MastraAgent } from "@mastra/core/agent";
import type { RequestContext } from "@mastra/core/request-context";
import { Agent, type RunContext } from "@openai/agents";
import * as ai6 from "ai";
import * as ai7 from "ai7";
import { createAgent } from "langchain";
import { type AdapterOptions, Toolkit } from "toolhaft";

interface User {
  userId: string;
}

const kit = new Toolkit({ toolsets: ["files"] });
const model = "some/model";
const shared: AdapterOptions = { approvals: true, caller: async () => kit.bind({ readOnly: true }) };

{
  const tools = kit.toAiSdk({ approvals: true, caller: ({ userId }: User) => ({ userId }) });
  const user = { userId: "ann" };
  const entries = Object.entries(tools);
  const toolsContext = Object.fromEntries(entries.map(([name]) => [name, user]));
  const toolApproval = Object.fromEntries(entries.map(([name, tool]) => [name, tool.toolApproval]));
  await ai6.generateText({ model, prompt: "", tools, experimental_context: user });
  await ai7.generateText({ model, prompt: "", tools, toolsContext, toolApproval });
  // @ts-expect-error: not the context that `caller` takes
  await ai7.generateText({ model, prompt: "", tools, toolsContext: { read: { name: "ann" } } });
  ai7.streamText({ model, prompt: "", tools: kit.toAiSdk(shared) });
}

new Agent<User>({ name: "", tools: kit.toOpenAiAgents({ caller: ({ context }: RunContext<User>) => context }) });

{
  const tools = kit.toLangChain({ caller: ({ context }: ToolRuntime<unknown, { userId: string }>) => context });
  await createAgent({ model, tools }).invoke({ messages: [] });
  new ToolNode(tools);
}

{
  const caller = (context: RequestContext<User>) => ({ userId: context.get("userId") });
  new MastraAgent({ id: "", name: "", instructions: "", model, tools: kit.bind().toMastra({ caller }) });
}

// @ts-expect-error: misspelt
kit.toMastra({ approval: true });
// @ts-expect-error: a name is not a caller
kit.toLangChain({ caller: () => "ann" });

// A program that was written before the adapters took options still compiles.
await kit.toAiSdk().read?.execute({ path: "a" }, { abortSignal: AbortSignal.abort() });
