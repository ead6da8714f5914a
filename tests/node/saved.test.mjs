// Saved kits. Each is saved by a process of its own, so that loading cannot lean on what that one left in memory.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { appendFileSync, cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SetupError, Toolkit } from "toolhaft";
import { perform } from "../../node_modules/toolhaft/dist/operations.js";
import { BINARY, LAUNCHER, newFolder, output, project, put } from "./support.mjs";

const ESM = 'import { Toolkit, ToolError, task, tool } from "toolhaft"; import { z } from "zod";';
const ADD = `tool({ name: "add", inputSchema: z.object({ a: z.number(), b: z.number().default(3) }),
  execute: ({ a, b }) => a + b })`;
const KIT = 'const kit = new Toolkit("math-tools", { namespace: "demo", store: "file:kits.db" });';
const MATH = {
  "tools.mjs": `${ESM} export const add = ${ADD};`,
  "save.mjs": `${ESM} import { appendFileSync } from "node:fs"; import { add } from "./tools.mjs";
    appendFileSync(new URL("runs", import.meta.url), "x"); ${KIT} console.log(await kit.register(add).save());`,
};

function saved(files, install) {
  const folder = project(files, install);
  const script = Object.keys(files).find((name) => name.startsWith("save."));
  assert.equal(output(process.execPath, [script], folder), "demo/math-tools:1\n");
  return { folder, store: `file:${folder}/kits.db` };
}

async function loaded(t, ...given) {
  const kit = await Toolkit.load(...given);
  t.after(() => kit.close());
  return kit;
}

test("a kit loads in Node and on both command lines once its script is gone, which never runs again", async (t) => {
  const { folder, store } = saved(MATH);
  rmSync(join(folder, "save.mjs"));
  for (const given of [
    ["demo/math-tools:1", { store }],
    ["math-tools", { namespace: "demo", store }],
    [{ name: "math-tools", namespace: "demo", version: 1, store }],
    [{ name: "demo/math-tools", version: "1" }, { store }],
  ]) {
    assert.equal(await (await loaded(t, ...given)).run("add", { a: 2 }), 5);
  }
  const source = ["--kit", "demo/math-tools:1", "--registry-db", store];
  for (const program of [LAUNCHER, BINARY]) {
    for (const flags of [[], ["--allow", "add"]]) {
      assert.equal(output(program, ["call", ...source, ...flags, "add", '{"a": 2}'], newFolder()), "5\n");
    }
    const [entry] = Object.values(JSON.parse(output(program, ["mcp-json", ...source], newFolder())).mcpServers);
    const client = await Toolkit.fromMcp({ ...entry, cwd: newFolder() });
    assert.equal((await client.call("add", { a: 2, b: 3 })).text, "5");
    await client.close();
  }
  assert.match(
    output(BINARY, ["kits", "show", ...source.slice(1)]),
    /add\(\{ a: number, b\?: number \}\).*tools\.mjs/s,
  );
  assert.equal(readFileSync(join(folder, "runs"), "utf8"), "x");
});

test("a tool is found however a module exports it", async (t) => {
  const says = (word) => `execute: () => "${word}"`;
  const { store } = saved({
    "tools.mjs": `${ESM} import { wrap } from "./wrap.mjs";
      export const plain = { ${says("plain")} }, list = [tool({ name: "listed", ${says("listed")} })];
      export const wrapped = tool({ execute: wrap("wrapped") }), made = { execute: wrap("named") };
      export class Class { execute() { return "class"; } }
      export const instance = new (class { #word = "instance"; execute() { return this.#word; } })();
      export function bare({ word = "bare" }) { return word; }`,
    "wrap.mjs": "export const wrap = (word) => () => word;",
    "other.mjs": 'import { wrap } from "./wrap.mjs"; export const named = { execute: wrap("named") };',
    "common.cjs": `module.exports = { all: { common: require("toolhaft").tool({ ${says("common")} }) } };`,
    "app.mjs": `${ESM} export const kit = new Toolkit(); kit.tool({ name: "held", ${says("held")} });`,
    "folder/filed.mjs": `export default class { execute() { return "filed"; } }`,
    "node_modules/extra/package.json": { toolhaft: { tools: "./main.mjs" } },
    "node_modules/extra/main.mjs": `export default (kit) => {
      kit.register({ plugin: { ${says("plugin")} }, via: { execute: async () => (await kit.run("plain"), "via") } }); };`,
    "save.mjs": `${ESM} import * as t from "./tools.mjs"; import common from "./common.cjs";
      import { named } from "./other.mjs"; import { kit as app } from "./app.mjs"; ${KIT}
      kit.register({ plain: t.plain, wrapped: t.wrapped, class: t.Class, instance: t.instance, named });
      kit.register(t.list).register(common.all).register(app.get("held"));
      kit.tool({ name: "bare", inputSchema: { type: "object", properties: { word: {} } }, execute: t.bare });
      kit.tool({ ...t.plain, name: "guarded", approval: true });
      await kit.loadDirectory("folder"); await kit.loadPlugins();
      console.log(await kit.save({ modules: ["other.mjs"] }));`,
  });
  const kit = await loaded(t, "demo/math-tools", { store });
  const names = "plain wrapped class instance named listed common held bare filed plugin via".split(" ");
  for (const name of names) assert.equal(await kit.run(name), name);
  assert.equal(await kit.check("guarded"), "ask");
  assert.equal(kit.definitions().length, names.length + 1);
  assert.equal(await kit.register(), "demo/math-tools:1");
});

