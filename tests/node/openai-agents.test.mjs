// What is particular to the OpenAI Agents SDK. frameworks.test.mjs has what all the adapters share.

import "./frameworks/quiet.mjs";
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Agent, InputGuardrailTripwireTriggered, RunState } from "@openai/agents";
import { functionCall } from "@openai/agents/testing";
import { loopOf, runner, scriptedModel } from "./frameworks/openai-agents.mjs";
import { newFolder, newKit, put } from "./support.mjs";

const loop = loopOf({ stream: false });
const storing = (t, options) => newKit(t, { store: join(newFolder(), "store.db"), ...options });
const edit = (path, from, to, callId) => functionCall("edit", { path, old_string: from, new_string: to }, { callId });

/** An agent whose edits need approval. `files` gives the texts of a and b. */
function editing(t, replies) {
  const root = put(newFolder(), { a: "one\n", b: "one\n" });
  const kit = storing(t, { roots: [root], ask: ["edit"] });
  const seen = {};
  const tools = kit.toOpenAiAgents({ approvals: true });
  const agent = new Agent({ name: "agent", model: scriptedModel(replies, seen), tools });
  return { agent, kit, root, seen, files: () => ["a", "b"].map((path) => readFileSync(join(root, path), "utf8")) };
}

for (const [how, restore] of [
  ["in memory", (_, { state }) => state],
  ["from text", (agent, { state }) => RunState.fromString(agent, state.toString())],
]) {
  test(`resumed ${how}, alwaysApprove lets later calls through, also in a run that repeats their ids`, async (t) => {
    const { agent, kit, root, files } = editing(t, [[edit("a", "one", "two", "c0")], [edit("b", "one", "two", "c1")]]);
    for (const _ of [1, 2]) {
      put(root, { a: "one\n", b: "one\n" });
      const state = await restore(agent, await runner.run(agent, "Go."));
      state.approve(state.getInterruptions()[0], { alwaysApprove: true });
      const { finalOutput } = await runner.run(agent, state);
      assert.deepEqual([finalOutput, files(), await kit.approvals.list()], ["Done.", ["two\n", "two\n"], []]);
    }
  });

  test(`resumed ${how}, a call that stays paused keeps its diff, even for alwaysApprove`, async (t) => {
    const { agent, root, seen, files } = editing(t, [[edit("a", "one", "two", "c0"), edit("b", "one", "two", "c1")]]);
    let state = await restore(agent, await runner.run(agent, "Go."));
    put(root, { b: "one\nmore\n" });
    state.approve(state.getInterruptions()[0]);
    state = await restore(agent, await runner.run(agent, state));
    state.approve(state.getInterruptions()[0], { alwaysApprove: true });
    await runner.run(agent, state);
    assert.deepEqual(files(), ["two\n", "one\nmore\n"]);
    assert.match(seen.read[1].text, /^Error: .*changed/);
  });
}

test("a diff is made after the earlier calls of its reply have run", async (t) => {
  const write = functionCall("write", { path: "c", content: "new\n" }, { callId: "c0" });
  const { agent, kit } = editing(t, [[write, edit("c", "new", "newer", "c1")]]);
  await runner.run(agent, "Go.");
  const diffs = (await kit.approvals.list()).map(({ diff }) => diff);
  assert.deepEqual(diffs, ["--- a/c\n+++ b/c\n@@ -1,1 +1,1 @@\n-new\n+newer\n"]);
});

test("a caller is offered only what it may use", async (t) => {
  const kit = newKit(t);
  const caller = (userId) => ({ userId, principal: ["files.read"] });
  const { offered } = await loop(kit, { calls: [["tree", {}]], caller, user: "ann" });
  const names = (tools) => tools.map(({ name }) => name);
  assert.deepEqual(names(offered), names(kit.bind(caller("ann")).definitions()));
  assert.ok(offered.length < kit.definitions().length);
});

test("without `approvals`, arguments that are not a JSON object do not pause the run", async (t) => {
  const calls = ['{"path": "a', "[]"].map((input) => ["read", input]);
  const { pauses, read } = await loop(newKit(t), { calls });
  assert.deepEqual(pauses, []);
  assert.match(read[0].text, /valid JSON/);
  assert.match(read[1].text, /^Error: invalid arguments/);
});

