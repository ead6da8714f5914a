// An app with `add`, for a host to mount.
import { Toolkit } from "toolhaft";
import { z } from "zod";

export const kit = new Toolkit("bench");
kit.tool({
  name: "add",
  description: "Add two integers.",
  inputSchema: z.object({ left: z.int(), right: z.int() }),
  execute: ({ left, right }) => left + right,
});
