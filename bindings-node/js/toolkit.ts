/// <reference lib="esnext.disposable" preserve="true" />

import { type Belongings, BoundToolkit, type CallOptions } from "./calling.js";
import { Driver } from "./drive.js";
import { shareEnvironment } from "./environment.js";
import { type Entry, Functions } from "./functions.js";
import type { InputOf, Schema } from "./infer.js";
import { snakeKeys, stringify } from "./json.js";
import { letListenersCatchUp } from "./listening.js";
import { loadDirectory, loadPlugins } from "./loading.js";
import { native } from "./native.js";
import { checked, checkFunction, checkFunctions, described, fieldsOf, refuseFurther } from "./options.js";
import { runningModules } from "./origin.js";
import { SetupError, settingUp, valueFrom } from "./outcome.js";
import { prepare } from "./prepare.js";
import { absolute } from "./project.js";
import { type LoadOptions, load, type SaveOptions, type Spec, save } from "./saved.js";
import { coreSettings, type McpServer, type MountOptions, type Settings } from "./settings.js";
import { homeOfTask, type Retries, type TaskOf, task } from "./task.js";
import type { WorkOptions } from "./tasks.js";
import {
  type AnyTool,
  type Declared,
  isTool,
  OPTIONS_OF_A_TOOL,
  type Tool,
  type Tools,
  type Unwidened,
} from "./tool.js";
import type { Approver, Hooks, Locator } from "./trust.js";
import { checkedBelongings, extended } from "./view.js";

/** @internal The method that a launcher calls. Every copy of this package has it under the same key, for ever. */
export const COMMAND_LINE: unique symbol = Symbol.for("toolhaft.commandLine");

export interface ToolkitOptions extends Settings, Belongings {
  tools?: Tools;
  /** With `defer`, each request waits in the store, and its call is `pending`. */
  approver?: Approver | "defer";
  hooks?: Hooks;
  /** Chooses each caller's folders for the toolset `storage`. */
  locations?: Locator;
}

/** The options that hold functions or live objects, and so never reach the core. */
const KEPT_HERE = ["tools", "onEvent", "resources", "credentials", "approver", "locations", "hooks"];

/** A set of tools behind one gate. */
export class Toolkit extends BoundToolkit {
  /** What an MCP client calls the server, and what `save` stores the kit as. */
  readonly name: string | undefined;
  readonly #plugins = new Set<string>();

  constructor(options?: ToolkitOptions);
  constructor(name: string | undefined, options?: ToolkitOptions);
  constructor(tools: Tools, options?: ToolkitOptions);
  constructor(name: string | undefined, tools: Tools, options?: ToolkitOptions);
  constructor(...given: unknown[]) {
    const name = typeof given[0] === "object" ? undefined : given.shift();
    const listed = isTools(given[0]) || given[1] !== undefined ? (given.shift() as Tools) : [];
    refuseFurther(given[1], "a kit takes one object of options.");
    const options = checked((given[0] ?? {}) as ToolkitOptions, "settings", KEPT_HERE);
    const { tools = [], onEvent, resources, credentials, approver: decider, locations, hooks, ...settings } = options;
    const approver = decider === "defer" ? undefined : decider;
    if (typeof approver === "string") throw new SetupError('`approver` must be a function, or "defer".');
    checkFunctions({ approver, locations });
    const { before, after } = hooksIn(hooks);
    const belongings = checkedBelongings({ resources, credentials, onEvent });
    shareEnvironment();
    const kit = settingUp(
      () =>
        new native.Kit(
          stringify({
            ...checked({ name }, "settings"),
            ...coreSettings(settings),
            approver: approver ? undefined : decider,
            locations: locations && true,
          }),
        ),
    );
    const kinds = [
      ...before.map(() => "before"),
      ...after.map(() => "after"),
      approver && "approver",
      locations && "locations",
    ];
    for (const kind of kinds) if (kind) kit.addHandler(kind);
    const functions = new Functions(kit.id(), approver, { before, after }, locations);
    super(kit, functions, extended(undefined, belongings));
    this.name = name as string | undefined;
    this.register(listed).register(tools);
  }

