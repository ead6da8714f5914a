// The context that a host's function is given: the public face of the request that it is working on.

import type { ActiveRequest } from "./handle.js";
import { camelKeys } from "./json.js";
import { native } from "./native.js";
import { callTool, performForValue, resolvePath } from "./operations.js";
import { type CallOptions, plainOptions } from "./options.js";
import { type Outcome, ToolError } from "./outcome.js";
import { currentScope, performSync, scopeOf } from "./scope.js";

/** The result of running code in a named sandbox. */
export interface SandboxResult {
  status: "succeeded" | "failed" | "timed_out" | "output_limit_exceeded" | "cancelled";
  exitCode: number | null;
  stdout: string;
  stderr: string;
  sandbox: "bubblewrap" | "landlock";
}

/** What a running tool knows about its call. */
export class ToolContext {
  /** @internal */
  readonly request: ActiveRequest;

  /** @internal */
  constructor(request: ActiveRequest) {
    this.request = request;
  }

  /** An id that is unique among all calls. It stays the same when a durable tool or a task runs again. */
  get callId(): string {
    return this.request.question.call_id;
  }

  /** The user id that was given to `bind`. */
  get userId(): string | undefined {
    return this.request.question.caller?.user_id;
  }

  /** The session id that was given to `bind`. */
  get sessionId(): string | undefined {
    return this.request.question.caller?.session_id;
  }

  /** False if the kit is read-only. */
  get enableWrite(): boolean {
    return this.#limits().enable_write;
  }

  /** The call's time limit in seconds, or null if it has none. */
  get timeout(): number | null {
    return this.#limits().timeout;
  }

  /** How often this task has been started, counting this time. Outside a task it is 1. */
  get attempt(): number {
    return this.#limits().attempt ?? 1;
  }

  /** Gives the absolute path, with symlinks resolved. It need not exist. Throws `ToolError` if the rules forbid it. */
  resolvePath(path: string, options?: { write?: boolean }): Promise<string> {
    return currentScope.run(scopeOf(this.request), () => resolvePath(this.request.kit, path, options));
  }

  /** The caller's secrets. Once a secret is resolved, it is masked in outcomes, events and the audit log. */
  get credentials(): { resolve<Secret = string>(name: string): Promise<Secret> } {
    return { resolve: (name) => this.#perform({ op: "credential", name }) };
  }

  /** The sandboxes of the setting `sandboxes`, by name. `execute` throws only if the code could not be run. */
  get sandboxes(): Record<string, { execute(code: string): Promise<SandboxResult> }> {
    const named = (sandbox: string) => ({
      execute: async (code: string) => camelKeys(await this.#perform({ op: "execute", sandbox, code })),
    });
    return new Proxy({}, { get: (_, name) => (typeof name === "string" ? named(name) : undefined) });
  }

  /** Gives one of the objects that the host passed as `resources`. */
  resource<Resource = unknown>(name: string): Resource {
    const { resources } = this.request.kit;
    if (Object.hasOwn(resources, name)) return resources[name] as Resource;
    throw new ToolError(native.missingResource(`${name}`), { code: "not_found" });
  }

  /**
   * Asks the approver, and throws `ToolError` unless it agrees. The time limit is paused meanwhile.
   * If the approver defers its decision, a durable tool stops here until it is resumed.
   */
  async requestHumanApproval(message: string): Promise<void> {
    await this.#perform({ op: "approve", message });
  }

  /** Aborts when the caller gives up, the time limit passes, or a durable tool stops to wait. */
  get signal(): AbortSignal {
    return this.request.controller.signal;
  }

  /** Tells `onEvent`, or an MCP client, how far the tool has got. */
  progress(progress: number, options: { total?: number; message?: string } = {}): void {
    const operation = { op: "progress", progress, ...plainOptions(options, "progress") };
    performSync(this.request.kit, operation, scopeOf(this.request));
  }

  /** Calls another tool as part of this call. */
  call<Value = unknown>(tool: string, input?: object | string | null, options?: CallOptions): Promise<Outcome<Value>> {
    const outcome = currentScope.run(scopeOf(this.request), () => callTool(this.request.kit, tool, input, options));
    return outcome as Promise<Outcome<Value>>;
  }

  #limits(): { enable_write: boolean; timeout: number | null; attempt: number | null } {
    return performSync(this.request.kit, { op: "scope" }, scopeOf(this.request));
  }

  #perform<Value>(operation: object): Promise<Value> {
    return performForValue(this.request.kit, operation, undefined, scopeOf(this.request));
  }
}

/** The running call's context, for code that was not handed it. Outside a call, its members throw. */
export const context: ToolContext = new Proxy(Object.create(ToolContext.prototype), {
  get(target, key) {
    // Loggers and `await` probe for members such as `then`, and that must not throw.
    if (key === "constructor" || !Object.hasOwn(ToolContext.prototype, key)) return target[key];
    const request = currentScope.getStore()?.request;
    if (!request) throw new Error(`context.${String(key)} is there only while a tool is running`);
    const running = new ToolContext(request);
    const member = Reflect.get(running, key);
    return typeof member === "function" ? member.bind(running) : member;
  },
});
