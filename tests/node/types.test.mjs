// The package's types, as tsc sees them beside the real libraries and the real tools' values.

import assert from "node:assert/strict";
import { chmodSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { newFolder, newKit, output, PNG, project, put, repository } from "./support.mjs";

function compile(files, folder) {
  const tsc = join(repository, "bindings-node/node_modules/.bin/tsc");
  const options = "--noEmit --declaration --strict --skipLibCheck --module nodenext --target es2023".split(" ");
  assert.equal(output(tsc, [...options, ...files], folder), "");
}

test("schemas type their tools and calls, and the SDKs take our definitions, messages and tools", () => {
  compile(["tests/node/typed.mts", "tests/node/typed-calls.mts"], repository);
});

const PDF = `%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>> endobj
trailer <</Root 1 0 R>>
%%EOF`;
const NOTEBOOK = { nbformat: 4, metadata: {}, cells: [{ cell_type: "code", source: ["1"], outputs: [] }] };
const PATCH = `*** Begin Patch
*** Add File: new.txt
+new
*** Update File: old.txt
*** Move to: moved.txt
@@
-old
+moved
*** Delete File: gone.txt
*** End Patch`;

/** Calls each built-in tool, in each of the ways that give its value another shape. */
async function callEveryTool(call) {
  await call("write", { path: "src/a.txt", content: "one\ntwo\n" });
  for (const path of ["src/a.txt", "a.png", "a.pdf", "a.ipynb", "long.txt"]) await call("read", { path });
  await call("read", { path: "src/a.txt", column: 2 });
  await call("edit", { path: "src/a.txt", old_string: "one", new_string: "1", dry_run: true });
  await call("edit", {
    path: "src",
    glob: "*.txt",
    edits: [{ old_string: "one", new_string: "1", replace_all: true }],
  });
  await call("patch", { patch: PATCH });
  await call("search", { pattern: "1\ntwo", path: "src", multiline: true, context: 1 });
  for (const output of ["lines", "files", "count"]) await call("search", { pattern: "two", output });
  await call("find", { pattern: "*.txt", limit: 1 });
  await call("tree", {});
  await call("mkdir", { path: "made" });
  await call("move", { source: "made", destination: "moved" });
  await call("delete", { path: "moved" });

  await call("cmd", { command: "echo new > new.txt" });
  await call("undo", {});
  await call("bash", { command: ["echo a", "exit 1", "echo b"], strict: true }, "command_failed");
  await call("shell", { command: "sleep 60", kill_after: 0.01 }, "timeout");
  const { id } = await call("cmd", { command: "echo ready; cat", interactive: true });
  await call("send", { id, input: "typed\n" });
  await call("ps", {});
  await call("ps", { id, until: "ready" });
  await call("ps", { logs: id, until: "ready" });
  await call("ps", { kill: id });
  await call("npx", { package: "any" });
  await call("uvx", { package: "any" });
  await call("open", { path: "a.png" });

  await call("file_save", { path: "a.txt", file_content: "a\n" });
  await call("file_load", { path: "a.txt" });
  await call("patch_apply", { path: "a.txt", patch_content: "@@ -1 +1 @@\n-a\n+b\n" });
  await call("execute_command", { command: "echo a", wrapper: "sh", timeout_seconds: 60, success_exit_codes: [0] });
  await call("execute_command2", { mode: "process", executable: "echo", arguments: ["a"] });
  await call("execute_command2", { mode: "shell", shell: "bash", script: "echo a" });
  await call("generate_svg", { svg_code: '<svg xmlns="http://www.w3.org/2000/svg"><script/></svg>' });
  await call("generate_image", { width: 8, height: 8 });
}

/** Puts programs that do nothing first on `PATH`, until the test `t` ends. */
function fakePrograms(t, names) {
  const folder = put(newFolder(), Object.fromEntries(names.map((name) => [name, "#!/bin/sh\n"])));
  for (const name of names) chmodSync(join(folder, name), 0o755);
  const { PATH } = process.env;
  process.env.PATH = folder + delimiter + PATH;
  t.after(() => Object.assign(process.env, { PATH }));
}

test("the built-in tools' real values and the vendors' real definitions have their declared types", async (t) => {
  fakePrograms(t, ["npx", "uvx", "xdg-open", "open"]);
  const files = {
    "a.pdf": PDF,
    "a.ipynb": NOTEBOOK,
    "long.txt": "a".repeat(40_000),
    "old.txt": "old\n",
    "gone.txt": "",
  };
  const root = put(newFolder(), files);
  writeFileSync(join(root, "a.png"), PNG, "base64");
  const toolsets = ["files", "shell", "storage", "images"];
  const storage = { account: "a", storageNamespace: "n", storageRoot: newFolder(), sandboxRoot: newFolder() };
  const kit = newKit(t, { toolsets, roots: [root], trackCommands: true, ask: [], ...storage });

  // A value is written out as a literal, so a field that its type lacks is an error too.
  const lines = [
    'import { type AnyDefinition, Toolkit } from "toolhaft";',
    `const kit = new Toolkit(${JSON.stringify({ toolsets })});`,
  ];
  const uncalled = new Set(kit.definitions().map(({ name }) => name));
  await callEveryTool(async (name, input, code) => {
    const { error, value } = await kit.call(name, input);
    assert.equal(error?.code, code, error?.message);
    uncalled.delete(name);
    lines.push(
      `{ let value = await kit.checked().run("${name}", ${JSON.stringify(input)}); value = ${JSON.stringify(value)}; }`,
    );
    return value;
  });
  // `zsh` is `bash` with another shell, and is only there if that is installed.
  uncalled.delete("zsh");
  assert.deepEqual([...uncalled], []);

  const native = newKit(t, { nativeTools: true, memoryRoot: newFolder(), deferTools: ["tree"] });
  for (const format of ["anthropic", "openai-responses"]) {
    lines.push(`(${JSON.stringify(native.definitions(format))}) satisfies AnyDefinition<"${format}">[];`);
  }
  compile(["values.mts"], project({ "values.mts": lines.join("\n") }));
});
