// The public kit. To the methods of a bound view, it adds those that change the kit itself.

/// <reference lib="esnext.disposable" preserve="true" />

import { fileURLToPath } from "node:url";
import { BoundToolkit } from "./bound-toolkit.js";
import { Driver } from "./driver.js";
import { shareEnvironment } from "./environment.js";
import { SetupError, withSetupErrors } from "./errors.js";
import type { InputOf, Schema } from "./infer.js";
import { snakeKeys, stringify } from "./json.js";
import { loadDirectory } from "./loading.js";
import { close, performForValue, start } from "./operations.js";
import { type CallOptions, fieldsOf, plainOptions, refuseExtraOptions } from "./options.js";
import { valueOrThrow } from "./outcome.js";
import { loadPlugins } from "./plugins.js";
import { absolute } from "./project.js";
import { addTool, addTools } from "./register.js";
import { type LoadOptions, load, type SaveOptions, save } from "./saved.js";
import { performSync } from "./scope.js";
import type { AppOptions, McpServer, MountOptions } from "./settings.js";
import { createKit, LIVE_OPTIONS, type ToolkitOptions } from "./setup.js";
import type { Toolset } from "./signatures.js";
import { isTask, type Retries, type TaskOf, task } from "./task.js";
import type { WorkOptions } from "./tasks.js";
import {
  type AnyTool,
  type CallOf,
  type Declared,
  isTool,
  MISPLACED_TOOL_OPTIONS,
  type Tool,
  type Tools,
  type Unwidened,
} from "./tool.js";
import { flushSpans } from "./tracing.js";

/**
 * @internal The key of the method that a launcher calls. It must never change, since other copies of the package use
 * it.
 */
export const COMMAND_LINE: unique symbol = Symbol.for("toolhaft.commandLine");

/**
 * A set of tools, with the rules that every call to them must pass. `Sets` and `Own` are the toolsets and the tools
 * that it was given, and type its calls. A plain `Toolkit` stands for any kit.
 */
export class Toolkit<const Sets extends Toolset[] = Toolset[], const Own extends Tools = Tools> extends BoundToolkit<
  Sets,
  Own
