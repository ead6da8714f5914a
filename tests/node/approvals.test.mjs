// Calls that wait in the store for a decision.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Toolkit } from "toolhaft";
import { eventually, LAUNCHER, newFolder, newKit, output, project, started } from "./support.mjs";

const OPEN = { type: "object" };

function deferring(t, tools, options) {
  return newKit(t, { store: `file:${newFolder()}/store.db`, approver: "defer", tools, ...options });
}

test("a pending call outlives its killed process, and runs once when two processes resume it", async (t) => {
  const folder = project({
    "app.mjs": `import { appendFileSync } from "node:fs"; import { once } from "node:events";
      import { Toolkit } from "toolhaft";
      const kit = new Toolkit("shop", { store: "file:store.db", approver: "defer" });
      kit.tool({ name: "refund", approval: "Refund {cents}?", inputSchema: { type: "object" },
        execute: ({ cents }) => (appendFileSync("ledger", cents + "\\n"), process.pid) });
      const [me, id] = [kit.bind({ userId: "u1" }), process.argv[2]];
      console.log(id ? "ready" : (await me.call("refund", { cents: 5 })).pending.id);
      await once(process.stdin, "data");
      console.log(JSON.stringify(await me.resume(id)));`,
  });
  const first = started(t, process.execPath, ["app.mjs"], folder);
  const id = await first.line();
  await first.kill();

  const approvals = (...words) => output(LAUNCHER, ["approvals", ...words, "--registry-db", "file:store.db"], folder);
  assert.match(approvals("list"), /Refund 5\?/);
  approvals("approve", id);
  const both = [1, 2].map(() => started(t, process.execPath, ["app.mjs", id], folder));
  await Promise.all(both.map(({ line }) => line()));
  for (const { child } of both) child.stdin.end("go");
  const [one, other] = await Promise.all(both.map(async ({ line }) => JSON.parse(await line())));
  assert.equal(one.status, "ok");
  assert.deepEqual(other, one);
  assert.equal(readFileSync(join(folder, "ledger"), "utf8"), "5\n");
  for (const { ended } of both) assert.deepEqual(await ended, [0, null]);
});

test("an approval is listed, decided and resumed, by its own caller only", async (t) => {
  const kit = deferring(t, { pay: { approval: "Pay?", inputSchema: OPEN, execute: ({ to_whom }) => to_whom } });
  const [me, other] = [kit.bind({ userId: "u1" }), kit.bind({ userId: "u2" })];
  const outcome = await me.call("pay", { to_whom: "shop" });
  const { id } = outcome.pending;
  assert.deepEqual(
    [outcome.status, outcome.ok, outcome.pending],
    ["pending", false, { id, kind: "approval", message: "Pay?" }],
  );
  const [listed] = await kit.approvals.list();
  assert.deepEqual([listed.id, listed.userId, listed.arguments], [id, "u1", { to_whom: "shop" }]);
  assert.deepEqual(await other.approvals.list(), []);
  await assert.rejects(other.approvals.approve(id), { code: "not_found" });
  await assert.rejects(kit.approvals.approve(id, "u9"), TypeError);
  assert.equal((await me.resume(id)).status, "pending");

  assert.equal((await kit.approvals.approve(listed, { by: "u9" })).by, "u9");
  await assert.rejects(kit.approvals.deny(id), { code: "conflict" });
  assert.equal((await other.resume(id)).error.code, "not_found");
  for (const given of [outcome, outcome.pending, id, JSON.parse(JSON.stringify(await me.resume(id)))]) {
    const { ok, value } = await me.resume(given);
    assert.deepEqual([ok, value], [true, "shop"]);
  }
  assert.equal((await me.resume(undefined)).error.code, "invalid_arguments");
});

test("an approver defers under the request's id, and the model reads a denial's reason", async (t) => {
  for (const answer of [{ decision: "defer" }, "defer"]) {
    const asked = [];
    const approver = async ({ id }) => asked.push(id) && answer;
    const kit = deferring(t, { pay: { approval: true, execute: assert.fail } }, { approver });
    const { pending } = await kit.call("pay");
    assert.deepEqual(asked, [pending.id]);
    await kit.approvals.deny(pending.id, { by: "u9", reason: "too much" });
    const { error } = await kit.resume(pending.id);
    assert.equal(error.code, "denied");
    assert.match(error.message, /too much/);
  }
});

test("resume waits for a decision, until its time passes or its signal aborts", async (t) => {
  const cause = new RangeError("boom");
  const kit = deferring(t, { pay: { approval: true, execute: () => Promise.reject(cause) } });
  const outcome = await kit.call("pay");
  assert.equal((await kit.resume(outcome, { wait: 0.01 })).status, "pending");
  assert.equal((await kit.resume(outcome, { wait: true, signal: AbortSignal.timeout(10) })).error.code, "cancelled");
  const waiting = kit.resume(outcome, { wait: Infinity });
  await kit.approvals.approve(outcome.pending);
  assert.equal((await waiting).error.cause, cause);
});

