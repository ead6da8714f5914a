// Whole agent loops of the Vercel AI SDK, on its own mock model.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import * as ai6 from "ai";
import { MockLanguageModelV3 } from "ai/test";
import * as ai7 from "ai7";
import { MockLanguageModelV4 } from "ai7/test";
import { ToolError, Toolkit } from "toolhaft";
import { z } from "zod";
import { eventually, newFolder, newKit, PNG, put } from "./support.mjs";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
const add = { description: "Add.", inputSchema: z.object({ a: z.int(), b: z.int() }), execute: ({ a, b }) => a + b };

/** A model that makes these calls, and then ends its turn. */
function scripted(Model, ai, calls, ending = "tool-calls") {
  const requests = [];
  const reply = async (request) => {
    const isFirst = requests.push(request) === 1;
    const content = (isFirst ? calls : []).map(([toolName, input], index) => {
      return { type: "tool-call", toolCallId: `c${index}`, toolName, input: JSON.stringify(input) };
    });
    return { content, finishReason: { unified: isFirst ? ending : "stop" }, usage, warnings: [] };
  };
  const doStream = async (request) => {
    const { content, finishReason } = await reply(request);
    return { stream: ai.simulateReadableStream({ chunks: [...content, { type: "finish", finishReason, usage }] }) };
  };
  return [new Model({ doGenerate: reply, doStream }), requests];
}

const warnings = [];
globalThis.AI_SDK_LOG_WARNINGS = (logged) => warnings.push(...logged.warnings);

for (const [version, ai, Model] of [
  [6, ai6, MockLanguageModelV3],
  [7, ai7, MockLanguageModelV4],
]) {
  for (const method of ["generateText", "streamText"]) {
    const it = (name, body) => test(`AI SDK ${version}, ${method}: ${name}`, body);

    /** What the model was offered and what it read back, and the first step as the application sees it. */
    async function loop(kit, calls, abortSignal) {
      const [model, requests] = scripted(Model, ai, calls);
      const options = { model, tools: kit.toAiSdk(), prompt: "Go.", stopWhen: ai.stepCountIs(3), abortSignal };
      const [step] = await (await ai[method](options)).steps;
      abortSignal?.throwIfAborted();
      const results = requests[1].prompt.at(-1).content.toSorted((a, b) => a.toolCallId.localeCompare(b.toolCallId));
      return { offered: requests[0].tools, read: results.map(({ output }) => output), step };
    }

    it("the model sees our schemas, and its arguments are repaired", async (t) => {
      const kit = newKit(t, { tools: { add } });
      const { offered, read, step } = await loop(kit, [["add", { a: "2", b: 3 }]]);
      const essentials = ({ name, description, inputSchema }) => ({ name, description, inputSchema });
      const listed = kit
        .definitions("anthropic")
        .map((tool) => essentials({ ...tool, inputSchema: tool.input_schema }));
      assert.deepEqual(offered.map(essentials), listed);
      assert.deepEqual([read, step.toolResults[0].output], [[{ type: "json", value: 5 }], 5]);
    });

    it("the model reads an outcome's text, and the application its value", async (t) => {
      const kit = newKit(t, { roots: [put(newFolder(), { a: "hello\n" })] });
      const { read, step } = await loop(kit, [["read", { path: "a" }]]);
      assert.deepEqual(read, [{ type: "text", value: (await kit.call("read", { path: "a" })).text }]);
      assert.equal(step.toolResults[0].output.value.text, "hello\n");
    });

    it("errors reach the model in our words, and an exception's message does not", async (t) => {
      const thrown = new RangeError("walnut");
      const tools = {
        add,
        crash: { execute: () => Promise.reject(thrown) },
        refuse: { execute: () => Promise.reject(new ToolError("no such order.")) },
      };
      const kit = newKit(t, { tools });
      const calls = [
        ["crash", {}],
        ["refuse", {}],
        ["add", { a: 1, bb: 2 }],
        ["read", { path: ".env" }],
      ];
      const { read, step } = await loop(kit, [...calls, ["bash", { command: "echo why; exit 3" }]]);
      const texts = await Promise.all(calls.map(async (call) => (await kit.call(...call)).text));
      assert.deepEqual(
        read.slice(0, 4),
        texts.map((value) => ({ type: "error-text", value })),
      );
      assert.match(read[4].value, /exit code 3.*why/s);
      assert.doesNotMatch(JSON.stringify(read), /walnut/);
      const { error } = step.content.find(({ type, toolName }) => type === "tool-error" && toolName === "crash");
      assert.deepEqual([error instanceof ToolError, error.code, error.cause], [true, "failed", thrown]);
    });

    it("pictures and sound reach the model as media", async (t) => {
      const root = newFolder();
      writeFileSync(join(root, "dot.png"), PNG, "base64");
      const play = { execute: () => ["Listen.", { type: "audio", data: "UklGRg==", mimeType: "audio/wav" }] };
      const { read } = await loop(newKit(t, { roots: [root], tools: { play } }), [
        ["read", { path: "dot.png" }],
        ["play", {}],
      ]);
      const parts = read.map(({ value: [text, media] }) => [
        text.type,
        media.type,
        media.mediaType,
        media.data.data ?? media.data,
      ]);
      assert.deepEqual(parts, [
        ["text", version === 6 ? "image-data" : "file", "image/png", PNG],
        ["text", version === 6 ? "file-data" : "file", "audio/wav", "UklGRg=="],
      ]);
      assert.deepEqual(warnings, []);
    });

    it("a live approver decides, for the bound caller", async (t) => {
      const root = newFolder();
      const approver = async ({ userId, arguments: { path } }) =>
        path === userId || { decision: "deny", reason: "not yours" };
      const me = newKit(t, { roots: [root], ask: ["write"], approver }).bind({ userId: "u1" });
      const { read } = await loop(
        me,
        ["u1", "u2"].map((path) => ["write", { path, content: "" }]),
      );
      assert.deepEqual([read.map(({ type }) => type), readdirSync(root)], [["text", "error-text"], ["u1"]]);
      assert.match(read[1].value, /not yours/);
    });

    it("aborting the loop stops a tool and a command", async (t) => {
      let seen;
      const execute = (_, { signal }) => {
        seen = signal;
        return once(signal, "abort");
      };
      const kit = newKit(t, { tools: { wait: { execute } } });
      const jobIs = (status) => eventually(async () => (await kit.run("ps")).jobs[0]?.status === status);
      const controller = new AbortController();
      const calls = [
        ["wait", {}],
        ["bash", { command: "sleep 120", timeout: 0 }],
      ];
      const stopped = calls.map((call) => assert.rejects(loop(kit, [call], controller.signal), { name: "AbortError" }));
      await jobIs("running");
      await eventually(() => seen);
      controller.abort();
      await Promise.all(stopped);
      await jobIs("killed");
      assert.equal(seen.aborted, true);
    });

    it("a step's calls run in order, and only those that read overlap", async (t) => {
      const log = [];
      const step = (name) => async () => {
        log.push(`${name} starts`);
        await setImmediate();
        log.push(`${name} ends`);
      };
      const kit = newKit(t, {
        tools: {
          change: { readOnly: false, execute: step("change") },
          look: { readOnly: true, execute: step("look") },
        },
      });
      await loop(
        kit,
        ["change", "look", "look", "change"].map((name) => [name, {}]),
      );
      const change = ["change starts", "change ends"];
      assert.deepEqual(log, [...change, "look starts", "look starts", "look ends", "look ends", ...change]);
    });

    it("a step's calls to a tool with no hints run at once", async (t) => {
      let arrived = 0;
      const execute = async () => {
        arrived += 1;
        await eventually(() => arrived === 2);
        return "met";
      };
      const meeting = ["meet", {}];
      const { read } = await loop(newKit(t, { tools: { meet: { execute } } }), [meeting, meeting]);
      assert.deepEqual(
        read.map(({ value }) => value),
        ["met", "met"],
      );
    });

    it("no call runs in a reply that was cut off or refused", async (t) => {
      const ran = [];
      const note = { inputSchema: z.object({ word: z.string() }), execute: ({ word }) => ran.push(word) };
      const tools = newKit(t, { tools: { note } }).toAiSdk();
      for (const ending of ["length", "content-filter", "tool-calls"]) {
        const [model] = scripted(Model, ai, [["note", { word: ending }]], ending);
        await (await ai[method]({ model, tools, prompt: "Go." })).steps;
      }
      assert.deepEqual(ran, ["tool-calls"]);
    });

    it("a mounted tool is offered as every provider takes it", async (t) => {
      const inputSchema = { type: "object", properties: { $top: { type: "integer" }, tags: { type: "array" } } };
      const kit = new Toolkit();
      t.after(() => kit.close());
      await kit.mount(new Toolkit({ "mail.list": { inputSchema, execute: (given) => given } }));
      const [{ name, input_schema }] = kit.definitions("anthropic");
      const { offered, read } = await loop(kit, [[name, { [Object.keys(input_schema.properties)[0]]: "3" }]]);
      assert.match(name, /^mail_list_\w+$/);
      assert.deepEqual([offered[0].name, offered[0].inputSchema], [name, input_schema]);
      assert.deepEqual(read, [{ type: "json", value: { $top: 3 } }]);
    });
  }
}

