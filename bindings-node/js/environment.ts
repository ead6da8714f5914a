// Gives the core this thread's `process.env`.
//
// In a worker thread, in Bun and under Jest, `process.env` is a copy. What a program sets there never reaches the
// process's own variables, which the core reads by default. A server would then start without its token.

import { isMainThread } from "node:worker_threads";
import { native } from "./native.js";

let isCopy = !isMainThread || "bun" in process.versions;

/** Sends the variables, and finds out whether they are a copy. Use it for rare work, such as making a kit. */
export function shareEnvironment(): void {
  const variables = Object.entries(process.env).filter(([, value]) => value !== undefined);
  const differs = native.setEnvironment(variables.map(([name, value]) => [name, String(value)]));
  isCopy ||= differs;
}

/** Sends the variables only if they are known to be a copy, because reading them takes longer than a small call. */
export function refreshEnvironment(): void {
  if (isCopy) shareEnvironment();
}
