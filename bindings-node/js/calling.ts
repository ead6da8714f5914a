import { type AiSdkTool, toAiSdk } from "./ai-sdk.js";
import { Approvals, idOf } from "./approvals.js";
import { current, type Scope, ToolContext } from "./context.js";
import { callDirectly } from "./direct.js";
import { type Caller, Driver, type Extras, printable } from "./drive.js";
import { refreshEnvironment } from "./environment.js";
import type { Functions } from "./functions.js";
import { camelKeys, snakeKeys, stringify, stringifyMessage } from "./json.js";
import type { NativeCall, NativeKit } from "./native.js";
import { checked, refuseFurther, signalIn } from "./options.js";
import { type Outcome, type Pending, readOutcome, settingUp, ToolError, type ToolEvent, valueFrom } from "./outcome.js";
import { coreTurn, type Definitions, type Foreign, type Format, readTurn, type Turn } from "./providers.js";
import { type McpJsonOptions, type ServeOptions, type Server, serve, toMcpJson } from "./serving.js";
import { type Deferral, homeOfTask, type Task } from "./task.js";
import { type DeferOptions, TaskHandle, Tasks } from "./tasks.js";
import type { Tool } from "./tool.js";
import type { Resolver } from "./trust.js";
import { checkedBelongings, extended, mountedIn, type View } from "./view.js";

export interface CallOptions {
  /** Aborting it cancels the call, which then ends in the outcome `cancelled`. */
  signal?: AbortSignal | undefined;
}

export interface ResumeOptions extends CallOptions {
  /** How many seconds to wait for a decision or a task, or true for as long as it takes. By default, none. */
  wait?: number | boolean;
}

/** Ten years, in seconds. */
const FOR_EVER = 315_360_000;

export type Listener = (event: ToolEvent) => unknown;

/** What a kit, and each of its callers, can bring along. */
export interface Belongings {
  /** Objects for tools to use, such as a database pool. */
  resources?: Record<string, unknown>;
  credentials?: Resolver;
  /** Gets progress, a command's output as it comes, and changed files. */
  onEvent?: Listener;
}

export interface BindOptions extends Belongings {
  userId?: string;
  sessionId?: string;
  /** The permissions that the caller holds. */
  principal?: string[];
}

/** A kit's calling methods, on behalf of one caller. `bind` makes one. */
export class BoundToolkit {
  /** @internal */
  constructor(
    /** @internal */ readonly native: NativeKit,
    /** @internal */ readonly functions: Functions,
    /** @internal */ readonly view: View,
  ) {}

  /** A cheap view for one caller. It can only narrow: an id stays, and a principal only loses permissions. */
  bind({ resources, credentials, onEvent, ...caller }?: BindOptions): BoundToolkit;
  bind(options: BindOptions = {}): BoundToolkit {
    const given = checked(options, "bind", ["resources", "credentials", "onEvent"]);
    const { resources, credentials, onEvent, ...caller } = given;
    // Null and false are how a program says that it has none.
    const belongings = { resources, credentials: credentials || undefined, onEvent: onEvent || undefined };
    const view = extended(this.view, checkedBelongings(belongings));
    const bound = new BoundToolkit(this.native, this.functions, view);
    view.callers = [...view.callers, snakeKeys(caller)];
    view.callers = [settingUp(() => bound.now<Caller>({ op: "caller" }, null))];
    return bound;
  }

  /** Calls a tool with an object, or the JSON text that a model wrote. A failure is an outcome too. */
  async call<Value = unknown>(
    tool: string,
    input?: object | string | null,
    options?: CallOptions,
  ): Promise<Outcome<Value>> {
    // A tool may pass on its context, whose other members are no options.
    const signal = !options || options instanceof ToolContext ? options?.signal : signalIn(options);
    let text = "";
    let problem: string | undefined;
    try {
      text = typeof input === "string" ? input : stringify(input);
      // The native module would put U+FFFD in its place.
      if (text === input && /\p{Surrogate}/u.test(text)) throw new TypeError("a string holds a lone surrogate");
    } catch (error) {
      problem = `${printable(error)}.`;
    }
    const scope = current.getStore();
    const [kit, shared] = this.#inside(scope);
    const given = shared && JSON.stringify(shared);
    const direct = scope || problem ? undefined : callDirectly(kit, tool, text, given, signal);
    const start = () => {
      refreshEnvironment();
      return new Driver(this.native.call(tool, text, problem, given), kit);
    };
    return (direct ?? finished(start, signal, scope)) as Outcome<Value> | Promise<Outcome<Value>>;
  }

  /** What a call would be told. It runs nothing. */
  async check(tool: string, input?: object | string | null): Promise<"allow" | "ask" | "deny"> {
    return valueFrom(await this.perform({ op: "check", tool, arguments: input }));
  }

