// From a JavaScript function to a tool, and from its result or exception to an outcome.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SetupError, ToolError, Toolkit, tool } from "toolhaft";
import { z } from "zod";
import { newKit } from "./support.mjs";

const anything = { type: "object" };

test("plain and async tools answer call and run, with an object or JSON text", async () => {
  const kit = new Toolkit();
  const inputSchema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  kit.tool({ name: "plain", description: "Double.", inputSchema, readOnly: true, execute: ({ n }) => 2 * n });
  kit.tool({ name: "awaiting", inputSchema, execute: async ({ n }) => 2 * n });
  const annotations = { readOnlyHint: true };
  assert.deepEqual(kit.definitions()[0], { name: "plain", description: "Double.", inputSchema, annotations });
  for (const name of ["plain", "awaiting"]) {
    const outcome = await kit.call(name, '{"n": "21"}');
    assert.equal(outcome.ok, true);
    assert.equal(JSON.stringify(outcome), '{"status":"ok","text":"42","value":42}');
    assert.equal(await kit.run(name, { n: 2 }), 4);
  }
});

test("a zod schema applies its defaults, transforms and refinements, and refuses unknown names", async () => {
  const kit = new Toolkit();
  const inputSchema = z.object({
    name: z.string().transform((name) => name.toUpperCase()),
    count: z.number().int().default(1),
    box: z.object({ size: z.number().refine(async (size) => size % 2 === 0, "must be even") }).optional(),
  });
  kit.tool({ name: "order", inputSchema, execute: (input) => input });
  assert.deepEqual(await kit.run("order", { name: "nut" }), { name: "NUT", count: 1 });
  for (const [more, message] of [
    [{ cuont: 2 }, /Did you mean `count`/],
    [{ box: { size: 2, sise: 2 } }, /sise/],
    [{ box: { size: 3 } }, /`box.size`: must be even/],
  ]) {
    await assert.rejects(kit.run("order", { name: "nut", ...more }), { code: "invalid_arguments", message });
  }
});

test("a tool that is a class's instance keeps its this", async () => {
  class Counter {
    name = "bump";
    #total = 0;
    execute() {
      return ++this.#total;
    }
  }
  const kit = new Toolkit();
  kit.tool(new Counter());
  assert.deepEqual([await kit.run("bump"), await kit.run("bump")], [1, 2]);
});

test("a class's getters count, and its other fields do not", async () => {
  class Refund {
    name = "refund";
    ledger = [];
    execute = () => this.ledger.push("paid");
    get approval() {
      return true;
    }
  }
  const kit = new Toolkit().register(Refund);
  assert.equal((await kit.call("refund")).error.code, "denied");
  assert.deepEqual(kit.get("refund").ledger, []);
});

test("a free-standing tool goes into a constructor or register, alone, in a list or under a key", async () => {
  const one = tool({ name: "one", execute: () => 1 });
  const unnamed = tool({ execute: () => 1 });
  for (const kit of [
    new Toolkit([one]),
    new Toolkit({ one }),
    new Toolkit({ tools: [one] }),
    new Toolkit("shop", [one]),
    new Toolkit("shop", { one: unnamed }, { showExceptions: true }),
    new Toolkit("shop", { tools: { one: unnamed }, resources: { execute() {} } }),
    new Toolkit("shop", {}, { tools: [one] }),
    new Toolkit().register(one),
    new Toolkit().register([one]),
    new Toolkit().register({ one: unnamed }),
    new Toolkit().register("one", unnamed),
  ]) {
    assert.deepEqual([await kit.run("one"), kit.items().length], [1, 1]);
  }
  assert.throws(() => new Toolkit([unnamed]), { name: "SetupError", message: /needs a `name`/ });
  assert.throws(() => new Toolkit([() => 1]), { name: "SetupError", message: /a tool is an object/ });
});

