// The private handle on a kit, which everything else in this package builds on.
//
// A handle holds the native kit, the host's functions and the caller. The core never holds a JavaScript function: it
// sends a request that names one. The host's functions are wrapped to take an `ActiveRequest` before they are put
// here, so that this layer need not know the public `ToolContext`.

import type { NativeKit } from "./native.js";
import type { Listener } from "./outcome.js";
import type { Suspension } from "./suspension.js";
import type { Caller, CodeReference, Question, Spec } from "./wire.js";

/** A kit, as one caller sees it. */
export interface KitHandle {
  // These fields are shared by all handles on one kit.
  readonly native: NativeKit;
  /** The number by which the core's requests name the kit. */
  readonly id: number;
  readonly tools: Map<string, RegisteredTool>;
  /** The mounted kits are held here, and not in a table of all kits, so that they are collected with this one. */
  readonly mounted: KitHandle[];
  /** Runs the approver, the hook or the locator that a request names. */
  readonly runHandler: (request: ActiveRequest) => unknown;

  // These fields differ from one caller to the next.
  readonly callers: Caller[];
  readonly listeners: Listener[];
  readonly resources: Record<string, unknown>;
  readonly credentials: Attachments["credentials"];
  /** What each `bind` attached, in order. The three fields above include it already. */
  readonly attachments: Attachments[];
  /** The kit that the call came through, if this one is mounted. */
  readonly outer: KitHandle | undefined;
}

/** The live objects that a kit, or one of its callers, provides to its calls. */
export interface Attachments {
  resources: Record<string, unknown>;
  credentials: ((request: ActiveRequest, name: string) => unknown) | undefined;
  onEvent: Listener | undefined;
}

/** One of the host's tools or tasks. */
export interface RegisteredTool {
  /** Calls the tool's `execute`, and applies its Standard Schemas. */
  run(input: Record<string, unknown>, request: ActiveRequest): unknown;
  spec: Spec;
  /** The `Tool` that the host wrote. */
  definition: object;
  /** The value that the host registered, which is either the definition or its class. */
  given: object;
  /** The URLs of the modules that added the tool. */
  addedBy: string[];
  /** This is set if the tool came from a plugin or a saved kit. */
  code?: CodeReference | undefined;
}

/** A question from the core that one of the host's functions is working on. */
export class ActiveRequest {
  #controller: AbortController | undefined;

  constructor(
    readonly kit: KitHandle,
    readonly question: Question,
    /** Whether exceptions are written to stderr, as they are in a server. */
    readonly reportsErrors = false,
    /** Only a durable tool's request has one. */
    readonly suspension?: Suspension,
  ) {}

  /** The controller is made on demand, because making one costs more than a whole call. */
  get controller(): AbortController {
    this.#controller ??= new AbortController();
    return this.#controller;
  }
}

/** Gives a handle with a caller's attachments on top of those of `kit`. */
export function attach(kit: KitHandle, attachments: Attachments): KitHandle {
  const { resources, credentials, onEvent } = attachments;
  const isNewListener = onEvent !== undefined && !kit.listeners.includes(onEvent);
  return {
    ...kit,
    listeners: isNewListener ? [...kit.listeners, onEvent] : kit.listeners,
    resources: { ...kit.resources, ...resources },
    credentials: credentials ?? kit.credentials,
    attachments: [...kit.attachments, attachments],
  };
}

/** Finds the kit that a request names, as this caller sees it: one mounted here, or one that the call came through. */
export function findKit(kit: KitHandle, id: number): KitHandle | undefined {
  if (id === kit.id) return kit;
  const inner = kit.mounted.find((mounted) => contains(mounted, id));
  if (inner) return findKit(enterMount(kit, inner), id);
  return kit.outer && findKit(kit.outer, id);
}

function contains(kit: KitHandle, id: number): boolean {
  return id === kit.id || kit.mounted.some((mounted) => contains(mounted, id));
}

/** The caller's resources and credentials take precedence, then the mounted kit's own, and then the outer kit's. */
function enterMount(outer: KitHandle, inner: KitHandle): KitHandle {
  const unbound: KitHandle = {
    ...inner,
    listeners: outer.listeners,
    resources: { ...outer.resources, ...inner.resources },
    credentials: inner.credentials ?? outer.credentials,
    outer,
  };
  return outer.attachments.reduce(attach, unbound);
}
