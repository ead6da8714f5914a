// Splits a tool into its spec, for the core, and a function that takes the arguments that the core has validated.

import { types } from "node:util";
import { Output, splitContent } from "./content.js";
import { ToolContext } from "./context.js";
import { isHelperMethod, refuseUnenforcedGuards } from "./guards.js";
import type { ActiveRequest, RegisteredTool } from "./handle.js";
import type { Issue, JsonSchema, StandardSchema, Verdict } from "./infer.js";
import { snakeKeys } from "./json.js";
import { type Side, toJsonSchema } from "./json-schema.js";
import { plainOptions, prototypesOf } from "./options.js";
import { isOutcome, ToolError } from "./outcome.js";
import { andThen } from "./promises.js";
import { isTask } from "./task.js";
import type { Tool } from "./tool.js";
import type { Spec } from "./wire.js";

type Fields = Record<string, unknown>;

const SPEC_KEYS = [
  "description",
  "timeout",
  "readOnly",
  "destructive",
  "idempotent",
  "permission",
  "approval",
  "durable",
];

/** Other libraries' names for `inputSchema`. */
const FOREIGN_SCHEMA_KEYS = ["parameters", "schema"];

/** How many of a Standard Schema's issues the model is told about. */
const MAX_ISSUES = 8;

export function prepare(name: string, tool: Tool<unknown>): Pick<RegisteredTool, "spec" | "run"> {
  if (typeof tool.execute !== "function") throw new Error(`tool \`${name}\`: \`execute\` must be a function.`);
  if (types.isGeneratorFunction(tool.execute)) {
    const advice = "Return its result, and report the steps with `context.progress`.";
    throw new Error(`tool \`${name}\`: \`execute\` cannot be a generator. ${advice}`);
  }
  const input = readSchema(name, tool, "input");
  const output = readSchema(name, tool, "output");
  refuseUnenforcedGuards(name, tool as unknown as Fields);

  const all: Fields = {
    ...optionsOf(tool as unknown as Fields),
    name,
    inputSchema: input.json,
    outputSchema: output.json,
  };
  // The function stays here, and the core only learns that there is one.
  if (typeof all.approval === "function") all.approval = { by: "function" };
  const { execute, inputJsonSchema, outputJsonSchema, ...fields } = all;
  const foreign = FOREIGN_SCHEMA_KEYS.find((key) => fields[key]);
  if (foreign) throw new Error(`tool \`${name}\`: \`${foreign}\` is not an option here. Name it \`inputSchema\`.`);
  const options = plainOptions(isTask(tool) ? asTaskFields(fields) : fields, `tool \`${name}\``);
  const spec = snakeKeys({ ...options, checksPatterns: !!input.standard }) as unknown as Spec;
  return { spec, run: runner(name, tool, input.standard, output.standard) };
}

/** Gives all of a plain object's fields, so that the core refuses unknown ones. An instance may have its own. */
function optionsOf(tool: Fields): Fields {
  const isPlain = prototypesOf(tool).length === 0;
  const ownKeys = isPlain ? Object.keys(tool).filter((key) => !isHelperMethod(tool, key)) : [];
  return Object.fromEntries([...ownKeys, ...SPEC_KEYS].map((key) => [key, tool[key]]));
}

function asTaskFields({ defer, retries, backoff, ...others }: Fields): Fields {
  return { ...others, task: { retries, backoff } };
}

/** Gives the JSON Schema for one side of a tool, and the Standard Schema too if the tool has one there. */
function readSchema(name: string, tool: Tool<unknown>, side: Side): { json: unknown; standard?: StandardSchema } {
  const schema = tool[`${side}Schema`] as (JsonSchema & Partial<StandardSchema>) | undefined;
  const explicit = tool[`${side}JsonSchema`];
  const refusal = (problem: string) => new Error(`tool \`${name}\`: \`${side}Schema\`: ${problem}`);
  // What `z.toJSONSchema` gives is both kinds of schema at once. For a result, it is taken as the JSON Schema.
  if (schema?.["~standard"] && !(side === "output" && schema.$schema)) {
    const standard = schema as StandardSchema;
    try {
      return { json: explicit ?? toJsonSchema(standard, side), standard };
    } catch (error) {
      throw refusal(error instanceof Error ? error.message : String(error));
    }
  }
  if (!schema) return { json: schema ?? explicit };
  if (explicit) throw refusal(`this is no Standard Schema, so \`${side}JsonSchema\` has no place beside it.`);
  // The rest are refused because their JSON would be an object of unknown keywords, which checks nothing.
  if (typeof schema === "object" && Symbol.for("vercel.ai.schema") in schema) {
    throw refusal("this is the AI SDK's wrapper. Give its `jsonSchema`, or the schema that it was made of.");
  }
  if ([schema, schema.parse, schema.validate].some((member) => typeof member === "function")) {
    throw refusal("this is neither a Standard Schema nor a JSON Schema.");
  }
  if (Object.values(schema).some((field) => (field as Partial<StandardSchema> | undefined)?.["~standard"])) {
    throw refusal("these are an object's fields. Wrap them, as in z.object({ ... }).");
  }
  return { json: schema };
}

/** Makes the function that runs the tool, with its Standard Schemas applied to the arguments and the result. */
function runner(
  name: string,
  tool: Tool<unknown>,
  input?: StandardSchema,
  output?: StandardSchema,
): RegisteredTool["run"] {
  const parseInput = input && parser(input, "invalid_arguments", `invalid arguments for \`${name}\``);
  const execute = (given: unknown, request: ActiveRequest) => {
    const context = new ToolContext(request);
    if (!parseInput) return tool.execute(given, context);
    return andThen(parseInput(given), (parsed) => tool.execute(parsed, context));
  };
  if (!output) return execute;

  const parseOutput = parser(
    output,
    "invalid_output",
    `\`${name}\` ran, but its result does not fit its output schema`,
  );
  const parseResult = (result: unknown) => {
    if (isOutcome(result) && !result.ok) return result;
    const split = splitContent(result);
    if (!(split instanceof Output)) return parseOutput(result);
    return andThen(parseOutput(split.value), (value) => new Output(value, split.content));
  };
  return (given, request) => andThen(execute(given, request), parseResult);
}

/** Makes a function that parses a value with `schema`, or throws a `ToolError` with `heading` and the issues. */
function parser(schema: StandardSchema, code: "invalid_arguments" | "invalid_output", heading: string) {
  const standard = schema["~standard"];
  const unwrap = (result: Verdict) => {
    if (!result.issues) return result.value;
    const problems = [...result.issues].slice(0, MAX_ISSUES).map(formatIssue);
    if (result.issues.length > MAX_ISSUES) problems.push(`And ${result.issues.length - MAX_ISSUES} more.`);
    throw new ToolError(`${heading}: ${problems.join(" ")}`, { code });
  };
  return (value: unknown) => andThen(standard.validate(value), unwrap);
}

function formatIssue({ path = [], message }: Issue): string {
  const field = Array.from(path, (part) => String(typeof part === "object" ? part.key : part)).join(".");
  // The libraries' stock messages end by quoting the value, which may be a secret, so that part is cut off.
  const problem = message.replace(/(?::|,| but) received .*| \(was .*|\.$/is, "");
  return field ? `\`${field}\`: ${problem}.` : `${problem}.`;
}
