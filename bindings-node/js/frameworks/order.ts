// Keeps the calls of one reply in the model's order, in frameworks that start them all at once and in that order.
//
// Only neighbours overlap, and only if each of them may.

import { setImmediate } from "node:timers/promises";
import { currentScope } from "../scope.js";

interface RunningCall {
  /** Whatever the framework gives to all the calls of a reply, and to no other run's. */
  group: unknown;
  /** The tool that the agent runs inside, if any. That agent's calls must not wait for that tool. */
  parent: unknown;
  mayOverlap: boolean;
  ended: Promise<unknown>;
}

const running = new Set<RunningCall>();

/** Resolves once the group's calls have ended that a new one may not overlap. */
function afterEarlier(group: unknown, mayOverlap: boolean): Promise<unknown> {
  const parent = currentScope.getStore()?.request;
  const earlier = [...running].filter((other) => other.group === group && other.parent === parent);
  const blocking = earlier.filter((other) => !(other.mayOverlap && mayOverlap));
  return Promise.allSettled(blocking.map((other) => other.ended));
}

/** Does `work` after the earlier calls of its group. With no group, it stands alone. */
export function runInOrder<Result>(group: unknown, mayOverlap: boolean, work: () => Promise<Result>): Promise<Result> {
  if (group === undefined) return work();
  const ended = afterEarlier(group, mayOverlap).then(work);
  const call = { group, parent: currentScope.getStore()?.request, mayOverlap, ended };
  running.add(call);
  return ended.finally(() => running.delete(call));
}

/** Which calls of a reply are paused, in a framework that asks about each and then runs those that are not. */
export class Pauses {
  #lastAnswer: Promise<unknown> = Promise.resolve();
  #isAnyPaused = false;
  readonly #overtaking = new Set<string | undefined>();

  constructor(readonly group: unknown) {}

  /** Answers in the order of the questions, since a framework may start each call as soon as it has its answer. */
  ask<Request>(id: string | undefined, mayOverlap: boolean, propose: () => Promise<Request>): Promise<Request> {
    const previous = this.#lastAnswer;
    const answer = async () => {
      await previous;
      // The previous call is given time to start, so that this one's diff is made after that one's change.
      await setImmediate();
      await afterEarlier(this.group, mayOverlap);
      const request = await propose();
      if (request) this.#isAnyPaused = true;
      else if (this.#isAnyPaused) this.#overtaking.add(id);
      return request;
    };
    const answered = answer();
    this.#lastAnswer = Promise.allSettled([answered]);
    return answered;
  }

  /** Whether this call runs although an earlier one is paused. */
  overtakes(id: string | undefined): boolean {
    return this.#overtaking.has(id);
  }
}
