// The types of a call's arguments and value.
//
// A name that has no signature, which is any name on a plain `Toolkit`, takes any arguments.

import type { CallOptions } from "./options.js";
import type { Signature } from "./signatures.js";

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

/** Of a value that has several shapes, those that the caller expects. */
type Narrowed<Value, Wanted> = unknown extends Value
  ? Wanted
  : [Extract<Value, Wanted>] extends [never]
    ? Value
    : Extract<Value, Wanted>;
