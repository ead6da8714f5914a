// The types of a call's arguments and value. Compiled by types.test.mjs, and never run.
// Some constants are exported, since a user's declaration file must be able to name their types.

import {
  type BoundToolkit,
  type CallOptions,
  type JobEndedEvent,
  type Outcome,
  type Tool,
  type ToolEvent,
  Toolkit,
  type ToolkitOptions,
  task,
  tool,
} from "toolhaft";
import { z } from "zod";
import { is } from "./same-type.mjs";

export const kit = new Toolkit({ toolsets: ["files", "shell"] });
const path = "a.txt";

// The built-in tools.
is<boolean>()((await kit.run("write", { path, content: "" })).created);
is<string>()((await kit.call("cmd", { command: ["a", "b"] }, { signal: AbortSignal.abort() })).value.stdout);
is<string[]>()((await kit.bind({ userId: "u1" }).bind().run("find", { pattern: "*" })).paths);
is<string[]>()((await kit.run("undo")).files);
is<string>()((await new Toolkit("named", { toolsets: ["images"] }).run("generate_image")).image.url);
{
  const page = await kit.run("read", { path });
  is<string | undefined>()(page.text);
  if (page.mime_type === undefined) is<string>()(page.text);
  const expected: { text: string } = await kit.run("read", { path });
  is<string>()(expected.text);
}
// @ts-expect-error: a misspelt argument
kit.checked().call("read", { path, offest: 1 });
// @ts-expect-error: a wrong type
kit.bind().checked().run("read", { path: 1 });
// @ts-expect-error: no such choice
kit.checked().run("search", { pattern: "a", output: "names" });
// @ts-expect-error: a misspelt argument in a list
kit.checked().run("edit", { path, edits: [{ old_string: "a", new_string: "b", all: true }] });
// @ts-expect-error: `path` is required
kit.checked().call("read", {});
// @ts-expect-error: `path` is required
kit.checked().call("read");
// @ts-expect-error: the value has no such field
(await kit.run("write", { path, content: "" })).text;
export const checked = kit.checked();
is<boolean>()((await checked.run("write", { path, content: "" })).created);

// The host's own tools.
export const add = tool({
  name: "add",
  inputSchema: z.object({ a: z.string().transform(Number), b: z.number().default(1) }),
  approval: ({ a, b }, { userId }) => Boolean([is<string>()(a), is<number | undefined>()(b), userId]),
  execute: async ({ a, b }) => a + b,
});
export const half = tool({
  inputSchema: { type: "object", properties: { n: { type: "number" } }, required: ["n"] },
  approval: async ({ n }) => n > 9 && "Halve {n}?",
  execute: ({ n }) => ({ half: n / 2, at: new Date(), seen: new Set([n]) }),
});
class Counter {
  readonly name = "count";
  inputSchema = z.object({ by: z.number() });
  execute(_: { by: number }) {}
}
// @ts-expect-error: a rule gives true, false or a message
tool({ approval: () => 1, execute() {} });
{
  const own = new Toolkit({ tools: { sum: add, half }, toolsets: ["files"] });
  is<number>()(await own.run("sum", { a: "1" }));
  is<{ half: number; at: string; seen: number[] }>()(await own.bind().run("half", { n: 1 }));
  is<string[]>()((await own.run("undo")).files);
  is<unknown>()(await own.run("add", { any: "thing" }));
  // @ts-expect-error: a caller gives `a` as it is before the transform
  own.checked().run("sum", { a: 1 });
  // @ts-expect-error: a misspelt argument
  own.bind().checked().call("half", { n: 1, m: 2 });

  const listed = new Toolkit("shop", [add, Counter], { toolsets: ["shell"] });
  is<Outcome<number>>()(await listed.call("add", { a: "1", b: 2 }));
  is<null>()(await listed.run("count", { by: 1 }));
  is<string>()((await listed.run("cmd", { command: "ls" })).id);
  // @ts-expect-error: `by` is a number
  listed.checked().run("count", { by: "1" });

  is<number>()(await new Toolkit({ add }).run("add", { a: "1" }));
  const inline = new Toolkit({ tools: [{ name: "hello", execute: (_, { userId }) => `Hello, ${userId}` }] });
  is<string>()(await inline.run("hello"));

  const block = { type: "image", data: "", mimeType: "image/png" } as const;
  const drawing = new Toolkit({ alone: tool({ execute: () => block }), mixed: tool({ execute: () => ["a", block] }) });
  is<null>()(await drawing.run("alone"));
  is<unknown>()(await drawing.run("mixed"));

  const typed = tool<{ n: number }>({ execute: ({ n }) => n });
  is<unknown>()(await new Toolkit({ typed }).run("typed", { n: 1 }));

  const parsing = tool({ outputSchema: z.object({ n: z.string().transform(Number) }), execute: () => ({ n: "1" }) });
  is<{ n: number }>()(await new Toolkit({ parsing }).run("parsing"));
}

// Tools that are added later.
{
  const later = kit.register(add).register("halve", half).register([Counter]).register({ sum: add });
  is<number>()(await later.run("add", { a: "1" }));
  is<number>()((await later.bind().run("halve", { n: 1 })).half);
  is<null>()(await later.run("count", { by: 1 }));
  is<number>()(await later.run("sum", { a: "1" }));
  is<string[]>()((await later.run("undo")).files);
  // @ts-expect-error: `n` is required
  later.checked().run("halve", {});
  // @ts-expect-error: `a` is a string
  new Toolkit().register(add).checked().run("add", { a: 1 });
}

