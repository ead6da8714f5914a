// The options that every adapter takes.

import type { BindOptions } from "../setup.js";
import type { Foreign } from "../turns.js";

/** A `BoundToolkit`. That class is built on the adapters, so they know it only by its shape. */
interface BoundView {
  bind(options?: BindOptions): unknown;
}

type NamedCaller = BoundView | BindOptions | null | undefined;

/** `Context` is the framework's own context for a run. */
export interface AdapterOptions<Context = Foreign> {
  /** Pauses the framework, in its own way, at a call that the kit wants approved. */
  approvals?: boolean | undefined;
  /** Says who calls: a bound view, or the options for `bind`. If it gives null or undefined, nothing runs. */
  caller?: ((context: Context) => NamedCaller | PromiseLike<NamedCaller>) | undefined;
}
