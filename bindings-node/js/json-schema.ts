// Converts a Standard Schema to JSON Schema. What JSON Schema cannot say, such as a refinement, is left out here and
// checked by the schema's own library.

import type { JsonSchema, StandardSchema } from "./infer.js";
import { optionalPackage } from "./project.js";

export type Side = "input" | "output";

const target = "draft-2020-12";

export function toJsonSchema(schema: StandardSchema, side: Side): JsonSchema {
  const converted = structuredClone(convert(schema, side));
  if (side === "input") refuseUnknownNames(converted);
  return withTypeAtTop(converted);
}

/** MCP and the providers look for `"type": "object"` at the top, where a named schema or a union has none. */
function withTypeAtTop(schema: JsonSchema): JsonSchema {
  const definitions = (schema.$defs ?? {}) as Record<string, JsonSchema>;
  const referent = (node: JsonSchema) => definitions[String(node.$ref).replace("#/$defs/", "")];
  const { $ref, ...others } = schema;
  const top = referent(schema) ? { ...referent(schema), ...others } : schema;
  const branches = (top.anyOf ?? top.oneOf ?? top.allOf ?? []) as JsonSchema[];
  const isObject = branches.length > 0 && branches.every((branch) => (referent(branch) ?? branch).type === "object");
  return isObject ? { type: "object", ...top } : top;
}

function convert(schema: StandardSchema, side: Side): JsonSchema {
  const { vendor, jsonSchema } = schema["~standard"];
  const options = libraryOptions(vendor, side);
  if (jsonSchema) {
    try {
      return jsonSchema[side]({ target, libraryOptions: options });
    } catch (error) {
      // A precompiled arktype schema takes no options.
      if (vendor !== "arktype") throw error;
      return jsonSchema[side]({ target });
    }
  }
  if (vendor === "valibot") {
    const { toJsonSchema } = loadConverter<"toJsonSchema">("@valibot/to-json-schema", side);
    return toJsonSchema(schema, { ...options, target, typeMode: side });
  }
  if (vendor === "zod" && "_zod" in schema) {
    return loadConverter<"toJSONSchema">("zod/v4/core", side).toJSONSchema(schema, { ...options, target, io: side });
  }
  if (vendor === "zod") return fromZod3(schema, side);
  throw new Error(`this ${vendor} schema cannot give a JSON Schema. Give one as \`${side}JsonSchema\`.`);
}

/** The core checks the JSON Schema first, so these options make that admit whatever the library would. */
function libraryOptions(vendor: string, side: Side): Record<string, unknown> {
  switch (vendor) {
    case "zod":
      return { unrepresentable: "any", override: (part: ZodPart) => adjustZod(part, side) };
    case "arktype":
      return { fallback: { predicate: ({ base }: { base: JsonSchema }) => base } };
    case "valibot":
      return {
        errorMode: "ignore",
        overrideSchema: ({ valibotSchema, jsonSchema }: Record<string, JsonSchema>) =>
          valibotSchema?.type === "loose_object" ? { ...jsonSchema, additionalProperties: true } : undefined,
        overrideAction: (step: ValibotStep) => adjustValibot(step, side),
      };
    default:
      return {};
  }
}

/** Whether a pattern has flags that change its meaning. JSON Schema has no flags, so such a pattern is left out. */
function hasFlags(pattern: unknown): boolean {
  return pattern instanceof RegExp && /[ims]/.test(pattern.flags);
}

interface ZodPart {
  zodSchema: { _zod: { def: { type: string; coerce?: boolean; pattern?: RegExp; checks?: ZodPart["zodSchema"][] } } };
  jsonSchema: JsonSchema;
}

function adjustZod({ zodSchema, jsonSchema }: ZodPart, side: Side): void {
  const { type, coerce, checks = [] } = zodSchema._zod.def;
  if ([zodSchema, ...checks].some((check) => hasFlags(check._zod.def.pattern))) {
    for (const key of ["pattern", "allOf"]) delete jsonSchema[key];
  }
  // A result may hold a date, a map or a set, since each has a JSON form. Arguments cannot.
  if (side === "output" || !["date", "map", "set"].includes(type)) return;
  if (!coerce) throw new Error(`a model sends JSON, which has no ${type}. Coerce or transform another type.`);
  jsonSchema.type = "string";
}

interface ValibotStep {
  valibotAction: { kind: string; requirement?: unknown };
  jsonSchema: JsonSchema;
}

function adjustValibot({ valibotAction, jsonSchema }: ValibotStep, side: Side): JsonSchema | undefined {
  // What held before a transformation need not hold after it.
  if (side === "output" && valibotAction.kind === "transformation") return {};
  const { pattern, ...others } = jsonSchema;
  return hasFlags(valibotAction.requirement) ? others : undefined;
}

function fromZod3(schema: StandardSchema, side: Side): JsonSchema {
  const converter = loadConverter<"zodToJsonSchema" | "parseDef" | "ignoreOverride">("zod-to-json-schema", side);
  // A part that is used twice is written out twice, which models read best. Only recursion becomes a `$ref`.
  const override = (part: unknown, refs: { currentPath: string[] }, seen?: { path: string[] }, isForced?: boolean) => {
    if (isForced || !seen) return converter.ignoreOverride;
    const isRecursive = seen.path.every((step, index) => step === refs.currentPath[index]);
    return isRecursive ? converter.ignoreOverride : converter.parseDef(part, refs, true);
  };
  const effectStrategy = side === "input" ? "input" : "any";
  return converter.zodToJsonSchema(schema, { override, effectStrategy, pipeStrategy: side, applyRegexFlags: true });
}

/** Loads the package that converts a library's schemas, which the host has to install. */
function loadConverter<Name extends string>(
  name: string,
  side: Side,
): Record<Name, (...given: unknown[]) => JsonSchema> {
  const found = optionalPackage<Record<Name, () => JsonSchema>>(name);
  if (found) return found;
  throw new Error(
    `this schema needs \`${name}\` to give a JSON Schema. Install that, or give one as \`${side}JsonSchema\`.`,
  );
}

/** Closes every object. Schema libraries drop an unknown name by default, and a misspelt `dry_run` must be noticed. */
function refuseUnknownNames(schema: unknown): void {
  if (typeof schema !== "object" || schema === null) return;
  const node = schema as Record<string, object | boolean | undefined>;
  if (node.properties) node.additionalProperties ??= false;
  // The parts of an `allOf` stay open, since each knows only some of the names.
  for (const key of ["properties", "$defs", "anyOf", "oneOf", "prefixItems"]) {
    for (const child of Object.values(node[key] ?? {})) refuseUnknownNames(child);
  }
  refuseUnknownNames(node.items);
  refuseUnknownNames(node.additionalProperties);
}
