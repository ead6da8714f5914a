// A tool's definition, as its author writes it.

import type { Block } from "./content.js";
import type { ToolContext } from "./context.js";
import type { InputOf, JsonSchema, ParsedBy, ResultOf, Schema } from "./infer.js";
import { refuseExtraOptions } from "./options.js";
import { recordOrigin } from "./origin.js";

/** Decides from a call's arguments whether to ask. It is typed as a method, so that any tool is a `Tool<unknown>`. */
type ApprovalRule<Input> = {
  decide(input: Input, context: ToolContext): boolean | string | Promise<boolean | string>;
}["decide"];

/** A tool's fields other than its schemas and `execute`. `Given` is the type of the arguments that a model gives. */
interface Traits<Given, Name = string> {
  /** The name may be left out where a key or a file's name gives it. */
  name?: Name;
  description?: string;
  /** The JSON Schema that the model sees, in place of the one that a Standard Schema as `inputSchema` would give. */
  inputJsonSchema?: JsonSchema;
  /** The same, for `outputSchema`. */
  outputJsonSchema?: JsonSchema;
  /** The time limit in seconds. 0 means no limit. */
  timeout?: number;
  readOnly?: boolean;
  destructive?: boolean;
  idempotent?: boolean;
  /** The permission that a caller with a principal must hold. */
  permission?: string;
  /**
   * Asks the approver before every call. A string is the message, in which `{name}` stands for that argument.
   * A function gives one of those for each call. It gets the arguments with their defaults, but before any transform.
   */
  approval?: boolean | string | ApprovalRule<Given>;
  /** A durable tool may stop to wait for an approval or a task, and then runs again from its start. */
  durable?: boolean;
}

/** `_Call` is where `tool` records the name and the schemas' types, for a kit's `call`. It does not change what fits. */
export interface Tool<Input = Record<string, unknown>, Result = unknown, _Call = unknown> extends Traits<Input> {
  /** A Standard Schema, such as zod's, or a JSON Schema. Without one, the tool takes no arguments. */
  inputSchema?: Schema;
  /** A Standard Schema or a JSON Schema that every result must fit. */
  outputSchema?: Schema;
  execute(input: Input, context: ToolContext): Result;
}

/** A `Tool` whose schemas give `execute` its types. */
export interface Declared<Input, In, Out, Result, Name = string> extends Traits<InputOf<In, Input, "input">, Name> {
  /** A Standard Schema, such as zod's, or a JSON Schema. Without one, the tool takes no arguments. */
  inputSchema?: In;
  /** A Standard Schema or a JSON Schema that every result must fit. */
  outputSchema?: Out;
  execute: (input: InputOf<In, Input>, context: ToolContext) => Result & Fitting<Out>;
}

/**
 * What `tool` records of a definition. The condition always holds. It makes tsc spell the type out in a user's
 * declaration file, which could not import it by name.
 */
export type CallOf<Input, In, Out, Name> = [Name] extends [unknown]
  ? { name: Name; input: InputOf<In, Input, "input">; output: ParsedBy<Out> }
  : never;

type Returned<Value> = Value | (Value | Block)[];

type Fitting<Out> = Returned<ResultOf<Out>> | PromiseLike<Returned<ResultOf<Out>>>;

/**
 * Stands for any type. Spelt this way, it keeps tsc from widening `"paid"` to `string`, which an enum would not admit.
 */
export type Unwidened = Literal | PromiseLike<Literal> | Anything;
type Literal = "" | 0 | true | Literal[] | { [key: string]: Literal };
// biome-ignore lint/suspicious/noConfusingVoidType: `unknown` would swallow the other members of the union
type Anything = NonNullable<unknown> | null | undefined | void;

/** A tool, or a class whose instances are. */
export type AnyTool = Tool<unknown> | (new () => Tool<unknown>);

/** Several tools. In an object, each key is its tool's name. */
export type Tools = readonly AnyTool[] | Readonly<Record<string, AnyTool>>;

/** @internal */
export const MISPLACED_TOOL_OPTIONS = "a tool's options, such as `approval`, go in its definition, beside `execute`.";

/** Declares a tool apart from any kit. It returns the definition unchanged, so a unit test can call `execute`. */
export function tool<
  Input = Record<string, unknown>,
  const In extends Schema = Schema,
  Out extends Schema = Schema,
  Result extends Unwidened = Unwidened,
  Name extends string = string,
>(definition: Declared<Input, In, Out, Result, Name>): Tool<InputOf<In, Input>, Result, CallOf<Input, In, Out, Name>> {
  // biome-ignore lint/complexity/noArguments: the extra argument must not show in the signature
  refuseExtraOptions(arguments[1], MISPLACED_TOOL_OPTIONS);
  recordOrigin(definition);
  return definition as Tool<InputOf<In, Input>, Result>;
}

/** @internal */
export function isTool(value: unknown): value is AnyTool {
  if (typeof value !== "function") return typeof (value as Partial<Tool> | undefined)?.execute === "function";
  // Any class counts, since its `execute` may be a field, which only an instance shows.
  return isTool(value.prototype) || /^class\b/.test(String(value));
}
