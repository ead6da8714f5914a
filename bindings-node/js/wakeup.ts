// Lets promises wait for native calls, through one descriptor for each thread.

import { Socket } from "node:net";
import { current } from "./context.js";
import { type NativeCall, type NativeWakeup, native } from "./native.js";

const RETRY_MILLISECONDS = 10;

class Wakeup {
  readonly #native: NativeWakeup = new native.Wakeup();
  readonly #socket = new Socket({ fd: this.#native.descriptor(), readable: true, writable: false });
  readonly #waiting = new Map<number, () => void>();
  #token = 0;
  #keepingAlive = 0;

  constructor() {
    this.#socket.unref().on("data", () => {
      for (const token of this.#native.take()) this.#waiting.get(token)?.();
    });
  }

  listen(call: NativeCall, keepAlive: boolean, resolve: () => void): () => void {
    const token = this.#token++ >>> 0;
    const wake = () => {
      if (!this.#waiting.delete(token)) return;
      if (keepAlive && --this.#keepingAlive === 0) this.#socket.unref();
      resolve();
    };
    if (keepAlive && this.#keepingAlive++ === 0) this.#socket.ref();
    this.#waiting.set(token, wake);
    call.notify(this.#native, token);
    return wake;
  }
}

let wakeup: Wakeup | undefined;

/** Calls `resolve` once, when `call.poll()` may give something. The function returned does so sooner. */
export function whenReady(call: NativeCall, keepAlive: boolean, resolve: () => void): () => void {
  try {
    // Outside any call: the socket lasts for ever, and would keep that call's kit alive.
    wakeup ??= current.run(undefined, () => new Wakeup());
  } catch {
    // The call has begun, so it must be seen to its end even while no descriptor can be had.
    const timer = setTimeout(resolve, RETRY_MILLISECONDS);
    if (!keepAlive) timer.unref();
    return resolve;
  }
  return wakeup.listen(call, keepAlive, resolve);
}
