// The package in a program that esbuild has bundled, and in a Next.js server.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import {
  copyFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { eventually, newFolder, output, put, repository } from "./support.mjs";

process.env.NEXT_TELEMETRY_DISABLED = "1";

const PACKAGES = join(repository, "node_modules");
const ADVICE = /`--external:toolhaft`.*`serverExternalPackages: \["toolhaft"\]`/;
const NEXT = "node_modules/next/dist/bin/next";

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

/** Uses a file tool, a command, the host's own tools, and a tool from a file that is not in the bundle. */
const WORK = `
  import { context, ToolError, Toolkit } from "toolhaft";
  export async function work() {
    const kit = new Toolkit({ toolsets: ["files", "shell"], roots: [process.env.ROOT] });
    kit.tool({ name: "show", execute: async () => (await context.call("shell", { command: "cat a.txt" })).text });
    kit.tool({ name: "refuse", execute() { throw new ToolError("not today", { code: "closed" }); } });
    await kit.loadDirectory(process.env.ROOT + "/tools");
    await kit.run("write", { path: "a.txt", content: "hello" });
    const results = [await kit.run("show"), (await kit.call("refuse")).error.code, await kit.run("outside")];
    await kit.close();
    return results;
  }`;
const RESULTS = ["hello\n", "closed", 3];
const PROGRAM = {
  "work.mjs": WORK,
  "main.mjs": `import { work } from "./work.mjs"; work().then((results) => console.log(JSON.stringify(results)));`,
};

/** The environment in which `work` runs. */
function withNewRoot() {
  const root = put(newFolder(), { "tools/outside.mjs": "export default { execute: () => 3 };" });
  return { ...process.env, ROOT: root };
}

/** Copies a folder with hard links where it can, since the native modules are large. */
function linkFolder(from, to) {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) {
      linkFolder(source, target);
      continue;
    }
    try {
      linkSync(source, target);
    } catch {
      copyFileSync(source, target);
    }
  }
}

/** Installs the package as a real folder, laid out as by a build from `source` or as by a `release`. */
function projectWith(layout, files) {
  const project = put(realpathSync(newFolder()), files);
  const folder = join(project, "node_modules/toolhaft");
  const manifest = readJson(join(PACKAGES, "toolhaft/package.json"));
  linkFolder(join(PACKAGES, "toolhaft/dist"), join(folder, "dist"));
  if (layout === "release") {
    const hasGlibc = process.report.getReport().header.glibcVersionRuntime;
    const libc = process.platform === "linux" ? [hasGlibc ? "gnu" : "musl"] : [];
    const name = ["toolhaft", process.platform, process.arch, ...libc].join("-");
    const { version } = manifest;
    const platform = put(join(folder, "..", name), { "package.json": { name, version, main: "toolhaft.node" } });
    renameSync(join(folder, "dist/toolhaft.node"), join(platform, "toolhaft.node"));
    manifest.optionalDependencies = { [name]: version };
  }
  put(folder, { "package.json": manifest });
  return project;
}

/** Bundles a project's `main.mjs`, which must give no warning, and gives the bundle's path. */
function bundle(project, { format = "cjs", ...options } = {}) {
  const outfile = join(project, format === "cjs" ? "out/main.cjs" : "out/main.mjs");
  const entryPoints = [join(project, "main.mjs")];
  const settings = { bundle: true, platform: "node", minify: true, entryPoints, outfile, format, ...options };
  assert.deepEqual(buildSync(settings).warnings, []);
  return outfile;
}

/** Runs a bundle from another folder, and gives what it printed. */
function run(file) {
  const env = withNewRoot();
  const { stdout, stderr } = spawnSync(process.execPath, [file], { cwd: env.ROOT, env, encoding: "utf8" });
  return { stdout, stderr };
}

/** Gives the message of the error that ends a bundle. Node also prints the source, which holds every message. */
function failureOf(file) {
  return run(file).stderr.match(/^\w*Error: (.*)/m)?.[1];
}

const printed = (value) => ({ stdout: `${JSON.stringify(value)}\n`, stderr: "" });

for (const layout of ["release", "source"]) {
  test(`esbuild bundles a ${layout} install as CommonJS, and leaves it out of either format`, () => {
    const project = projectWith(layout, PROGRAM);
    const external = ["toolhaft"];
    for (const options of [{}, { minify: false }, { external }, { external, format: "esm" }]) {
      assert.deepEqual(run(bundle(project, options)), printed(RESULTS));
    }
  });
}

test("a bundle that is an ES module names the line to add", () => {
  const failure = failureOf(bundle(projectWith("release", PROGRAM), { format: "esm" }));
  assert.match(failure, RegExp(`^toolhaft cannot be bundled into an ES module.*${ADVICE.source}`));
});

test("a bundle without the package, or beside another version, names the line to add", () => {
  const project = projectWith("release", PROGRAM);
  const file = bundle(project);
  put(project, { "node_modules/toolhaft/package.json": { version: "99.0.0" } });
  assert.match(failureOf(file), /^the bundle holds toolhaft \S+, but 99\.0\.0 is installed/);
  rmSync(join(project, "node_modules"), { recursive: true });
  assert.match(failureOf(file), /^toolhaft is bundled, and cannot find its native module/);
  assert.match(failureOf(file), ADVICE);
});