test("a CommonJS script saves, and so does one that only imports an app's kit", async (t) => {
  for (const files of [
    {
      "tools.cjs": 'exports.add = require("toolhaft").tool({ name: "add", execute: () => 5 });',
      "save.cjs": `const { Toolkit } = require("toolhaft"); ${KIT}
        kit.register(require("./tools.cjs")).register().then(console.log);`,
    },
    {
      "app.mjs": `${ESM} export ${KIT} kit.tool({ name: "add", execute: () => 5 });`,
      "save.mjs": 'import { kit } from "./app.mjs"; console.log(await kit.save());',
    },
  ]) {
    assert.equal(await (await loaded(t, "demo/math-tools", { store: saved(files).store })).run("add"), 5);
  }
});

test("what an import would not bring back is refused by name, and nothing is saved", () => {
  const save = "await kit.save().catch((error) => console.log(error.code, error.message));";
  for (const files of [
    { "save.mjs": `${ESM} ${KIT} export const add = kit.tool(${ADD}); ${save}` },
    { "save.mjs": 'import "./inner.mjs";', "inner.mjs": `${ESM} ${KIT} export const add = kit.tool(${ADD}); ${save}` },
    {
      "tools.mjs": `${ESM} export const make = () => ${ADD};`,
      "save.mjs": `${ESM} import { make } from "./tools.mjs"; ${KIT} kit.register(make()); ${save}`,
    },
    {
      "tools.mjs": `${ESM} export ${KIT} export const fill = () => kit.tool(${ADD});`,
      "save.mjs": `import { kit, fill } from "./tools.mjs"; fill(); ${save}`,
    },
    {
      "tools.mjs": "export const add = ({ a }) => a;",
      "save.mjs": `${ESM} import { add } from "./tools.mjs"; ${KIT}
        kit.tool({ name: "add", inputSchema: z.object({ a: z.number().refine((a) => a > 0) }), execute: add }); ${save}`,
    },
    { ...MATH, "tools.mjs": `import "./save.mjs"; ${MATH["tools.mjs"]}` },
  ]) {
    const cwd = project(files);
    const { stdout, stderr } = spawnSync(process.execPath, ["save.mjs"], { cwd, encoding: "utf8" });
    assert.match(stdout + stderr, /`add` cannot be saved.*Export each tool/);
    assert.ok(!existsSync(join(cwd, "kits.db")));
  }
});

test("a mount, a hook and a wrong option are refused at save", async () => {
  const store = `file:${newFolder()}/kits.db`;
  const mounting = new Toolkit("a", { store }).mount(new Toolkit({ far: { execute: () => 1 } }));
  await assert.rejects(mounting.save(), { code: "unsupported", message: /`far`/ });
  await assert.rejects(new Toolkit("a", { store, hooks: { before: [() => {}] } }).save(), /`hooks`/);
  await assert.rejects(new Toolkit("a", { store }).save({ version: 2 }), SetupError);
  await assert.rejects(new Toolkit("a", { store }).save({ modules: ["gone.mjs"] }), /gone\.mjs/);
  await assert.rejects(Toolkit.load("a", { store }), { code: "not_found" });
  await assert.rejects(Toolkit.load({ store }), SetupError);
});

