// Spans, the core's log, audit records and around-hooks.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { beforeEach, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { onLog, ToolError, Toolkit } from "toolhaft";
import { eventually, gate, newKit, repository } from "./support.mjs";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

function inSpan(name, work) {
  return trace.getTracer("tests").startActiveSpan(name, async (span) => {
    try {
      return await work();
    } finally {
      span.end();
    }
  });
}

/** For each span, the names from its root down to it. */
function paths() {
  const spans = exporter.getFinishedSpans();
  const pathOf = (span) => {
    const parent = spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
    return `${parent ? `${pathOf(parent)}/` : ""}${span.name.replace("execute_tool ", "")}`;
  };
  return spans.map(pathOf).sort();
}

const one = { description: "Gives one.", execute: () => inSpan("inside", () => 1) };

test("each call has a span under the current one, and its function runs inside it", async () => {
  const outer = { execute: (_, context) => inSpan("step", () => context.call("one")) };
  const kit = new Toolkit({ tools: { one, outer }, tracing: true });
  await Promise.all(["a", "b"].map((name) => inSpan(name, () => kit.run("outer"))));
  const steps = ["", "/outer", "/outer/step", "/outer/step/one", "/outer/step/one/inside"];
  assert.deepEqual(
    paths(),
    ["a", "b"].flatMap((name) => steps.map((step) => name + step)),
  );
  const { attributes } = exporter.getFinishedSpans().find((span) => span.name === "execute_tool one");
  assert.deepEqual(attributes, {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "one",
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": attributes["gen_ai.tool.call.id"],
    "gen_ai.tool.description": "Gives one.",
    "toolhaft.status": "ok",
  });
});

test("a failure's span has our code, and its message only when content is asked for", async () => {
  for (const traceContent of [false, true])
    await new Toolkit({ tracing: true, traceContent }).call("nothing", { a: 1 });
  const [plain, full] = exporter.getFinishedSpans();
  assert.deepEqual([plain.attributes["error.type"], plain.status.code], ["unknown_tool", SpanStatusCode.ERROR]);
  assert.deepEqual([plain.status.message, plain.attributes["gen_ai.tool.call.arguments"]], [undefined, undefined]);
  assert.match(full.status.message, /there is no tool/);
  assert.equal(full.attributes["gen_ai.tool.call.arguments"], '{"a":1}');
});

test("the context crosses a mounted kit and a server", async (t) => {
  const served = new Toolkit({ tracing: true }).mount(new Toolkit({ tools: { one } }), { prefix: "b_" });
  const server = await served.serve({ port: 0, wait: false });
  const kit = newKit(t, { tracing: true }).mount(await Toolkit.fromMcp(server.url), { prefix: "a_" });
  await kit.run("a_b_one");
  await server.drain();
  assert.equal(paths().at(-1), "a_b_one/b_one/inside");
});

test("with tracing off there is no span", async () => {
  await new Toolkit({ tools: { one } }).run("one");
  assert.deepEqual(paths(), ["inside"]);
});

test("onAudit is awaited, and is told who approved and what changed", async (t) => {
  const records = [];
  const onAudit = async (record) => records.push(await setTimeout(10, record));
  const kit = newKit(t, { ask: ["changes"], approver: () => ({ decision: "allow", by: "ann" }), onAudit });
  const { change_id } = await kit.run("write", { path: "a", content: "" });
  const [{ approvedBy, changed, changeId }] = records;
  assert.deepEqual({ approvedBy, changed, changeId }, { approvedBy: "ann", changed: ["a"], changeId: change_id });
});

test("onLog gets the records of its level, also between calls, until it is stopped", async (t) => {
  const records = [];
  const stop = onLog((record) => records.push(record));
  t.after(stop);
  const kit = newKit(t, { mcpServers: { late: { command: ["sh", "-c", "echo down >&2"], optional: true } } });
  await eventually(() => records.length > 0);
  assert.deepEqual([records[0].level, records[0].time instanceof Date], ["warn", true]);
  assert.match(records[0].message, /mcp_servers\.late.*down/s);

  await kit.run("tree");
  const stopDebug = onLog((record) => records.push(record), { level: "debug" });
  stop();
  await kit.run("find", { pattern: "*" });
  stopDebug();
  await kit.run("tree");
  const calls = records.filter(({ message }) => message.startsWith("call "));
  assert.deepEqual(
    calls.map(({ message }) => JSON.parse(message.slice(5)).tool),
    ["find"],
  );
  assert.throws(() => onLog(() => {}, { level: "all" }), /`level` must be one of/);
});

