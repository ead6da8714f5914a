// Tools from a folder, and from packages that npm has installed.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { PluginError, Toolkit } from "toolhaft";
import { newFolder, output, put, repository } from "./support.mjs";

const names = (kit) => kit.items().map(([name]) => name);
const one = "{ execute: () => 1 }";

test("a folder gives one tool a file, in name order, from either module system", async () => {
  const folder = put(newFolder(), {
    "lookup_order.mjs": `export const lookup_order = ${one}; export const other = ${one};`,
    "send-mail.mjs": `export const sendMail = ${one};`,
    "a.cjs": `module.exports = ${one};`,
    "b.cjs": `Object.assign(exports, { __esModule: true, default: ${one} });`,
    "c.mjs": `export default class { name = "own_name"; execute() { return 1; } }`,
    ...Object.fromEntries(["_shared.mjs", "a.test.mjs", "a.d.ts", "notes.md", "deep/d.mjs"].map((name) => [name, "?"])),
  });
  const kit = new Toolkit();
  const loaded = await kit.loadDirectory(pathToFileURL(folder));
  assert.deepEqual([loaded, names(kit)], [["a", "b", "own_name", "lookup_order", "send-mail"], loaded]);
  for (const name of loaded) assert.equal(await kit.run(name), 1);
});

test("a broken file is named, and its folder adds nothing", async () => {
  for (const [source, problem] of [
    ["throw new Error('no database');", "no database"],
    ["export function b() {}", "must export a tool"],
  ]) {
    const kit = new Toolkit();
    const folder = put(newFolder(), { "a.mjs": `export default ${one};`, "b.mjs": source });
    await assert.rejects(kit.loadDirectory(folder), { name: "SetupError", message: RegExp(`b.mjs: .*${problem}`) });
    assert.deepEqual(names(kit), []);
  }
  await assert.rejects(new Toolkit().loadDirectory(join(newFolder(), "gone")), { name: "SetupError", message: /gone/ });
});

/** Writes a package, which is given as its manifest's fields and its `tools.js`. */
function putPackage(folder, name, [fields, source]) {
  const manifest = { name, version: "1.0.0", exports: {}, toolhaft: { tools: "./tools.js" }, ...fields };
  return put(folder, { "package.json": manifest, "tools.js": source });
}

/** Makes a project that has these packages, without the time that npm takes. */
function projectWith(packages) {
  const project = newFolder();
  for (const [name, files] of Object.entries(packages)) putPackage(join(project, "node_modules", name), name, files);
  return project;
}

/** Makes a project in which npm has installed these packages and the tarballs. */
function installedByNpm(packages, { project, tarballs }) {
  const folders = Object.entries(packages).map(([name, files]) => putPackage(newFolder(), name, files));
  put(project, { "package.json": {} });
  output("npm", ["install", "--offline", "--no-audit", "--install-links", ...folders, ...tarballs], project);
  return project;
}

const esm = { type: "module" };
const trap = [{}, "throw new Error('this was not to be loaded');"];

test("a program loads its own plugins in name order, and none from above it or from where it works", (t) => {
  const dist = join(repository, "target/packages");
  const tarballs = readdirSync(dist)
    .filter((name) => name.endsWith(".tgz"))
    .map((name) => join(dist, name));
  if (tarballs.length === 0) return t.skip("it needs the tarball from `scripts/build packages`");
  const above = projectWith({ planted: trap });
  const project = installedByNpm(
    {
      zebra: [{}, `module.exports = (kit) => kit.tool({ name: "cjs", execute: () => 1 });`],
      apple: [
        esm,
        `export default async (kit) => kit.register(await import("toolhaft").then(({ tool }) => ({ esm: tool(${one}) })));`,
      ],
      "@scope/mango": [esm, `export default { listed: ${one} };`],
      pear: [
        { toolhaft: { tools: "tools" } },
        `exports.__esModule = true; exports.default = (kit) => kit.register("compiled", ${one});`,
      ],
      plain: [{ toolhaft: undefined, peerDependencies: { toolhaft: "*" } }, trap[1]],
    },
    { project: join(above, "app"), tarballs },
  );
  put(project, {
    "src/main.mjs": `
      import { Toolkit } from "toolhaft";
      const kit = new Toolkit();
      console.log(JSON.stringify([await kit.loadPlugins(), await kit.loadPlugins(), kit.items().map(([name]) => name), await kit.run("esm")]));
      const inputSchema = { "~standard": { vendor: "valibot" } };
      try { kit.tool({ name: "odd", inputSchema, execute() {} }); } catch (error) { console.log(error.message); }`,
  });
  const [loaded, refusal] = output(process.execPath, [join(project, "src/main.mjs")], above).split("\n");
  assert.deepEqual(JSON.parse(loaded), [
    ["@scope/mango", "apple", "pear", "zebra"],
    [],
    ["listed", "esm", "compiled", "cjs"],
    1,
  ]);
  assert.match(refusal, /needs `@valibot\/to-json-schema`/);
});

test("loading grants nothing", async () => {
  const from = projectWith({ both: [esm, `export default { shown: ${one}, hidden: ${one} };`] });
  const kit = new Toolkit({ allowlist: ["shown"] });
  await kit.loadPlugins({ from });
  assert.equal(await kit.run("shown"), 1);
  assert.equal((await kit.call("hidden")).error.code, "unknown_tool");
  assert.equal((await kit.bind({ principal: [] }).call("shown")).error.code, "denied");
  await assert.rejects(kit.loadPlugins({ form: from }), { name: "SetupError" });
});

for (const [fault, plugin, problem] of [
  ["throws", [esm, "export default async () => { throw new Error('no licence'); };"], /no licence/],
  ["does not parse", [{}, "}"], /Unexpected token/],
  ["exports nothing of use", [{}, "exports.version = 1;"], /must export/],
  ["names a missing module", [{ toolhaft: { tools: "./gone.js" } }, ""], /gone\.js/],
  ["takes another's name", [esm, `export default { first: ${one} };`], /already has/],
]) {
  test(`a plugin that ${fault} is named, and stops the loading`, async () => {
    const from = projectWith({ a: [esm, `export default { first: ${one} };`], broken: plugin, c: trap });
    const kit = new Toolkit();
    const error = await kit.loadPlugins({ from }).catch((error) => error);
    assert.ok(error instanceof PluginError);
    assert.deepEqual([error.plugin, names(kit)], ["broken", ["first"]]);
    assert.match(error.message, /`broken`/);
    assert.match(error.cause.message, problem);
  });
}
