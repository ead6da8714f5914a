// Stops a durable tool where it has to wait.
//
// Any JavaScript exception can be caught, and a `catch` would mistake the wait for a refusal. So none is thrown: the
// promise that the tool awaits never settles, and the tool is collected with it.

import { setImmediate } from "node:timers/promises";
import type { Outcome } from "./outcome.js";

/** Tracks the operations of one run of a durable tool, to find the moment at which it can be suspended. */
export class Suspension {
  /** Resolves when the call can be suspended. */
  readonly reached: Promise<void>;
  #resolve = () => {};
  #isRequested = false;
  #isReached = false;
  #running = 0;

  constructor() {
    this.reached = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  get isReached(): boolean {
    return this.#isReached;
  }

  /** Runs one of the tool's operations. If that says that the tool has to wait, the result never settles. */
  async track(start: () => Promise<Outcome>): Promise<Outcome> {
    if (this.#isReached) return never();
    this.#running++;
    try {
      const outcome = await start();
      // An outcome with `pending` is a nested call's own wait, which the tool gets like any other outcome.
      if (outcome.status !== "pending" || outcome.pending) return outcome;
      this.#isRequested = true;
      return never();
    } finally {
      this.#running--;
      if (this.#isRequested) void this.#suspendIfIdle();
    }
  }

  /** Lets the tool's concurrent branches get as far as they can, so that a later run meets the same steps. */
  async #suspendIfIdle(): Promise<void> {
    await setImmediate();
    if (this.#running > 0) return;
    this.#isReached = true;
    this.#resolve();
  }
}

/** Makes a promise that never settles. A shared one would keep every suspended tool in memory. */
function never(): Promise<never> {
  return new Promise(() => {});
}