test("onLog neither keeps Node alive nor loses the last records", () => {
  const program = `const { onLog, Toolkit } = require("toolhaft");
    onLog(({ level }) => console.log(level), { level: "debug" });
    new Toolkit().call("nothing");`;
  const { stdout, status } = spawnSync(process.execPath, ["-e", program], { cwd: repository, timeout: 60_000 });
  assert.deepEqual([String(stdout), status], ["debug\n", 0]);
});

const retry = async (_context, _call, next) => {
  const first = await next();
  return first.ok ? first : next();
};

test("an around-hook retries within one call and one approval, and keeps the cause", async () => {
  let [runs, asked] = [0, 0];
  const flaky = {
    approval: true,
    execute() {
      if (++runs !== 2) throw new RangeError("busy");
      return runs;
    },
  };
  const kit = new Toolkit({ tools: { flaky }, approver: () => ++asked > 0, hooks: { around: [retry] } });
  assert.deepEqual([await kit.run("flaky"), asked], [2, 1]);
  assert.ok((await kit.call("flaky")).error.cause instanceof RangeError);
});

test("an around-hook can answer from a cache, refuse, or fail closed", async () => {
  let runs = 0;
  const outcomeWith = (hook) =>
    new Toolkit({ tools: { count: { execute: () => ++runs } }, hooks: { around: [hook] } }).call("count");
  const cached = JSON.parse(JSON.stringify(await outcomeWith(retry)));
  assert.deepEqual([(await outcomeWith(() => cached)).value, runs], [1, 1]);
  const limit = () => Promise.reject(new ToolError("slow down.", { code: "rate_limited" }));
  assert.equal((await outcomeWith(limit)).error.code, "rate_limited");
  assert.match((await outcomeWith((_, call, next) => next(call))).text, /a hook failed with TypeError/);
  assert.match((await outcomeWith(async (_, __, next) => void (await next()))).text, /`count` has run, but/);
  assert.equal(runs, 2);
});

test("a durable tool is suspended inside an around-hook, and is neither retried nor cached", async (t) => {
  let runs = 0;
  const ship = {
    durable: true,
    async execute(_, context) {
      runs++;
      await context.requestHumanApproval("Ship it?");
      return "shipped";
    },
  };
  let cached;
  const cache = async (_, __, next) => (cached ??= await next());
  const kit = newKit(t, { tools: { ship }, approver: "defer", hooks: { around: [retry, cache] } });
  const { status, pending } = await kit.call("ship");
  assert.deepEqual([status, runs], ["pending", 1]);
  await kit.approvals.approve(pending);
  assert.equal((await kit.resume(pending)).value, "shipped");
});

test("a server with tokens drains: its running call finishes", async (t) => {
  const [started, release] = [gate(), gate()];
  const slow = {
    async execute(_, { userId }) {
      started.open();
      await release.opened;
      return userId;
    },
  };
  const httpTokens = { annsLaptop: { token: "anns-token", userId: "ann" } };
  const server = await newKit(t, { tools: { slow }, httpTokens }).serve({ port: 0, wait: false });
  const client = await Toolkit.fromMcp({ url: server.url, headers: { Authorization: "Bearer anns-token" } });
  t.after(() => client.close());
  const running = client.run("slow");
  await started.opened;
  const drained = server.drain();
  await eventually(async () => (await fetch(new URL("/healthz", server.url))).status === 503);
  release.open();
  assert.deepEqual(await Promise.all([running, drained]), ["ann", undefined]);
});

test("a server's and a worker's calls are not under the span in which it started", async (t) => {
  const kit = newKit(t, { tools: { one }, tracing: true });
  await kit.task({ name: "later", execute: () => 1 }).defer({});
  const server = await inSpan("start", () => kit.serve({ port: 0, wait: false }));
  const client = await Toolkit.fromMcp(server.url);
  await client.run("one");
  await inSpan("worker", () => kit.work({ untilIdle: true }));
  await client.close();
  assert.deepEqual(paths(), ["later", "one", "one/inside", "start", "worker"]);
});

test("a listener of onLog that rejects is only a warning", async () => {
  const warned = new Promise((resolve) => process.once("warning", resolve));
  const stop = onLog(() => Promise.reject(new Error("disk full")), { level: "debug" });
  await new Toolkit().call("nothing");
  stop();
  assert.match((await warned).message, /onLog failed.*disk full/);
});
