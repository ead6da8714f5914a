// A kit behind the npm package. See support/interfaces.py.

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { ToolError, Toolkit } from "toolhaft";

const [settings, mode, tools] = process.argv.slice(2);
const camelCase = (fields) =>
  Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key.replace(/_(.)/g, (_, c) => c.toUpperCase()), value]),
  );
const { limits = {}, ...others } = JSON.parse(settings);
const kit = new Toolkit({ ...camelCase(others), ...(others.config ? {} : { limits: camelCase(limits) }) });

if (tools === "tools") {
  const properties = { left: { type: "integer" }, right: { type: "integer" } };
  kit.tool({
    name: "add",
    description: "Add two integers.",
    inputSchema: { type: "object", properties, required: ["left", "right"], additionalProperties: false },
    execute: ({ left, right }) => left + right,
  });
  kit.tool({
    name: "refuse",
    execute: () => Promise.reject(new ToolError("there is no such order.", { code: "not_found" })),
  });
  kit.tool({ name: "linger", timeout: 0.1, execute: (_, { signal }) => setTimeout(2000, null, { signal }) });
  kit.tool({ name: "peek", execute: async () => (await kit.call("read", { path: ".env" })).error.code });
}

async function answer(number, { op, tool, arguments: input }) {
  const outcome = op === "call" ? await kit.call(tool, input) : { value: kit.definitions() };
  console.log(number, JSON.stringify(outcome));
}

if (mode === "serve") await kit.serve();
else {
  for await (const line of createInterface({ input: process.stdin })) {
    const space = line.indexOf(" ");
    answer(line.slice(0, space), JSON.parse(line.slice(space)));
  }
}
await kit.close();
