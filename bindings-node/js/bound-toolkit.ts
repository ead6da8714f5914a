// The public methods that a kit and its bound views share. Each passes its handle to the module that does the work.

import { Approvals, idOf } from "./approvals.js";
import type { CallArguments, CallValue, CheckedCalls, ToolName } from "./calls.js";
import { AdapterMethods } from "./frameworks/methods.js";
import type { KitHandle } from "./handle.js";
import { type FileChange, historyOperation } from "./history.js";
import { camelKeys } from "./json.js";
import { callTool, perform, performForValue, resolvePath } from "./operations.js";
import { type CallOptions, plainOptions } from "./options.js";
import { type Outcome, type Pending, readOutcome, valueOrThrow } from "./outcome.js";
import { performSync } from "./scope.js";
import { type McpJsonOptions, type ServeOptions, type Server, serve, toMcpJson } from "./serving.js";
import { type BindOptions, bindCaller } from "./setup.js";
import type { Known, Toolset } from "./signatures.js";
import { type Deferral, deferTask, type Task } from "./task.js";
import { type DeferOptions, type TaskHandle, Tasks } from "./tasks.js";
import type { Tool, Tools } from "./tool.js";
import { type Definitions, type Foreign, type Format, handleMessage, resumeTurn, type Turn } from "./turns.js";

export interface ResumeOptions extends CallOptions {
  /** How many seconds to wait for a decision or a task, or true for as long as it takes. By default, none. */
  wait?: number | boolean;
}

/** A job that still has a process. */
export interface RunningJob {
  id: string;
  userId: string | null;
  sessionId: string | null;
  command: string;
  /** How long ago it started. */
  seconds: number;
}

/** The core wants a number of seconds to wait, so this stands for no limit. */
const TEN_YEARS = 315_360_000;

/** A kit's calling methods, on behalf of one caller. `bind` makes one. */
export class BoundToolkit<Sets extends Toolset[] = Toolset[], Own = Tools> extends AdapterMethods {
  /** @internal */
  readonly kitHandle: KitHandle;

  /** @internal */
  constructor(kitHandle: KitHandle) {
    super();
    this.kitHandle = kitHandle;
  }

  /** Makes a cheap view for one caller. It can only narrow: an id stays, and a principal only loses permissions. */
  bind({ resources, credentials, onEvent, ...caller }?: BindOptions): BoundToolkit<Sets, Own>;
  bind(options: BindOptions = {}): BoundToolkit<Sets, Own> {
    return new BoundToolkit(bindCaller(this.kitHandle, options));
  }

  /** Calls a tool with an object, or with the JSON text that a model wrote. A failure is an outcome too. */
  call<Value = unknown, Name extends string = ToolName<Known<Sets, Own>>, Given = never>(
    tool: Name,
    ...rest: CallArguments<Known<Sets, Own>, Name, Given, string | null>
  ): Promise<Outcome<CallValue<Known<Sets, Own>, Name, Value>>>;
  /** Arguments that do not fit the tool's type are checked when it is called. See `checked`. */
  call<Value = unknown>(tool: string, input?: object | string | null, options?: CallOptions): Promise<Outcome<Value>>;
  call(tool: string, input?: object | string | null, options?: CallOptions): Promise<Outcome> {
    return callTool(this.kitHandle, tool, input, options);
  }

  /** Says whether a call would be allowed, need approval or be denied. It runs nothing. */
  check(tool: string, input?: object | string | null): Promise<"allow" | "ask" | "deny"> {
    return performForValue(this.kitHandle, { op: "check", tool, arguments: input });
  }

  /** Calls a tool, and gives its value. Throws `ToolError` if the call fails or is pending. */
  run<Value = unknown, Name extends string = ToolName<Known<Sets, Own>>, Given = never>(
    tool: Name,
    ...rest: CallArguments<Known<Sets, Own>, Name, Given>
  ): Promise<CallValue<Known<Sets, Own>, Name, Value>>;
  /** Arguments that do not fit the tool's type are checked when it is called. See `checked`. */
  run<Value = unknown>(tool: string, input?: object, options?: CallOptions): Promise<Value>;
  async run(this: BoundToolkit, tool: string, input?: object, options?: CallOptions): Promise<unknown> {
    return valueOrThrow(await this.call(tool, input, options));
  }

  /** Gives this same kit, with a type in which arguments that do not fit a known tool are a compile error. */
  checked(): CheckedCalls<Sets, Own> {
    return this;
  }

  /** Lists the tools that can be called, in a provider's format. The default is MCP's. */
  definitions<Name extends Format = "mcp">(format?: Name): Definitions[Name][] {
    return performSync(this.kitHandle, { op: "definitions", format });
  }

  /**
   * Runs the tool calls in a provider's message, response, or list of items or blocks, and answers every one.
   * Throws `ToolError` only if the message cannot be read.
   */
  handle<Message = Foreign>(
    message: object,
    given: Format | (CallOptions & { format?: Format }) = {},
  ): Promise<Turn<Message>> {
    return handleMessage(this.kitHandle, message, typeof given === "string" ? { format: given } : given);
  }

