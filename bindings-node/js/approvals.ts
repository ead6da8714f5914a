// The approvals that wait in the store.

import type { BoundToolkit } from "./calling.js";
import { camelKeys } from "./json.js";
import { checked } from "./options.js";
import { valueFrom } from "./outcome.js";

/** Times are in seconds since 1970. */
export interface Approval {
  id: string;
  /** `namespace/name`. */
  kit: string;
  tool: string;
  arguments: Record<string, unknown>;
  message: string;
  diff: string | null;
  userId: string | null;
  sessionId: string | null;
  createdAt: number;
  expiresAt: number | null;
  status: "pending" | "approved" | "denied";
  by: string | null;
  reason: string | null;
}

export interface Ruling {
  /** Who decides, for the record. */
  by?: string;
  /** The model reads a denial's. */
  reason?: string;
}

/** An id, or anything that has one. */
export type Identified = string | { readonly id: string };

/** @internal */
export function idOf(given: Identified): string {
  return typeof given === "string" ? given : given?.id;
}

/** A kit sees every caller's approvals, and a bound view only its caller's. */
export class Approvals {
  readonly #kit: BoundToolkit;

  /** @internal */
  constructor(kit: BoundToolkit) {
    this.#kit = kit;
  }

  /** Those that nobody has decided, oldest first. */
  async list(): Promise<Approval[]> {
    return valueFrom<object[]>(await this.#kit.perform({ op: "approvals" })).map(camelKeys<Approval>);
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
    return camelKeys(
      valueFrom(await this.#kit.perform({ ...checked(ruling, "a decision"), op: "decide", id: idOf(id), approve })),
    );
  }
}
