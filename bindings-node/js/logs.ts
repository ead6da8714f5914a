// Hands the core's log to a function.

import { printable, withSetupErrors } from "./errors.js";
import { native } from "./native.js";
import { checkFunction, plainOptions } from "./options.js";
import { currentScope } from "./scope.js";
import { whenReady } from "./wakeup.js";

/** One line of the core's log. */
export interface LogRecord {
  level: "error" | "warn" | "info" | "debug";
  message: string;
  time: Date;
}

const LEVELS: unknown[] = ["error", "warn", "info", "debug"];

let stopCurrent: (() => void) | undefined;

/**
 * Sends the log records of `level` and above to `listener`, by default from `info` on. The process has one listener,
 * so this replaces an earlier one. It gives a function that stops it, and never keeps Node alive.
 */
export function onLog(listener: (record: LogRecord) => void, options: { level?: LogRecord["level"] } = {}): () => void {
  checkFunction("listener", listener);
  const { level = "info", ...others } = plainOptions(options, "onLog");
  if (typeof options !== "object" || Object.keys(others).length > 0) throw new TypeError("onLog takes only { level }");
  if (!LEVELS.includes(level)) throw new TypeError(`onLog: \`level\` must be one of ${LEVELS.join(", ")}`);
  stopCurrent?.();
  const logs = withSetupErrors(() => new native.Logs(level));
  const call = logs.watch();
  let wake: () => void;

  const deliver = async (record: LogRecord) => {
    try {
      await listener(record);
    } catch (error) {
      process.emitWarning(`toolhaft: the listener of onLog failed: ${printable(error)}`);
    }
  };
  const flush = () => {
    for (const record of JSON.parse(logs.take())) void deliver({ ...record, time: new Date(record.time * 1000) });
  };
  const follow = () => {
    if (stopCurrent !== stop) return;
    // Polling forgets the wake-up, so it comes before the records are taken.
    call.poll();
    wake = whenReady(call, false, follow);
    flush();
  };
  const stop = () => {
    if (stopCurrent !== stop) return;
    stopCurrent = undefined;
    process.off("exit", flush);
    logs.stop();
    wake();
    call.free();
    flush();
  };

  stopCurrent = stop;
  process.on("exit", flush);
  currentScope.run(undefined, follow);
  return stop;
}
