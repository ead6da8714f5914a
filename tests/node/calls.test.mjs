// For how long a call runs, and in whose context: signals, time limits, nesting and events.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners, once } from "node:events";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { eventually, newKit } from "./support.mjs";

const jobsAre = (kit, status) => eventually(async () => (await kit.run("ps")).jobs[0]?.status === status);

test("a time limit aborts the tool's signal", async (t) => {
  const kit = newKit(t);
  const signals = [];
  const execute = (_, { signal }) => signals.push(signal) && once(signal, "abort");
  kit.tool({ name: "linger", timeout: 0.05, execute });
  assert.equal((await kit.call("linger")).error.code, "timeout");
  assert.equal(signals[0].aborted, true);
});

test("a tool that has timed out can start nothing more", async (t) => {
  const kit = newKit(t);
  let kept;
  const execute = (_, context) => {
    kept = context;
    return new Promise(() => {});
  };
  kit.tool({ name: "late", timeout: 0.05, execute });
  assert.equal((await kit.call("late")).error.code, "timeout");
  assert.equal((await kept.call("write", { path: "late", content: "" })).error?.code, "cancelled");
});

test("work that a finished tool left behind can still use the kit", async (t) => {
  const kit = newKit(t);
  const finished = new EventTarget();
  let later;
  const execute = () => {
    later = once(finished, "done").then(() => kit.call("tree"));
  };
  kit.tool({ name: "begin", execute });
  await kit.run("begin");
  finished.dispatchEvent(new Event("done"));
  assert.equal((await later).ok, true);
});

for (const tool of ["bash", "nested"]) {
  test(`aborting a call to ${tool} ends its command`, async (t) => {
    const kit = newKit(t);
    kit.tool({ name: "nested", inputSchema: { type: "object" }, execute: (input) => kit.run("bash", input) });
    const controller = new AbortController();
    const outcome = kit.call(tool, { command: "sleep 120", timeout: 0 }, { signal: controller.signal });
    await jobsAre(kit, "running");
    controller.abort();
    assert.equal((await outcome).error.code, "cancelled");
    await jobsAre(kit, "killed");
  });
}

test("with a signal that has already aborted, nothing runs", async (t) => {
  const kit = newKit(t);
  const outcome = await kit.call("write", { path: "a", content: "" }, { signal: AbortSignal.abort() });
  assert.equal(outcome.error.code, "cancelled");
  assert.deepEqual((await kit.run("tree")).entries, []);
});

test("a call leaves its signal as it found it", async (t) => {
  const { signal } = new AbortController();
  const mine = () => {};
  signal.onabort = mine;
  const before = getEventListeners(signal, "abort");
  await newKit(t).run("tree", {}, { signal });
  assert.deepEqual([signal.onabort, getEventListeners(signal, "abort")], [mine, before]);
});

test("nested calls stop at the depth limit", async (t) => {
  const kit = newKit(t);
  const execute = async ({ depth }, context) => {
    const inner = await context.call("dive", { depth: depth + 1 });
    return inner.ok ? inner.value : [depth, inner.error.code];
  };
  kit.tool({ name: "dive", inputSchema: { type: "object" }, execute });
  assert.deepEqual(await kit.run("dive", { depth: 0 }), [16, "too_large"]);
});

test("calls that overlap each keep their caller's AsyncLocalStorage, in a plan's step too", async (t) => {
  const kit = newKit(t);
  const user = new AsyncLocalStorage();
  kit.tool({ name: "who", execute: () => setImmediate().then(() => user.getStore()) });
  const ask = async () => [await kit.run("who"), (await kit.run("cmd", { command: ["true", { tool: "who" }] })).stdout];
  assert.deepEqual(await Promise.all([user.run("alice", ask), user.run("bob", ask)]), [
    ["alice", "alice\n"],
    ["bob", "bob\n"],
  ]);
});

test("a listener gets progress, changes and output", async (t) => {
  const events = [];
  const kit = newKit(t, { onEvent: ({ callId, jobId, ...event }) => events.push(event) });
  kit.tool({ name: "work", execute: (_, context) => context.progress(1, { total: 2, message: "half" }) });
  await kit.run("work");
  await kit.run("write", { path: "a", content: "hi\n" });
  await kit.run("bash", { command: "cat a" });
  assert.deepEqual(events, [
    { type: "progress", progress: 1, total: 2, message: "half" },
    { type: "changed", paths: ["a"] },
    { type: "output", stream: "stdout", text: "hi\n", omittedBytes: 0 },
  ]);
});

test("closing cancels the calls in flight and refuses later ones", async (t) => {
  const kit = newKit(t);
  kit.tool({ name: "never", execute: () => new Promise(() => {}) });
  const calls = [kit.call("never"), kit.call("bash", { command: "sleep 120" })];
  await jobsAre(kit, "running");
  await kit.close();
  const codes = (await Promise.all([...calls, kit.call("tree")])).map((outcome) => outcome.error.code);
  assert.deepEqual(codes, ["cancelled", "cancelled", "cancelled"]);
});

test("a call in the form that an MCP client takes says what to write", async (t) => {
  await assert.rejects(newKit(t).call({ name: "tree", arguments: {} }), /give the name and then the arguments/);
});
