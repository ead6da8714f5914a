// The options that every adapter takes.

import { SetupError } from "../errors.js";
import { checkFunctions, describe, plainOptions } from "../options.js";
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

/** @internal Checks the options that were given to `method`. */
export function readOptions(given: AdapterOptions, method: string): AdapterOptions {
  const { approvals, caller, ...others } = plainOptions(given, method, ["caller"]);
  const [unknown] = Object.keys(others);
  if (unknown) {
    throw new SetupError(
      `${method} takes no options but \`approvals\` and \`caller\`. Give \`${unknown}\` to the kit, or to \`bind\`.`,
    );
  }
  if (approvals !== undefined && typeof approvals !== "boolean") {
    throw new SetupError(`${method}: \`approvals\` must be true or false, not ${describe(approvals)}.`);
  }
  checkFunctions({ caller });
  return { approvals, caller };
}
