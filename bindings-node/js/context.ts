import { AsyncLocalStorage } from "node:async_hooks";
import type { BoundToolkit, CallOptions } from "./calling.js";
import type { Caller, Question } from "./drive.js";
import { camelKeys } from "./json.js";
import { checked } from "./options.js";
import { type Outcome, ToolError, valueFrom } from "./outcome.js";
import { Suspension } from "./suspension.js";
import type { SandboxResult } from "./trust.js";

/** @internal */
export interface Scope {
  context: ToolContext | undefined;
  caller: Caller | undefined;
}

/** @internal The call whose function is running, so that what it starts belongs to it. */
export const current = new AsyncLocalStorage<Scope | undefined>();

/** What a running tool knows about its call. */
export class ToolContext {
  /** @internal */
  readonly question: Question;
  /** @internal */
  readonly kit: BoundToolkit;
  /** @internal Only a durable tool has one. */
  readonly suspension: Suspension | undefined;
  /** @internal Whether exceptions go to stderr, as they do in a server. */
  isReporting = false;
  #controller: AbortController | undefined;

  /** @internal */
  constructor(kit: BoundToolkit, question: Question) {
    this.kit = kit;
    this.question = question;
    if (question.op === "invoke" && kit.functions.tools.get(question.tool)?.spec.durable)
      this.suspension = new Suspension();
  }

  /** Unique among all calls. It stays the same when a durable tool or a task runs again. */
  get callId(): string {
    return this.question.call_id;
  }

  /** As given to `bind`. */
  get userId(): string | undefined {
    return this.question.caller?.user_id;
  }

  /** As given to `bind`. */
  get sessionId(): string | undefined {
    return this.question.caller?.session_id;
  }

  /** False if the kit is read-only. */
  get enableWrite(): boolean {
    return this.#limits.enable_write;
  }

  /** The call's time limit in seconds, or null if it has none. */
  get timeout(): number | null {
    return this.#limits.timeout;
  }

  /** How often this task has been started, counting this time. Outside a task it is 1. */
  get attempt(): number {
    return this.#limits.attempt ?? 1;
  }

  /** The absolute path, with symlinks resolved. It need not exist. Throws `ToolError` if the path rules forbid it. */
  resolvePath(path: string, options?: { write?: boolean }): Promise<string> {
    return current.run(this.#scope, () => this.kit.resolvePath(path, options));
  }

  /** The caller's secrets. Once resolved, one is masked in outcomes, events and the audit log. */
  get credentials(): { resolve<Secret = string>(name: string): Promise<Secret> } {
    return { resolve: (name) => this.#perform({ op: "credential", name }) };
  }

  /** The setting `sandboxes`, by name. `execute` throws only if the code could not be run. */
  get sandboxes(): Record<string, { execute(code: string): Promise<SandboxResult> }> {
    const named = (sandbox: string) => ({
      execute: async (code: string) => camelKeys(await this.#perform({ op: "execute", sandbox, code })),
    });
    return new Proxy({}, { get: (_, name) => (typeof name === "string" ? named(name) : undefined) });
  }

  /** One of the objects that the host gave as `resources`. */
  resource<Resource = unknown>(name: string): Resource {
    const { resources } = this.kit.view;
    if (Object.hasOwn(resources, name)) return resources[name] as Resource;
    throw new ToolError(`the host gave this caller no resource \`${name}\`.`, { code: "not_found" });
  }

  /**
   * Resolves once the approver allows it, and else throws `ToolError`. The time limit waits meanwhile.
   * If the approver defers it, a durable tool stops here until it is resumed.
   */
  async requestHumanApproval(message: string): Promise<void> {
    await this.#perform({ op: "approve", message });
  }

  /** Aborts when the caller gives up, the time limit passes, or a durable tool stops to wait. */
  get signal(): AbortSignal {
    return this.controller.signal;
  }

  /** @internal Made on demand: it costs more than a whole call. */
  get controller(): AbortController {
    this.#controller ??= new AbortController();
    return this.#controller;
  }

  /** Tells `onEvent`, or an MCP client, how far the tool is. */
  progress(progress: number, options: { total?: number; message?: string } = {}): void {
    this.kit.now({ op: "progress", progress, ...checked(options, "progress") }, this.#scope);
  }

  /** Calls another tool as part of this call. */
  call<Value = unknown>(tool: string, input?: object | string | null, options?: CallOptions): Promise<Outcome<Value>> {
    return current.run(this.#scope, () => this.kit.call<Value>(tool, input, options));
  }

  get #limits(): { enable_write: boolean; timeout: number | null; attempt: number | null } {
    return this.kit.now({ op: "scope" }, this.#scope);
  }

  get #scope(): Scope {
    return { context: this, caller: this.question.caller };
  }

  async #perform<Value>(operation: object): Promise<Value> {
    return valueFrom(await this.kit.perform(operation, undefined, this.#scope));
  }
}

/** The running call's context, for code that was not handed it. Outside a call, its members throw. */
export const context: ToolContext = new Proxy(Object.create(ToolContext.prototype), {
  get(blank, key) {
    // Loggers and `await` probe for members such as `then`.
    if (key === "constructor" || !Object.hasOwn(ToolContext.prototype, key)) return blank[key];
    const running = current.getStore()?.context;
    if (!running) throw new Error(`context.${String(key)} is there only while a tool is running`);
    const member = Reflect.get(running, key);
    return typeof member === "function" ? member.bind(running) : member;
  },
});