test("a tool that is written as for another library is refused, with what to write instead", () => {
  const execute = () => 1;
  const kit = new Toolkit();
  assert.throws(() => kit.tool("one", { execute }), { name: "SetupError", message: /kit\.tool\(\{ name,/ });
  for (const key of ["parameters", "schema"]) {
    const message = `tool \`one\`: \`${key}\` is not an option here. Name it \`inputSchema\`.`;
    assert.throws(() => kit.tool({ name: "one", [key]: z.object({}), execute }), { name: "SetupError", message });
  }
  assert.deepEqual(kit.items(), []);
});

test("a toolset's name among the tools points to the option toolsets", () => {
  assert.throws(() => new Toolkit({ tools: ["files"] }), { name: "SetupError", message: /the option `toolsets`/ });
});

test("get and items show the tools that can be called", async (t) => {
  const [mine, hidden] = ["mine", "hidden"].map((name) => tool({ name, execute: () => name }));
  const kit = newKit(t, { tools: [mine, hidden], allowlist: ["tree", "mine"] });
  assert.deepEqual(
    kit.items().map(([name]) => name),
    ["tree", "mine"],
  );
  assert.equal(kit.get("mine"), mine);
  assert.deepEqual((await kit.get("tree").execute({})).entries, []);
  assert.deepEqual([kit.get("hidden"), kit.bind({ principal: [] }).get("mine")], [undefined, undefined]);
});

test("disposing of a kit closes it", async (t) => {
  const kit = newKit(t);
  await kit[Symbol.asyncDispose]();
  assert.equal((await kit.call("tree")).error.code, "cancelled");
});

test("bad settings and definitions throw SetupError and change nothing", async () => {
  assert.throws(() => new Toolkit({ rots: [] }), { name: "SetupError", message: /Did you mean `roots`/ });
  const kit = new Toolkit();
  kit.tool({ name: "one", execute: () => 1 });
  for (const fault of [{ name: "one" }, { name: "a b" }, { execute: 2 }, { inputSchema: z.string() }, { timeuot: 1 }]) {
    assert.throws(() => kit.tool({ name: "two", execute: () => 2, ...fault }), SetupError);
  }
  assert.equal(kit.definitions().length, 1);
  assert.equal(await kit.run("one"), 1);
});

test("a result must fit the output schema", async () => {
  const kit = new Toolkit();
  const outputSchema = z.toJSONSchema(z.object({ n: z.number() }));
  kit.tool({ name: "echo", inputSchema: anything, outputSchema, execute: (input) => input });
  assert.deepEqual(await kit.run("echo", { n: 1 }), { n: 1 });
  assert.equal((await kit.call("echo", { n: "no" })).error.code, "invalid_output");
});

test("JSON text that holds a lone surrogate is refused, not altered", async (t) => {
  const outcome = await newKit(t).call("write", '{"path": "a", "content": "\ud800"}');
  assert.equal(outcome.error?.code, "invalid_arguments");
});

test("a ToolError reaches the model, and run throws it", async () => {
  const kit = new Toolkit();
  kit.tool({ name: "refuse", execute: () => Promise.reject(new ToolError("no such order.", { code: "not_found" })) });
  const error = await kit.run("refuse").catch((error) => error);
  assert.ok(error instanceof ToolError);
  assert.deepEqual([error.code, error.outcome.text], ["not_found", "Error: no such order."]);
});

test("another exception shows the model only its type, unless showExceptions is set", async () => {
  const thrown = new RangeError("walnut");
  const crash = (options) => {
    const kit = new Toolkit(options);
    kit.tool({ name: "crash", execute: () => Promise.reject(thrown) });
    return kit.call("crash");
  };
  const outcome = await crash({});
  assert.deepEqual([outcome.error.code, outcome.text], ["failed", "Error: `crash` failed with RangeError."]);
  assert.equal(outcome.error.cause, thrown);
  assert.doesNotMatch(JSON.stringify(outcome), /walnut/);
  assert.match((await crash({ showExceptions: true })).text, /walnut/);
});

const circular = [];
circular.push(circular);
for (const [name, value] of Object.entries({
  NaN: Number.NaN,
  "a bigint": 1n,
  "a lone surrogate": "\ud800",
  "a circular value": circular,
  "a promise that was not awaited": Promise.resolve(1),
  "an Error": new Error("lost"),
  "a generator": (async function* () {})(),
  "an ArrayBuffer": new ArrayBuffer(1),
})) {
  test(`${name} is refused in both directions`, async () => {
    const kit = new Toolkit();
    kit.tool({ name: "give", inputSchema: anything, execute: () => ({ value }) });
    assert.equal((await kit.call("give")).error?.code, "invalid_output");
    assert.equal((await kit.call("give", { value })).error?.code, "invalid_arguments");
  });
}

test("maps, sets, dates and undefined take their JSON form", async () => {
  const kit = new Toolkit();
  kit.tool({ name: "give", execute: () => [new Map([["a", 1]]), new Set([2]), new Date(0), undefined] });
  assert.deepEqual(await kit.run("give"), [{ a: 1 }, [2], "1970-01-01T00:00:00.000Z", null]);
});

test("undo takes back what came after the mark", async (t) => {
  const kit = newKit(t);
  await kit.run("write", { path: "kept", content: "" });
  const mark = kit.checkpoint();
  for (const path of ["a", "b"]) await kit.run("write", { path, content: "" });
  await assert.rejects(kit.undo(mark), TypeError);
  assert.equal((await kit.undo({ to: mark })).ok, true);
  assert.deepEqual((await kit.run("find", { pattern: "*" })).paths, ["kept"]);
});

test("changes and diff give the net effect of a command, and take their mark in an object", async (t) => {
  const kit = newKit(t, { toolsets: ["files", "shell"], trackCommands: true });
  await kit.run("write", { path: "kept", content: "" });
  const since = kit.checkpoint();
  await kit.run("cmd", { command: "echo text > made" });
  assert.deepEqual(await kit.changes({ since }), [{ path: "made", action: "add" }]);
  assert.match(await kit.diff({ since }), /^diff --git a\/made b\/made\n/);
  assert.equal((await kit.changes()).length, 2);
  await assert.rejects(kit.changes(since), TypeError);
  await assert.rejects(kit.diff({ since: "yesterday" }), { code: "invalid_arguments" });
});
