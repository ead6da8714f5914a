// A context for unit tests. It belongs to a real call, so its answers are the ones that a kit would give.

import type { ToolContext } from "./context.js";
import { Driver } from "./driver.js";
import { SetupError } from "./errors.js";
import { fieldsOf, plainOptions } from "./options.js";
import { currentScope } from "./scope.js";
import type { Resolver, ToolkitOptions } from "./setup.js";
import { Toolkit } from "./toolkit.js";

const KIT_KEYS = ["toolsets", "tools", "resources", "approver", "onEvent", "sandboxes"] as const;

export interface ToolContextOptions extends Pick<ToolkitOptions, (typeof KIT_KEYS)[number]> {
  /** The kit's roots. The default is the working directory. */
  allowedPaths?: string[];
  deniedPaths?: string[];
  /** Whether files may be changed. The default is true. */
  enableWrite?: boolean;
  /** The time limit in seconds, from now. By default there is no limit. */
  timeout?: number;
  /** Aborting it aborts the context's own signal. */
  signal?: AbortSignal;
  userId?: string;
  sessionId?: string;
  /** The secrets by name, or a function as a kit takes. */
  credentials?: Record<string, unknown> | Resolver;
}

/** Makes a context to pass to a tool's `execute` in a unit test. It does not keep Node alive. */
export function createToolContext(options: ToolContextOptions = {}): ToolContext {
  const { allowedPaths, deniedPaths, enableWrite, timeout, signal, userId, sessionId, credentials, ...others } =
    plainOptions(options, "createToolContext", ["signal", "credentials", "tools", "resources", "approver", "onEvent"]);
  if (typeof (enableWrite ?? true) !== "boolean") throw new SetupError("`enableWrite` must be true or false.");
  const unknown = Object.keys(others).find((key) => !KIT_KEYS.some((known) => known === key));
  if (unknown) throw new SetupError(`createToolContext has no option \`${unknown}\`.`);
  const kit = new Toolkit({
    toolsets: ["files"],
    roots: allowedPaths,
    denyPaths: deniedPaths,
    readOnly: enableWrite === false,
    credentials: asResolver(credentials),
    ...others,
  });
  // The tool only gives up its context and never answers, so its call stays open for the test.
  let captured: ToolContext | undefined;
  const name = "tool_under_test";
  const execute = (_: unknown, context: ToolContext) => {
    captured = context;
    return new Promise(() => {});
  };
  kit.tool({ name, timeout: timeout ?? 0, execute });
  const { callers } = kit.bind({ userId, sessionId }).kitHandle;
  const call = kit.kitHandle.native.call(name, "", undefined, JSON.stringify({ callers, events: !!others.onEvent }));
  // No stage before a plain tool waits, so the tool has started by the time that this returns.
  void currentScope.run(undefined, () => new Driver(call, kit.kitHandle).finish(undefined, false));
  if (!captured) throw new SetupError("createToolContext could not start its call.");
  const { request } = captured;
  const cancel = () => {
    request.controller.abort();
    call.cancel();
  };
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel, { once: true });
  return captured;
}

function asResolver(credentials: ToolContextOptions["credentials"]): Resolver {
  if (typeof credentials === "function") return credentials;
  const secrets = new Map(Object.entries(fieldsOf(credentials ?? {}, "`credentials`")));
  return (_, name) => secrets.get(name);
}
