// Compiled by types.test.mjs, and never run.

import type Anthropic from "@anthropic-ai/sdk";
import type { Content, GoogleGenAI } from "@google/genai";
import * as ai6 from "ai";
import * as ai7 from "ai7";
import { type } from "arktype";
import type OpenAI from "openai";
import {
  type AnyDefinition,
  createToolContext,
  type Outcome,
  type Pending,
  type TaskStatus,
  type Tool,
  type ToolContext,
  Toolkit,
  type Turn,
  task,
  tool,
} from "toolhaft";
import * as v from "valibot";
import { z } from "zod";
import * as mini from "zod/mini";
import { z as zod3 } from "zod3";
import { is } from "./same-type.mjs";

const kit = new Toolkit();
const name = "name";

kit.tool({
  name,
  inputSchema: z.object({ a: z.string().transform(Number), b: z.boolean().default(true) }),
  execute: (input, context) => [is<{ a: number; b: boolean }>()(input), is<ToolContext>()(context)],
});
kit.tool({ name, inputSchema: zod3.object({ a: zod3.number() }), execute: ({ a }) => is<number>()(a) });
kit.tool({ name, inputSchema: mini.object({ a: mini.number() }), execute: ({ a }) => is<number>()(a) });
kit.tool({ name, inputSchema: v.object({ a: v.optional(v.number(), 1) }), execute: ({ a }) => is<number>()(a) });
kit.tool({ name, inputSchema: type({ a: "string.numeric.parse" }), execute: ({ a }) => is<number>()(a) });
// @ts-expect-error: the schema has no such field
kit.tool({ name, inputSchema: z.object({ a: z.number() }), execute: ({ b }) => b });
// @ts-expect-error: the schema gives a number
kit.tool({ name, inputSchema: z.object({ a: z.number() }), execute: (input: { a: string }) => input });
// @ts-expect-error: a misspelt key
kit.tool({ name, timeuot: 1, execute: () => 1 });

kit.tool({
  name,
  inputSchema: {
    type: "object",
    properties: {
      count: { type: "integer" },
      note: { type: ["string", "null"] },
      size: { type: "string", enum: ["s", "m"] },
      tags: { type: "array", items: { anyOf: [{ type: "string" }, { const: 0 }] } },
      prices: { type: "object", additionalProperties: { type: "number" } },
      node: { $ref: "#/$defs/node" },
      anything: {},
    },
    required: ["count", "size", "tags", "prices", "node"],
    $defs: { node: { type: "object", properties: { on: { type: "boolean" }, next: { $ref: "#/$defs/node" } } } },
  },
  execute: (input) => {
    is<number>()(input.count);
    is<string | null | undefined>()(input.note);
    is<"s" | "m">()(input.size);
    is<(string | 0)[]>()(input.tags);
    is<number>()(input.prices.nut);
    is<boolean | undefined>()(input.node.next?.next?.on);
    is<unknown>()(input.anything);
    // @ts-expect-error: the schema has no such field
    return input.other;
  },
});

const apart = { type: "object", properties: { n: { type: "number" } }, required: ["n"] } as const;
kit.tool({ name, inputSchema: apart, execute: (input) => is<{ n: number }>()(input) });

// A schema that is only known at run time leaves the type to its author.
declare const loaded: Record<string, unknown>;
kit.tool({ name, inputSchema: loaded, execute: (input) => is<Record<string, unknown>>()(input) });
kit.tool({ name, inputSchema: JSON.parse("{}"), execute: (input) => is<Record<string, unknown>>()(input) });
kit.tool({ name, inputSchema: loaded, execute: (input: { n: number }) => input.n });
kit.tool<{ n: number }>({ name, inputSchema: apart, execute: ({ n }) => is<number>()(n) });

const outputSchema = z.object({ state: z.enum(["paid", "open"]) });
kit.tool({ name, outputSchema, execute: async () => ({ state: "paid" }) });
kit.tool({
  name,
  outputSchema,
  execute: () => [{ state: "paid" }, { type: "image", data: "", mimeType: "image/png" }],
});
// @ts-expect-error: the result does not fit
kit.tool({ name, outputSchema, execute: async () => ({ state: 1 }) });

kit.tool({ name, execute: (input) => input.unknown });
kit.tool({ name, execute: async (input) => input.unknown });
kit.tool({ name, execute() {} });
const flagged = z.object({ ok: z.literal(true), code: z.literal(7) });
const pay = tool({ outputSchema: flagged, execute: async (_) => ({ ok: true, code: 7 }) });
is<7>()((await pay.execute({}, createToolContext())).code);

const add = tool({ inputSchema: z.object({ a: z.number() }), execute: async ({ a }) => a + 1 });
is<number>()(await add.execute({ a: 1 }, createToolContext({ enableWrite: false })));