test("a bundle that loads a second copy of the package warns, and names the line to add", () => {
  const project = projectWith("release", {
    "tools/outside.mjs": `import { tool } from "toolhaft"; export default tool({ execute: () => 3 });`,
    "main.mjs": `import { Toolkit } from "toolhaft"; new Toolkit().loadDirectory(__dirname + "/../tools");`,
  });
  assert.match(run(bundle(project)).stderr, RegExp(`Warning: .* a second copy.*${ADVICE.source}`));
  assert.equal(run(bundle(project, { external: ["toolhaft"] })).stderr, "");
});

test("a bundle saves a plugin's tools and loads them again, but cannot save a tool of its own", () => {
  const project = projectWith("release", {
    "node_modules/plugin/package.json": { toolhaft: { tools: "tools.mjs" } },
    "node_modules/plugin/tools.mjs": "export default { plugged: { execute: () => 4 } };",
    "main.mjs": `
      import { Toolkit } from "toolhaft";
      const kit = new Toolkit({ name: "bundled" });
      kit.loadPlugins().then(async () => {
        const loaded = await Toolkit.load(await kit.save());
        kit.tool({ name: "inside", execute: () => 5 });
        console.log(JSON.stringify([await loaded.run("plugged"), await kit.save().catch((error) => error.code)]));
      });`,
  });
  assert.deepEqual(run(bundle(project)), printed([4, "unsupported"]));
});

/** Installs one of the repository's packages and what it depends on. Turbopack follows no link out of a project. */
function install(project, name) {
  const [from, to] = [join(PACKAGES, name), join(project, "node_modules", name)];
  // A dependency that is not here is either nested in another package, or meant for another platform.
  if (!existsSync(from) || existsSync(to)) return;
  linkFolder(from, to);
  const { dependencies, optionalDependencies } = readJson(join(from, "package.json"));
  for (const dependency in { ...dependencies, ...optionalDependencies }) install(project, dependency);
}

function nextProject(config) {
  const project = projectWith("release", {
    "package.json": {},
    "work.mjs": WORK,
    "app/route.js": `import { work } from "../work.mjs"; export const GET = async () => Response.json(await work());`,
  });
  for (const name of ["next", "react", "react-dom"]) install(project, name);
  // Unless `agentUpgrade` is off, Next.js asks the registry about its own version.
  const settings = { ...config, turbopack: { root: project }, experimental: { cpus: 1, agentUpgrade: false } };
  return put(project, { "next.config.mjs": `export default ${JSON.stringify(settings)};` });
}

/** Moves the platform's package out of the top of node_modules and links it beside toolhaft, much as pnpm does. */
function linkAsPnpmDoes(project) {
  const modules = join(project, "node_modules");
  const platform = readdirSync(modules).find((name) => name.startsWith("toolhaft-"));
  for (const name of ["toolhaft", platform]) {
    mkdirSync(join(modules, ".pnpm", name, "node_modules"), { recursive: true });
    renameSync(join(modules, name), join(modules, ".pnpm", name, "node_modules", name));
  }
  symlinkSync(".pnpm/toolhaft/node_modules/toolhaft", join(modules, "toolhaft"));
  symlinkSync(`../../${platform}/node_modules/${platform}`, join(modules, ".pnpm/toolhaft/node_modules", platform));
}

/**
 * The standalone server takes port 0 to mean 3000, so a port has to be chosen for it. This one lies below those that
 * the system hands out, so no other test is given it while the server starts.
 */
async function freePort() {
  const port = randomInt(11_000, 16_000);
  const server = createServer().listen(port, "127.0.0.1");
  try {
    await once(server, "listening");
  } catch (error) {
    if (error.code === "EADDRINUSE") return freePort();
    throw error;
  }
  await once(server.close(), "close");
  return port;
}

/** Starts a server, and gives its answer to one request. */
async function answerOf(words, cwd) {
  const port = await freePort();
  const env = { ...withNewRoot(), HOSTNAME: "127.0.0.1", PORT: port };
  const server = spawn(process.execPath, words, { cwd, env, stdio: ["ignore", "ignore", "inherit"] });
  const ended = once(server, "exit");
  try {
    let response;
    await eventually(async () => {
      response = await fetch(`http://127.0.0.1:${port}`).catch(() => undefined);
      return response;
    });
    assert.equal(response.status, 200);
    return await response.json();
  } finally {
    // `next dev` has a child, which it ends on SIGTERM and would leave behind on SIGKILL.
    server.kill("SIGTERM");
    await ended;
  }
}

test("`next dev` serves a route with no configuration", async () => {
  assert.deepEqual(await answerOf([NEXT, "dev", "--hostname", "127.0.0.1"], nextProject({})), RESULTS);
});

/** Builds a standalone server and moves it, so that it cannot fall back on the project's node_modules. */
function deploy(project) {
  output(process.execPath, [NEXT, "build"], project);
  const deployed = join(newFolder(), "server");
  renameSync(join(project, ".next/standalone"), deployed);
  // A path that Next.js cannot work out would make it deploy the whole project.
  assert.deepEqual(readdirSync(deployed).sort(), [".next", "node_modules", "package.json", "server.js"]);
  return deployed;
}

test("a standalone Next.js server holds the native module, with no configuration", async () => {
  const project = nextProject({ output: "standalone" });
  assert.deepEqual(await answerOf(["server.js"], deploy(project)), RESULTS);
});

test("a standalone Next.js server holds the package when it is external, even behind pnpm's links", async () => {
  const project = nextProject({ output: "standalone", serverExternalPackages: ["toolhaft"] });
  linkAsPnpmDoes(project);
  assert.deepEqual(await answerOf(["server.js"], deploy(project)), RESULTS);
});
