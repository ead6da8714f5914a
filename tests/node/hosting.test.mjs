// What passes between a host and its kit besides plain data: variables, failures and events.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { ToolError, Toolkit } from "toolhaft";
import { z } from "zod";
import { eventually, gate, newKit, output, project, repository } from "./support.mjs";

const OWN_VARIABLES = `
  import assert from "node:assert/strict";
  import { Toolkit } from "toolhaft";

  process.env.XDG_STATE_HOME = process.env.FOLDER + "/state";
  process.env.XDG_DATA_HOME = process.env.FOLDER + "/data";
  const kit = new Toolkit("shop", { toolsets: ["files", "shell"], roots: [process.env.FOLDER + "/root"] });
  process.env.LATER = "set after the kit was made";
  assert.equal((await kit.run("cmd", { command: "printenv LATER" })).stdout, "set after the kit was made\\n");
  await kit.run("write", { path: "a", content: "" });
  await kit.save();

  process.env.XDG_CONFIG_HOME = process.env.FOLDER + "/config";
  assert.deepEqual((await kit.run("find", { pattern: "notes.*" })).paths, ["notes.txt"]);

  process.env.TOOLHAFT_HTTP_TOKEN = "s3cret-s3cret";
  const { url } = await kit.serve({ port: 0, wait: false });
  assert.equal((await fetch(url, { method: "POST" })).status, 401);
  const client = await Toolkit.fromMcp({ url, headers: { Authorization: "Bearer \${TOOLHAFT_HTTP_TOKEN}" } });
  await client.close();
  await kit.close();
`;

const WITH_OWN_VARIABLES = {
  "main.mjs": OWN_VARIABLES,
  "config/git/ignore": "*.swp\n",
  "root/.git/HEAD": "",
  "root/notes.swp": "",
  "root/notes.txt": "",
};

test("a worker thread's own process.env reaches commands, folders, ignore rules, servers and mounts", async () => {
  const folder = project(WITH_OWN_VARIABLES);
  const worker = new Worker(join(folder, "main.mjs"), { env: { ...process.env, FOLDER: folder } });
  assert.deepEqual(await once(worker, "exit"), [0]);
  assert.deepEqual(
    [readdirSync(join(folder, "state")), readdirSync(join(folder, "data"))],
    [["toolhaft"], ["toolhaft"]],
  );
});

test("so does a process.env that has been replaced, as by a test runner", () => {
  const start = 'process.env = { ...process.env, FOLDER: process.cwd() }; await import("./main.mjs");';
  const folder = project({ "start.mjs": start, ...WITH_OWN_VARIABLES });
  output(process.execPath, ["start.mjs"], folder);
  assert.deepEqual(readdirSync(join(folder, "state")), ["toolhaft"]);
});

test("a host's own error code survives", async () => {
  const kit = new Toolkit({ pay: { execute: () => Promise.reject(new ToolError("no.", { code: "over_quota" })) } });
  assert.deepEqual((await kit.call("pay")).error, { code: "over_quota", message: "no." });
});

test("a returned failure is a failure, with its output and its value", async (t) => {
  const execute = (_, context) => context.call("cmd", { command: "echo no compiler; exit 3" });
  const kit = newKit(t, { tools: { bare: { execute }, typed: { execute, outputSchema: z.object({}) } } });
  for (const { error, text, value } of [await kit.call("bare"), await kit.call("typed")]) {
    assert.deepEqual([error.code, value.exit_code], ["command_failed", 3]);
    assert.match(text, /no compiler/);
  }
});

test("a typed array is a list of numbers", async () => {
  const kit = new Toolkit({ embed: { execute: () => ({ vector: Float32Array.of(0.5, 2) }) } });
  assert.deepEqual(await kit.run("embed"), { vector: [0.5, 2] });
});

test("a result that JSON would empty is no success", async () => {
  for (const result of [() => 1, new Set([1]).values(), new Response("page")]) {
    assert.equal((await new Toolkit({ give: { execute: () => result } }).call("give")).error.code, "invalid_output");
  }
});