test("a guardrail's tripwire stops the run, even from a nested call", async (t) => {
  const tripwire = new InputGuardrailTripwireTriggered("Stop.", {});
  const tools = { inner: { execute: () => Promise.reject(tripwire) }, outer: { execute: () => kit.run("inner") } };
  const kit = newKit(t, { tools });
  await assert.rejects(loop(kit, { calls: [["outer", {}]] }), ({ error }) => error === tripwire);
});

test("a PDF reaches the model as a file with a name", async (t) => {
  const execute = () => ({ type: "resource", uri: "memo://x/a.pdf", mimeType: "application/pdf", blob: "JVBERi0=" });
  const { read } = await loop(newKit(t, { tools: { give: { execute } } }), { calls: [["give", {}]] });
  const file = { type: "input_file", file: "data:application/pdf;base64,JVBERi0=", filename: "a.pdf" };
  assert.deepEqual(read[0].raw.output.at(-1), file);
});

const SHELL = {
  type: "shell_call",
  status: "in_progress",
  action: { commands: ["echo hi >> log; cat log", "exit 3"], maxOutputLength: 500 },
};
const PATCH = { type: "apply_patch_call", operation: { type: "create_file", path: "made", diff: "+new\n" } };

for (const approvals of [false, true]) {
  test(`under nativeTools, the SDK's own tools run as the caller, with approvals: ${approvals}`, async (t) => {
    const root = put(newFolder(), { "ann/log": "" });
    const kit = storing(t, { roots: [root], nativeTools: true, ask: approvals ? ["bash", "patch"] : [] });
    const types = kit.toOpenAiAgents().map(({ type, name }) => `${type} ${name}`);
    assert.deepEqual(types.slice(0, 3), ["shell shell", "apply_patch apply_patch", "function read"]);
    assert.ok(!types.includes("function bash"));

    const caller = (userId) => ({ userId, roots: [join(root, userId)] });
    const script = { approvals, caller, user: "ann", calls: [SHELL, PATCH] };
    let run = await loop(kit, script);
    if (approvals) {
      const requests = (await kit.approvals.list()).map(({ toolCallId, tool, userId }) => [toolCallId, tool, userId]);
      assert.deepEqual(requests, [
        ["c0", "bash", "ann"],
        ["c1", "patch", "ann"],
      ]);
      assert.deepEqual([run.pauses.length, readdirSync(join(root, "ann"))], [2, ["log"]]);
      const resuming = { ...script, saved: run.saved, decisions: { c0: { approved: true }, c1: { approved: true } } };
      for (const _ of [1, 2]) run = await loop(kit, resuming);
    }

    const [shell, patch] = run.read.map(({ raw }) => raw);
    const endings = shell.output.map(({ stdout, outcome }) => [stdout, outcome]);
    assert.deepEqual(endings, [
      ["hi\n", { type: "exit", exitCode: 0 }],
      ["", { type: "exit", exitCode: 3 }],
    ]);
    assert.deepEqual([shell.maxOutputLength, patch.status], [500, "completed"]);
    const files = ["log", "made"].map((path) => readFileSync(join(root, "ann", path), "utf8"));
    assert.deepEqual(files, ["hi\n", "new\n"]);
  });
}

test("the SDK's apply_patch fails where the kit's rules forbid it", async (t) => {
  const calls = [{ ...PATCH, operation: { ...PATCH.operation, path: ".env" } }];
  const [{ raw }] = (await loop(newKit(t, { nativeTools: true }), { calls })).read;
  assert.equal(raw.status, "failed");
  assert.match(raw.output, /^Error: .*\.env/);
});

test("the SDK's shell runs nothing in a reply that was cut off", async (t) => {
  const root = newFolder();
  const kit = newKit(t, { roots: [root], nativeTools: true });
  const [{ raw }] = (await loop(kit, { calls: [SHELL], ending: "length" })).read;
  assert.match(raw.output[0].stderr, /^Error: .*not run/);
  assert.deepEqual(readdirSync(root), []);
});
