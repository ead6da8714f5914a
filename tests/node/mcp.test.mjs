// The MCP server, with the official TypeScript client. It gives the server sockets, where Python's gives pipes.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { eventually, newFolder, repository } from "./support.mjs";

async function connect(t, command, args, cwd = newFolder()) {
  const client = new Client({ name: "tests", version: "0" });
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ command, args, cwd, env: process.env, stderr: "ignore" }));
  return client;
}

for (const launcher of ["target/packages/toolhaft", ".venv/bin/toolhaft", "node_modules/.bin/toolhaft"]) {
  test(`the official client lists and calls the tools of ${launcher}`, async (t) => {
    const client = await connect(t, join(repository, launcher), ["serve", "--toolsets", "files,shell"]);
    const { tools } = await client.listTools();
    assert.equal(tools.find(({ name }) => name === "read").annotations.readOnlyHint, true);
    await client.callTool({ name: "write", arguments: { path: "big", content: "é".repeat(500_000) } });
    const result = await client.callTool({ name: "bash", arguments: { command: "wc -c < big" } });
    assert.equal(result.structuredContent.stdout, "1000000\n");
    const refused = await client.callTool({ name: "read", arguments: { path: "../outside" } });
    assert.deepEqual([refused.isError, refused._meta["toolhaft/code"]], [true, "denied"]);
    await assert.rejects(client.callTool({ name: "raed" }), { code: -32602 });
  });
}

for (const [program, host] of [
  [process.execPath, "tests/node/serving-host.mjs"],
  [join(repository, ".venv/bin/python"), "tests/python/serving_host.py"],
]) {
  test(`the official client calls and cancels the tools of ${host}`, async (t) => {
    const root = newFolder();
    const client = await connect(t, program, [join(repository, host)], root);
    const strays = [];
    client.onerror = (error) => strays.push(error);
    assert.ok((await client.listTools()).tools.some(({ name }) => name === "shout"));
    const result = await client.callTool({ name: "shout", arguments: { text: "hi" } });
    assert.deepEqual([result.content, result.structuredContent], [[{ type: "text", text: "HI" }], { result: "HI" }]);
    assert.deepEqual(strays, []);

    const controller = new AbortController();
    const waiting = client.callTool({ name: "wait" }, undefined, { signal: controller.signal });
    await eventually(() => existsSync(join(root, "started")));
    controller.abort();
    await assert.rejects(waiting);
    await eventually(() => existsSync(join(root, "cancelled")));
  });
}
