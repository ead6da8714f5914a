// The package is a good guest in its process: exit, threads, workers and collection.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { eventually, newFolder, repository } from "./support.mjs";

const prelude = `
  const { Toolkit } = require("toolhaft");
  const settings = { toolsets: ["files", "shell"], roots: [process.env.ROOT], onEvent() {} };
  const kit = new Toolkit(settings);
`;
const program = (body) => `${prelude} (async () => { ${body} })();`;

/** What `body` prints in a process of its own, which must end by itself and without complaint. */
function printed(body) {
  const options = { cwd: repository, env: { ...process.env, ROOT: newFolder() }, encoding: "utf8", timeout: 60_000 };
  const words = ["--expose-gc", "--input-type=commonjs", "--eval", program(body)];
  const { status, signal, stderr, stdout } = spawnSync(process.execPath, words, options);
  assert.deepEqual({ status, signal, stderr }, { status: 0, signal: null, stderr: "" });
  return stdout;
}

/** The command holds a lock for as long as it lives, which shows from outside its sandbox too. */
const longCall = `kit.call("bash", { command: "flock lock sh -c 'touch started; sleep 600'", timeout: 0 }, { signal })`;
const commandEnds = (root) =>
  eventually(() => spawnSync("flock", ["--nonblock", join(root, "lock"), "true"]).status === 0);

/** Starts a whole program in a process group of its own, as a terminal would, and waits until `longCall` runs. */
async function inLongCall(t, source) {
  const root = newFolder();
  const options = { cwd: repository, env: { ...process.env, ROOT: root }, detached: true };
  const child = spawn(process.execPath, ["--input-type=commonjs", "--eval", source], options);
  t.after(() => child.kill("SIGKILL"));
  const ending = Promise.all([once(child, "exit"), text(child.stdout), text(child.stderr)]);
  await eventually(() => existsSync(join(root, "started")));
  return {
    child,
    root,
    ended: ending.then(([[status, signal], stdout, stderr]) => [signal ?? status, stdout + stderr]),
  };
}

test("Ctrl-C during a long call ends the process and the command", async (t) => {
  const { child, root, ended } = await inLongCall(t, program(`let signal; await ${longCall};`));
  process.kill(-child.pid, "SIGINT");
  assert.deepEqual(await ended, ["SIGINT", ""]);
  await commandEnds(root);
});

test("a host that handles Ctrl-C cancels the call and carries on", async (t) => {
  const body = `
    const controller = new AbortController(), { signal } = controller;
    process.once("SIGINT", () => controller.abort());
    console.log((await ${longCall}).error.code, (await kit.run("bash", { command: "printf next" })).stdout);`;
  const { child, root, ended } = await inLongCall(t, program(body));
  process.kill(-child.pid, "SIGINT");
  assert.deepEqual(await ended, [0, "cancelled next\n"]);
  await commandEnds(root);
});

for (const [name, ending, status] of [
  ["process.exit", "process.exit(3)", 3],
  ["an uncaught exception", "{ throw new Error('mine') }", 1],
]) {
  test(`${name} with a nested call in flight keeps its exit code, and ends the command`, async (t) => {
    const body = `
      kit.tool({ name: "outer", execute: (_, { signal }) => ${longCall} });
      process.stdin.on("data", () => ${ending});
      await kit.call("outer");`;
    const { child, root, ended } = await inLongCall(t, program(body));
    child.stdin.write("now");
    assert.equal((await ended)[0], status);
    await commandEnds(root);
  });
}

test("terminating the only worker that loaded the package ends its command, and the process lives on", async (t) => {
  const source = `
    const { Worker } = require("node:worker_threads"), { once } = require("node:events");
    const start = (source) => new Worker(source, { eval: true });
    const worker = start(${JSON.stringify(
      program(`kit.tool({ name: "outer", execute: (_, { signal }) => ${longCall} }); await kit.call("outer");`),
    )});
    process.stdin.once("data", () => worker.terminate()).on("end", () => {
      start(${JSON.stringify(program(`console.log((await kit.run("bash", { command: "printf again" })).stdout);`))});
    });`;
  const { child, root, ended } = await inLongCall(t, source);
  child.stdin.write("now");
  await commandEnds(root);
  child.stdin.end();
  assert.deepEqual(await ended, [0, "again\n"]);
});

