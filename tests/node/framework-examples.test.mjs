// The adapters as a user meets them: the examples run, and the frameworks' types take the tools.

import "./frameworks/quiet.mjs";
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { newFolder, output, put, repository } from "./support.mjs";

const DIFF = "--- a/README.md\n+++ b/README.md\n@@ -1,1 +1,2 @@\n+Reviewed.\n # Sample\n";

for (const name of ["ai-sdk", "openai-agents", "langchain", "mastra"]) {
  test(`the example for ${name} pauses, resumes, shows its diff and undoes it`, () => {
    const root = put(newFolder(), { "README.md": "# Sample\n" });
    const printed = output(process.execPath, [`examples/frameworks/${name}.mjs`, root], repository);
    const [beforeUndo] = printed.split("Undid chg_");
    assert.equal(beforeUndo, `Change README.md?\n\n${DIFF}\nDone.\ndiff --git a/README.md b/README.md\n${DIFF}\n`);
    assert.equal(readFileSync(join(root, "README.md"), "utf8"), "# Sample\n");
  });
}

test("each framework's types take its adapter's result", () => {
  const tsc = join(repository, "bindings-node/node_modules/.bin/tsc");
  const options = "--noEmit --strict --skipLibCheck --module nodenext --target es2023".split(" ");
  assert.equal(output(tsc, [...options, "tests/node/frameworks/typed.mts"], repository), "");
});
