// A task's definition: work that is deferred to a worker, and never called.

import type { BoundToolkit } from "./calling.js";
import { current } from "./context.js";
import type { InputOf, Schema } from "./infer.js";
import { FOREIGN_GUARDS, fieldsOf, refuseFurther } from "./options.js";
import { noteOrigin } from "./origin.js";
import { SetupError } from "./outcome.js";
import type { DeferOptions, TaskHandle } from "./tasks.js";
import { type Declared, OPTIONS_OF_A_TOOL, type Tool, type Unwidened } from "./tool.js";

export interface Retries {
  /** How often to try again after a failure. 0 by default. */
  retries?: number;
  /** The seconds before the first retry, 1 by default. Each further one waits twice as long. */
  backoff?: number;
}

/** `Given` is what `defer` takes, and `Input` what the schema makes of that. */
export interface Task<Input = Record<string, unknown>, Result = unknown, Given = Input>
  extends Tool<Input, Result>,
    Retries {
  /** Stores the task for a worker. Inside a tool, it belongs to that tool's caller. */
  defer(...given: Deferral<Given>): Promise<TaskHandle<Awaited<Result>>>;
}

export type Deferral<Given> =
  Record<never, never> extends Given ? [input?: Given, options?: DeferOptions] : [input: Given, options?: DeferOptions];

export type TaskOf<In, Input, Result> = Task<InputOf<In, Input>, Result, InputOf<In, Input, "input">>;

/** Holds the kit that a task was last added to. Every copy of this package uses this key. */
const HOME = Symbol.for("toolhaft.task");

/** @internal */
export interface Home {
  kit?: BoundToolkit;
}

/** @internal Only a task has one. */
export function homeOfTask(tool: unknown): Home | undefined {
  return (tool as { [HOME]?: Home } | null | undefined)?.[HOME];
}

/** Declares a task apart from any kit. A kit takes it wherever it takes a tool. */
export function task<
  Input = Record<string, unknown>,
  const In extends Schema = Schema,
  Out extends Schema = Schema,
  Result extends Unwidened = Unwidened,
>(definition: Declared<Input, In, Out, Result> & Retries): TaskOf<In, Input, Result> {
  // biome-ignore lint/complexity/noArguments: it is no part of the signature
  refuseFurther(arguments[1], OPTIONS_OF_A_TOOL);
  const home: Home = {};
  const defer = async (input?: unknown, options?: DeferOptions): Promise<TaskHandle> => {
    // Several kits may hold it, as one that was loaded does beside its module's own.
    const running = current.getStore()?.context?.kit;
    const kit = running?.functions.nameOfTask(home) ? running : home.kit;
    if (!kit) throw new SetupError("a task must be added to a kit before it is deferred.");
    return kit.defer(made, input, options);
  };
  const fields: Record<string, unknown> = { ...definition, ...fieldsOf(definition, "a task") };
  // A copy lacks a class's methods, and one that is meant as a guard must reach the kit to be refused there.
  for (const key of ["approval", "permission", ...FOREIGN_GUARDS]) {
    if (key in definition) fields[key] = Reflect.get(definition, key);
  }
  const made = noteOrigin({ ...fields, defer, [HOME]: home }) as unknown as Task<unknown>;
  return made as TaskOf<In, Input, Result>;
}