test("workers that come and go leave no descriptors open", () => {
  const inWorker = program(`await kit.run("bash", { command: "true" });`);
  const body = `
    const { Worker } = require("node:worker_threads"), { once } = require("node:events");
    const after = async (workers) => {
      while (workers--) await once(new Worker(${JSON.stringify(inWorker)}, { eval: true }), "exit");
      return require("node:fs").readdirSync("/proc/self/fd").length;
    };
    const first = await after(1);
    console.log((await after(10)) - first < 10);`;
  assert.equal(printed(body), "true\n");
});

test("nested calls keep their caller's AsyncLocalStorage, and then let the process end", () => {
  const body = `
    const user = new (require("node:async_hooks").AsyncLocalStorage)();
    kit.tool({ name: "who", execute: () => user.getStore() });
    kit.tool({ name: "plan", execute: () => kit.run("cmd", { command: ["true", { tool: "who" }] }) });
    kit.tool({ name: "outer", execute: async (_, context) => (await context.call("plan")).value.stdout });
    console.log((await Promise.all(["a", "b"].map((name) => user.run(name, () => kit.run("outer"))))).join(""));`;
  assert.equal(printed(body), "a\nb\n\n");
});

test("a context for tests does not keep the process alive", () => {
  assert.equal(printed(`console.log(require("toolhaft").createToolContext({ timeout: 600 }).enableWrite);`), "true\n");
});

/** Leaves the many events of a job that has ended waiting in the core. The last of them ends the program. */
const unheardJob = `
  const onEvent = (event) => {
    if (event.type !== "job_ended") return;
    console.log(event.status);
    process.exit(0);
  };
  const listening = new Toolkit({ ...settings, announceJobs: true, onEvent });
  const burst = "for n in $(seq 20); do echo $n; echo $n >&2; sleep 0.002; done";
  await listening.run("cmd", { command: "until test -e go; do sleep 0.02; done; " + burst, timeout: 0.05 });
  require("node:fs").writeFileSync(process.env.ROOT + "/go", "");
  while (listening.jobs().length > 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
`;

test("a job's events all come although nothing else wakes the program", () => {
  assert.equal(printed(`${unheardJob} setTimeout(() => process.exit(0), 20_000);`), "succeeded\n");
});

test("a job's last events are heard before close resolves", () => {
  assert.equal(printed(`${unheardJob} await listening.close(); process.exit(0);`), "succeeded\n");
});

test("the package adds no listener to the process", () => {
  const source = `
    const listeners = () => process.eventNames().map((name) => String(name) + process.listenerCount(name)).join();
    const before = listeners();
    ${program(`await kit.run("bash", { command: "true" }); process.exitCode = Number(listeners() !== before);`)}`;
  assert.equal(
    spawnSync(process.execPath, ["--eval", source], { cwd: repository, env: { ...process.env, ROOT: newFolder() } })
      .status,
    0,
  );
});

test("a call keeps the process alive, and an idle kit with a background job does not", () => {
  const body = `
    console.log((await kit.run("bash", { command: "sleep 0.2; printf awake" })).stdout);
    console.log((await kit.run("bash", { command: "sleep 120", timeout: 0.05 })).status);`;
  assert.equal(printed(body), "awake\nrunning\n");
});

test("a background plan that still needs a host's tool keeps the process alive", () => {
  const body = `
    kit.tool({ name: "last", execute: () => console.log("reached") });
    await kit.run("cmd", { command: ["sleep 0.3", { tool: "last" }], timeout: 0.05 });`;
  assert.equal(printed(body), "reached\n");
});

test("process.exit is quiet with calls in flight", () => {
  const body = `
    kit.tool({ name: "never", execute: () => new Promise(() => {}) });
    kit.call("never");
    kit.call("bash", { command: "sleep 120" });
    await kit.run("tree");
    process.exit(0);`;
  assert.equal(printed(body), "");
});

