// The vendors' own tools, deferred tools, removing a tool, and the end of a background job.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SetupError } from "toolhaft";
import { eventually, newFolder, newKit } from "./support.mjs";

const shell = (commands) => ({ type: "shell_call", call_id: "c1", action: { commands, max_output_length: 99 } });

test("a stored turn of the vendor's own calls is answered in their shape", async (t) => {
  const store = `file:${newFolder()}/store.db`;
  const kit = newKit(t, { nativeTools: true, keepShellState: true, ask: ["bash"], approver: "defer", store });
  assert.equal(kit.definitions("openai-responses")[0].type, "shell");
  const waiting = await kit.handle([shell(["export NUT=walnut", "echo $NUT"])]);
  await kit.approvals.approve(waiting.pending[0].id);
  const { messages } = await kit.resume(JSON.parse(JSON.stringify(waiting)));
  const ran = (stdout) => ({ stdout, stderr: "", outcome: { type: "exit", exit_code: 0 } });
  const output = [ran(""), ran("walnut\n")];
  assert.deepEqual(messages, [{ type: "shell_call_output", call_id: "c1", max_output_length: 99, output }]);
});

test("the memory tool writes to its folder", async (t) => {
  const memoryRoot = newFolder();
  const kit = newKit(t, { nativeTools: true, memoryRoot });
  const input = { command: "create", path: "/memories/a", file_text: "walnut" };
  await kit.handle([{ type: "tool_use", id: "t1", name: "memory", input }]);
  assert.equal((await kit.run("read", { path: `${memoryRoot}/a` })).text, "walnut");
});

test("a deferred tool is the host's to list, and can be removed and added again", async (t) => {
  const kit = newKit(t, { toolsets: [], deferTools: ["p*"], tools: { ping: { execute: () => "pong" } } });
  assert.equal(kit.items()[0][0], "ping");
  assert.equal(await kit.run("tool_call", { name: "ping" }), "pong");
  kit.remove("ping");
  assert.equal((await kit.call("ping")).error.code, "unknown_tool");
  assert.throws(() => kit.remove("ping"), SetupError);
  assert.equal(await kit.register("ping", { execute: () => "again" }).run("ping"), "again");
});

test("a background job's end reaches the listener and a direct call's text", async (t) => {
  const ends = [];
  const kit = newKit(t, { tools: { count: { execute: () => 3 } }, announceJobs: true });
  const listening = kit.bind({ onEvent: (event) => event.type === "job_ended" && ends.push(event) });
  const { id } = await listening.run("cmd", {
    command: "until test -e go; do sleep 0.02; done; exit 7",
    timeout: 0.05,
  });
  await kit.bind({ userId: "other" }).run("write", { path: "go", content: "" });
  await eventually(() => ends.length > 0);
  assert.deepEqual([ends[0].jobId, ends[0].status, ends[0].exitCode], [id, "failed", 7]);
  const outcome = await kit.call("count");
  assert.deepEqual([outcome.value, outcome.text], [3, `3\n[Background job ${id} has ended: failed, exit code 7.]`]);
});

test("a result that is cut is kept whole", async (t) => {
  const rows = Array.from({ length: 9000 }, (_, id) => ({ id }));
  const kit = newKit(t, { tools: { rows: { execute: () => rows } } });
  const [, path] = /The whole result is in (\S+)/.exec((await kit.call("rows")).text);
  assert.equal((await kit.run("search", { path, pattern: '"id":4500' })).matches.length, 1);
});
