// Splits a tool into its spec, for the core, and a function that takes what the core has validated.

import { types } from "node:util";
import { Output, sorted } from "./content.js";
import { type Side, toJsonSchema } from "./convert.js";
import { isThenable } from "./drive.js";
import type { Issue, JsonSchema, StandardSchema } from "./infer.js";
import { snakeKeys } from "./json.js";
import { checked, FOREIGN_GUARDS, isRoot } from "./options.js";
import { isOutcome, ToolError } from "./outcome.js";
import { homeOfTask, type Task } from "./task.js";
import type { Tool } from "./tool.js";

const SPEC_KEYS = [
  "description",
  "timeout",
  "readOnly",
  "destructive",
  "idempotent",
  "permission",
  "approval",
  "durable",
] as const;

const MAX_ISSUES = 8;

export function prepare(name: string, tool: Tool<unknown>): [spec: object, execute: Tool["execute"]] {
  if (typeof tool.execute !== "function") throw new Error(`tool \`${name}\`: \`execute\` must be a function.`);
  if (types.isGeneratorFunction(tool.execute)) {
    const advice = "Return its result, and report the steps with `context.progress`.";
    throw new Error(`tool \`${name}\`: \`execute\` cannot be a generator. ${advice}`);
  }
  const [inputSchema, input] = schemas(name, tool, "input");
  const [outputSchema, output] = schemas(name, tool, "output");
  const fields = { ...optionsOf(name, tool), name, inputSchema, outputSchema };
  const { execute, inputJsonSchema, outputJsonSchema, ...spec } = fields as Record<string, unknown>;

  let run: Tool<unknown>["execute"] = (given, context) => tool.execute(given, context);
  if (input) {
    const check = checker(input, "invalid_arguments", `invalid arguments for \`${name}\``);
    run = (given, context) => andThen(check(given), (value) => tool.execute(value, context));
  }
  if (output) {
    const check = checker(output, "invalid_output", `\`${name}\` ran, but its result does not fit its output schema`);
    const checkResult = (result: unknown) => {
      if (isOutcome(result) && !result.ok) return result;
      const parts = sorted(result);
      if (!(parts instanceof Output)) return check(result);
      return andThen(check(parts.value), (value) => new Output(value, parts.content));
    };
    const unchecked = run;
    run = (given, context) => andThen(unchecked(given, context), checkResult);
  }
  const data = checked(homeOfTask(tool) ? asTask(spec) : spec, `tool \`${name}\``);
  return [snakeKeys({ ...data, checksPatterns: !!input }), run];
}

/** The core refuses a plain object's unknown keys. An instance has fields of its own, and may have getters. */
function optionsOf(name: string, tool: Tool<unknown>): object {
  const fields = tool as unknown as Record<string, unknown>;
  refuseLostGuards(name, fields);
  const isPlain = isRoot(Object.getPrototypeOf(tool));
  const isHelper = (key: string) => typeof fields[key] === "function" && isUsed(tool, key);
  const others = Object.keys(isPlain ? tool : {}).filter((key) => !isHelper(key));
  return Object.fromEntries([...others, ...SPEC_KEYS].map((key) => [key, fields[key]]));
}

function refuseLostGuards(name: string, tool: Record<string, unknown>): void {
  // On an instance, nothing else would notice a misspelling.
  const misspelt = Object.keys(tool).filter(
    (key) => key !== "approval" && /ap+rova?l/i.test(key) && tool[key] === true,
  );
  const foreign = [...FOREIGN_GUARDS, ...misspelt].find((key) => tool[key] && !isReadThroughThis(tool, key));
  if (foreign) {
    const advice = "Set `approval: true`, and let the kit's `approver` decide.";
    throw new Error(`tool \`${name}\`: \`${foreign}\` is not an option here. ${advice}`);
  }
  const statics = (tool.constructor ?? {}) as unknown as Record<string, unknown>;
  const misplaced = ["approval", "permission"].find((key) => statics[key] && tool[key] === undefined);
  if (misplaced)
    throw new Error(`tool \`${name}\`: \`${misplaced}\` must be a field of the instance, not a static one.`);
}

