// Gives the core this thread's `process.env`.
//
// In a worker thread, in Bun and under Jest it is a copy, and what a program sets there never reaches the process's
// own variables. A server would then start without its token.

import { isMainThread } from "node:worker_threads";
import { native } from "./native.js";

let isCopy = !isMainThread || "bun" in process.versions;

/** For what is seldom done, such as making a kit or starting a server. It also finds out whether this is a copy. */
export function shareEnvironment(): void {
  const variables = Object.entries(process.env).filter(([, value]) => value !== undefined);
  const differs = native.setEnvironment(variables.map(([name, value]) => [name, String(value)]));
  isCopy ||= differs;
}

/** For every other operation. Reading `process.env` takes longer than a small call, so only a copy is read. */
export function refreshEnvironment(): void {
  if (isCopy) shareEnvironment();
}