  /** The tool's value. Throws `ToolError` if it fails, or is pending. */
  async run<Value = unknown>(tool: string, input?: object, options?: CallOptions): Promise<Value> {
    return valueFrom(await this.call(tool, input, options));
  }

  /** The tools that can be called, as a provider takes them. By default, as MCP lists them. */
  definitions<Name extends Format = "mcp">(format?: Name): Definitions[Name][] {
    return this.now({ op: "definitions", format });
  }

  /**
   * Runs the tool calls in a provider's message, response, or list of items or blocks, and answers every one.
   * Throws `ToolError` only if the message cannot be read.
   */
  async handle<Message = Foreign>(
    message: object,
    given: Format | (CallOptions & { format?: Format }) = {},
  ): Promise<Turn<Message>> {
    const named: CallOptions & { format?: Format } = typeof given === "string" ? { format: given } : given;
    const { signal, ...options } = checked(named, "handle", ["signal"]);
    refreshEnvironment();
    const [kit, shared] = this.#inside(current.getStore());
    let call: NativeCall;
    try {
      call = this.native.start(stringifyMessage({ ...options, op: "handle", message, ...shared }));
    } catch (cause) {
      throw new ToolError(`the message cannot be read: ${printable(cause)}.`, { code: "invalid_arguments", cause });
    }
    const causes = new Map<string, unknown>();
    const answer = await new Driver(call, kit, { causes }).finish(signal);
    return readTurn(valueFrom<Turn<Message>>(answer), (callId) => causes.get(callId));
  }

  /** Takes up a turn's pending calls. The others keep their outcomes. The turn may have been through JSON. */
  resume<Message = Foreign>(turn: Turn<Message>, options?: ResumeOptions): Promise<Turn<Message>>;
  /** Takes up a pending call, in any process. It is `pending` again if it still has to wait. */
  resume<Value = unknown>(call: string | Pending | Outcome, options?: ResumeOptions): Promise<Outcome<Value>>;
  async resume(given: string | Pending | Outcome | Turn, options: ResumeOptions = {}): Promise<Outcome | Turn> {
    if (typeof options !== "object") throw new TypeError("resume takes an object: resume(id, { wait })");
    const { signal, wait, ...others } = checked(options, "resume", ["signal", "wait"]);
    const isEndless = wait === true || wait === Infinity;
    const resuming = {
      ...others,
      op: "resume",
      ...checked({ wait: isEndless ? FOR_EVER : wait === false ? undefined : wait }, "resume"),
    };
    if (typeof given !== "object" || given === null || "id" in given) {
      return this.perform({ ...resuming, id: idOf(given) }, signal);
    }
    if ("status" in given) return given.pending ? this.resume(given.pending, options) : readOutcome(given);
    const causes = new Map<string, unknown>();
    const answer = await this.driver({ ...resuming, turn: coreTurn(given) }, { causes }).finish(signal);
    return readTurn(valueFrom(answer), (callId, index) => causes.get(callId) ?? given.outcomes[index]?.error?.cause);
  }

  /** The approvals that wait in the store. */
  get approvals(): Approvals {
    return new Approvals(this);
  }

  /** The tasks in the store. */
  get tasks(): Tasks {
    return new Tasks(this);
  }

  /** Stores one of the kit's tasks for a worker, on this caller's behalf. */
  defer<Input, Result, Given>(
    task: Task<Input, Result, Given>,
    ...given: Deferral<Given>
  ): Promise<TaskHandle<Awaited<Result>>>;
  defer<Value = unknown>(task: string, input?: object, options?: DeferOptions): Promise<TaskHandle<Value>>;
  async defer(given: string | object, input?: unknown, options: DeferOptions = {}): Promise<TaskHandle> {
    const home = homeOfTask(given);
    const task = home ? this.functions.nameOfTask(home) : given;
    if (typeof task !== "string") throw new ToolError("that is not a task of this kit.", { code: "unknown_tool" });
    if (typeof options !== "object") throw new TypeError("defer takes an object: defer(input, { idempotencyKey })");
    const stored = await this.perform({ ...snakeKeys(checked(options, "defer")), op: "defer", task, arguments: input });
    return new TaskHandle(this.tasks, valueFrom(stored));
  }

  /** The tools that can be called now, to pass as `tools` to the Vercel AI SDK. */
  toAiSdk(): Record<string, AiSdkTool> {
    // biome-ignore lint/complexity/noArguments: it is no part of the signature
    refuseFurther(arguments[0], "toAiSdk takes no options. Give them to the kit, or to `bind`.");
    return toAiSdk(this);
  }

  /** The tool of this name, if it can be called. */
  get(name: string): Tool | undefined {
    return new Map(this.items()).get(name);
  }

