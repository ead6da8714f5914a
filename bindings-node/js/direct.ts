// The fast path for a call whose function answers at once.
//
// The core checks the arguments and the result as it does for any call. If anything else happens, such as an exception
// or a promise that has to wait, a `Driver` takes the call over.

import { toolAnswer } from "./answers.js";
import { Driver } from "./driver.js";
import { ActiveRequest, type KitHandle } from "./handle.js";
import { isOutcome, type Outcome, outcomeFromJson, readOutcome } from "./outcome.js";
import { isThenable } from "./promises.js";
import { currentScope, type Scope } from "./scope.js";
import type { AdmittedCall } from "./wire.js";

/** Gives the call's outcome, or nothing if the call cannot take this path. */
export function callDirectly(
  kit: KitHandle,
  tool: string,
  json: string,
  options: string | undefined,
  signal: AbortSignal | undefined,
): Outcome | Promise<Outcome> | undefined {
  const registered = kit.tools.get(tool);
  if (!registered || (signal && signal.aborted !== false)) return undefined;
  const reply = kit.native.begin(tool, json, options);
  if (reply === null) return undefined;
  const admitted: AdmittedCall | object = JSON.parse(reply);
  // Anything but a list is the outcome of a call that was refused.
  if (!Array.isArray(admitted)) return readOutcome(admitted);

  const input = admitted[2];
  const caller = admitted[3] ?? undefined;
  const request = new ActiveRequest(kit, {
    op: "invoke",
    id: admitted[0],
    call_id: admitted[1],
    tool,
    arguments: input,
    caller,
    direct: true,
  });
  const scope: Scope = { request, caller };
  try {
    const result = currentScope.run(scope, registered.run, input, request);
    return isThenable(result)
      ? finishIfSettled(request, scope, result, signal)
      : finish(request, scope, result, signal);
  } catch (error) {
    return handOver(request, scope, throwing(error), signal);
  }
}

/** An async function that awaits nothing has its result by the next microtask, so this waits that long. */
async function finishIfSettled(
  request: ActiveRequest,
  scope: Scope,
  result: PromiseLike<unknown>,
  signal?: AbortSignal,
) {
  const promise = currentScope.run(scope, () => Promise.resolve(result));
  let settled: { value: unknown } | undefined;
  promise.then(
    (value) => {
      settled = { value };
    },
    // The driver deals with a rejection.
    () => {},
  );
  await undefined;
  if (settled) return finish(request, scope, settled.value, signal);
  return handOver(request, scope, () => promise, signal);
}

function finish(request: ActiveRequest, scope: Scope, result: unknown, signal?: AbortSignal) {
  if (signal?.aborted || (isOutcome(result) && !result.ok)) return handOver(request, scope, () => result, signal);
  let answer: string;
  try {
    answer = toolAnswer(result);
  } catch (error) {
    return handOver(request, scope, throwing(error), signal);
  }
  scope.request = undefined;
  const outcome = request.kit.native.finish(request.question.id, answer);
  if (outcome === null) return outcomeFromJson(answer.slice('{"value":'.length, -1));
  return readOutcome(JSON.parse(outcome));
}

/** Wraps an error for the driver. A rejected promise would reach the core only after it has checked the timeout. */
function throwing(error: unknown): () => never {
  return () => {
    throw error;
  };
}

function handOver(request: ActiveRequest, scope: Scope, work: () => unknown, signal?: AbortSignal): Promise<Outcome> {
  const driver = new Driver(request.kit.native.handOver(request.question.id), request.kit);
  void driver.answer(request, scope, work);
  return driver.finish(signal);
}
