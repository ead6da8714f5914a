// A plain call takes the direct path, and must end as it would through a driver.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { context, ToolError, Toolkit } from "toolhaft";
import { z } from "zod";
import { PNG } from "./support.mjs";

const anything = { type: "object" };
const numbers = z.object({ a: z.int(), b: z.int().default(1) });
const results = {
  nan: Number.NaN,
  long: "x".repeat(5000),
  picture: { type: "image", data: PNG, mimeType: "image/png" },
};

const tools = {
  add: { inputSchema: numbers, permission: "sums", execute: ({ a, b }) => a + b },
  addAsync: { inputSchema: numbers, execute: async ({ a, b }) => a + b },
  misfit: { outputSchema: { type: "integer" }, execute: () => "seven" },
  give: { inputSchema: anything, execute: ({ what }) => results[what] },
  refuse: { execute: () => Promise.reject(new ToolError("not today.", { code: "conflict" })) },
  late: {
    timeout: 0.01,
    execute() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
      throw new ToolError("declined.", { code: "conflict" });
    },
  },
  crash: { execute: () => JSON.parse("{") },
  nap: { timeout: 60, execute: (_, { signal }) => setTimeout(0, "woke", { signal }) },
  wait: { timeout: 0.2, execute: (_, { signal }) => setTimeout(60_000, "woke", { signal }) },
  // biome-ignore lint/suspicious/noThenProperty: a promise of another library
  thenable: { execute: () => ({ then: (resolve) => resolve(context.timeout) }) },
  leak: { execute: async () => `${context.userId} has ${await context.credentials.resolve("key")}` },
  ask: { inputSchema: anything, execute: () => context.requestHumanApproval("May I?") },
  nest: { execute: async () => (await context.call("nest")).text.slice(0, 80) },
};

const calls = [
  ["add", { a: 1, b: 2 }],
  ["add", '{"a": "4"}'],
  ["add", { b: 2 }],
  ["add", "{"],
  ["addAsync", { a: 2 }],
  ["addAsync", null],
  ...["nan", "long", "picture", "missing"].map((what) => ["give", { what }]),
  ...["misfit", "refuse", "late", "crash", "thenable", "leak", "nest", "nap", "wait"].map((name) => [name]),
  ["ask", { what: "allowed" }],
  ["ask", { what: "denied" }],
];

async function outcomes(caller, listener) {
  const kit = new Toolkit({
    limits: { outputBytes: 2000 },
    credentials: () => "hunter2",
    approver: (request) => request.arguments.what === "allowed",
    ...listener,
  });
  for (const [name, tool] of Object.entries(tools)) kit.tool({ name, ...tool });
  const [view, ended] = [kit.bind(caller), []];
  for (const call of calls) ended.push(await view.call(...call));
  await kit.close();
  return JSON.stringify([...ended, await view.call("add", { a: 1 })], null, 1);
}

for (const caller of [{}, { userId: "u1" }, { principal: ["sums"] }, { principal: [] }]) {
  test(`both ways give the same outcomes for the caller ${JSON.stringify(caller)}`, async () => {
    // A listener turns the direct path off.
    assert.equal(await outcomes(caller), await outcomes(caller, { onEvent() {} }));
  });
}

test("a secret that was cut short is masked in the value and in its JSON", async () => {
  const kit = new Toolkit({ credentials: () => "sk-0123456789abcdef" });
  const log = (start, end) => ({ log: `${start}\n[... 99 bytes omitted ...]\n${end}` });
  kit.tool({ name: "use", execute: async () => void (await context.credentials.resolve("key")) });
  kit.tool({ name: "cut", execute: () => log("sk-0123", "abcdef") });
  await kit.run("use");
  const [{ text, value }, masked] = [await kit.call("cut"), log("[redacted]", "[redacted]")];
  assert.deepEqual([value, JSON.parse(text)], [masked, masked]);
});

test("a call that its own function aborts is cancelled", async () => {
  const [kit, controller] = [new Toolkit(), new AbortController()];
  kit.tool({ name: "abort", execute: () => controller.abort() });
  assert.equal((await kit.call("abort", {}, { signal: controller.signal })).error.code, "cancelled");
});
