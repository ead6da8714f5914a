// What every adapter must do, in whole agent loops of the real frameworks on scripted models.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { ToolError, Toolkit } from "toolhaft";
import { z } from "zod";
import { LOOPS, loopCalled } from "./frameworks/loops.mjs";
import { eventually, gate, newFolder, newKit, output, PNG, put, repository } from "./support.mjs";

const EDIT = ["edit", { path: "a", old_string: "one", new_string: "two" }];
const DIFF = "--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-one\n+two\n";
const YES = { approved: true };

const texts = ({ read }) => read.map(({ text }) => text);
const ids = ({ pauses }) => pauses.map(({ id }) => id);
const newStore = () => join(newFolder(), "store.db");

/** A kit that asks before `edit` and `pay`. `ran` lists the calls to `pay` and `note`. */
function asking(t, options = {}) {
  const root = put(newFolder(), { a: "one\n" });
  const settings = { toolsets: ["files"], roots: [root], ask: ["edit"], store: newStore(), ...options };
  const ran = [];
  const noting = (approval) => ({
    approval,
    inputSchema: z.object({ word: z.string() }),
    execute: ({ word }) => ran.push(word) && word,
  });
  const kit = newKit(t, { ...settings, tools: { pay: noting(true), note: noting(false) } });
  return { kit, settings, root, ran, file: () => readFileSync(join(root, "a"), "utf8") };
}

