// The methods of `BoundToolkit` that give its tools to agent frameworks.

import type { Foreign } from "../turns.js";
import { type AiSdkTool, toAiSdk } from "./ai-sdk.js";
import { toLangChain } from "./langchain.js";
import { type MastraTool, toMastra } from "./mastra.js";
import { offeredTools } from "./offered.js";
import { toOpenAiAgents } from "./openai-agents.js";
import type { AdapterOptions } from "./options.js";

/** Each method gives the tools that can be called now. Their calls pass the kit's gate. */
export class AdapterMethods {
  /** For the Vercel AI SDK: `generateText({ tools })`. `caller` gets `experimental_context`, or the tool's context. */
  toAiSdk<Context = Foreign>(options: AdapterOptions<Context> = {}): Record<string, AiSdkTool<Context>> {
    return toAiSdk(offeredTools(this, "toAiSdk", options));
  }

  /** For the OpenAI Agents SDK: `new Agent({ tools })`. `caller` gets the `RunContext`. */
  toOpenAiAgents<Context = Foreign>(options: AdapterOptions<Context> = {}): Foreign[] {
    return toOpenAiAgents(offeredTools(this, "toOpenAiAgents", options, { native: true }));
  }

  /** For LangChain: `createAgent({ tools })`, `ToolNode` or `bindTools`. `caller` gets the tool's runtime. */
  toLangChain<Context = Foreign>(options: AdapterOptions<Context> = {}): Foreign[] {
    return toLangChain(offeredTools(this, "toLangChain", options));
  }

  /** For Mastra: `new Agent({ tools })`. `caller` gets the `RequestContext`. */
  toMastra<Context = Foreign>(options: AdapterOptions<Context> = {}): Record<string, MastraTool> {
    return toMastra(offeredTools(this, "toMastra", options));
  }
}