test("an output that was stored as JSON still gives the model the same words", async (t) => {
  const lookalike = { status: "ok", text: "not ours", value: 1 };
  const tools = { long: { execute: () => "x".repeat(5000) }, odd: { execute: () => lookalike } };
  const kit = newKit(t, { tools, limits: { outputBytes: 1000 } });
  for (const name of Object.keys(tools)) {
    const output = JSON.parse(JSON.stringify(await kit.toAiSdk()[name].execute({})));
    assert.deepEqual(kit.toAiSdk()[name].toModelOutput({ output }), {
      type: "text",
      value: (await kit.call(name)).text,
    });
  }
});

test("a long document is cut, and a block that no model takes is named", async (t) => {
  const execute = () => [
    { type: "resource", uri: "memo://1", text: "x".repeat(30_007) },
    { type: "image", data: Buffer.from("<svg/>"), mimeType: "image/svg+xml" },
  ];
  const { give } = newKit(t, { tools: { give: { execute } } }).toAiSdk();
  const { type, value } = give.toModelOutput({ output: await give.execute({}) });
  assert.equal(type, "text");
  assert.match(value, /memo:\/\/1.*\nx{14000,15000}\n\[\.\.\. \d+ bytes omitted \.\.\.]\nx{14000,15000}\n/);
  assert.match(value, /image\/svg\+xml.*left out/);
});

test("a subclass that overrides `call` sees the SDK's calls", async () => {
  const seen = [];
  class Logged extends Toolkit {
    call(tool, ...others) {
      seen.push(tool);
      return super.call(tool, ...others);
    }
  }
  const kit = new Logged([{ name: "ping", description: "Answers.", execute: () => "pong" }]);
  assert.equal(await kit.toAiSdk().ping.execute({}), "pong");
  assert.deepEqual(seen, ["ping"]);
});
