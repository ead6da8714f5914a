import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SetupError, ToolError } from "toolhaft";
import { gate, newFolder, newKit } from "./support.mjs";

test("callers running at once never see each other's identity, credentials or jobs", async (t) => {
  const kit = newKit(t, { credentials: async (context, name) => `${name}-of-${context.userId}` });
  kit.tool({
    name: "inner",
    execute: async (_, context) => {
      const key = await context.credentials.resolve("key");
      return [context.userId, context.resource("own"), key === `key-of-${context.userId}`, key];
    },
  });
  const numbers = [...Array(12).keys()];
  const gates = numbers.map(gate);
  kit.tool({
    name: "outer",
    execute: async (_, context) => {
      // Each call waits for the one that started after it, so all of them overlap, and go on in reverse order.
      const own = context.resource("own");
      await gates[own + 1]?.opened;
      gates[own].open();
      await kit.run("bash", { command: "true" });
      return [...(await kit.run("inner")), (await kit.run("ps")).jobs.length];
    },
  });
  const results = await Promise.all(
    numbers.map((n) => kit.bind({ userId: `u${n}`, resources: { own: n } }).run("outer")),
  );
  assert.deepEqual(
    results,
    numbers.map((n) => [`u${n}`, n, true, "[redacted]", 1]),
  );
});

test("a principal only narrows, and binds what a tool leaves behind", async (t) => {
  const kit = newKit(t);
  const callEnded = gate();
  let later;
  kit.tool({
    name: "leave",
    permission: "try",
    execute: () => {
      later = callEnded.opened.then(() => kit.call("tree"));
    },
  });
  const me = kit.bind({ userId: "u1", principal: ["try"] });
  assert.deepEqual(
    me
      .bind({ principal: ["try", "files.read"] })
      .definitions()
      .map(({ name }) => name),
    ["leave"],
  );
  assert.throws(() => me.bind({ userId: "u2" }), SetupError);
  assert.throws(() => me.bind({ principle: [] }), SetupError);
  await me.run("leave");
  callEnded.open();
  assert.equal((await later).error.code, "denied");
  assert.deepEqual([await me.check("tree"), await kit.check("tree")], ["deny", "allow"]);
});

test("an approver sees the diff, and can allow, change, deny or fail", async (t) => {
  const root = newFolder();
  const answers = [
    () => ({ decision: "deny", reason: "not today" }),
    () => Promise.reject(new Error("walnut")),
    () => undefined,
    (request) => ({ decision: "allow", arguments: { ...request.arguments, content: request.diff + request.userId } }),
    () => writeFileSync(join(root, "b"), "mine") ?? true,
  ];
  const me = newKit(t, { roots: [root], ask: ["write"], approver: (request) => answers.shift()(request) }).bind({
    userId: "u1",
  });
  const outcomes = [];
  for (const path of "aaaab") outcomes.push(await me.call("write", { path, content: "x\n" }));
  assert.deepEqual(
    outcomes.map(({ error }) => error?.code),
    ["denied", "denied", "denied", undefined, "conflict"],
  );
  assert.match(outcomes[0].text, /not today/);
  assert.match(readFileSync(join(root, "a"), "utf8"), /\+x\nu1$/);
});

test("a tool asks in mid-call, and an expired request is aborted", async (t) => {
  let signal;
  const approver = (request) => {
    signal = request.signal;
    return request.message === "Small?" || new Promise(() => {});
  };
  const kit = newKit(t, { approver, limits: { approvalTimeout: 0.5 } });
  const inputSchema = { type: "object" };
  kit.tool({ name: "ask", inputSchema, execute: ({ message }, context) => context.requestHumanApproval(message) });
  assert.equal((await kit.call("ask", { message: "Small?" })).ok, true);
  assert.match((await kit.call("ask", { message: "Large?" })).text, /expired/);
  assert.equal(signal.aborted, true);
});

test("hooks change arguments and outcomes, and one that throws denies", async (t) => {
  const before = (_, { arguments: input }) => {
    if (input.word === "no") throw new ToolError("over quota");
    input.word += " walnut";
  };
  const after = (_context, _call, outcome) => ({ text: outcome.text.replace("walnut", "***") });
  const auditLog = join(newFolder(), "audit.jsonl");
  const kit = newKit(t, { hooks: { before: [before], after: [after] }, auditLog });
  kit.tool({ name: "echo", inputSchema: { type: "object" }, execute: ({ word }) => word });
  assert.equal(await kit.run("echo", { word: "a" }), "a ***");
  assert.deepEqual((await kit.call("echo", { word: "no" })).error, { code: "denied", message: "over quota" });
  assert.deepEqual(readFileSync(auditLog, "utf8").match(/"status":"\w+"/g), ['"status":"ok"', '"status":"error"']);
  assert.throws(() => newKit(t, { hooks: { befor: [before] } }), SetupError);
});

test("a tool runs code in a named sandbox", async (t) => {
  const kit = newKit(t, { sandboxes: { myPython: { memoryMb: 100 } } });
  kit.tool({ name: "calculate", execute: (_, context) => context.sandboxes.myPython.execute("print(6 * 7)") });
  const { status, exitCode, stdout } = await kit.run("calculate");
  assert.deepEqual([status, exitCode, stdout], ["succeeded", 0, "42\n"]);
});

test("narrowing inside a tool keeps the caller's own resources", async (t) => {
  const kit = newKit(t, { resources: { db: "all" } });
  kit.tool({ name: "inner", permission: "p", execute: (_, context) => context.resource("db") });
  kit.tool({ name: "outer", execute: () => kit.bind({ principal: ["p"] }).run("inner") });
  assert.equal(await kit.bind({ resources: { db: "own" } }).run("outer"), "own");
});

test("a caller keeps to its own roots, and the host lists and ends its jobs", async (t) => {
  const root = newFolder();
  mkdirSync(join(root, "ann"));
  writeFileSync(join(root, "secret"), "walnut");
  const kit = newKit(t, { toolsets: ["files", "shell"], roots: [root], limits: { commandSeconds: 60 } });
  const ann = kit.bind({ userId: "ann", roots: ["ann"] });
  assert.equal((await ann.call("read", { path: "../secret" })).error.code, "denied");
  assert.equal((await ann.call("cmd", { command: "cat ../secret" })).error.code, "command_failed");
  assert.equal((await ann.bind({ readOnly: true }).call("write", { path: "a", content: "" })).error.code, "denied");
  assert.throws(() => ann.bind({ roots: [root] }), SetupError);

  const { id } = await ann.run("cmd", { command: "sleep 100", timeout: 0.05 });
  const [{ seconds, ...job }] = kit.jobs();
  assert.deepEqual(job, { id, userId: "ann", sessionId: null, command: "sleep 100" });
  assert.ok(seconds > 0 && (await kit.killJob(id)).ok);
  assert.deepEqual(kit.jobs(), []);
});

test("a job in the background asks the approver about a host", async (t) => {
  const asked = [];
  const approver = (request) => asked.push(request.arguments) < 0;
  const sandbox = { backend: "bubblewrap", allowHosts: [], onBlock: "ask" };
  const kit = newKit(t, { toolsets: ["shell"], roots: [newFolder()], sandbox, approver });
  const { id } = await kit.run("cmd", { command: "sleep 0.2; curl -s https://example.test", timeout: 0.05 });
  assert.deepEqual((await kit.run("ps", { id, wait: 20 })).blocked, ["example.test:443"]);
  assert.deepEqual(asked, [{ host: "example.test", port: 443 }]);
});
