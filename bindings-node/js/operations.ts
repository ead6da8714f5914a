// Starts tool calls and the core's other operations on a handle, and waits for their outcomes.

/// <reference lib="es2024.string" />

import { callDirectly } from "./direct.js";
import { Driver, type DriverOptions } from "./driver.js";
import { refreshEnvironment } from "./environment.js";
import { printable } from "./errors.js";
import type { KitHandle } from "./handle.js";
import { stringify } from "./json.js";
import { waitForListeners } from "./listeners.js";
import { type CallOptions, plainOptions, signalIn } from "./options.js";
import { type Outcome, valueOrThrow } from "./outcome.js";
import { currentScope, effectiveKit, operationOptions, type Scope } from "./scope.js";

/** Starts an operation, and gives its driver. */
export function start(
  kit: KitHandle,
  operation: object,
  options?: DriverOptions,
  scope = currentScope.getStore(),
): Driver {
  refreshEnvironment();
  const call = kit.native.start(stringify({ ...operation, ...operationOptions(kit, scope) }));
  return new Driver(call, effectiveKit(kit, scope), options);
}

/** Runs an operation, and gives its outcome. */
export function perform(
  kit: KitHandle,
  operation: object,
  signal?: AbortSignal,
  scope = currentScope.getStore(),
): Promise<Outcome> {
  return trackedIn(scope, () => start(kit, operation, undefined, scope).finish(signal));
}

/** Runs an operation, and gives its value. Throws `ToolError` if it fails. */
export async function performForValue<Value>(
  kit: KitHandle,
  operation: object,
  signal?: AbortSignal,
  scope?: Scope,
): Promise<Value> {
  return valueOrThrow(await perform(kit, operation, signal, scope));
}

export async function callTool(kit: KitHandle, tool: string, input: unknown, options?: CallOptions): Promise<Outcome> {
  if (typeof tool !== "string") throw new TypeError('give the name and then the arguments: call("read", { path })');
  const signal = options ? signalIn(options) : undefined;
  let json = "";
  // Arguments with no JSON form still go to the core, which refuses them and records that.
  let problem: string | undefined;
  try {
    json = typeof input === "string" ? input : stringify(input);
    // The native module would silently put U+FFFD in the place of a lone surrogate.
    if (json === input && !json.isWellFormed()) throw new TypeError("a string holds a lone surrogate");
  } catch (error) {
    problem = `${printable(error)}.`;
  }
  const scope = currentScope.getStore();
  const shared = operationOptions(kit, scope);
  const sharedJson = shared && JSON.stringify(shared);
  if (!scope && !problem) {
    const outcome = callDirectly(kit, tool, json, sharedJson, signal);
    if (outcome) return outcome;
  }
  return trackedIn(scope, () => {
    refreshEnvironment();
    const call = kit.native.call(tool, json, problem, sharedJson);
    return new Driver(call, effectiveKit(kit, scope)).finish(signal);
  });
}

export async function resolvePath(kit: KitHandle, path: string, options: { write?: boolean } = {}): Promise<string> {
  // A bare `true` would otherwise be checked as a read.
  if (typeof options !== "object") throw new TypeError("resolvePath takes an object: { write: true }");
  return performForValue(kit, { ...plainOptions(options, "resolvePath"), op: "resolve_path", path });
}

export async function close(kit: KitHandle): Promise<void> {
  await perform(kit, { op: "close" });
  await waitForListeners(kit);
}

/** Runs an operation. Inside a durable tool, it does so through the tool's `Suspension`, which may stop it there. */
function trackedIn(scope: Scope | undefined, run: () => Promise<Outcome>): Promise<Outcome> {
  const suspension = scope?.request?.suspension;
  return suspension ? suspension.track(run) : run();
}
