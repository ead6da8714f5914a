// Mounting a Python app. The Python tests cover both kinds of app in full.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Toolkit } from "toolhaft";
import { eventually, newFolder, newKit } from "./support.mjs";

const SHOP = new URL("../apps/shop_tools.py", import.meta.url);

test("the caller, approvals, progress, pictures, codes and cancellation cross", async (t) => {
  const [events, asked, cwd] = [[], [], newFolder()];
  const approver = ({ message, userId }) => asked.push([message, userId]) > 0;
  const kit = newKit(t, { approver, onEvent: (event) => events.push(event.message) });
  const ann = kit.mount(await Toolkit.fromApp(SHOP, { cwd })).bind({ userId: "ann" });

  assert.equal((await ann.bind({ principal: ["shop.read"] }).run("whoami")).user, "ann");
  assert.equal((await ann.bind({ principal: [] }).call("whoami")).error.code, "denied");
  assert.deepEqual([await ann.run("ship"), asked], ["shipped", [["Ship it?", "ann"]]]);
  await ann.run("count");
  assert.deepEqual(events, ["step 2", "step 1"]);
  assert.equal((await ann.call("picture")).content[0].mime_type, "image/png");
  assert.equal((await ann.call("fail", { code: "sold_out" })).error.code, "sold_out");

  const controller = new AbortController();
  const waiting = ann.call("wait", {}, { signal: controller.signal });
  await eventually(() => existsSync(join(cwd, "started")));
  controller.abort();
  assert.equal((await waiting).error.code, "cancelled");
  await eventually(() => existsSync(join(cwd, "cancelled")));

  assert.match((await ann.call("crash")).text, /exit code 7.*the last words/s);
  assert.equal(await ann.run("echo", { value: 1 }), 1);
});

test("an app that is not there, or an unknown option, is an error", async () => {
  await assert.rejects(Toolkit.fromApp("missing.py:kit"), { code: "not_found" });
  await assert.rejects(Toolkit.fromApp(SHOP, { interpreter: "python" }), /interpreter/);
});
