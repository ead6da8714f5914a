// The short way through a call whose function answers at once.
//
// The core checks the arguments and the result as it does for any call. Whatever else happens, such as an exception
// or a promise that has to wait, is handed to a `Driver`.

import type { BoundToolkit } from "./calling.js";
import { current, type Scope, ToolContext } from "./context.js";
import { answerOfTool, type Caller, Driver, isThenable } from "./drive.js";
import { isOutcome, type Outcome, readOutcome, succeeded } from "./outcome.js";

/** A call's request id, call id, arguments and caller, or else the outcome of one that was refused. */
type Begun = [number, string, Record<string, unknown>, Caller | null] | object;

/** Undefined if this call has to take the long way. */
export function callDirectly(
  kit: BoundToolkit,
  tool: string,
  input: string,
  options: string | undefined,
  signal: AbortSignal | undefined,
): Outcome | Promise<Outcome> | undefined {
  const entry = kit.functions.tools.get(tool);
  const text = entry && (!signal || signal.aborted === false) ? kit.native.begin(tool, input, options) : null;
  if (!entry || text === null) return undefined;
  const begun: Begun = JSON.parse(text);
  if (!Array.isArray(begun)) return readOutcome(begun);
  const [id, given, caller] = [begun[0], begun[2], begun[3] ?? undefined];
  const context = new ToolContext(kit, {
    op: "invoke",
    id,
    call_id: begun[1],
    tool,
    arguments: given,
    caller,
    direct: true,
  });
  const scope: Scope = { context, caller };
  try {
    const result = current.run(scope, entry.execute, given, context);
    return isThenable(result) ? soon(context, scope, result, signal) : finish(context, scope, result, signal);
  } catch (error) {
    return handOver(context, scope, throwing(error), signal);
  }
}

/** An async function that awaits nothing has its result by the next microtask. */
async function soon(context: ToolContext, scope: Scope, result: PromiseLike<unknown>, signal?: AbortSignal) {
  const promise = current.run(scope, () => Promise.resolve(result));
  let settled: { value: unknown } | undefined;
  promise.then(
    (value) => {
      settled = { value };
    },
    () => {},
  );
  await undefined;
  return settled ? finish(context, scope, settled.value, signal) : handOver(context, scope, () => promise, signal);
}

function finish(context: ToolContext, scope: Scope, result: unknown, signal?: AbortSignal) {
  if (signal?.aborted || (isOutcome(result) && !result.ok)) return handOver(context, scope, () => result, signal);
  let answer: string;
  try {
    answer = answerOfTool(result);
  } catch (error) {
    return handOver(context, scope, throwing(error), signal);
  }
  scope.context = undefined;
  const outcome = context.kit.native.finish(context.question.id, answer);
  return outcome === null ? succeeded(answer.slice('{"value":'.length, -1)) : readOutcome(JSON.parse(outcome));
}

/** A rejected promise would reach the core only after it has looked at the time limit. */
function throwing(error: unknown): () => never {
  return () => {
    throw error;
  };
}

function handOver(context: ToolContext, scope: Scope, work: () => unknown, signal?: AbortSignal): Promise<Outcome> {
  const driver = new Driver(context.kit.native.handOver(context.question.id), context.kit);
  void driver.attend(context, scope, work);
  return driver.finish(signal);
}