for (const name of LOOPS) {
  const loop = loopCalled(name);
  const it = (title, body) => test(`${name}: ${title}`, body);
  const isStreaming = name.endsWith("streaming");
  const isAiSdk = name.startsWith("AI SDK");
  // These hold later calls back while one is paused, and let the person edit its arguments.
  const waitsInOrder = /^(createAgent|ToolNode|Mastra)/.test(name);

  /** Runs until the first pause. `resume` goes on from there with a new agent, each time from the saved text. */
  async function start(kit, calls, more = {}) {
    const script = { approvals: true, calls, ...more };
    const resumable = (run) => ({
      ...run,
      script,
      resume: async (decisions, other = kit) =>
        resumable(await loop(other, { ...script, saved: run.saved, decisions })),
    });
    return resumable(await loop(kit, script));
  }

  it("a call pauses with our message and diff, and runs when it is approved", async (t) => {
    const { kit, file } = asking(t);
    const paused = await start(kit, [EDIT]);
    const [request, ...others] = await kit.approvals.list();
    assert.deepEqual([request.toolCallId, request.tool, request.diff, others], ["c0", "edit", DIFF, []]);
    const description = waitsInOrder || name === "AI SDK 7" ? `${request.message}\n\n${DIFF}` : undefined;
    assert.deepEqual([paused.pauses, file()], [[{ id: "c0", description }], "one\n"]);
    const done = await paused.resume({ c0: YES });
    assert.deepEqual([done.pauses, file(), await kit.approvals.list()], [[], "two\n", []]);
    assert.match(texts(done)[0], /^Edited a/);
  });

  it("a call runs once although it is resumed twice", async (t) => {
    const { kit, ran } = asking(t);
    const paused = await start(kit, [["pay", { word: "rent" }]]);
    const read = [texts(await paused.resume({ c0: YES })), texts(await paused.resume({ c0: YES }))];
    assert.deepEqual([read, ran], [[["rent"], ["rent"]], ["rent"]]);
  });

  it("a later run may use the same id and arguments", async (t) => {
    const { kit, ran } = asking(t);
    for (const _ of [1, 2]) await (await start(kit, [["pay", { word: "rent" }]])).resume({ c0: YES });
    assert.deepEqual(ran, ["rent", "rent"]);
  });

  it("a refusal reaches the model", async (t) => {
    const { kit, file } = asking(t);
    const done = await (await start(kit, [EDIT])).resume({ c0: { approved: false, reason: "not today" } });
    assert.match(texts(done)[0], /not today/);
    assert.equal(file(), "one\n");
  });

  it("a file that has changed since its diff was shown is a conflict", async (t) => {
    const { kit, root, file } = asking(t);
    const paused = await start(kit, [EDIT]);
    put(root, { a: "one\nmore\n" });
    assert.match(texts(await paused.resume({ c0: YES }))[0], /^Error: .*changed/);
    assert.equal(file(), "one\nmore\n");
  });

  it("an approval runs nothing on a store that never had the request, however often it comes", async (t) => {
    const { kit, settings, file } = asking(t);
    const paused = await start(kit, [EDIT]);
    const other = newKit(t, { ...settings, store: newStore() });
    const first = await paused.resume({ c0: YES }, other);
    if (waitsInOrder) {
      assert.deepEqual(first.pauses, paused.pauses);
    } else {
      assert.match(texts(first)[0], /^Error: .*approv/);
      assert.match(texts(await paused.resume({ c0: YES }, other))[0], /^Error: /);
    }
    assert.equal(file(), "one\n");
  });

  it("each call of a reply needs its own approval, and runs once", async (t) => {
    const { kit, ran } = asking(t);
    const calls = ["note", "pay", "pay", "pay", "note"].map((tool, index) => [tool, { word: `w${index}` }]);
    const no = { approved: false, reason: "too much" };
    let run = await start(kit, calls);
    if (waitsInOrder) {
      const steps = [];
      for (const decision of [YES, no, YES]) {
        steps.push([...ids(run), ...ran]);
        run = await run.resume({ [ids(run)[0]]: decision });
      }
      assert.deepEqual(steps, [
        ["c1", "w0"],
        ["c2", "w0", "w1"],
        ["c3", "w0", "w1"],
      ]);
      assert.deepEqual([ran, texts(run)[4]], [["w0", "w1", "w3", "w4"], "w4"]);
    } else {
      assert.deepEqual(ids(run), ["c1", "c2", "c3"]);
      run = await run.resume({ c1: YES, c2: no, c3: YES });
      assert.deepEqual(ran, ["w0", "w4", "w1", "w3"]);
      assert.match(texts(run)[4], /^w4\n\[This ran before an earlier call/);
    }
    const [first, second, third, fourth] = texts(run);
    assert.deepEqual([run.pauses, first, second, fourth], [[], "w0", "w1", "w3"]);
    assert.match(third, /too much/);
  });

  it("one agent serves two users, and neither's approval is the other's", async (t) => {
    const { kit, root } = asking(t);
    put(root, { "ann/a": "one\n", "bob/a": "one\n" });
    const optionsOf = (userId) => ({ userId, roots: [join(root, userId)] });
    const caller = async (user) => (user === "ann" ? optionsOf(user) : kit.bind(optionsOf(user)));
    const [ann, bob] = await Promise.all(["ann", "bob"].map((user) => start(kit, [EDIT], { caller, user })));
    assert.deepEqual((await kit.approvals.list()).map(({ userId }) => userId).sort(), ["ann", "bob"]);
    const files = () => ["ann/a", "bob/a"].map((path) => readFileSync(join(root, path), "utf8"));
    await bob.resume({ c0: YES });
    assert.deepEqual(files(), ["one\n", "two\n"]);
    await ann.resume({ c0: YES });
    assert.deepEqual(files(), ["two\n", "two\n"]);
  });

  it("nothing runs for a caller that cannot be named", async (t) => {
    const { kit, ran } = asking(t);
    for (const [approvals, named] of [
      [false, undefined],
      [true, null],
      [false, false],
    ]) {
      const script = { approvals, caller: () => named, calls: [["note", { word: "w" }]] };
      const said = await loop(kit, script).then(texts, ({ message }) => [message]);
      assert.match(said[0], /`caller` must give a bound toolkit or the options for `bind`, not /);
    }
    assert.deepEqual(ran, []);
  });

  if (waitsInOrder) {
    it("edited arguments run in place of the model's, and pass the gate again", async (t) => {
      const { kit, root, file } = asking(t);
      put(root, { ".env": "one\n" });
      const editing = async (edits) => {
        const paused = await start(kit, [EDIT]);
        return texts(await paused.resume({ c0: { approved: true, edited: { ...EDIT[1], ...edits } } }))[0];
      };
      assert.match(await editing({ path: ".env" }), /^Error: .*\.env/);
      assert.match(await editing({ colour: 1 }), /^Error: .*`colour`/);
      await editing({ new_string: "three" });
      assert.deepEqual([file(), readFileSync(join(root, ".env"), "utf8")], ["three\n", "one\n"]);
    });
  }

  if (isStreaming) continue;

  it("another process resumes a run, and the call does not run again here", async (t) => {
    const { kit, settings, file } = asking(t);
    const paused = await start(kit, [EDIT]);
    const script = { ...paused.script, saved: paused.saved, decisions: { c0: YES } };
    const job = join(put(newFolder(), { job: { name, settings, script } }), "job");
    const there = JSON.parse(output(process.execPath, ["tests/node/frameworks/resume.mjs", job], repository));
    assert.match(there[0], /^Edited a/);
    assert.deepEqual([file(), texts(await paused.resume({ c0: YES }))], ["two\n", there]);
  });

  it("without `approvals`, the kit's approver decides", async (t) => {
    const { kit, ran } = asking(t, { approver: ({ arguments: { word } }) => word === "yes" });
    const run = await loop(kit, { calls: ["no", "yes"].map((word) => ["pay", { word }]) });
    assert.deepEqual([run.pauses, ran], [[], ["yes"]]);
  });

  it("a question in mid-call still goes to the kit's approver", async (t) => {
    const execute = async (_, context) => {
      await context.requestHumanApproval("Sure?");
      return "sure";
    };
    const kit = newKit(t, { store: newStore(), tools: { ask: { execute } }, approver: () => true });
    assert.deepEqual(texts(await start(kit, [["ask", {}]])), ["sure"]);
  });

  for (const approvals of [false, true]) {
    const mode = approvals ? "with approvals" : "without approvals";
    // ai-sdk.test.mjs has these, in more detail.
    if (isAiSdk && !approvals) continue;

    it(`${mode}, the model sees our schemas, its arguments are repaired, and failures reach it`, async (t) => {
      const tools = {
        add: { inputSchema: z.object({ a: z.int(), b: z.int() }), execute: ({ a, b }) => a + b },
        crash: { execute: () => Promise.reject(new RangeError("walnut")) },
        refuse: { execute: () => Promise.reject(new ToolError("no such order.")) },
      };
      const kit = newKit(t, { tools, store: newStore() });
      const calls = [
        ["add", { a: "2", b: 3 }],
        ["add", { a: 1, bb: 2 }],
        ["crash", {}],
        ["refuse", {}],
      ];
      const run = await loop(kit, { approvals, calls });
      assert.deepEqual(texts(run), await Promise.all(calls.map(async (call) => (await kit.call(...call)).text)));
      assert.doesNotMatch(JSON.stringify(run.read), /walnut/);
      const listed = kit
        .definitions("openai")
        .map(({ function: { name, parameters } }) => ({ name, schema: parameters }));
      assert.deepEqual(run.offered, listed);
    });

    it(`${mode}, a picture reaches the model as one`, async (t) => {
      const root = newFolder();
      writeFileSync(join(root, "dot.png"), PNG, "base64");
      const kit = newKit(t, { roots: [root], store: newStore() });
      const [{ raw }] = (await loop(kit, { approvals, calls: [["read", { path: "dot.png" }]] })).read;
      const expected = {
        "AI SDK 6": { type: "image-data", data: PNG, mediaType: "image/png" },
        "AI SDK 7": { type: "file", data: { type: "data", data: PNG }, mediaType: "image/png" },
        "Agents SDK": { type: "input_image", image: `data:image/png;base64,${PNG}` },
        createAgent: { type: "image", data: PNG, mimeType: "image/png" },
        ToolNode: { type: "image", data: PNG, mimeType: "image/png" },
        Mastra: { type: "image-data", data: PNG, mediaType: "image/png" },
      };
      const [, ...media] = raw.value ?? raw.output ?? raw.content;
      assert.deepEqual(JSON.parse(JSON.stringify(media)), [expected[name]]);
    });

    it(`${mode}, a reply's calls run in order`, async (t) => {
      const log = [];
      const bothLook = gate();
      // Mastra runs one call at a time if any tool can pause.
      const overlaps = !(name === "Mastra" && approvals);
      const step = (label, wait) => async () => {
        log.push(`${label} starts`);
        if (log.filter((line) => line === "look starts").length === 2) bothLook.open();
        await wait();
        log.push(`${label} ends`);
      };
      const look = { readOnly: true, execute: step("look", () => overlaps && bothLook.opened) };
      // With approvals, a tool that has no hints keeps its place too.
      const changing = { execute: step("change", setImmediate), ...(!approvals && { readOnly: false }) };
      const kit = newKit(t, { tools: { change: changing, look }, store: newStore() });
      await loop(kit, { approvals, calls: ["change", "look", "look", "change"].map((tool) => [tool, {}]) });
      const change = ["change starts", "change ends"];
      const looks = overlaps ? ["starts", "starts", "ends", "ends"] : ["starts", "ends", "starts", "ends"];
      assert.deepEqual(log, [...change, ...looks.map((word) => `look ${word}`), ...change]);
    });

    it(`${mode}, aborting the run stops its tool`, async (t) => {
      let seen;
      const execute = (_, { signal }) => {
        seen = signal;
        return once(signal, "abort");
      };
      const kit = newKit(t, { tools: { wait: { execute } }, store: newStore() });
      const controller = new AbortController();
      const ended = Promise.allSettled([loop(kit, { approvals, calls: [["wait", {}]], signal: controller.signal })]);
      await eventually(() => seen);
      controller.abort();
      await ended;
      await eventually(() => seen.aborted);
    });

    it(`${mode}, a call in a reply that was cut off does not run`, async (t) => {
      const { kit, root } = asking(t);
      // Mastra does not tell a tool how the reply ended, so there only arguments that are broken off stop the call.
      const input = name === "Mastra" ? '{"path": "b", "content": "ha' : { path: "b", content: "half" };
      await loop(kit, { approvals, calls: [["write", input]], ending: "length" });
      assert.deepEqual(readdirSync(root), ["a"]);
    });
  }

  it("a mounted tool is approved and called by the names that every provider takes", async (t) => {
    const inputSchema = { type: "object", properties: { $top: { type: "integer" } } };
    const kit = newKit(t, { toolsets: [], store: newStore(), ask: ["mail.list"] });
    await kit.mount(new Toolkit({ "mail.list": { inputSchema, execute: (given) => given } }));
    const [{ name: alias, input_schema }] = kit.definitions("anthropic");
    const [field] = Object.keys(input_schema.properties);
    const paused = await start(kit, [[alias, { [field]: "3" }]]);
    const done = await paused.resume({ c0: waitsInOrder ? { ...YES, edited: { [field]: 4 } } : YES });
    assert.match(texts(done)[0], waitsInOrder ? /^\{"\$top":4\}/ : /^\{"\$top":3\}$/);
  });
}

test("an adapter refuses options that it does not have", () => {
  const kit = new Toolkit();
  for (const method of ["toAiSdk", "toOpenAiAgents", "toLangChain", "toMastra"]) {
    const refuses = (options, message) => assert.throws(() => kit[method](options), { name: "SetupError", message });
    refuses({ approval: true }, new RegExp(`^${method} takes no options but .* Give \`approval\` to`));
    refuses({ approvals: "yes" }, `${method}: \`approvals\` must be true or false, not a string.`);
    refuses({ caller: "ann" }, "`caller` must be a function, not a string.");
  }
});