  /** A kit of an MCP server's tools. Throws `ToolError` if the server cannot be reached. */
  static async fromMcp(
    server: string | URL | (McpServer & MountOptions & CallOptions),
    options: CallOptions = {},
  ): Promise<Toolkit> {
    const isUrl = typeof server === "string" || server instanceof URL;
    const given = { ...fieldsOf(isUrl ? { url: server } : server, "the server"), ...fieldsOf(options, "the options") };
    const { signal, ...entry } = checked(given, "fromMcp", ["signal"]);
    const kit = new Toolkit({ roots: [] });
    valueFrom(await kit.perform({ op: "mount", server: entry }, signal));
    return kit;
  }

  /** A saved kit, such as `demo/math-tools:1`, or with no version the latest. It runs the kit's code. */
  static async load(reference: string | (LoadOptions & { name: string }), options: LoadOptions = {}): Promise<Toolkit> {
    const named = typeof reference === "string" ? { name: reference } : fieldsOf(reference, "the kit to load");
    return load(checked({ ...fieldsOf(options, "load: the options"), ...named }, "load", KEPT_HERE));
  }

  /** Stores the kit's settings and a reference to each tool's export. Gives `namespace/name:version`. */
  save(options: SaveOptions = {}): Promise<string> {
    return save(this, options);
  }

  /**
   * Adds another kit's tools, and those that it gets later. A call passes both gates.
   * Closing this kit closes that one, unless another open kit has mounted it too.
   */
  mount(other: Toolkit, options: MountOptions = {}): this {
    if (!(other instanceof Toolkit)) {
      throw new SetupError(
        "`mount` takes a Toolkit from this copy of the package. For a server, give `await Toolkit.fromMcp(...)`.",
      );
    }
    if (typeof options !== "object") throw new SetupError("`mount` takes an object: mount(other, { prefix }).");
    settingUp(() => this.native.mount(other.native, stringify(checked(options, "mount"))));
    this.functions.mounted.push(other);
    return this;
  }

  /** Adds a tool, and returns its definition unchanged. */
  tool<
    Input = Record<string, unknown>,
    const In extends Schema = Schema,
    Out extends Schema = Schema,
    Result extends Unwidened = Unwidened,
  >(definition: Declared<Input, In, Out, Result> & { name: string }): Tool<InputOf<In, Input>, Result> {
    // biome-ignore lint/complexity/noArguments: it is no part of the signature
    refuseFurther(arguments[1], OPTIONS_OF_A_TOOL);
    this.add(definition);
    return definition;
  }

  /** Adds a task, and returns its definition with `defer`. */
  task<
    Input = Record<string, unknown>,
    const In extends Schema = Schema,
    Out extends Schema = Schema,
    Result extends Unwidened = Unwidened,
  >(definition: Declared<Input, In, Out, Result> & Retries & { name: string }): TaskOf<In, Input, Result> {
    // biome-ignore lint/complexity/noArguments: it is no part of the signature
    refuseFurther(arguments[1], OPTIONS_OF_A_TOOL);
    const made = homeOfTask(definition) ? (definition as TaskOf<In, Input, Result>) : task(definition);
    this.add(made);
    return made;
  }

  /** Runs the kit's tasks until `signal` aborts or the kit is closed. It then hands back those that it had not finished. */
  work({ signal, ...options }?: WorkOptions): Promise<void>;
  async work(options: WorkOptions = {}): Promise<void> {
    const { signal, ...others } = checked(options, "work", ["signal"]);
    shareEnvironment();
    if (!signal?.aborted) valueFrom(await this.perform({ ...snakeKeys(others), op: "work" }, signal));
  }

  /** Another name for `save`. */
  register(): Promise<string>;
  /** Adds a tool, a class's instance, a class, or a list or an object of those. */
  register(tools: AnyTool | Tools): this;
  /** Adds a tool under this name. */
  register(name: string, tool: AnyTool): this;
  register(...given: [] | [string | AnyTool | Tools, AnyTool?]): this | Promise<string> {
    if (given.length === 0) return this.save();
    const [first, second] = given;
    refuseFurther(given.at(typeof first === "string" ? 2 : 1), OPTIONS_OF_A_TOOL);
    if (typeof first === "string") this.add(second, first);
    else if (Array.isArray(first) || first instanceof Set) for (const tool of first) this.add(tool);
    else if (
      typeof first !== "object" ||
      first === null ||
      "execute" in first ||
      ("name" in first && !isTool(first.name))
    )
      this.add(first);
    else for (const [name, tool] of Object.entries(fieldsOf(first, "`tools`"))) this.add(tool, name);
    return this;
  }