/** Whether the tool's own code names this function, which is then no option that we fail to honour. */
function isUsed(tool: object, key: string): boolean {
  return (
    codeBeside(tool, key)
      .match(/[\p{ID_Continue}$]+/gu)
      ?.includes(key) ?? false
  );
}

/** A guard is the tool's own affair only if the tool looks at it. A constructor that sets it does not. */
function isReadThroughThis(tool: object, key: string): boolean {
  const reads = codeBeside(tool, key).match(/\bthis\.[\w$]+(?![\w$]|\s*=[^=])/g);
  return reads?.includes(`this.${key}`) ?? false;
}

/** The source of the tool's classes, and of its functions other than `key`. */
function codeBeside(tool: object, key: string): string {
  const members = Object.entries(tool).flatMap(([name, member]) => (name === key ? [] : [member]));
  for (let holder = Object.getPrototypeOf(tool); !isRoot(holder); holder = Object.getPrototypeOf(holder)) {
    members.push(holder.constructor);
  }
  return members.filter((member) => typeof member === "function").join("\n");
}

function asTask({ defer, retries, backoff, ...spec }: Partial<Task<unknown>> | Record<string, unknown>): object {
  return { ...spec, task: { retries, backoff } };
}

function schemas(name: string, tool: Tool<unknown>, side: Side): [json: unknown, standard?: StandardSchema] {
  const [schema, explicit] = [tool[`${side}Schema`], tool[`${side}JsonSchema`]];
  const standard = schema as StandardSchema | undefined;
  const problem = (text: string) => new Error(`tool \`${name}\`: \`${side}Schema\`: ${text}`);
  // What z.toJSONSchema gives is both kinds of schema. As a result's, it is meant as it is written.
  if (standard?.["~standard"] && !(side === "output" && (schema as JsonSchema).$schema)) {
    try {
      return [explicit ?? toJsonSchema(standard, side), standard];
    } catch (error) {
      throw problem(error instanceof Error ? error.message : String(error));
    }
  }
  if (schema && explicit) throw problem(`this is no Standard Schema, so \`${side}JsonSchema\` has no place beside it.`);
  // As JSON, another library's schema would be an object of unknown keywords, which checks nothing.
  const isForeign = (key: string) => typeof (schema as JsonSchema)[key] === "function";
  const isWrapper = typeof schema === "object" && schema !== null && Symbol.for("vercel.ai.schema") in schema;
  if (isWrapper)
    throw problem("this is the AI SDK's wrapper. Give its `jsonSchema`, or the schema that it was made of.");
  if (typeof schema === "function" || (schema && ["parse", "validate"].some(isForeign))) {
    throw problem("this is neither a Standard Schema nor a JSON Schema.");
  }
  if (Object.values(schema ?? {}).some((field) => field?.["~standard"])) {
    throw problem("these are an object's fields. Wrap them, as in z.object({ ... }).");
  }
  return [schema ?? explicit];
}

/** Stays synchronous where it can, since a promise costs more than a small tool's whole run. */
function andThen<Value>(value: Value | PromiseLike<Value>, next: (value: Value) => unknown): unknown {
  return isThenable(value) ? value.then(next) : next(value);
}

function checker(schema: StandardSchema, code: "invalid_arguments" | "invalid_output", heading: string) {
  const standard = schema["~standard"];
  return (value: unknown) =>
    andThen(standard.validate(value), (verdict) => {
      if (!verdict.issues) return verdict.value;
      const problems = [...verdict.issues].slice(0, MAX_ISSUES).map(worded);
      if (verdict.issues.length > MAX_ISSUES) problems.push(`And ${verdict.issues.length - MAX_ISSUES} more.`);
      throw new ToolError(`${heading}: ${problems.join(" ")}`, { code });
    });
}

function worded({ path = [], message }: Issue): string {
  const field = Array.from(path, (part) => String(typeof part === "object" ? part.key : part)).join(".");
  // The libraries' stock messages end by quoting the value, which may be a secret.
  const problem = message.replace(/(?::|,| but) received .*| \(was .*|\.$/is, "");
  return field ? `\`${field}\`: ${problem}.` : `${problem}.`;
}