test("a call to a plain function starts no thread", () => {
  const body = `
    const threads = () => require("node:fs").readdirSync("/proc/self/task").length;
    const before = threads();
    kit.tool({ name: "one", execute: () => 1 });
    await kit.run("one");
    process.stdout.write(String(threads() - before));`;
  assert.equal(printed(body), "0");
});

test("a dropped kit is collected, though its tool refers to it", () => {
  const body = `
    const reference = await (async () => {
      const dropped = new Toolkit(settings);
      dropped.tool({ name: "look", execute: () => dropped.run("tree") });
      await dropped.run("look");
      return new WeakRef(dropped);
    })();
    for (let round = 0; round < 100 && reference.deref(); round++) {
      await new Promise((resolve) => setTimeout(resolve, 20));
      gc();
    }
    console.log(reference.deref() ? "kept" : "collected");`;
  assert.equal(printed(body), "collected\n");
});

test("workers have kits of their own, and one may be terminated in mid-call", () => {
  const inWorker = program(`
    const { parentPort, workerData } = require("node:worker_threads");
    kit.tool({ name: "say", execute: () => kit.run("bash", { command: "printf " + workerData }) });
    if (workerData === "busy") kit.call("bash", { command: "sleep 120", timeout: 0 });
    parentPort.postMessage((await kit.run("say")).stdout);`);
  const body = `
    const { Worker } = require("node:worker_threads"), { once } = require("node:events");
    const workers = ["idle", "busy"].map((workerData) => new Worker(${JSON.stringify(inWorker)}, { eval: true, workerData }));
    console.log(...(await Promise.all(workers.map((worker) => once(worker, "message")))).flat());
    await workers[1].terminate();
    console.log((await kit.run("bash", { command: "printf main" })).stdout);`;
  assert.equal(printed(body), "idle busy\nmain\n");
});

test("a live server keeps Node alive, and a closed one does not, even with a client and a job", () => {
  const body = `
    const server = await kit.serve({ port: 0, wait: false });
    const client = await Toolkit.fromMcp({ url: server.url });
    console.log((await client.run("bash", { command: "sleep 600", timeout: 0.01 })).status);
    setTimeout(() => server.close().then(() => console.log("closed")), 300).unref();`;
  assert.equal(printed(body), "running\nclosed\n");
});

test("serving over HTTP leaves printing alone, also where the settings chose it", () => {
  const body = `
    const free = await kit.serve({ port: 0, wait: false });
    await free.close();
    const own = new Toolkit({ port: free.port });
    const serving = own.serve();
    console.log("on stdout");
    await own.close();
    await serving;`;
  assert.equal(printed(body), "on stdout\n");
});

test("idle mounts do not keep Node alive, and a dropped kit is collected with its mounts and their servers", () => {
  const body = `
    const { spawnSync } = require("node:child_process");
    const command = (lock) => ["flock", process.env.ROOT + lock, process.execPath, "tests/node/sdk-server.mjs"];
    const isFree = (lock) => spawnSync("flock", ["--nonblock", process.env.ROOT + lock, "true"]).status === 0;
    globalThis.kept = kit.mount(await Toolkit.fromMcp({ command: command("/kept") }));
    const references = await (async () => {
      const [outer, inner] = [new Toolkit(), new Toolkit({ tools: { ping: { execute: () => [outer, inner].length } } })];
      outer.mount(inner).mount(await Toolkit.fromMcp({ command: command("/dropped") }));
      await (await outer.serve({ port: 0, wait: false })).close();
      console.log(await outer.run("ping"), isFree("/dropped"));
      return [new WeakRef(outer), new WeakRef(inner)];
    })();
    for (let round = 0; round < 1000 && !isFree("/dropped"); round++) {
      await new Promise((resolve) => setTimeout(resolve, 20));
      gc();
    }
    console.log(...references.map((one) => !one.deref()), isFree("/dropped"), isFree("/kept"));`;
  assert.equal(printed(body), "2 false\ntrue true true false\n");
});