export const exported = kit.register(add).register({ half }).bind();

export const plain = new Toolkit();
export const limitsOf = (given: ToolkitOptions) => given.limits;
export const readPage = () => kit.call("read", { path });

// What the types do not know takes any arguments, and its value is the caller's to name.
declare const name: string;
declare const parsed: Record<string, unknown>;
declare const opaque: object;
declare const options: ToolkitOptions;
is<Outcome<{ n: number }>>()(await kit.call<{ n: number }>("read", { any: "thing" }));
is<number>()(await kit.run<number>("read"));
is<Outcome>()(await kit.call(name, { any: "thing" }));
is<unknown>()(await kit.run("mounted_tool", { any: "thing" }));
is<unknown>()(await kit.run("generate_svg", { any: "thing" }));
is<unknown>()(await kit.run(Math.random() ? "read" : "other", { any: "thing" }));
is<unknown>()(await new Toolkit(options).run("search", { query: "nuts" }));
export const assigned: Outcome<number> = await kit.call("other");
await kit.call("read", '{"path": "a.txt"}');
await kit.call("tree", null);
await kit.run("read", parsed);
await kit.run("read", opaque);
await kit.run("read", JSON.parse("{}"));
await kit.run(JSON.parse('""'), { any: "thing" });
export const generic = <Name extends string>(any: Toolkit, tool: Name, input: object) => any.call(tool, input);
export const forward = (...given: Parameters<Toolkit["call"]>) => kit.call(...given);

// The first release took any arguments, so these have compiled since then.
{
  const widened = { pattern: "a", output: "files" };
  const loose: { path: unknown } = { path };
  is<Outcome>()(await kit.call("read", { file_path: path }));
  is<unknown>()(await kit.run("search", widened));
  await kit.run("read", loose);
  await kit.run("read", { path, limit: null });
  await kit.bind().run("read", { path: process.argv.at(2) });
  await kit.call("read", null);
  await kit.call("read");
  await kit.call("read", { path: 1 });
  const readWith = <Input extends object>(input: Input) => kit.call("read", input);
  const callNamed = <Name extends string>(tool: Name, input?: object) => kit.run(tool, input);
  await Promise.all([readWith({ path }), callNamed("tree")]);
  const ended: { exit_code: number } = await kit.run("cmd", { command: "ls" });
  const cast = (await kit.run("cmd", { command: "ls" })) as Map<string, number>;
  const outcomes = [await kit.call("read", { path })];
  outcomes.push(await kit.call("cmd", { command: `echo ${ended.exit_code} ${cast.size}` }));
  const standIn: Pick<typeof kit, "run"> = { run: async <Value,>(tool: string) => tool as Value };
  await standIn.run("read");
  new Toolkit({ onEvent: (event) => event.type === "progress" || event.type === "output" || event.paths });
}
new Toolkit({ announceJobs: true, onEvent: (event: ToolEvent | JobEndedEvent) => event.type === "job_ended" });

// A host's own tool may have a built-in one's name.
{
  const search = tool({ name: "search", inputSchema: z.object({ query: z.string() }), execute: () => [1] as number[] });
  const shell = new Toolkit({ toolsets: ["shell"] });
  shell.register(search);
  is<unknown>()(await shell.run("search", { query: "nuts" }));
  is<number[]>()(await kit.remove("search").register(search).run("search", { query: "nuts" }));
}

// A typed kit fits wherever a kit does.
{
  const typed = new Toolkit({ toolsets: ["files"], tools: [add] });
  const kits: Toolkit[] = [kit, typed, typed.register(half)];
  const views: BoundToolkit[] = [...kits, typed, typed.bind()];
  for (const one of [kit, typed]) await one.call("read", { path });
  for (const view of views) await view.call("read", { any: "thing" });
  new Toolkit().mount(typed).mount(kit);
  let current = kit;
  current = typed;
  current = new Toolkit(options);
  current = await Toolkit.load(name);
  let view = current.bind();
  view = typed.bind();
  await view.call(name);
  const tools = [tool({ name: "a", execute: () => name })];
  tools.push(tool({ name: "b", execute: () => name }));
  const annotated: Tool<{ a: number; b: number }, Promise<number>> = add;
  new Toolkit([annotated, task({ name: "later", execute() {} })]);
  const named: Toolkit<["files"]> = typed;
  is<string[]>()((await named.run("undo")).files);
}

class Logged extends Toolkit {
  calls: string[] = [];

  constructor() {
    super({ toolsets: ["files"], tools: [add] });
  }

  override call<Value = unknown>(tool: string, input?: object | string | null, options?: CallOptions) {
    this.calls.push(tool);
    return super.call<Value>(tool, input, options);
  }

  override async run<Value>(tool: string, input?: object): Promise<Value> {
    return super.run(tool, input);
  }

  withHalf(): this {
    return this.register("half", half);
  }
}
is<string[]>()(new Logged().register(half).register("sum", add).calls);
export const logged: Toolkit = new Logged();
