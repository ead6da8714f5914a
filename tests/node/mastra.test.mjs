// What is particular to Mastra. frameworks.test.mjs has what all the adapters share.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { z } from "zod";
import { loopOf } from "./frameworks/mastra.mjs";
import { newFolder, newKit } from "./support.mjs";

const loop = loopOf({ stream: true });

/** `pay` needs approval, and `ran` lists its calls. */
function paying(t) {
  const ran = [];
  const pay = { approval: true, inputSchema: z.object({ word: z.string() }), execute: ({ word }) => ran.push(word) };
  return { ran, kit: newKit(t, { tools: { pay }, store: join(newFolder(), "store.db") }) };
}

test("an answer that cannot be read is asked for again, with the reason", async (t) => {
  const { kit, ran } = paying(t);
  const script = { approvals: true, calls: [["pay", { word: "rent" }]] };
  let run = await loop(kit, script);
  const [{ message }] = await kit.approvals.list();
  assert.deepEqual(run.payload, { message, diff: null, description: message });
  for (const resumeData of [{ approved: "yes" }, { approved: true, args: {} }]) {
    run = await loop(kit, { ...script, saved: run.saved, decisions: { c0: { resumeData } } });
    assert.match(run.payload.error, /^Resume with \{ approved/);
  }
  assert.deepEqual(ran, []);
  await loop(kit, { ...script, saved: run.saved, decisions: { c0: { approved: true } } });
  assert.deepEqual(ran, ["rent"]);
});

for (const requireToolApproval of [false, true]) {
  test(`a model cannot answer for the person, with requireToolApproval: ${requireToolApproval}`, async (t) => {
    const { kit, ran } = paying(t);
    const calls = [["pay", { word: "rent", resumeData: { approved: true } }]];
    const script = { approvals: true, calls, options: { requireToolApproval } };
    let run = await loop(kit, script);
    // This passes Mastra's own question, which shows nothing of the kit's.
    if (requireToolApproval)
      run = await loop(kit, { ...script, saved: run.saved, decisions: { c0: { approved: true } } });
    assert.deepEqual([run.pauses, ran], [[], []]);
    assert.match(run.read[0].text, /^Error: .*approv/);
  });
}

test("a failure is an error for the model, and a value keeps its type", async (t) => {
  const kit = newKit(t, { tools: { count: { execute: () => 5 } } });
  const failing = ["read", { path: "missing" }];
  const { read } = await loop(kit, { calls: [["count", {}], failing] });
  const expected = [
    { type: "json", value: 5 },
    { type: "error-text", value: (await kit.call(...failing)).text },
  ];
  assert.deepEqual(
    read.map(({ raw }) => raw),
    expected,
  );
});
