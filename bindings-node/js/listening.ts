// Hands events to an `onEvent` function in order, one at a time, without making a call wait for it.

import { AsyncResource } from "node:async_hooks";
import type { Listener } from "./calling.js";
import { isThenable, printable } from "./drive.js";
import type { ToolEvent } from "./outcome.js";

/** As for the events that wait in the core. Beyond it the oldest are dropped. */
const MAX_BYTES = 2 * 1024 * 1024;

/** How long a kit that closes waits for its listeners. The program may end right after. */
const CLOSING_MILLISECONDS = 1000;

/** Events keep their order within one audience, and one audience does not wait for another. */
export interface Audience {
  kit: number;
  /** Tells this kit and its callers from all others. */
  key: string;
}

/** The events that wait while an async listener is busy with an earlier one. */
class Backlog {
  /** Each with the async context of its call, which the listener is to see. */
  readonly #events: [ToolEvent, AsyncResource][] = [];
  #bytes = 0;
  #omitted = 0;

  add(event: ToolEvent): void {
    while (this.#bytes > MAX_BYTES) {
      const [dropped] = this.#shift() ?? [];
      if (dropped?.type === "output") this.#omitted += dropped.omittedBytes + Buffer.byteLength(dropped.text);
    }
    this.#bytes += weight(event);
    this.#events.push([event, new AsyncResource("toolhaft.event")]);
  }

  take(): [ToolEvent, AsyncResource] | undefined {
    const next = this.#shift();
    if (next?.[0].type !== "output") return next;
    const event = { ...next[0], omittedBytes: next[0].omittedBytes + this.#omitted };
    this.#omitted = 0;
    return [event, next[1]];
  }

  #shift(): [ToolEvent, AsyncResource] | undefined {
    const oldest = this.#events.shift();
    if (oldest) this.#bytes -= weight(oldest[0]);
    return oldest;
  }
}

const backlogs = new WeakMap<Listener, Map<string, Backlog>>();

/** What ends once a listener has had all of a backlog, and the kit that the events came from. */
const draining = new Map<Promise<void>, number>();

export function tell(listener: Listener, event: ToolEvent, audience: Audience): void {
  const waiting = backlogs.get(listener)?.get(audience.key);
  if (waiting) {
    waiting.add(event);
    return;
  }
  const pending = call(listener, event);
  if (!pending) return;
  const drained: Promise<void> = drain(listener, audience.key, pending).then(() => void draining.delete(drained));
  draining.set(drained, audience.kit);
}

export async function letListenersCatchUp(kit: number): Promise<void> {
  const behind = [...draining.keys()].filter((drained) => draining.get(drained) === kit);
  if (behind.length === 0) return;
  await new Promise<void>((resolve) => {
    const timer = setTimeout(resolve, CLOSING_MILLISECONDS);
    void Promise.all(behind).then(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}

async function drain(listener: Listener, audience: string, first: Promise<unknown>): Promise<void> {
  const backlog = new Backlog();
  const audiences = backlogs.get(listener) ?? new Map<string, Backlog>();
  backlogs.set(listener, audiences.set(audience, backlog));
  await first;
  for (let next = backlog.take(); next; next = backlog.take()) {
    const [event, context] = next;
    await context.runInAsyncScope(() => call(listener, event));
  }
  audiences.delete(audience);
}

/** Gives what is left to wait for. It never throws or rejects. */
function call(listener: Listener, event: ToolEvent): Promise<unknown> | undefined {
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

function weight(event: ToolEvent): number {
  // The constant stands for the objects around the text.
  if (event.type === "output") return 200 + event.text.length;
  return 200 + (event.type === "progress" ? (event.message ?? "") : event.paths.join("")).length;
}
