// What the adapter for the OpenAI Agents SDK remembers about a run, and how it makes a call in one.

import { randomUUID } from "node:crypto";
import type { Outcome } from "../outcome.js";
import type { KitCall, ModelCall, OfferedTool } from "./offered.js";
import { Pauses } from "./order.js";

/** @internal The parts of the SDK's `RunContext` that are used. */
export interface RunContext {
  /** One object for the whole run, which therefore identifies it. `requests` counts the model's replies. */
  usage: { requests: number };
  isToolApproved(call: { toolName: string; callId: string; functionTool: boolean }): boolean | undefined;
}

const runs = new WeakMap<object, Run>();

/** @internal */
export function runOf(context: RunContext): Run {
  const run = runs.get(context.usage) ?? new Run(context.usage);
  runs.set(context.usage, run);
  return run;
}

/** @internal A run that is restored from its text is a new one, which knows nothing of what came before. */
export class Run {
  readonly #usage: RunContext["usage"];
  /** How many replies there had been when the SDK last listed the tools. */
  #listedAt = Number.POSITIVE_INFINITY;
  readonly #pausedIds = new Set<string | undefined>();
  readonly #replies = new Map<number, Pauses>();

  constructor(usage: RunContext["usage"]) {
    this.#usage = usage;
  }

  /** The SDK lists the tools before it asks the model, and when it restores a run. */
  noteListing(): void {
    this.#listedAt = this.#usage.requests;
  }

  /** The SDK asks this of every call that has no decision yet, so also of one that is still paused on a resume. */
  async needsApproval(tool: OfferedTool, context: RunContext, given: ModelCall): Promise<boolean> {
    const fresh = this.#isFirstTime(given.id);
    const propose = async () => (await tool.callFor(context, given)).propose({ fresh });
    const request = await this.#pauses().ask(given.id, tool.mayOverlap, propose);
    if (request) this.#pausedIds.add(given.id);
    return request !== null;
  }

  /** Makes a call that the SDK has let through. `toolName` is the SDK's name for the tool. */
  async perform(tool: OfferedTool, context: RunContext, call: KitCall, toolName: string, id = ""): Promise<Outcome> {
    if (!tool.options.approvals) return call.run();
    const isApproved = (callId: string) =>
      context.isToolApproved({ toolName, callId, functionTool: !tool.offer.native });
    if (!isApproved(id)) return call.run({ overtakes: this.#pauses().overtakes(id) });
    // Only `alwaysApprove` approves an id that no call has. The SDK then asks nothing, so there may be no request yet.
    if (isApproved(randomUUID())) await call.propose({ fresh: this.#isFirstTime(id) });
    return call.run({ decision: { decision: "allow" } });
  }

  /** Whether the call is in a reply that has just come, as opposed to one that is being resumed. */
  #isFirstTime(id: string | undefined): boolean {
    return this.#usage.requests > this.#listedAt && !this.#pausedIds.has(id);
  }

  #pauses(): Pauses {
    const pauses = this.#replies.get(this.#usage.requests) ?? new Pauses(this.#usage);
    this.#replies.set(this.#usage.requests, pauses);
    return pauses;
  }
}
