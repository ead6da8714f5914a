// The approvals that wait in the store.

import type { KitHandle } from "./handle.js";
import { camelKeys } from "./json.js";
import { performForValue } from "./operations.js";
import { plainOptions } from "./options.js";

/** A stored request for approval. Times are in seconds since 1970. */
export interface Approval {
  id: string;
  /** The kit, as `namespace/name`. */
  kit: string;
  tool: string;
  arguments: Record<string, unknown>;
  message: string;
  diff: string | null;
  userId: string | null;
  sessionId: string | null;
  /** The agent framework's id for the call, if an adapter with `approvals` made it. */
  toolCallId: string | null;
  createdAt: number;
  expiresAt: number | null;
  status: "pending" | "approved" | "denied";
  by: string | null;
  reason: string | null;
}

/** The details of a decision. */
export interface Ruling {
  /** Who decides, for the record. */
  by?: string;
  /** The reason. The model reads it if the decision is a denial. */
  reason?: string;
}

/** An id, or anything that has one. */
export type Identified = string | { readonly id: string };

/** @internal */
export function idOf(given: Identified): string {
  return typeof given === "string" ? given : given?.id;
}

/** The stored approvals. A kit sees every caller's approvals, and a bound view only its caller's. */
export class Approvals {
  readonly #kit: KitHandle;

  /** @internal */
  constructor(kit: KitHandle) {
    this.#kit = kit;
  }

  /** Lists the approvals that nobody has decided, oldest first. */
  async list(): Promise<Approval[]> {
    const approvals = await performForValue<object[]>(this.#kit, { op: "approvals" });
    return approvals.map(camelKeys<Approval>);
  }

  /** Lets the call run once, when its caller resumes it. */
  approve(id: Identified, ruling: Ruling = {}): Promise<Approval> {
    return this.#decide(id, true, ruling);
  }

  deny(id: Identified, ruling: Ruling = {}): Promise<Approval> {
    return this.#decide(id, false, ruling);
  }

  async #decide(id: Identified, approve: boolean, ruling: Ruling): Promise<Approval> {
    if (typeof ruling !== "object") throw new TypeError("a decision takes an object: { by, reason }");
    const operation = { ...plainOptions(ruling, "a decision"), op: "decide", id: idOf(id), approve };
    return camelKeys(await performForValue(this.#kit, operation));
  }
}
