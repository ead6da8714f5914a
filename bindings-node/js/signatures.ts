// Works out, as types, how to call each of the toolsets and the tools that a kit was given.

import type { Block } from "./content.js";
import type { BuiltInArguments } from "./generated/arguments.js";
import type { InputOf, ParsedBy } from "./infer.js";
import type { Settings } from "./settings.js";
import type { Tool, Unwidened } from "./tool.js";
import type { BuiltInValues } from "./values.js";

export type Toolset = NonNullable<Settings["toolsets"]>[number];

/** How one tool is called. */
export interface Signature<Name = string, Input = unknown, Value = unknown> {
  name: Name;
  input: Input;
  value: Value;
}

/** The signatures of the tools that are known by name. A host's own tool hides a built-in one of its name. */
export type Known<Sets extends Toolset[], Own> =
  Exclude<BuiltIn<Listed<Sets>>, Signature<OwnTools<Own>["name"]>> | OwnTools<Own>;

/** The toolsets of a list that is written out. Any other list may lack any of them. */
type Listed<Sets extends Toolset[]> = number extends Sets["length"] ? never : Sets[number];

type BuiltIn<Set> = Set extends Toolset ? Paired<BuiltInArguments[Set], BuiltInValues[Set]> : never;

type Paired<Inputs, Values> = {
  [Name in keyof Inputs & keyof Values]: Signature<Name, Inputs[Name], Values[Name]>;
}[keyof Inputs & keyof Values];

/** `Own` is a list or an object of tools and classes, or a union of several such. */
type OwnTools<Own> = Extract<OwnSignatures<Own>, Signature>;

type OwnSignatures<Own> = Own extends readonly (infer One)[]
  ? SignatureOf<One>
  : { [Key in keyof Own]-?: SignatureOf<Own[Key], Key> }[keyof Own];

type Method = (...given: never) => unknown;
type Executable = { execute: Method };

/** `Key` is the name that an object of tools gives it. */
type SignatureOf<Given, Key = never> = Given extends new () => infer Instance
  ? SignatureOf<Instance, Key>
  : Given extends Executable
    ? Named<[Key] extends [never] ? Declaration<Given>["name"] : Key, Declaration<Given>, Given["execute"]>
    : never;

/** A name that is only known to be a string tells nothing. */
type Named<Name, Call extends Recorded, Execute extends Method> = string extends Name
  ? never
  : Signature<
      Name,
      Call["input"],
      unknown extends Call["output"] ? ResultValue<Awaited<ReturnType<Execute>>> : JsonOf<Call["output"]>
    >;

type Recorded = { name: unknown; input: unknown; output: unknown };

/** What `tool` has recorded of a definition, or else what its own fields show. */
type Declaration<Given> =
  Given extends Tool<infer _Input, infer _Result, infer Call>
    ? Call extends Recorded
      ? Call
      : Shown<Given>
    : Shown<Given>;

interface Shown<Given> {
  name: Given extends { name: infer Name } ? Name : string;
  input: Given extends { inputSchema: infer In } ? InputOf<In, object, "input"> : object;
  output: Given extends { outputSchema: infer Out } ? ParsedBy<Out> : unknown;
}

/** What a caller gets for a tool's result. Blocks are taken out of it, and the rest is put together at run time. */
type ResultValue<Result> = Unwidened extends Result
  ? unknown
  : Result extends Block
    ? null
    : Result extends readonly (infer Part)[]
      ? [Extract<Part, Block>] extends [never]
        ? JsonOf<Result>
        : unknown
      : JsonOf<Result>;

/** A value after it has been through JSON. `Missing` is what becomes of undefined. */
type JsonOf<Value, Missing = null> = unknown extends Value
  ? Value
  : Value extends string | number | boolean | null
    ? Value
    : Value extends void
      ? Missing
      : Value extends { toJSON(): infer Json }
        ? Json
        : Value extends ReadonlyMap<unknown, infer Item>
          ? Record<string, JsonOf<Item>>
          : Value extends readonly [unknown, ...unknown[]]
            ? { -readonly [At in keyof Value]: JsonOf<Value[At]> }
            : Value extends Iterable<infer Item>
              ? JsonOf<Item>[]
              : JsonFields<Value>;

type JsonFields<Value> = {
  -readonly [Key in keyof Value as Value[Key] extends Method ? never : Key]: JsonOf<Value[Key], undefined>;
};
