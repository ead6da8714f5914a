// What is particular to LangChain and LangGraph. frameworks.test.mjs has what all the adapters share.

import "./frameworks/quiet.mjs";
import assert from "node:assert/strict";
import { cpSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createMiddleware } from "langchain";
import { z } from "zod";
import { graphOf } from "./frameworks/langchain.mjs";
import { newFolder, newKit, output, project } from "./support.mjs";

const THREAD = { configurable: { thread_id: "t" } };
const GO = { messages: [{ role: "user", content: "Go." }] };
const APPROVE = { decisions: [{ type: "approve" }] };

const answers = ({ messages }) => messages.filter(({ type }) => type === "tool").map(({ content }) => content);

/** `pay` and `peek` need approval, `note` does not, and `ask` interrupts the graph itself. `ran` lists their calls. */
function newTools(t, options = { approvals: true }) {
  const ran = [];
  const inputSchema = z.object({ word: z.string() });
  const execute = ({ word }) => ran.push(word) && word;
  const tools = {
    pay: { inputSchema, execute, approval: true },
    peek: { inputSchema, execute, approval: true, readOnly: true },
    note: { inputSchema, execute, readOnly: false },
    ask: { inputSchema, execute: ({ word }) => execute({ word: interrupt(word) }) },
  };
  const kit = newKit(t, { toolsets: [], tools, store: join(newFolder(), "store.db") });
  return { kit, ran, tools: kit.toLangChain(options) };
}

const callsTo = (...tools) => ({ calls: tools.map((tool, index) => [tool, { word: `w${index}` }]) });

for (const kind of ["createAgent", "ToolNode"]) {
  test(`${kind}: the interrupt has the middleware's shape, and may be resumed by its id`, async (t) => {
    const { kit, tools, ran } = newTools(t);
    const graph = graphOf(kind, tools, callsTo("peek", "peek"));
    let result = await graph.invoke(GO, THREAD);
    for (const word of ["w0", "w1"]) {
      const [{ message }] = await kit.approvals.list();
      const [{ id, value }, ...others] = result.__interrupt__;
      const expected = {
        actionRequests: [{ name: "peek", args: { word }, description: message }],
        reviewConfigs: [{ actionName: "peek", allowedDecisions: ["approve", "edit", "reject"] }],
      };
      assert.deepEqual([value, others], [expected, []]);
      result = await graph.invoke(new Command({ resume: { [id]: APPROVE } }), THREAD);
    }
    assert.deepEqual(
      [answers(result), ran.toSorted()],
      [
        ["w0", "w1"],
        ["w0", "w1"],
      ],
    );
  });

  test(`${kind}: a decision that cannot be read is asked for again, with the reason`, async (t) => {
    const { tools, ran } = newTools(t);
    const graph = graphOf(kind, tools, callsTo("pay"));
    await graph.invoke(GO, THREAD);
    for (const [resume, error] of [
      [true, /^Resume with/],
      [{ decisions: [{ type: "accept" }] }, /must be one of approve, edit, reject/],
      [{ decisions: [{ type: "approve", args: {} }] }, /no field `args`/],
      [{ decisions: [{ type: "edit", editedAction: { name: "note", args: {} } }] }, /name: "pay"/],
    ]) {
      const { __interrupt__ } = await graph.invoke(new Command({ resume }), THREAD);
      assert.match(__interrupt__[0].value.error, error);
    }
    assert.deepEqual(ran, []);
    assert.deepEqual(answers(await graph.invoke(new Command({ resume: APPROVE }), THREAD)), ["w0"]);
  });

  for (const approvals of [false, true]) {
    test(`${kind}: a tool's own interrupt holds back later calls, with approvals: ${approvals}`, async (t) => {
      const { tools, ran } = newTools(t, { approvals });
      const graph = graphOf(kind, tools, callsTo("ask", "note"));
      const { __interrupt__ } = await graph.invoke(GO, THREAD);
      assert.deepEqual([__interrupt__.map(({ value }) => value), ran], [["w0"], []]);
      const result = await graph.invoke(new Command({ resume: "said" }), THREAD);
      assert.deepEqual(
        [answers(result), ran],
        [
          ["said", "w1"],
          ["said", "w1"],
        ],
      );
    });
  }

  test(`${kind}: the answer to a tool's own interrupt is not taken for a decision`, async (t) => {
    const { tools, ran } = newTools(t);
    const graph = graphOf(kind, tools, callsTo("ask", "pay"));
    await graph.invoke(GO, THREAD);
    await graph.invoke(new Command({ resume: "said" }), THREAD);
    assert.deepEqual(ran, ["said"]);
    await graph.invoke(new Command({ resume: APPROVE }), THREAD);
    assert.deepEqual(ran, ["said", "w1"]);
  });

  test(`${kind}: a stream shows the tool's run and the interrupt`, async (t) => {
    const graph = graphOf(kind, newTools(t).tools, callsTo("note", "pay"));
    const events = [];
    for await (const { event, name } of graph.streamEvents(GO, { ...THREAD, version: "v2" })) {
      if (event === "on_tool_end") events.push(name);
    }
    for await (const update of await graph.stream(new Command({ resume: APPROVE }), THREAD)) {
      events.push(...(update.tools?.messages ?? []).map(({ content }) => content));
    }
    assert.deepEqual(events, ["note", "w0", "w1"]);
  });
}

