#!/usr/bin/env node
// The `toolhaft` command. The core runs it, on the kit of a JavaScript app if `--app` or `--kit` names one.

import { shareEnvironment } from "./environment.js";
import { stackFrames } from "./errors.js";
import { native } from "./native.js";

const EXIT_USAGE = 2;

const launcher = [process.execPath, __filename];
const args = process.argv.slice(2);
shareEnvironment();
const app = native.prepare(args);
if (app === null) {
  process.exitCode = native.main(launcher, args);
} else {
  // Exit outright, since the app may hold timers or connections that would keep Node alive.
  void runWithApp(...app).then((code) => process.exit(code));
}

async function runWithApp(flag: "app" | "kit", name: string): Promise<number> {
  // A client starts a server in a folder of its own choosing, where an app's relative paths mean something else.
  const launcherHere = [...launcher, "--directory", process.cwd()];
  const subject = `--${flag} ${name}`;
  // This is imported late, so that a command with no app starts sooner.
  const { loadApp } = await import("./app.js");
  reserveStdout();
  const onStuck = () => {
    process.exit(report(subject, new Error("it awaits something that never settles, so it cannot load.")));
  };
  process.once("beforeExit", onStuck);
  try {
    const redirect = new native.StdoutRedirect();
    const run = await loadApp(flag, name).finally(() => redirect.restore());
    process.off("beforeExit", onStuck);
    return await run(launcherHere, args);
  } catch (error) {
    return report(subject, error);
  }
}

/** Sends what the app prints to stderr, since standard output is for the command's answer or for a client. */
function reserveStdout(): void {
  Object.defineProperty(process, "stdout", { get: () => process.stderr });
  // Node makes a pipe non-blocking. `exit` would then lose text, and after 2>&1 the core's writes could fail.
  (process.stderr as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
}

/** Prints an error with the app's own part of its stack, and gives the exit code. */
function report(subject: string, error: unknown): number {
  const { message, cause } = error as Error;
  const frames = cause instanceof Error ? stackFrames(cause.stack) : [];
  const appFrames = frames.filter((frame) => !frame.includes(__dirname) && !frame.includes("node:internal"));
  console.error([`toolhaft: ${subject}: ${message}`, ...appFrames].join("\n"));
  return EXIT_USAGE;
}
