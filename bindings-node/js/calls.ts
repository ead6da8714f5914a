// The types of a call's arguments and value.
//
// A name that has no signature, which is any name on a plain `Toolkit`, takes any arguments.

import type { CallOptions } from "./options.js";
import type { Outcome } from "./outcome.js";
import type { Known, Signature, Toolset } from "./signatures.js";
import type { Tools } from "./tool.js";

/** A kit's `call` and `run`, without the overloads that take any arguments. */
export interface CheckedCalls<Sets extends Toolset[] = Toolset[], Own = Tools> {
  /** Calls a tool with an object, or with the JSON text that a model wrote. A failure is an outcome too. */
  call<Value = unknown, Name extends string = ToolName<Known<Sets, Own>>, Given = never>(
    tool: Name,
    ...rest: CallArguments<Known<Sets, Own>, Name, Given, string | null>
  ): Promise<Outcome<CallValue<Known<Sets, Own>, Name, Value>>>;
  /** Calls a tool, and gives its value. Throws `ToolError` if the call fails or is pending. */
  run<Value = unknown, Name extends string = ToolName<Known<Sets, Own>>, Given = never>(
    tool: Name,
    ...rest: CallArguments<Known<Sets, Own>, Name, Given>
  ): Promise<CallValue<Known<Sets, Own>, Name, Value>>;
}

/** Any name. As the default of a type parameter, it lets an editor offer the known ones. */
export type ToolName<Tools extends Signature> = Tools["name"] | (string & {});

/**
 * Chooses by whether `Name` is a known tool's. The first test does not depend on `Name`, so that a plain kit
 * takes any arguments in a generic function too.
 */
type IfKnown<Tools extends Signature, Name, Then, Otherwise> = [Tools] extends [never]
  ? Otherwise
  : string extends Name
    ? Otherwise
    : [Name] extends [Tools["name"]]
      ? Then
      : Otherwise;

/** What follows the name in a call. `Text` is what is taken besides an object. */
export type CallArguments<Tools extends Signature, Name, Given, Text = never> = IfKnown<
  Tools,
  Name,
  Following<Extract<Tools, Signature<Name>>["input"], Untyped<Given> | Text>,
  [input?: object | Text, options?: CallOptions]
>;

/** The input is optional if it has no required field. */
type Following<Input, Others> =
  Record<never, never> extends Input
    ? [input?: Input | Others, options?: CallOptions]
    : [input: Input | Others | undefined, options?: CallOptions];

/** Admits arguments whose keys are only known at run time, such as a `Record<string, unknown>` or an `object`. */
type Untyped<Given> = string extends keyof Given
  ? Given
  : [keyof Given] extends [never]
    ? string extends Given
      ? never
      : Given & object
    : never;

/** The value of a call. `Wanted` is the type that the caller has named, or is about to assign it to. */
export type CallValue<Tools extends Signature, Name, Wanted> = IfKnown<
  Tools,
  Name,
  Narrowed<Extract<Tools, Signature<Name>>["value"], Wanted>,
  Wanted
>;

/** Of a value that has several shapes, those that the caller expects. If none fits, the caller's word stands. */
type Narrowed<Value, Wanted> = unknown extends Value
  ? Wanted
  : [Extract<Value, Wanted>] extends [never]
    ? Wanted
    : Extract<Value, Wanted>;