test("the same content saves again, other content is a conflict, and changed code does not load or run", async () => {
  const { folder, store } = saved(MATH);
  assert.equal(output(process.execPath, ["save.mjs"], folder), "demo/math-tools:1\n");
  appendFileSync(join(folder, "tools.mjs"), 'console.log("changed code ran");');
  assert.match(spawnSync(process.execPath, ["save.mjs"], { cwd: folder }).stderr.toString(), /code: 'conflict'/);

  await assert.rejects(Toolkit.load("demo/math-tools", { store }), { code: "conflict", message: /`add`.*tools\.mjs/ });
  const words = ["call", "--kit", "demo/math-tools", "--registry-db", store, "add"];
  const { status, stderr } = spawnSync(LAUNCHER, words, { encoding: "utf8" });
  assert.equal(status, 2);
  assert.match(stderr, /^toolhaft: --kit demo\/math-tools:1: .*no longer matches its hash/);
  rmSync(join(folder, "tools.mjs"));
  await assert.rejects(Toolkit.load("demo/math-tools", { store }), { code: "not_found", message: /is gone/ });
});

test("a schema that has changed in an imported module is an error at load", async () => {
  const { folder, store } = saved({
    ...MATH,
    "schema.mjs": 'export default { type: "object" };',
    "tools.mjs":
      'import inputSchema from "./schema.mjs"; export const add = { name: "add", inputSchema, execute() {} };',
  });
  put(folder, { "schema.mjs": 'export default { type: "object", required: ["a"] };' });
  await assert.rejects(Toolkit.load("demo/math-tools", { store }), { code: "conflict", message: /input_schema/ });
});

test("settings come back, secrets are not stored, and options given to load replace settings", async (t) => {
  const folder = put(newFolder(), { "a.txt": "text" });
  const store = `file:${newFolder()}/kits.db`;
  const settings = { toolsets: ["files"], roots: [folder], ask: ["write"], approver: "defer", httpToken: "hunter2" };
  const limits = { outputBytes: 5000 };
  assert.equal(await new Toolkit("notes", { ...settings, limits, store, version: 7 }).save(), "default/notes:7");
  assert.ok(!readFileSync(store.slice(5)).includes("hunter2"));

  const write = async (options) =>
    (await (await loaded(t, "notes", { store, ...options })).call("write", { path: "b", content: "" })).status;
  assert.equal(await (await loaded(t, "notes", { store })).resolvePath("a.txt"), join(folder, "a.txt"));
  assert.equal(await write({ ask: undefined }), "pending");
  assert.equal(await write({ readOnly: true }), "error");
  assert.equal(await write({ approver: () => true }), "ok");
});

test("a kit of another language is loaded through its launcher, whatever defaults it spelt out", async (t) => {
  const store = `file:${newFolder()}/kits.db`;
  const launcher = [
    process.execPath,
    join(project({ "app.mjs": `${ESM} await new Toolkit([${ADD}]).serve();` }), "app.mjs"),
  ];
  // What that language's binding would store.
  const config = join(put(newFolder(), { "kit.json": { approver: null, locations: false } }), "kit.json");
  const foreign = new Toolkit("math", {
    store,
    config,
    tools: { add: { inputSchema: { type: "object" }, execute: assert.fail } },
  });
  const tools = { add: { signature: "add(a, b)", code: {} } };
  assert.ok((await perform(foreign.kitHandle, { op: "save", language: "other", launcher, tools })).ok);
  assert.equal((await (await loaded(t, "math", { store })).call("add", { a: 2 })).text, "5");
});

test("a saved kit's tasks run under `worker --kit`, with the copy of the package that they import", async (t) => {
  const files = {
    "tools.mjs": `${ESM} export const build = task({ retries: 1, backoff: 0, execute: (_, { attempt }) => {
        throw new ToolError("attempt " + attempt); } });
      export const order = tool({ durable: true, execute: async () => (await build.defer()).result() });`,
    "save.mjs": `${ESM} import * as tools from "./tools.mjs"; ${KIT} console.log(await kit.register(tools).save());`,
  };
  const { store } = saved(files, (from, to) => cpSync(from, to, { recursive: true }));
  const kit = await loaded(t, "demo/math-tools", { store });
  const handle = await kit.defer("build");
  output(LAUNCHER, ["worker", "--kit", "demo/math-tools", "--registry-db", store, "--until-idle"], newFolder());
  await assert.rejects(handle.result(), { message: "attempt 2" });
});
