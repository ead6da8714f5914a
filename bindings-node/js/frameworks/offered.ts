// A kit's tool as a framework offers it to a model, and the way back to the kit.

import { randomUUID } from "node:crypto";
import { SetupError } from "../errors.js";
import { attach, type KitHandle } from "../handle.js";
import { camelKeys } from "../json.js";
import { perform, performForValue } from "../operations.js";
import { type CallOptions, describe } from "../options.js";
import type { Outcome } from "../outcome.js";
import { performSync } from "../scope.js";
import type { Turn } from "../turns.js";
import type { FrameworkDecision, Offer, ProposedCall } from "../wire.js";
import { type AdapterOptions, readOptions } from "./options.js";

/** @internal A `BoundToolkit`. Its public methods are used, so that a subclass that overrides them sees the calls. */
export interface Kit {
  kitHandle: KitHandle;
  bind(options: object): Kit;
  call(tool: string, input: unknown, options: CallOptions): Promise<Outcome>;
  handle(message: object): Promise<Turn>;
}

/** @internal One of a model's calls, as the framework gives it. */
export interface ModelCall {
  /** The arguments as the model wrote them: an object, or JSON text. */
  input: unknown;
  id: string | undefined;
  /** A name for the run that stays the same when the call is resumed, if the framework has one. */
  scope?: string | undefined;
  signal?: AbortSignal | undefined;
}

/** @internal The fields of the operation `perform` that say how the call stands in the framework. */
export interface RunOptions {
  decision?: FrameworkDecision | undefined;
  /** The framework may make this very call again. */
  repeats?: boolean;
  /** An earlier call of the same reply is paused. */
  overtakes?: boolean;
}

/** @internal Lists the tools of `kit`, which is a `BoundToolkit`, for the adapter called `method`. */
export function offeredTools(kit: object, method: string, given: AdapterOptions, fields: object = {}): OfferedTool[] {
  const options = readOptions(given, method);
  const offers = performSync<Offer[]>((kit as Kit).kitHandle, { op: "offer", ...fields });
  return offers.map((offer) => new OfferedTool(kit as Kit, offer, options));
}

/** @internal A tool under a name and a schema that every provider takes. */
export class OfferedTool {
  constructor(
    readonly kit: Kit,
    readonly offer: Offer,
    readonly options: AdapterOptions,
  ) {}

  /** A tool with no hints runs at once, as the framework would run it, unless a pause needs the order kept. */
  get mayOverlap(): boolean {
    const { readOnlyHint, destructiveHint } = this.offer.annotations ?? {};
    const saysItWrites = readOnlyHint === false || destructiveHint === true;
    return readOnlyHint === true || !(saysItWrites || this.options.approvals);
  }

  /** Whether the caller that the framework's `context` names may use this tool. */
  async isOfferedTo(context: unknown): Promise<boolean> {
    if (!this.options.caller) return true;
    const { kitHandle } = await this.#kitFor(context);
    return performSync<Offer[]>(kitHandle, { op: "offer", tool: this.offer.tool }).length > 0;
  }

  /** Gives the call as the caller that the framework's `context` names would make it. */
  async callFor(context: unknown, call: ModelCall): Promise<KitCall> {
    return new KitCall(await this.#kitFor(context), this.offer, call, this.options.approvals === true);
  }

  async #kitFor(context: unknown): Promise<Kit> {
    const { caller } = this.options;
    if (!caller) return this.kit;
    const named = await caller(context);
    // `bind` takes null and false for no options, and the call would then have all of the kit's rights.
    if (typeof named !== "object" || named === null) {
      throw new SetupError(`\`caller\` must give a bound toolkit or the options for \`bind\`, not ${describe(named)}.`);
    }
    return "kitHandle" in named ? narrowed(this.kit, (named as unknown as Kit).kitHandle) : this.kit.bind(named);
  }
}

/** A view can only narrow the kit that made the adapter, whatever it was itself made from. */
function narrowed(kit: Kit, view: KitHandle): Kit {
  if (view.id !== kit.kitHandle.id) throw new SetupError("`caller` gave a view of another kit than the adapter's.");
  const bound = kit.bind(camelKeys(view.callers[0] ?? {}));
  return Object.assign(bound, { kitHandle: view.attachments.reduce(attach, bound.kitHandle) });
}

/** @internal One call by one caller. */
export class KitCall {
  readonly #offer: Offer;
  readonly #signal: AbortSignal | undefined;
  readonly #hasApprovals: boolean;
  /** The fields by which the core knows the call, in any process. */
  readonly #fields: { tool: string; arguments: unknown; id: string; [optional: string]: unknown };

  constructor(
    readonly kit: Kit,
    offer: Offer,
    { input, id, scope, signal }: ModelCall,
    hasApprovals: boolean,
  ) {
    this.#offer = offer;
    this.#signal = signal;
    this.#hasApprovals = hasApprovals;
    const { tool, native } = offer;
    this.#fields = { tool, native, arguments: withRealNames(input, offer), id: id || randomUUID(), scope };
  }

  /**
   * Gives the call's request for approval, or null if it needs none. No tool runs. `fresh` says that the framework is
   * making the call for the first time. On a resume it would let a call that has run be approved again.
   */
  async propose({ fresh }: { fresh: boolean }): Promise<ProposedCall | null> {
    if (!this.#hasApprovals) return null;
    return performForValue(this.kit.kitHandle, { op: "propose", ...this.#fields, fresh }, this.#signal);
  }

  run({ decision, ...standing }: RunOptions = {}): Promise<Outcome> {
    const signal = this.#signal;
    if (!this.#hasApprovals) return this.kit.call(this.#fields.tool, this.#fields.arguments, { signal });
    if (decision?.decision === "allow") {
      decision = { ...decision, arguments: withRealNames(decision.arguments, this.#offer) };
    }
    return perform(this.kit.kitHandle, { op: "perform", ...this.#fields, ...standing, decision }, signal);
  }

  /** Gives the failure of a call that must not run because the model's reply ended for this `reason`. */
  async refusal(reason: unknown, isLastCall: boolean): Promise<Outcome | undefined> {
    if (typeof reason !== "string") return undefined;
    const verdict = await perform(this.kit.kitHandle, { op: "check_ending", reason, is_last_call: isLastCall });
    return verdict.ok ? undefined : verdict;
  }
}

function withRealNames(input: unknown, { fields }: Offer): unknown {
  const aliases = new Map(Object.entries(fields));
  if (aliases.size === 0) return input;
  let given = input;
  try {
    if (typeof input === "string") given = JSON.parse(input);
  } catch {
    // The text is passed on, so that the kit can say what is wrong with it.
  }
  if (typeof given !== "object" || given === null || Array.isArray(given)) return input;
  return Object.fromEntries(Object.entries(given).map(([name, value]) => [aliases.get(name) ?? name, value]));
}
