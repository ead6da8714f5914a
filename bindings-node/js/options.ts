// Makes plain data of a host's options, and refuses those that could not be honoured.
//
// The core checks every key and type, but only of what reaches it. `JSON.stringify` drops a function and empties a
// promise silently, so a permission or an approval rule that was written as one would be lost.

import { types } from "node:util";
import { SetupError } from "./errors.js";

type Fields = Record<string, unknown>;

export interface CallOptions {
  /** Aborting it cancels the call, which then ends in the outcome `cancelled`. */
  signal?: AbortSignal | undefined;
}

/** How deep an option may be nested. This also stops an option that contains itself. */
const MAX_DEPTH = 120;

/** Options that restrict access. If a class has one of these as a method, it must be refused and not overlooked. */
const GUARDS = ["ask", "principal", "permission", "roots", "readOnly"];

/** Gives an object's fields as its author sees them, including a class's getters and inherited defaults. */
export function fieldsOf<Given extends object>(given: Given, subject: string): Given {
  const tag = tagOf(given);
  if (types.isMap(given) || tag === "Headers") return Object.fromEntries(given as Map<string, unknown>) as Given;
  if (tag !== "Object" && tag !== "Module" && given !== process.env) {
    throw new SetupError(`${subject} must be an object of keys and values, not ${describe(given)}.`);
  }
  const fields: Fields = {};
  for (const key in given) define(fields, key, given[key]);
  for (const prototype of prototypesOf(given)) {
    for (const [key, { get }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (get) define(fields, key, (given as Fields)[key]);
    }
  }
  return fields as Given;
}

/**
 * Gives the options as plain data, at any depth. The keys in `live` never reach the core, and are left as they are.
 * `subject` names the method that takes the options, for error messages.
 */
export function plainOptions<Given extends object>(given: Given, subject: string, live: readonly string[] = []): Given {
  // A program may pass null or false to say that it has no options.
  if (!given) return {} as Given;
  if (live.includes("signal") && tagOf(given) !== "Object" && "signal" in Object(given)) {
    // This is an object such as an `AbortController` or a `Request`, which is passed only for its signal.
    return { signal: (given as Fields).signal } as Given;
  }
  const fields = fieldsOf(given, `${subject}: the options`) as Fields;
  // `fieldsOf` skips a class's methods, but methods with these names are meant as options.
  for (const key of [...live, ...GUARDS]) if (key in given) fields[key] = (given as Fields)[key];
  for (const [key, value] of Object.entries(fields)) {
    if (!live.includes(key)) fields[key] = asData(value, subject, [key]);
  }
  if (live.includes("signal")) checkSignal(fields.signal, subject);
  return fields as Given;
}

/** Checks that each of these options is either a function or left out. */
export function checkFunctions(optional: Fields): void {
  for (const [key, value] of Object.entries(optional)) if (value !== undefined) checkFunction(key, value);
}

export function checkFunction(key: string, value: unknown): void {
  if (typeof value !== "function") throw new SetupError(`\`${key}\` must be a function, not ${describe(value)}.`);
  if (types.isGeneratorFunction(value)) {
    throw new SetupError(`\`${key}\` is a generator, so calling it would run none of its code.`);
  }
}

/** Options that a program may hope to set for one call, where they would have no effect. */
const NOT_FOR_ONE_CALL = /^(timeout|callTimeout|userId|roots|readOnly|onEvent|hooks|ask|principal|permission)$|approv/i;

/**
 * Gives the signal in a call's options, and refuses any other option. An object that has a signal may be a framework's
 * own, such as an MCP handler's `extra`, so its other keys are refused only if they look like options of ours.
 */
export function signalIn(options: CallOptions): AbortSignal | undefined {
  const hasSignal = typeof options === "object" && "signal" in options;
  const fields = (hasSignal ? options : fieldsOf(options, "call: the options")) as Fields;
  for (const key in fields) {
    const isRefused = key !== "signal" && (!hasSignal || NOT_FOR_ONE_CALL.test(key));
    if (isRefused && fields[key] !== undefined) throw new SetupError(`call has no option \`${key}\`.`);
  }
  checkSignal(fields.signal, "call");
  return (fields.signal as AbortSignal | undefined) || undefined;
}

/** Refuses options that come after a method's last argument. An index, such as `forEach` passes, is ignored. */
export function refuseExtraOptions(extra: unknown, advice: string): void {
  if (typeof extra === "object" && Object.keys(extra ?? {}).length > 0) throw new SetupError(advice);
}

function checkSignal(signal: unknown, subject: string): void {
  if (!signal || typeof (signal as AbortSignal).addEventListener === "function") return;
  throw new SetupError(`${subject}: \`signal\` must be an AbortSignal, not ${describe(signal)}.`);
}

/** Gives one option as JSON data. `path` is the keys that lead to it. */
function asData(value: unknown, subject: string, path: string[]): unknown {
  const refusal = (problem: string) => new SetupError(`${subject}: \`${path.slice(0, 8).join(".")}\` ${problem}.`);
  if (value === undefined || value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (typeof value !== "object") throw refusal(`cannot be ${describe(value)}`);
  if (path.length > MAX_DEPTH) throw refusal("is nested too deep, or contains itself");
  const { toJSON } = value as Fields;
  if (typeof toJSON === "function" && value !== process.env) {
    // An invalid date gives null, which would mean the default. NaN takes its place, and is refused.
    return asData(toJSON.call(value) ?? Number.NaN, subject, [...path, "toJSON()"]);
  }
  if (Array.isArray(value) || types.isSet(value)) {
    return Array.from(value, (item, index) => asData(item, subject, [...path, String(index)]));
  }
  const isMapping = types.isMap(value) || tagOf(value) === "Headers" || value === process.env;
  if (!isMapping && tagOf(value) !== "Object") throw refusal(`cannot be ${describe(value)}`);
  const entries = Object.entries(fieldsOf(value, subject));
  if (entries.length === 0 && !isMapping && prototypesOf(value).length > 0) {
    throw refusal(`is ${describe(value)} that shows no fields`);
  }
  return Object.fromEntries(entries.map(([key, item]) => [key, asData(item, subject, [...path, key])]));
}

/** Sets a field without an assignment, with which the key `__proto__` would change the object's prototype. */
function define(fields: Fields, key: string, value: unknown): void {
  Object.defineProperty(fields, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Gives an object's prototypes, nearest first and without `Object.prototype`. A plain object has none. */
export function prototypesOf(object: object): object[] {
  const prototype = Object.getPrototypeOf(object);
  return isRootPrototype(prototype) ? [] : [prototype, ...prototypesOf(prototype)];
}

/** Whether this is `Object.prototype` or null. It goes by shape, since a test runner may have several of them. */
function isRootPrototype(prototype: object | null): boolean {
  return prototype === null || (Object.getPrototypeOf(prototype) === null && Object.hasOwn(prototype, "isPrototypeOf"));
}

/** Gives a value's built-in type, such as `Object` or `Headers`. */
export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** Describes a value for an error message. It never quotes the value, which may be a secret. */
export function describe(value: unknown): string {
  if (value === null || value === undefined) return `${value}`;
  if (typeof value === "number" && !Number.isFinite(value)) return `${value}`;
  if (types.isPromise(value)) return "a promise that was not awaited";
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" ? `an instance of ${value.constructor?.name ?? tagOf(value)}` : `a ${typeof value}`;
}
