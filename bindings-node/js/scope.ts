// Tracks which of the host's functions is running, so that what it starts belongs to its call and its caller.

import { AsyncLocalStorage } from "node:async_hooks";
import { type ActiveRequest, attach, type KitHandle } from "./handle.js";
import { stringify } from "./json.js";
import { readOutcome, valueOrThrow } from "./outcome.js";
import type { Caller, OperationOptions } from "./wire.js";

export interface Scope {
  /** This is cleared when the function ends. Work that it leaves behind belongs to no call, but keeps its caller. */
  request: ActiveRequest | undefined;
  caller: Caller | undefined;
}

export const currentScope = new AsyncLocalStorage<Scope | undefined>();

export function scopeOf(request: ActiveRequest): Scope {
  return { request, caller: request.question.caller };
}

/**
 * Gives the handle whose resources, credentials and listeners serve an operation that `kit` starts in `scope`.
 * Inside one of the kit's own tools, they build on those of that tool's caller, and not on the kit's.
 */
export function effectiveKit(kit: KitHandle, scope: Scope | undefined): KitHandle {
  let running = scope?.request?.kit;
  while (running && running.native !== kit.native) running = running.outer;
  if (!running || running === kit) return kit;
  return kit.attachments.reduce(attach, running);
}

/** Gives the options of an operation that `kit` starts in `scope`, or nothing if all of them are the defaults. */
export function operationOptions(kit: KitHandle, scope: Scope | undefined): OperationOptions | undefined {
  const events = effectiveKit(kit, scope).listeners.length > 0;
  if (!scope && !events && kit.callers.length === 0) return undefined;
  return { parent: scope?.request?.question.id, events, callers: [scope?.caller ?? {}, ...kit.callers] };
}

/** Runs an operation that never waits, and gives its value. With a `scope` of null, it runs outside any call. */
export function performSync<Value>(kit: KitHandle, operation: object, scope?: Scope | null): Value {
  const options = operationOptions(kit, scope === null ? undefined : (scope ?? currentScope.getStore()));
  const call = kit.native.start(stringify({ ...operation, ...options }));
  const { outcome } = JSON.parse(call.poll() ?? "{}");
  call.free();
  return valueOrThrow(readOutcome(outcome));
}