test("a turn survives JSON, and resumes in order without running its finished calls again", async (t) => {
  const ran = [];
  const noting = (name, approval) => ({ approval, execute: () => ran.push(name) && name });
  const options = { store: `file:${newFolder()}/store.db` };
  const tools = { look: noting("look"), pay: noting("pay", true), tell: noting("tell") };
  const content = Object.keys(tools).map((name) => ({ type: "tool_use", id: name, name, input: {} }));
  const turn = JSON.parse(JSON.stringify(await deferring(t, tools, options).handle({ role: "assistant", content })));
  assert.deepEqual([ran, turn.pending], [["look"], [turn.outcomes[1].pending]]);

  const later = deferring(t, tools, options);
  assert.deepEqual((await later.resume(turn)).pending, turn.pending);
  await later.approvals.approve(turn.pending[0].id);
  const done = await later.resume(turn);
  assert.deepEqual([ran, done.pending, done.calls], [["look", "pay", "tell"], [], turn.calls]);
  assert.ok(done.outcomes.every((outcome) => outcome.ok));
  assert.match(JSON.stringify(done.messages[0].content[1]), /"tool_use_id":"pay".*"pay"/);
});

test("neither run nor the AI SDK takes a pending call for done", async (t) => {
  const kit = deferring(t, { pay: { approval: true, execute: assert.fail } });
  for (const calling of [() => kit.run("pay"), () => kit.toAiSdk().pay.execute({})]) {
    const error = await calling().then(assert.fail, (error) => error);
    assert.deepEqual([error.name, error.code, error.outcome.pending.kind], ["ToolError", "pending", "approval"]);
    assert.match(error.message, /^Pending: /);
  }
});

test("a durable tool stops at each question, unseen by its handlers, and runs again from its top", async (t) => {
  const [steps, ids, signals] = [[], new Set(), []];
  const execute = async (_, context) => {
    ids.add(context.callId);
    signals.push(context.signal);
    try {
      for (const question of ["First?", "Second?"]) {
        await context.requestHumanApproval(question);
        steps.push(question);
      }
    } catch (error) {
      return error.code;
    }
  };
  const kit = deferring(t, { pay: { durable: true, execute } });
  const first = await kit.call("pay");
  await kit.approvals.approve(first.pending);
  const second = await kit.resume(first);
  assert.deepEqual([first.pending.message, second.pending.message], ["First?", "Second?"]);
  await kit.approvals.deny(second.pending);
  assert.equal((await kit.resume(second)).value, "denied");
  assert.deepEqual([steps, ids.size], [["First?", "First?"], 1]);
  assert.deepEqual(
    signals.map((signal) => signal.aborted),
    [true, true, false],
  );
});

test("a stopped tool's loose promises neither reject nor start anything", () => {
  const folder = project({
    "app.mjs": `import { once } from "node:events"; import { Toolkit } from "toolhaft";
      const kit = new Toolkit("shop", { store: "file:store.db", approver: "defer" });
      const job = kit.task({ name: "job", execute() {} });
      kit.tool({ name: "tell", execute: () => console.log("told") });
      kit.tool({ name: "pay", durable: true, async execute(_, context) {
        const stopped = once(context.signal, "abort");
        const loose = [context.requestHumanApproval("A?"), stopped.then(() => job.defer()), stopped.then(() => kit.run("tell"))];
        await context.requestHumanApproval("B?");
        await Promise.all(loose);
      } });
      console.log((await kit.call("pay")).status, (await kit.tasks.list()).length);`,
  });
  assert.equal(output(process.execPath, ["--unhandled-rejections=strict", "app.mjs"], folder), "pending 0\n");
});

test("a tool that is not durable waits where it is for the decision", async (t) => {
  let runs = 0;
  const execute = async (_, context) => {
    runs++;
    await context.requestHumanApproval("Go on?");
    return runs;
  };
  const kit = deferring(t, { pay: { execute } });
  const running = kit.run("pay");
  await eventually(async () => (await kit.approvals.list()).length > 0);
  await kit.approvals.approve((await kit.approvals.list())[0]);
  assert.equal(await running, 1);
});

test("an approver is a function or `defer`", () => {
  assert.throws(() => new Toolkit({ approver: "later" }), { name: "SetupError", message: /"defer"/ });
});

test("`approval` may be a function of the arguments and the context", async (t) => {
  const asked = [];
  const approval = async ({ cents }, { userId }) => (cents > 100 ? `Refund ${cents} to ${userId}?` : cents > 10);
  const refund = { inputSchema: OPEN, approval, execute: ({ cents }) => cents };
  const forgetful = { approval() {}, execute: () => "ran" };
  const approver = ({ message }) => asked.push(message) > 0;
  const me = newKit(t, { tools: { refund, forgetful }, approver }).bind({ userId: "u1" });

  for (const cents of [1, 50, 500]) assert.equal(await me.run("refund", { cents }), cents);
  assert.deepEqual(asked, ['Call `refund` with {"cents":50}?', "Refund 500 to u1?"]);
  assert.deepEqual([await me.check("refund", { cents: 1 }), await me.check("refund", { cents: 50 })], ["allow", "ask"]);
  const refusal = "Error: the `approval` function of `forgetful` gave neither true, false nor a message.";
  assert.equal((await me.call("forgetful")).text, refusal);
});

test("a view that an adapter's `caller` gives keeps its resources, and only narrows the adapter's kit", async (t) => {
  const who = { permission: "who", execute: (_, context) => `${context.userId} of ${context.resource("team")}` };
  const kit = newKit(t, { tools: { who } });
  const view = kit.bind({ userId: "ann", resources: { team: "red" } });
  const call = (maker, given) => maker.toAiSdk({ caller: () => given }).who.execute({});

  assert.equal(await call(kit.bind({ principal: ["who"] }), view), "ann of red");
  await assert.rejects(call(kit.bind({ userId: "bob" }), view), { name: "SetupError" });
  await assert.rejects(call(kit, newKit(t, { tools: { who } })), /another kit/);
});