> {
  /** The server's name for MCP clients, and the name under which `save` stores the kit. */
  readonly name: string | undefined;
  readonly #loadedPlugins = new Set<string>();

  constructor(options?: ToolkitOptions<Sets, Own>);
  constructor(name: string | undefined, options?: ToolkitOptions<Sets, Own>);
  constructor(tools: Own, options?: ToolkitOptions<Sets>);
  constructor(name: string | undefined, tools: Own, options?: ToolkitOptions<Sets>);
  constructor(...args: unknown[]) {
    const name = typeof args[0] === "object" ? undefined : args.shift();
    const hasTools = isToolCollection(args[0]) || args[1] !== undefined;
    const positionalTools = hasTools ? (args.shift() as Tools) : [];
    refuseExtraOptions(args[1], "a kit takes one object of options.");
    const { tools = [], ...options } = plainOptions((args[0] ?? {}) as ToolkitOptions, "settings", LIVE_OPTIONS);
    super(createKit(name, options));
    this.name = name as string | undefined;
    this.register(positionalTools).register(tools);
  }

  /** Makes a kit of an MCP server's tools. Throws `ToolError` if the server cannot be reached. */
  static async fromMcp(
    server: string | URL | (McpServer & MountOptions & CallOptions),
    options: CallOptions = {},
  ): Promise<Toolkit> {
    const isUrl = typeof server === "string" || server instanceof URL;
    const merged = { ...fieldsOf(isUrl ? { url: server } : server, "the server"), ...fieldsOf(options, "the options") };
    const { signal, ...entry } = plainOptions(merged, "fromMcp", ["signal"]);
    const kit = new Toolkit({ roots: [] });
    await performForValue(kit.kitHandle, { op: "mount", server: entry }, signal);
    return kit;
  }

  /**
   * Makes a kit of the tools of a live kit in Python or JavaScript, such as `tools.py:kit`. It runs as a child process,
   * and `command` names its interpreter. Throws `ToolError` if it does not start.
   */
  static async fromApp(app: string | URL, options: AppOptions & MountOptions & CallOptions = {}): Promise<Toolkit> {
    const name = app instanceof URL ? fileURLToPath(app) : app;
    return Toolkit.fromMcp({ ...fieldsOf(options, "fromApp: the options"), app: name });
  }

  /** Loads a saved kit, such as `demo/math-tools:1`, and runs its code. With no version, it loads the latest. */
  static async load(reference: string | (LoadOptions & { name: string }), options: LoadOptions = {}): Promise<Toolkit> {
    const named = typeof reference === "string" ? { name: reference } : fieldsOf(reference, "the kit to load");
    const merged = plainOptions({ ...fieldsOf(options, "load: the options"), ...named }, "load", LIVE_OPTIONS);
    return load(merged, (settings) => new Toolkit(undefined, [], settings));
  }

  /** Stores the kit's settings and a reference to each tool's export. Gives `namespace/name:version`. */
  save(options: SaveOptions = {}): Promise<string> {
    return save(this.kitHandle, options);
  }

  /**
   * Adds another kit's tools, and those that it gets later. A call must pass the rules of both kits.
   * Closing this kit closes that one, unless another open kit has mounted it too.
   */
  mount(other: Toolkit, options: MountOptions = {}): this {
    if (!(other instanceof Toolkit)) {
      throw new SetupError(
        "`mount` takes a Toolkit from this copy of the package. For a server, give `await Toolkit.fromMcp(...)`.",
      );
    }
    if (typeof options !== "object") throw new SetupError("`mount` takes an object: mount(other, { prefix }).");
    const { native, mounted } = this.kitHandle;
    withSetupErrors(() => native.mount(other.kitHandle.native, stringify(plainOptions(options, "mount"))));
    mounted.push(other.kitHandle);
    return this;
  }

  /** Adds a tool, and returns its definition unchanged. */
  tool<
    Input = Record<string, unknown>,
    const In extends Schema = Schema,
    Out extends Schema = Schema,
    Result extends Unwidened = Unwidened,
    Name extends string = string,
  >(
    definition: Declared<Input, In, Out, Result, Name> & { name: string },
  ): Tool<InputOf<In, Input>, Result, CallOf<Input, In, Out, Name>> {
    if (typeof definition === "string") {
      throw new SetupError("`tool` takes one object, which holds the name: kit.tool({ name, inputSchema, execute }).");
    }
    // biome-ignore lint/complexity/noArguments: the extra argument must not show in the signature
    refuseExtraOptions(arguments[1], MISPLACED_TOOL_OPTIONS);
    addTool(this.kitHandle, definition);
    return definition as Tool<InputOf<In, Input>, Result>;
  }

  /** Adds a task, and returns its definition with `defer`. */
  task<
    Input = Record<string, unknown>,
    const In extends Schema = Schema,
    Out extends Schema = Schema,
    Result extends Unwidened = Unwidened,
  >(definition: Declared<Input, In, Out, Result> & Retries & { name: string }): TaskOf<In, Input, Result> {
    // biome-ignore lint/complexity/noArguments: the extra argument must not show in the signature
    refuseExtraOptions(arguments[1], MISPLACED_TOOL_OPTIONS);
    const declared = isTask(definition) ? (definition as TaskOf<In, Input, Result>) : task(definition);
    addTool(this.kitHandle, declared);
    return declared;
  }

  /**
   * Runs the kit's tasks until `signal` aborts or the kit is closed. It then hands back those that it had not finished.
   */
  work({ signal, ...options }?: WorkOptions): Promise<void>;
  async work(options: WorkOptions = {}): Promise<void> {
    const { signal, ...others } = plainOptions(options, "work", ["signal"]);
    shareEnvironment();
    if (signal?.aborted) return;
    valueOrThrow(await start(this.kitHandle, { ...snakeKeys(others), op: "work" }, { isShared: true }).finish(signal));
  }

  /** Saves the kit, as `save` does. */
  register(): Promise<string>;
  /** Adds tools. It returns this kit, with a type that knows them. */
  register<const Added extends AnyTool | Tools>(this: Plain<this>, tools: Added): Toolkit<Sets, Own | AsTools<Added>>;
  /** Adds a tool under this name. It returns this kit, with a type that knows the tool. */
  register<Name extends string, const Added extends AnyTool>(
    this: Plain<this>,
    name: Name,
    tool: Added,
  ): Toolkit<Sets, Own | Record<Name, Added>>;
  /** Adds a tool, a class's instance, a class, or a list or an object of those. */
  register(tools: AnyTool | Tools): this;
  /** Adds a tool under this name. */
  register(name: string, tool: AnyTool): this;
  register(...args: unknown[]): unknown {
    if (args.length === 0) return this.save();
    const [first, second, third] = args;
    if (typeof first === "string") {
      refuseExtraOptions(third, MISPLACED_TOOL_OPTIONS);
      addTool(this.kitHandle, second, first);
    } else {
      refuseExtraOptions(second, MISPLACED_TOOL_OPTIONS);
      addTools(this.kitHandle, first);
    }
    return this;
  }

  /** Takes out a tool of any kind, which frees its name. Throws `SetupError` if there is none. */
  remove(name: string): this {
    withSetupErrors(() => performSync(this.kitHandle, { op: "remove", name }));
    this.kitHandle.tools.delete(name);
    return this;
  }

  /** Adds the tool of each module in a folder: `lookup_order.js` exports `lookupOrder`. Gives their names. */
  async loadDirectory(folder: string | URL): Promise<string[]> {
    return loadDirectory(this.kitHandle, absolute(folder));
  }

  /**
   * Loads, in name order, each installed package that has `toolhaft.tools` in its package.json. Gives their names.
   * The search starts at `from`, or by default at the main script's folder.
   */
  loadPlugins({ from, ...others }?: { from?: string | URL }): Promise<string[]>;
  async loadPlugins(options: { from?: string | URL } = {}): Promise<string[]> {
    const { from, ...others } = plainOptions(options, "loadPlugins");
    // A misspelt option would otherwise load another folder's code.
    if (Object.keys(others).length > 0) throw new SetupError("loadPlugins takes only { from: folder }.");
    return loadPlugins(this, from === undefined ? undefined : absolute(from), this.#loadedPlugins);
  }

  /** Cancels calls and servers, closes mounts, and resolves once every job's processes are gone. */
  close(): Promise<void> {
    return close(this.kitHandle);
  }

  /** Closes the kit at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /**
   * @internal Runs the `toolhaft` command on this kit, and gives its exit code. `app` is the value of `--app` or
   * `--kit`.
   */
  async [COMMAND_LINE](app: string, launcher: string[], args: string[]): Promise<number> {
    shareEnvironment();
    const call = this.kitHandle.native.commandLine(app, launcher, args);
    const driver = new Driver(call, this.kitHandle, { reportsErrors: true, isShared: true });
    if (args.includes("worker")) {
      // The first signal closes the kit, which hands the worker's tasks back. A second one ends the process at once.
      for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void this.close());
    }
    // Some commands, such as `mcp-json`, leave the kit open. Closing it ends the app's mounted servers in good order.
    return valueOrThrow(await driver.finish().finally(() => this.close().then(flushSpans)));
  }
}

/** A subclass does not fit this, so that its `register` keeps giving the subclass. */
type Plain<Kit> = keyof Kit extends keyof Toolkit ? unknown : never;

/** One tool as a list. Several stay as they are. */
type AsTools<Added> = Added extends AnyTool ? Added[] : Extract<Added, Tools>;

/** Whether the constructor was given tools where its options could be. */
function isToolCollection(value: unknown): boolean {
  if (Array.isArray(value) || value instanceof Set) return true;
  const entries = value instanceof Map ? [...value] : Object.entries(value ?? {});
  // The option `resources` looks like a tool if one of the resources is called `execute`.
  return entries.some(([key, item]) => key !== "resources" && isTool(item));
}
