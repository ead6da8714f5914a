// An app for the tests. shop_tools.py has the same tools. APP_SETTINGS holds its settings, as JSON.

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { ToolError, Toolkit } from "toolhaft";

const inputSchema = { type: "object" };

const echo = {
  inputSchema,
  readOnly: true,
  execute({ value }) {
    console.log("printed by a tool");
    return value;
  },
};

export const kit = new Toolkit(
  "shop",
  {
    echo,
    whoami: {
      permission: "shop.read",
      readOnly: true,
      execute: (_, context) => ({
        user: context.userId ?? null,
        session: context.sessionId ?? null,
        writes: context.enableWrite,
        pid: process.pid,
        key: process.env.SHOP_API_KEY ?? null,
      }),
    },
    pay: {
      inputSchema: { type: "object", properties: { cents: { type: "integer" } }, required: ["cents"] },
      approval: "Pay {cents} cents?",
      execute: ({ cents }) => cents,
    },
    ship: {
      timeout: 1,
      async execute(_, context) {
        await context.requestHumanApproval("Ship it?");
        return "shipped";
      },
    },
    count: {
      execute(_, context) {
        for (const step of [2, 1]) context.progress(step, { total: 2, message: `step ${step}` });
      },
    },
    wait: {
      async execute(_, { signal }) {
        writeFileSync("started", "");
        await once(signal, "abort");
        writeFileSync("cancelled", "");
      },
    },
    picture: { execute: () => ({ type: "image", data: "iVBORw0KGgo=", mimeType: "image/png" }) },
    fail: {
      inputSchema,
      execute({ code }) {
        throw code ? new ToolError("out of stock.", { code }) : new RangeError("a bug");
      },
    },
    crash: {
      execute() {
        console.error("the last words");
        process.exit(7);
      },
    },
    grow: { execute: () => void kit.register("grown", { ...echo }) },
  },
  JSON.parse(process.env.APP_SETTINGS ?? "{}"),
);
