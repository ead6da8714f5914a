// Calls `add` with a model's JSON text: `caller.mjs toolhaft|zod`. See `Caller` in bench/measure.py.
import { createInterface } from "node:readline";
import { Toolkit } from "toolhaft";
import { z } from "zod";

const inputSchema = z.object({ left: z.int(), right: z.int() });
const execute = ({ left, right }) => left + right;
const kit = new Toolkit("bench", { tools: { add: { inputSchema, execute } } });
const texts = Array.from({ length: 1000 }, (_, left) => JSON.stringify({ left, right: 1 }));
const parseAndExecute = async (text) => execute(inputSchema.parse(JSON.parse(text)));

const sides = {
  async toolhaft(sums) {
    for (let at = 0; at < sums.length; at++) sums[at] = (await kit.call("add", texts[at % texts.length])).value;
  },
  async zod(sums) {
    for (let at = 0; at < sums.length; at++) sums[at] = await parseAndExecute(texts[at % texts.length]);
  },
};

for await (const calls of createInterface({ input: process.stdin })) {
  const sums = new Array(Number(calls)).fill(0);
  const started = performance.now();
  await sides[process.argv[2]](sums);
  const seconds = (performance.now() - started) / 1000;
  if (sums.some((sum, at) => sum !== (at % texts.length) + 1)) throw new Error("a sum was wrong");
  console.log(seconds);
}
