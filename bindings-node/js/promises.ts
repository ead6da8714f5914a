// Helpers for promises, and for results that may or may not be promises.

export function isThenable<Value>(value: Value | PromiseLike<Value>): value is PromiseLike<Value> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** Passes `value` to `next`. A plain value goes at once, since a promise costs more than a small tool's whole run. */
export function andThen<Value>(value: Value | PromiseLike<Value>, next: (value: Value) => unknown): unknown {
  return isThenable(value) ? value.then(next) : next(value);
}

/** Gives the value of `promise`, or nothing if it takes longer than `milliseconds`. */
export function waitAtMost<Value>(milliseconds: number, promise: Promise<Value>): Promise<Value | undefined> {
  let timer: NodeJS.Timeout;
  const timeout = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), milliseconds);
  });
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}
