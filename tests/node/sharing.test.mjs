// Tools and mounts that more than one kit holds.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Toolkit } from "toolhaft";
import { newKit } from "./support.mjs";

const bare = (t, options) => newKit(t, { toolsets: [], ...options });
const names = (kit) => kit.definitions().map(({ name }) => name);

test("a tool that is taken from another kit keeps its permission and its approval", async (t) => {
  const refund = { permission: "orders.refund", approval: true, execute: () => "refunded" };
  const source = newKit(t, { toolsets: ["files"], tools: { refund } });
  source.mount(new Toolkit({ ping: { execute: () => "pong" } }), { permission: "far" });
  const agent = bare(t, {
    tools: Object.fromEntries(["refund", "tree", "ping"].map((name) => [name, source.get(name)])),
  });

  assert.deepEqual(names(agent.bind({ principal: ["files.read"] })), ["tree"]);
  assert.equal(await agent.bind({ principal: ["far"] }).run("ping"), "pong");
  const clerk = agent.bind({ principal: ["orders.refund"] });
  assert.deepEqual(names(clerk), ["refund"]);
  assert.equal((await clerk.call("refund")).error.code, "denied");
});

test("a shared mount closes with the last kit that holds it", async (t) => {
  const shared = new Toolkit({ ping: { execute: () => "pong" } });
  const [first, second] = [bare(t).mount(shared), bare(t).mount(shared)];
  await first.close();
  assert.equal(await second.run("ping"), "pong");
  await second.close();
  assert.equal((await shared.call("ping")).error.code, "cancelled");
});
