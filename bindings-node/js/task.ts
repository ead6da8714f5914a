// A task's definition: work that is deferred to a worker, and never called.

import { SetupError } from "./errors.js";
import { FOREIGN_GUARDS } from "./guards.js";
import type { KitHandle } from "./handle.js";
import type { InputOf, Schema } from "./infer.js";
import { snakeKeys } from "./json.js";
import { performForValue } from "./operations.js";
import { fieldsOf, plainOptions, refuseExtraOptions } from "./options.js";
import { recordOrigin } from "./origin.js";
import { ToolError } from "./outcome.js";
import { currentScope } from "./scope.js";
import { type DeferOptions, TaskHandle, Tasks } from "./tasks.js";
import { type Declared, MISPLACED_TOOL_OPTIONS, type Tool, type Unwidened } from "./tool.js";

export interface Retries {
  /** How often to try again after a failure. The default is 0. */
  retries?: number;
  /** The seconds before the first retry, 1 by default. Each further one waits twice as long. */
  backoff?: number;
}

/** A task's definition. `Given` is what `defer` takes, and `Input` what the schema makes of that. */
export interface Task<Input = Record<string, unknown>, Result = unknown, Given = Input>
  extends Tool<Input, Result>,
    Retries {
  /** Stores the task for a worker. Inside a tool, it belongs to that tool's caller. */
  defer(...given: Deferral<Given>): Promise<TaskHandle<Awaited<Result>>>;
}

/** The arguments of `defer`. The input is optional if it has no required field. */
export type Deferral<Given> =
  Record<never, never> extends Given ? [input?: Given, options?: DeferOptions] : [input: Given, options?: DeferOptions];

export type TaskOf<In, Input, Result> = Task<InputOf<In, Input>, Result, InputOf<In, Input, "input">>;

/** The key of a task's `TaskLink`. Every copy of this package uses the same key. */
const LINK = Symbol.for("toolhaft.task");

/** Marks a definition as a task. A spread copy of the task shares its link, and so counts as the same task. */
interface TaskLink {
  /** The kit that the task was last added to. Another version of this package may set it, so its shape is fixed. */
  kit?: { defer(task: object, input: unknown, options: DeferOptions | undefined): Promise<TaskHandle> };
}

/** Declares a task apart from any kit. A kit takes it wherever it takes a tool. */
export function task<
  Input = Record<string, unknown>,
  const In extends Schema = Schema,
  Out extends Schema = Schema,
  Result extends Unwidened = Unwidened,
>(definition: Declared<Input, In, Out, Result> & Retries): TaskOf<In, Input, Result> {
  // biome-ignore lint/complexity/noArguments: the extra argument must not show in the signature
  refuseExtraOptions(arguments[1], MISPLACED_TOOL_OPTIONS);
  const link: TaskLink = {};
  const defer = async (input?: unknown, options?: DeferOptions): Promise<TaskHandle> => {
    // Several kits may hold the task, such as a loaded kit and its module's own. The running tool's kit comes first.
    const running = currentScope.getStore()?.request?.kit;
    if (running && nameOfTask(running, link)) return deferTask(running, declared, input, options);
    if (!link.kit) throw new SetupError("a task must be added to a kit before it is deferred.");
    return link.kit.defer(declared, input, options);
  };
  const fields: Record<string, unknown> = { ...definition, ...fieldsOf(definition, "a task") };
  // The copy lacks a class's methods, but one that is meant as a guard must reach the kit, which refuses it.
  for (const key of ["approval", "permission", ...FOREIGN_GUARDS]) {
    if (key in definition) fields[key] = Reflect.get(definition, key);
  }
  const declared: object = { ...fields, defer, [LINK]: link };
  recordOrigin(declared);
  return declared as TaskOf<In, Input, Result>;
}

/** @internal */
export function isTask(definition: unknown): boolean {
  return linkOf(definition) !== undefined;
}

/** @internal If `definition` is a task, makes its `defer` use `kit`. */
export function linkTask(definition: object, kit: KitHandle): void {
  const link = linkOf(definition);
  if (link) link.kit = { defer: (given, input, options) => deferTask(kit, given, input, options) };
}

/** @internal Stores one of the kit's tasks, which is given by its name or its definition. */
export async function deferTask(
  kit: KitHandle,
  given: string | object,
  input: unknown,
  options: DeferOptions = {},
): Promise<TaskHandle> {
  const link = linkOf(given);
  const name = link ? nameOfTask(kit, link) : given;
  if (typeof name !== "string") throw new ToolError("that is not a task of this kit.", { code: "unknown_tool" });
  if (typeof options !== "object") throw new TypeError("defer takes an object: defer(input, { idempotencyKey })");
  const operation = { ...snakeKeys(plainOptions(options, "defer")), op: "defer", task: name, arguments: input };
  return new TaskHandle(new Tasks(kit), await performForValue(kit, operation));
}

function linkOf(definition: unknown): TaskLink | undefined {
  return (definition as { [LINK]?: TaskLink } | null | undefined)?.[LINK];
}

function nameOfTask(kit: KitHandle, link: TaskLink): string | undefined {
  for (const [name, { definition }] of kit.tools) {
    if (linkOf(definition) === link) return name;
  }
  return undefined;
}
