#!/usr/bin/env node
import { shareEnvironment } from "./environment.js";
import { native } from "./native.js";

const MISUSED = 2;

const [launcher, words] = [[process.execPath, __filename], process.argv.slice(2)];
shareEnvironment();
const app = native.prepare(words);
// An app may hold timers or connections, which are no reason to go on.
if (app !== null) void withApp(...app).then((code) => process.exit(code));
else process.exitCode = native.main(launcher, words);

async function withApp(flag: "app" | "kit", name: string): Promise<number> {
  // A client starts a server in a folder of its own choosing, where an app's relative paths mean something else.
  const [here, subject] = [[...launcher, "--directory", process.cwd()], `--${flag} ${name}`];
  // Only now, so that a command with no app starts sooner.
  const { loadApp } = await import("./app.js");
  keepStdout();
  const stuck = () =>
    process.exit(report(subject, new Error("it awaits something that never settles, so it cannot load.")));
  process.once("beforeExit", stuck);
  try {
    const diversion = new native.Diversion();
    const run = await loadApp(flag, name).finally(() => diversion.end());
    process.off("beforeExit", stuck);
    return await run(here, words);
  } catch (error) {
    return report(subject, error);
  }
}

/** Standard output is for the command's answer, or for a client. What the app prints goes to stderr. */
function keepStdout(): void {
  Object.defineProperty(process, "stdout", { get: () => process.stderr });
  // Node makes a pipe non-blocking. `exit` would then lose text, and after 2>&1 the core's writes could fail.
  (process.stderr as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
}

function report(subject: string, error: unknown): number {
  const { message, cause } = error as Error;
  const frames = cause instanceof Error ? (cause.stack?.match(/^ +at .*/gm) ?? []) : [];
  const theirs = frames.filter((frame) => !frame.includes(__dirname) && !frame.includes("node:internal"));
  console.error([`toolhaft: ${subject}: ${message}`, ...theirs].join("\n"));
  return MISUSED;
}
