// Hands events to an `onEvent` function in order, one at a time, without making a call wait for it.

import { AsyncResource } from "node:async_hooks";
import { printable } from "./errors.js";
import type { KitHandle } from "./handle.js";
import { native } from "./native.js";
import type { Listener, ToolEvent } from "./outcome.js";
import { isThenable, waitAtMost } from "./promises.js";

/** How long `close` waits for a kit's listeners. It waits at all because the program may end right after it. */
const CLOSE_TIMEOUT_MS = 1000;

/** An event, with the async context of its call, in which the listener is to run. */
type QueuedEvent = { event: ToolEvent; context: AsyncResource };

/** The events that wait while an async listener is busy with an earlier one. If it is full, the oldest go. */
class Backlog {
  readonly #queue: QueuedEvent[] = [];
  #bytes = 0;
  /** The bytes of output that were dropped, which the next output event reports. */
  #omittedBytes = 0;

  add(event: ToolEvent): void {
    while (this.#bytes > native.MAX_EVENT_BYTES) {
      const dropped = this.#shift()?.event;
      if (dropped?.type === "output") this.#omittedBytes += dropped.omittedBytes + Buffer.byteLength(dropped.text);
    }
    this.#bytes += sizeOf(event);
    this.#queue.push({ event, context: new AsyncResource("toolhaft.event") });
  }

  take(): QueuedEvent | undefined {
    const next = this.#shift();
    if (next?.event.type !== "output") return next;
    const event = { ...next.event, omittedBytes: next.event.omittedBytes + this.#omittedBytes };
    this.#omittedBytes = 0;
    return { event, context: next.context };
  }

  #shift(): QueuedEvent | undefined {
    const oldest = this.#queue.shift();
    if (oldest) this.#bytes -= sizeOf(oldest.event);
    return oldest;
  }
}

/** A busy listener has a backlog for each source, which is a kit and a caller. One source never waits for another. */
const backlogs = new WeakMap<Listener, Map<string, Backlog>>();

/** Promises for events that are on their way to a listener, each with the id of the kit that they came from. */
type Unheard = Map<Promise<unknown>, number>;

/** The background jobs whose events are still being taken from the core. */
const following: Unheard = new Map();
/** The backlogs that are not yet empty. */
const draining: Unheard = new Map();

/** Gives a function that passes an event to the kit's listeners. That function does not keep the kit alive. */
export function eventSink({ id, callers, listeners }: KitHandle): (event: ToolEvent) => void {
  const source = listeners.length > 0 ? JSON.stringify([id, callers]) : "";
  return (event) => {
    for (const listener of listeners) deliver(listener, event, id, source);
  };
}

/** Makes `close` wait for `ended`, which settles once a background job's last event has been taken from the core. */
export function noteFollower(kit: KitHandle, ended: Promise<unknown>): void {
  if (kit.listeners.length > 0) keepUntilSettled(following, ended, kit.id);
}

/** Waits, for a limited time, until the listeners have had the closed kit's remaining events. */
export async function waitForListeners({ id }: KitHandle): Promise<void> {
  const remaining = (unheard: Unheard) => [...unheard.keys()].filter((ended) => unheard.get(ended) === id);
  if (remaining(following).length + remaining(draining).length === 0) return;
  // The backlogs are listed only after the first wait, since a job's last events may start one.
  const heard = Promise.allSettled(remaining(following)).then(() => Promise.all(remaining(draining)));
  await waitAtMost(CLOSE_TIMEOUT_MS, heard);
}

function keepUntilSettled(unheard: Unheard, ended: Promise<unknown>, kitId: number): void {
  unheard.set(ended, kitId);
  void ended.finally(() => unheard.delete(ended));
}

function deliver(listener: Listener, event: ToolEvent, kitId: number, source: string): void {
  const backlog = backlogs.get(listener)?.get(source);
  if (backlog) {
    backlog.add(event);
    return;
  }
  const busy = callListener(listener, event);
  if (busy) keepUntilSettled(draining, drainAfter(busy, listener, source), kitId);
}

/** Collects events in a backlog until `busy` settles, and then passes them to the listener until none is left. */
async function drainAfter(busy: Promise<unknown>, listener: Listener, source: string): Promise<void> {
  const backlog = new Backlog();
  const bySource = backlogs.get(listener) ?? new Map<string, Backlog>();
  bySource.set(source, backlog);
  backlogs.set(listener, bySource);
  await busy;
  for (let next = backlog.take(); next; next = backlog.take()) {
    await next.context.runInAsyncScope(callListener, undefined, listener, next.event);
  }
  bySource.delete(source);
}

/** Gives a promise if the listener is async. A failure becomes a warning, so this never throws or rejects. */
function callListener(listener: Listener, event: ToolEvent): Promise<unknown> | undefined {
  try {
    const result = listener(event);
    if (isThenable(result)) return Promise.resolve(result).catch(warn);
  } catch (error) {
    warn(error);
  }
  return undefined;
}

function warn(error: unknown): void {
  process.emitWarning(`toolhaft: onEvent failed: ${printable(error)}`);
}

/** Estimates an event's memory. The constant stands for the objects around its text. */
function sizeOf(event: ToolEvent): number {
  if (event.type === "output") return 200 + event.text.length;
  if (event.type === "progress") return 200 + (event.message ?? "").length;
  if (event.type === "changed") return 200 + event.paths.join("").length;
  return 200;
}