test("a served tool's exception reaches stderr, masked, and that of a plain call does not", async (t) => {
  const printed = t.mock.method(console, "error", () => {}).mock;
  const execute = async (_, { credentials }) => Promise.reject(new Error(`bad ${await credentials.resolve("key")}`));
  const relay = { execute: (_, context) => context.call("crash") };
  const kit = newKit(t, { tools: { crash: { execute }, relay }, credentials: () => "hunter2hunter2" });
  await kit.call("crash");
  const client = await Toolkit.fromMcp((await kit.serve({ port: 0, wait: false })).url);
  await client.call("crash");
  await client.call("relay");
  await client.close();
  assert.equal(printed.callCount(), 2);
  assert.match(printed.calls[0].arguments[0], /`crash` failed: Error: bad \[redacted\]\n +at /);
});

const count = {
  inputSchema: { type: "object" },
  execute({ first, last, padding = 0 }, context) {
    for (let step = first; step <= last; step++) context.progress(step, { message: "x".repeat(padding) });
  },
};

/** A kit whose listener is stuck at the event 1 until `release` is called. */
function withStuckListener(note) {
  const { opened, open: release } = gate();
  const onEvent = async ({ progress }) => {
    if (progress === 1) await opened;
    note(progress);
  };
  return [new Toolkit({ tools: { count }, onEvent }), release];
}

test("an async listener gets the events of successive calls in order, and in their context", async () => {
  const [heard, request] = [[], new AsyncLocalStorage()];
  const [kit, release] = withStuckListener((progress) => heard.push(`${request.getStore()}${progress}`));
  await request.run("a", () => kit.run("count", { first: 1, last: 2 }));
  await request.run("b", () => kit.run("count", { first: 3, last: 4 }));
  release();
  await eventually(() => heard.length === 4);
  assert.deepEqual(heard, ["a1", "a2", "b3", "b4"]);
});

test("close lets a listener catch up, but ends although one is stuck", async () => {
  const heard = [];
  const [kit, release] = withStuckListener((progress) => heard.push(progress));
  await kit.run("count", { first: 1, last: 3 });
  await kit.close();
  assert.deepEqual(heard, []);
  setTimeout(release, 50);
  await kit.close();
  assert.deepEqual(heard, [1, 2, 3]);
});

test("a stream is no result", async () => {
  const iterable = { async *[Symbol.asyncIterator]() {} };
  for (const result of [Readable.from(["a"]), iterable]) {
    assert.equal((await new Toolkit({ a: { execute: () => result } }).call("a")).error.code, "invalid_output");
  }
});

test("a stuck listener keeps only the latest events, and delays no other caller", async () => {
  const heard = [];
  const [kit, release] = withStuckListener((progress) => heard.push(progress));
  for (let first = 1; first < 100; first += 10) await kit.run("count", { first, last: first + 9, padding: 100_000 });
  await kit.bind({ userId: "other" }).run("count", { first: 0, last: 0 });
  await eventually(() => heard[0] === 0);
  release();
  await eventually(() => heard.at(-1) === 100);
  assert.ok(heard.length < 30);
});

test("a call returns ahead of a listener that blocks, which still hears everything", async () => {
  let [heard, pause] = [0, 600];
  const onEvent = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause) && heard++;
  await new Toolkit({ tools: { count }, onEvent }).run("count", { first: 1, last: 50 });
  assert.ok(heard < 50);
  pause = 0;
  await eventually(() => heard === 50);
});

test("a call that begins while no descriptor is left still ends", () => {
  const program = `
    import { openSync } from "node:fs";
    import { Toolkit } from "toolhaft";
    const kit = new Toolkit({ nap: { timeout: 0, execute: () => new Promise((done) => setTimeout(done, 20, "rested")) } });
    process.stdout.write("");
    try { for (;;) openSync("/dev/null"); } catch {}
    process.stdout.write((await kit.call("nap")).text);
  `;
  const words = ["-c", 'ulimit -n 128 && exec "$@"', "sh", process.execPath, "--input-type=module", "-e", program];
  assert.equal(output("sh", words, repository), "rested");
});