  /** Adds the tool of each module in a folder: `lookup_order.js` exports `lookupOrder`. Gives their names. */
  async loadDirectory(folder: string | URL): Promise<string[]> {
    return loadDirectory(this, absolute(folder));
  }

  /**
   * Loads, in name order, each installed package that has `toolhaft.tools` in its package.json. Gives their names.
   * They are looked for from the main script's folder, or else from `from`.
   */
  loadPlugins({ from, ...others }?: { from?: string | URL }): Promise<string[]>;
  async loadPlugins(options: { from?: string | URL } = {}): Promise<string[]> {
    const { from, ...others } = checked(options, "loadPlugins");
    // A misspelt option would otherwise load another folder's code.
    if (Object.keys(others).length > 0) throw new SetupError("loadPlugins takes only { from: folder }.");
    return loadPlugins(this, from === undefined ? undefined : absolute(from), this.#plugins);
  }

  /** Cancels calls and servers, closes mounts, and resolves once every job's processes are gone. */
  async close(): Promise<void> {
    await this.perform({ op: "close" });
    await letListenersCatchUp(this.functions.id);
  }

  /** Closes the kit at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal Gives the exit code. */
  async [COMMAND_LINE](spelling: string, launcher: string[], words: string[]): Promise<number> {
    shareEnvironment();
    const call = this.native.commandLine(spelling, launcher, words);
    const driver = new Driver(call, this, { isReporting: true });
    // Closing hands a worker's tasks back. A second signal ends it at once.
    if (words.includes("worker"))
      for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void this.close());
    // `mcp-json` leaves the kit open, and an app's mounted servers are best ended in good order.
    return valueFrom(await driver.finish().finally(() => this.close()));
  }

  /** @internal `known` is what a folder or a saved kit knows of the tool. A saved spec gives all but the schemas. */
  add(given: unknown, key?: string, known: Partial<Entry> = {}): void {
    const tool = (typeof given === "function" && isTool(given) ? new given() : given) as Tool<unknown> | null;
    if (typeof tool !== "object" || tool === null) {
      throw new SetupError(`${key ? `\`${key}\`: ` : ""}a tool is an object with \`inputSchema\` and \`execute\`.`);
    }
    const name = key ?? tool.name;
    if (typeof name !== "string") throw new SetupError("a tool needs a `name`, which is a string.");
    const [own, execute] = settingUp(() => prepare(name, tool)) as [Spec, Tool["execute"]];
    const spec = { ...(known.spec ?? own), input_schema: own.input_schema, output_schema: own.output_schema };
    settingUp(() => this.native.register(stringify(spec)));
    this.functions.tools.set(name, {
      tool,
      execute,
      given: given as object,
      addedBy: runningModules(),
      ...known,
      spec,
    });
    const home = homeOfTask(tool);
    if (home) home.kit = this;
  }
}

/** Whether the constructor was given tools where its options could be. A resource may well be called `execute`. */
function isTools(value: unknown): boolean {
  const holdsTool = ([key, one]: [string, unknown]) => key !== "resources" && isTool(one);
  if (Array.isArray(value) || value instanceof Set) return true;
  return (value instanceof Map ? [...value] : Object.entries(value ?? {})).some(holdsTool);
}

function hooksIn(hooks: Hooks | undefined): Required<Hooks> {
  const { before, after, ...others } = checked(hooks ?? {}, "`hooks`", ["before", "after"]);
  const [unknown] = Object.keys(others);
  if (unknown) throw new SetupError(`\`hooks\` takes \`before\` and \`after\`, not \`${unknown}\`.`);
  return { before: functionsIn("hooks.before", before), after: functionsIn("hooks.after", after) };
}

function functionsIn<Hook>(key: string, listed: Iterable<Hook> = []): Hook[] {
  if (!(Symbol.iterator in Object(listed))) {
    throw new SetupError(`\`${key}\` must be a list of functions, not ${described(listed)}.`);
  }
  const functions = [...listed];
  for (const hook of functions) checkFunction(key, hook);
  return functions;
}