class Counter implements Tool<{ by: number }> {
  name = "count";
  execute({ by }: { by: number }) {
    return by;
  }
}
kit.register(add).register(Counter).register([new Counter(), add]).register({ add }).register("sum", add);
kit.register({ name, execute: () => 1 });
new Toolkit("shop", [add, Counter], { readOnly: true });
new Toolkit("shop", { add });
await using scoped = new Toolkit({ tools: { add }, toolsets: ["files"] });
// @ts-expect-error: no such format
scoped.definitions("openia");

declare const openai: OpenAI;
declare const anthropic: Anthropic;
declare const google: GoogleGenAI;
const model = "model";

for (const tools of [kit.definitions("openai"), kit.definitions("openai-strict")]) {
  const messages: OpenAI.ChatCompletionMessageParam[] = [];
  const turn = await kit.handle(await openai.chat.completions.create({ model, messages, tools }));
  messages.push(...turn.messages);
  is<Outcome[]>()(turn.outcomes);
}
{
  const input: OpenAI.Responses.ResponseInput = [];
  const { output } = await openai.responses.create({ model, input, tools: kit.definitions("openai-responses") });
  input.push(...(await kit.handle(output)).messages);
  // @ts-expect-error: another provider's format
  await openai.responses.create({ model, input, tools: kit.definitions("anthropic") });
}
{
  const [messages, tools] = [[] as Anthropic.MessageParam[], kit.definitions("anthropic")];
  const reply = await anthropic.messages.create({ model, max_tokens: 1, messages, tools });
  messages.push(...(await kit.handle<Anthropic.MessageParam>(reply)).messages);
}
{
  const forAnthropic: AnyDefinition<"anthropic">[] = kit.definitions("anthropic");
  await anthropic.messages.create({ model, max_tokens: 1, messages: [], tools: forAnthropic });
  const forOpenAi: AnyDefinition<"openai-responses">[] = kit.definitions("openai-responses");
  await openai.responses.create({ model, input: [], tools: forOpenAi });
  for (const one of forOpenAi) if (one.type === "shell") is<"local">()(one.environment.type);
}
{
  const contents: Content[] = [];
  const reply = await google.models.generateContent({ model, contents, config: { tools: kit.definitions("gemini") } });
  contents.push(...(await kit.handle(reply, { signal: AbortSignal.abort() })).messages);
}
await ai6.generateText({ model, prompt: "", tools: kit.toAiSdk() });
await ai7.generateText({ model, prompt: "", tools: kit.toAiSdk() });
ai7.streamText({
  model,
  prompt: "",
  tools: { ...kit.toAiSdk(), own: ai7.tool({ inputSchema: z.object({}), execute: () => 1 }) },
});

{
  const front = new Toolkit({
    toolsets: ["storage", "images"],
    locations: async ({ userId }) => ({ storage: `/srv/${userId}` }),
    mcpServers: { docs: { command: "docs", args: ["--stdio"], env: process.env, prefix: "" } },
    httpToken: "secret",
    limits: { httpCalls: 8, httpBodyBytes: 4096 },
  }).mount(await Toolkit.fromMcp({ url: new URL("http://127.0.0.1:1/mcp"), timeout: 5 }), { prefix: "gh_" });
  await using server = await front.serve({
    transport: "http",
    wait: false,
    caller: async ({ headers }) => (headers["x-user"] ? { userId: headers["x-user"], principal: [] } : null),
  });
  is<string>()(server.url);
  // @ts-expect-error: a server that was waited for has ended
  (await front.serve({ port: server.port })).url;
}

{
  const loaded = await Toolkit.load(
    { name, version: 1 },
    { store: "file:a.db", approver: "defer", tasks: { lease: 5 } },
  );
  is<string>()(await loaded.register());
  const build = loaded.task({
    name,
    inputSchema: z.object({ account: z.string(), pages: z.number().default(1) }),
    retries: 3,
    execute: async ({ pages }, { attempt }) => pages + attempt,
  });
  const handle = await build.defer({ account: "a" }, { idempotencyKey: "k" });
  is<number>()(await handle.result({ timeout: 1 }));
  is<TaskStatus>()(await handle.status());
  is<number>()(await (await loaded.bind({ userId: "u1" }).defer(build, { account: "a" })).result());
  // @ts-expect-error: `account` is required
  await build.defer();
  // @ts-expect-error: `account` is a string
  await loaded.defer(build, { account: 1 });
  const plain = task({ execute() {} });
  await new Toolkit({ plain }).defer(plain);

  is<Outcome<number>>()(await loaded.resume<number>(await loaded.call(name), { wait: true }));
  const turn: Turn = await loaded.resume(await loaded.handle({}));
  is<Pending[]>()(turn.pending);
  for (const approval of await loaded.approvals.list()) await loaded.approvals.deny(approval, { reason: "no" });
}
