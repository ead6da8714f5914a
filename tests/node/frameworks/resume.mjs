// Resumes a paused run in a process of its own, and prints what the model read. Its argument is a JSON file.

import { readFileSync } from "node:fs";
import { Toolkit } from "toolhaft";
import { loopCalled } from "./loops.mjs";

const { name, settings, script } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const kit = new Toolkit(settings);
const { read } = await loopCalled(name)(kit, script);
console.log(JSON.stringify(read.map(({ text }) => text)));
await kit.close();