test("a resumed call does not wait for one that ended before the pause", async (t) => {
  const graph = graphOf("createAgent", newTools(t).tools, callsTo("note", "pay"));
  await graph.invoke(GO, THREAD);
  // With the clock stopped, a wait for the first call to start would never end.
  t.mock.timers.enable({ apis: ["setTimeout"] });
  assert.deepEqual(answers(await graph.invoke(new Command({ resume: APPROVE }), THREAD)), ["w0", "w1"]);
});

test("a call that middleware delays keeps its place", async (t) => {
  const { tools, ran } = newTools(t, {});
  const wrapToolCall = async (request, handler) => {
    if (request.toolCall.id === "c0") for (const _ of Array(20)) await setImmediate();
    return handler(request);
  };
  const middleware = [createMiddleware({ name: "slow", wrapToolCall })];
  await graphOf("createAgent", tools, callsTo("note", "note"), { middleware }).invoke(GO, THREAD);
  assert.deepEqual(ran, ["w0", "w1"]);
});

test("a node that gives its tools no state still keeps their order, and runs no call that was cut off", async (t) => {
  const { tools, ran } = newTools(t, {});
  const note = tools.find(({ name }) => name === "note");
  const calls = ["w0", "w1", "w2"].map((word) => ({ type: "tool_call", name: "note", id: word, args: { word } }));
  const reply = new AIMessage({ content: "", tool_calls: calls, response_metadata: { finish_reason: "length" } });
  const lastFirst = async (_state, config) => ({
    messages: await Promise.all(calls.toReversed().map((call) => note.invoke(call, config))),
  });
  const graph = new StateGraph(MessagesAnnotation).addNode("tools", lastFirst).addEdge(START, "tools").compile();
  const [cut] = answers(await graph.invoke({ messages: [reply] }));
  assert.match(cut, /not run/);
  assert.deepEqual(ran, ["w0", "w1"]);
});

test("outside a graph, a tool answers with its text or a message, and refuses what needs approval", async (t) => {
  const { kit, tools, ran } = newTools(t);
  const { pay, note } = Object.fromEntries(tools.map((tool) => [tool.name, tool]));
  assert.equal(await note.invoke({ word: "plain" }), "plain");
  const call = { type: "tool_call", id: "c0", args: { word: "w" } };
  const noted = await note.invoke({ ...call, name: "note" });
  assert.ok(noted instanceof ToolMessage);
  assert.deepEqual([noted.status, noted.artifact], ["success", { status: "ok", text: "w", value: "w" }]);
  const { status, artifact } = await pay.invoke({ ...call, name: "pay" });
  assert.deepEqual([status, artifact.error.code, ran], ["error", "denied", ["plain", "w"]]);
  assert.deepEqual(await kit.approvals.list(), []);
});

test("with no framework installed, only toLangChain fails, and says what to install", () => {
  const program = `
    const kit = new (require("toolhaft").Toolkit)({ toolsets: ["files"] });
    console.log([kit.toAiSdk(), kit.toOpenAiAgents(), kit.toMastra()].map((tools) => Object.keys(tools).length > 0));
    try { kit.toLangChain(); } catch (error) { console.log(String(error)); }`;
  const copy = (from, to) => {
    for (const part of ["dist", "package.json"])
      cpSync(join(realpathSync(from), part), join(to, part), { recursive: true });
  };
  assert.equal(
    output(process.execPath, ["main.cjs"], project({ "main.cjs": program }, copy)),
    "[ true, true, true ]\nSetupError: toLangChain needs @langchain/core " +
      "(Cannot find module '@langchain/core/tools'). Run `npm install @langchain/core`.\n",
  );
});
