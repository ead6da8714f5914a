// The schemas that a tool may have, and the types that they stand for.

export type JsonSchema = Record<string, unknown>;

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** The result of a Standard Schema's `validate`. */
export type Verdict = { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

type Converter = (options: { target: "draft-2020-12"; libraryOptions?: Record<string, unknown> }) => JsonSchema;

/** The parts of a Standard Schema, such as zod's, that this package uses. */
export interface StandardSchema {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => Verdict | Promise<Verdict>;
    readonly jsonSchema?: { readonly input: Converter; readonly output: Converter } | undefined;
  };
}

/** A Standard Schema, or a JSON Schema. The latter may be typed by an interface, which has no index signature. */
export type Schema = StandardSchema | JsonSchema | { readonly type?: unknown };

type Typed<Side extends string, Value> = {
  readonly "~standard": { readonly types?: { readonly [Key in Side]: Value } | undefined };
};

/**
 * The type of `execute`'s argument. With the `Side` `input`, it is the type that a caller passes, before the schema's
 * transforms. It is `Otherwise` for a schema that does not give a type.
 */
export type InputOf<Given, Otherwise, Side extends string = "output"> = unknown extends Given
  ? Otherwise
  : [Given] extends [StandardSchema]
    ? [Given] extends [Typed<Side, infer Value>]
      ? Value
      : Otherwise
    : [Given] extends [{ readonly type: "object"; readonly properties: object }]
      ? Described<Given, Given>
      : Otherwise;

/** What `execute` must return. A JSON Schema is about the result's JSON form, so it demands no type. */
export type ResultOf<Given> = [Given] extends [Typed<"input", infer Value>] ? Value : unknown;

/** What an output schema makes of a result. Only a Standard Schema changes it. */
export type ParsedBy<Given> = [Given] extends [Typed<"output", infer Value>] ? Value : unknown;

/** The values that a literal JSON Schema admits. A keyword that is not understood here narrows nothing. */
type Described<Node, Root> = Node extends { readonly const: infer Value }
  ? Value
  : Node extends { readonly enum: readonly (infer Value)[] }
    ? Value
    : Node extends { readonly $ref: `#${infer Pointer}` }
      ? Described<At<Root, Pointer>, Root>
      : Node extends { readonly type: infer Name }
        ? Named<Name extends readonly (infer One)[] ? One : Name, Node, Root>
        : Node extends { readonly anyOf: readonly (infer One)[] } | { readonly oneOf: readonly (infer One)[] }
          ? Described<One, Root>
          : Node extends { readonly allOf: infer Parts }
            ? All<Parts, Root>
            : unknown;

/** The node that a JSON Pointer leads to. */
type At<Node, Pointer> = Pointer extends ""
  ? Node
  : Pointer extends `/${infer Key}/${infer Rest}`
    ? At<Child<Node, Key>, `/${Rest}`>
    : Child<Node, Pointer extends `/${infer Key}` ? Key : never>;

type Child<Node, Key> = Key extends keyof Node ? Node[Key] : unknown;

/** The values that all of the schemas in `Parts` admit. */
type All<Parts, Root> = Parts extends readonly [infer First, ...infer Rest]
  ? Described<First, Root> & All<Rest, Root>
  : unknown;

interface Scalars {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  null: null;
}

/** The values that a node with the `type` keyword `Name` admits. */
type Named<Name, Node, Root> = Name extends "object"
  ? Fields<Node, Root>
  : Name extends "array"
    ? Node extends { readonly prefixItems: unknown }
      ? unknown[]
      : Described<Child<Node, "items">, Root>[]
    : Child<Scalars, Name>;

type Fields<Node, Root> = Node extends { readonly properties: infer Each }
  ? Flat<
      { -readonly [Key in keyof Each & Needed<Node>]: Described<Each[Key], Root> } & {
        -readonly [Key in Exclude<keyof Each, Needed<Node>>]?: Described<Each[Key], Root>;
      }
    >
  : { [key: string]: Described<Child<Node, "additionalProperties">, Root> };

/** The required fields. If `required` is only known to be a list of strings, no field is certain to be there. */
type Needed<Node> = Node extends { readonly required: readonly (infer Key)[] }
  ? string extends Key
    ? never
    : Key
  : never;

type Flat<Parts> = { [Key in keyof Parts]: Parts[Key] };
