// A context for unit tests. It belongs to a real call, so its answers are the ones that a kit would give.

import { current, type ToolContext } from "./context.js";
import { Driver } from "./drive.js";
import { checked, fieldsOf } from "./options.js";
import { SetupError } from "./outcome.js";
import { Toolkit, type ToolkitOptions } from "./toolkit.js";
import type { Resolver } from "./trust.js";

const KIT_KEYS = ["toolsets", "tools", "resources", "approver", "onEvent", "sandboxes"] as const;

export interface ToolContextOptions extends Pick<ToolkitOptions, (typeof KIT_KEYS)[number]> {
  /** The roots. By default, the working directory. */
  allowedPaths?: string[];
  deniedPaths?: string[];
  /** True by default. */
  enableWrite?: boolean;
  /** In seconds, from now. By default there is no limit. */
  timeout?: number;
  /** Aborting it aborts the context's own. */
  signal?: AbortSignal;
  userId?: string;
  sessionId?: string;
  /** The secrets by name, or a function as a kit takes. */
  credentials?: Record<string, unknown> | Resolver;
}

/** A context to pass to a tool's `execute` in a unit test. It does not keep Node alive. */
export function createToolContext(options: ToolContextOptions = {}): ToolContext {
  const { allowedPaths, deniedPaths, enableWrite, timeout, signal, userId, sessionId, credentials, ...others } =
    checked(options, "createToolContext", ["signal", "credentials", "tools", "resources", "approver", "onEvent"]);
  if (typeof (enableWrite ?? true) !== "boolean") throw new SetupError("`enableWrite` must be true or false.");
  const unknown = Object.keys(others).find((key) => !KIT_KEYS.some((known) => known === key));
  if (unknown) throw new SetupError(`createToolContext has no option \`${unknown}\`.`);
  const secrets = new Map(
    Object.entries(typeof credentials === "function" ? {} : fieldsOf(credentials ?? {}, "`credentials`")),
  );
  const kit = new Toolkit({
    toolsets: ["files"],
    roots: allowedPaths,
    denyPaths: deniedPaths,
    readOnly: enableWrite === false,
    credentials: typeof credentials === "function" ? credentials : (_, name) => secrets.get(name),
    ...others,
  });
  let made: ToolContext | undefined;
  const name = "tool_under_test";
  const execute = (_: unknown, context: ToolContext) => {
    made = context;
    return new Promise(() => {});
  };
  kit.tool({ name, timeout: timeout ?? 0, execute });
  const { callers } = kit.bind({ userId, sessionId }).view;
  const call = kit.native.call(name, "", undefined, JSON.stringify({ callers, events: !!others.onEvent }));
  // Nothing before a plain tool waits, so it has begun by the time that this returns.
  void current.run(undefined, () => new Driver(call, kit).finish(undefined, false));
  if (!made) throw new SetupError("createToolContext could not start its call.");
  const cancel = () => {
    made?.controller.abort();
    call.cancel();
  };
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel, { once: true });
  return made;
}