  /** The tools that can be called, by name. The host's own are as it gave them. A built-in's `execute` is `run`. */
  items(): [string, Tool][] {
    const options = this.now<Record<string, object>>({ op: "tool_options" });
    return this.definitions().map(({ name, description, inputSchema }) => {
      const execute = (input: object) => this.run(name, input);
      // Another kit that takes this tool must demand the same permission.
      const standIn = { name, description, inputSchema, execute, ...camelKeys(options[name] ?? {}) };
      return [name, this.functions.tools.get(name)?.tool ?? standIn];
    });
  }

  /** The absolute path, with symlinks resolved. It need not exist. Throws `ToolError` if the path rules forbid it. */
  async resolvePath(path: string, options: { write?: boolean } = {}): Promise<string> {
    // A bare `true` would otherwise be checked as a read.
    if (typeof options !== "object") throw new TypeError("resolvePath takes an object: { write: true }");
    return valueFrom(await this.perform({ ...checked(options, "resolvePath"), op: "resolve_path", path }));
  }

  /** A mark for `undo`. */
  checkpoint(): string {
    return this.now({ op: "checkpoint" });
  }

  /** Takes back the file tools' changes since the mark `to`, or else the latest. Commands are not covered. */
  async undo(options: { to?: string } = {}): Promise<Outcome<{ files: string[] }>> {
    // A bare mark would otherwise be read as "no mark", and take back less than was meant.
    if (typeof options !== "object") throw new TypeError("undo takes an object: undo({ to: mark })");
    return (await this.perform({ ...checked(options, "undo"), op: "undo" })) as Outcome<{ files: string[] }>;
  }

  /** Starts to serve MCP over HTTP, and gives the server. */
  serve(options: ServeOptions & { wait: false }): Promise<Server>;
  /** Serves MCP until it is stopped, or a client on stdio goes away. On stdio, `console.log` goes to stderr. */
  serve(options?: ServeOptions & { wait?: true }): Promise<void>;
  serve(options?: ServeOptions): Promise<Server | undefined>;
  serve(options: ServeOptions = {}): Promise<unknown> {
    return serve(this, options);
  }

  /** The JSON text to paste into an MCP client's settings: for HTTP, unless `transport` or a `command` says stdio. */
  toMcpJson(options: McpJsonOptions = {}): string {
    const given = checked(options, "toMcpJson");
    const transport = given.transport ?? (given.command ? "stdio" : "http");
    return JSON.stringify(toMcpJson(this, { ...given, transport }), null, 2);
  }

  /** @internal */
  perform(operation: object, signal?: AbortSignal, scope = current.getStore()): Promise<Outcome> {
    return finished(() => this.driver(operation, undefined, scope), signal, scope);
  }

  /** @internal */
  driver(operation: object, extras?: Extras, scope = current.getStore()): Driver {
    const [kit, shared] = this.#inside(scope);
    refreshEnvironment();
    return new Driver(this.native.start(stringify({ ...operation, ...shared })), kit, extras);
  }

  /** @internal The kit that a request names, as this caller sees it: one mounted here, or one that the call came through. */
  reach(id: number): BoundToolkit | undefined {
    if (id === this.functions.id) return this;
    const inner = this.functions.mounted.find((kit) => kit.functions.holds(id));
    const next = inner ? new BoundToolkit(inner.native, inner.functions, mountedIn(this, inner.view)) : this.view.outer;
    return next?.reach(id);
  }

  /** @internal For operations that never wait. */
  now<Value>(operation: object, scope: Scope | null = current.getStore() ?? null): Value {
    const call = this.native.start(stringify({ ...operation, ...this.#inside(scope ?? undefined)[1] }));
    const { outcome } = JSON.parse(call.poll() ?? "{}");
    call.free();
    return valueFrom(readOutcome(outcome));
  }

  /** The view that drives what starts here, and the options that every operation takes, unless all are the defaults. */
  #inside(scope: Scope | undefined): [BoundToolkit, object | undefined] {
    const { callers, brought } = this.view;
    let running = scope?.context?.kit;
    while (running && running.native !== this.native) running = running.view.outer;
    let kit = running ?? this;
    // Narrowing inside a tool starts from its caller's resources and credentials, not from the kit's.
    if (kit !== this && brought.length > 0)
      kit = new BoundToolkit(this.native, this.functions, brought.reduce(extended, kit.view));
    const events = kit.view.listeners.length > 0;
    if (!scope && !events && callers.length === 0) return [kit, undefined];
    return [kit, { parent: scope?.context?.question.id, events, callers: [scope?.caller ?? {}, ...callers] }];
  }
}

function finished(start: () => Driver, signal: AbortSignal | undefined, scope: Scope | undefined): Promise<Outcome> {
  return scope?.context?.suspension?.watch(() => start().finish(signal)) ?? start().finish(signal);
}
