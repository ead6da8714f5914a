// What the Node tests share.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Toolkit } from "toolhaft";

export const repository = fileURLToPath(new URL("../..", import.meta.url));
export const LAUNCHER = join(repository, "node_modules/.bin/toolhaft");
export const BINARY = join(repository, "target/packages/toolhaft");

const scratch = mkdtempSync(join(tmpdir(), "toolhaft-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
// No test touches the undo data or the store of whoever runs it.
process.env.XDG_STATE_HOME = join(scratch, "state");
mkdirSync(process.env.XDG_STATE_HOME);
process.env.XDG_DATA_HOME = join(scratch, "data");
delete process.env.TOOLHAFT_NAMESPACE;

export function newFolder() {
  return mkdtempSync(join(scratch, "root-"));
}

/** A kit with a root of its own, which is closed when the test `t` ends. */
export function newKit(t, options = {}) {
  const kit = new Toolkit({ toolsets: ["files", "shell"], roots: [newFolder()], ...options });
  t.after(() => kit.close());
  return kit;
}

/** Waits for a state that sends no event, such as a file that another process makes. */
export async function eventually(condition) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `still not so: ${condition}`);
    await setTimeout(20);
  }
}

/** Gives a promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

/** Writes files, given by their paths in `folder`. An object is written as JSON. */
export function put(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

/** A folder of these files, in which the package and zod are installed. */
export function project(files, install = symlinkSync) {
  const folder = put(newFolder(), files);
  mkdirSync(join(folder, "node_modules"), { recursive: true });
  install(join(repository, "node_modules/toolhaft"), join(folder, "node_modules/toolhaft"));
  symlinkSync(join(repository, "node_modules/zod"), join(folder, "node_modules/zod"));
  return folder;
}

/** Starts a program that ends with the test `t` at the latest. `line()` gives the next one that it prints. */
export function started(t, program, words, cwd) {
  const child = spawn(program, words, { cwd, stdio: ["pipe", "pipe", "inherit"] });
  const [ended, lines] = [once(child, "exit"), createInterface(child.stdout)[Symbol.asyncIterator]()];
  const kill = () => child.kill("SIGKILL") && ended;
  t.after(kill);
  return { child, ended, kill, line: async () => (await lines.next()).value };
}

/** What a program prints. It must succeed. */
export function output(program, words, cwd) {
  const { status, stdout, stderr } = spawnSync(program, words, { cwd, encoding: "utf8", timeout: 300_000 });
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

/** One pixel, in base64. */
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