  /** Resumes a turn's pending calls. The others keep their outcomes. The turn may have been through JSON. */
  resume<Message = Foreign>(turn: Turn<Message>, options?: ResumeOptions): Promise<Turn<Message>>;
  /** Resumes a pending call, in any process. It is `pending` again if it still has to wait. */
  resume<Value = unknown>(call: string | Pending | Outcome, options?: ResumeOptions): Promise<Outcome<Value>>;
  async resume(target: string | Pending | Outcome | Turn, options: ResumeOptions = {}): Promise<Outcome | Turn> {
    if (typeof options !== "object") throw new TypeError("resume takes an object: resume(id, { wait })");
    const { signal, wait, ...others } = plainOptions(options, "resume", ["signal", "wait"]);
    const operation = { ...others, op: "resume", ...plainOptions({ wait: secondsToWait(wait) }, "resume") };
    if (typeof target !== "object" || target === null || "id" in target) {
      return perform(this.kitHandle, { ...operation, id: idOf(target) }, signal);
    }
    if (!("status" in target)) return resumeTurn(this.kitHandle, target, operation, signal);
    return target.pending ? this.resume(target.pending, options) : readOutcome(target);
  }

  /** Lists the jobs that still have a process: every caller's for the kit itself, and its own for a bound view. */
  jobs(): RunningJob[] {
    return performSync<object[]>(this.kitHandle, { op: "jobs" }).map((job) => camelKeys(job) as RunningJob);
  }

  /** Ends one of those jobs with all that it started, and resolves once its processes are gone. */
  killJob(id: string): Promise<Outcome> {
    return perform(this.kitHandle, { op: "kill_job", id });
  }

  /** The approvals that wait in the store. */
  get approvals(): Approvals {
    return new Approvals(this.kitHandle);
  }

  /** The tasks in the store. */
  get tasks(): Tasks {
    return new Tasks(this.kitHandle);
  }

  /** Stores one of the kit's tasks for a worker, on this caller's behalf. */
  defer<Input, Result, Given>(
    task: Task<Input, Result, Given>,
    ...given: Deferral<Given>
  ): Promise<TaskHandle<Awaited<Result>>>;
  defer<Value = unknown>(task: string, input?: object, options?: DeferOptions): Promise<TaskHandle<Value>>;
  defer(task: string | object, input?: unknown, options?: DeferOptions): Promise<TaskHandle> {
    return deferTask(this.kitHandle, task, input, options);
  }

  /** Gives the tool of this name, if it can be called. */
  get(name: string): Tool | undefined {
    return new Map(this.items()).get(name);
  }

  /**
   * Lists the tools that can be called, by name. The host's own are as it gave them. Any other's `execute` is `run`.
   */
  items(): [string, Tool][] {
    const options = performSync<Record<string, object>>(this.kitHandle, { op: "tool_options" });
    return performSync<Definitions["mcp"][]>(this.kitHandle, { op: "tools" }).map(
      ({ name, description, inputSchema }) => {
        const own = this.kitHandle.tools.get(name);
        if (own) return [name, own.definition as Tool];
        const execute = (input: object) => (this as BoundToolkit).run(name, input);
        // The options come along, so that another kit that takes this tool demands the same permission.
        return [name, { name, description, inputSchema, execute, ...camelKeys<object>(options[name] ?? {}) }];
      },
    );
  }

  /** Gives the absolute path, with symlinks resolved. It need not exist. Throws `ToolError` if the rules forbid it. */
  resolvePath(path: string, options?: { write?: boolean }): Promise<string> {
    return resolvePath(this.kitHandle, path, options);
  }

  /** Makes a mark for `undo`, `changes` and `diff`. Any kit with the same first root takes it, in any process. */
  checkpoint(): string {
    return performSync(this.kitHandle, { op: "checkpoint" });
  }

  /** Lists the net changes since the mark `since`, or else all that `undo` could reach, in path order. */
  async changes(options: { since?: string } = {}): Promise<FileChange[]> {
    return performForValue(this.kitHandle, historyOperation("changes", options));
  }

  /** Gives those changes as one diff, which `git apply` takes. */
  async diff(options: { since?: string } = {}): Promise<string> {
    return performForValue(this.kitHandle, historyOperation("diff", options));
  }

  /** Takes back the changes since the mark `to`, or else the latest change. Commands count with `trackCommands`. */
  async undo(options: { to?: string } = {}): Promise<Outcome<{ files: string[] }>> {
    return (await perform(this.kitHandle, historyOperation("undo", options))) as Outcome<{ files: string[] }>;
  }

  /** Starts to serve MCP over HTTP, and gives the server. */
  serve(options: ServeOptions & { wait: false }): Promise<Server>;
  /** Serves MCP until it is stopped, or a client on stdio goes away. On stdio, `console.log` goes to stderr. */
  serve(options?: ServeOptions & { wait?: true }): Promise<void>;
  serve(options?: ServeOptions): Promise<Server | undefined>;
  serve(options: ServeOptions = {}): Promise<unknown> {
    return serve(this.kitHandle, options);
  }

  /** Gives the JSON text for an MCP client's settings. It is for HTTP, unless `transport` or a `command` says stdio. */
  toMcpJson(options: McpJsonOptions = {}): string {
    return toMcpJson(this.kitHandle, options);
  }
}

function secondsToWait(wait: ResumeOptions["wait"]): number | undefined {
  if (wait === true || wait === Infinity) return TEN_YEARS;
  return wait === false ? undefined : wait;
}
