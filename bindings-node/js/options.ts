// Makes plain data of a host's options, and refuses those that could not be honoured.
//
// The core checks every key and type, but only of what reaches it. `JSON.stringify` drops a function and empties a
// promise without a word, and a guard that was written as one would be lost.

import { types } from "node:util";
import { SetupError } from "./outcome.js";

type Fields = Record<string, unknown>;

/** Also what stops an option that contains itself. */
const MAX_DEPTH = 120;

/** A class that gives one of these as a method means it as a guard, so it must be seen and refused. */
const GUARDS = ["ask", "principal", "permission"];

/** Other libraries' ways to demand approval, and the kit's own `ask`. They are looked for on an instance too. */
export const FOREIGN_GUARDS = [
  "needsApproval",
  "requireApproval",
  "requiresApproval",
  "requireConfirmation",
  "requiresConfirmation",
  "ask",
];

/** An object's fields as its author sees them: a class's getters and inherited defaults too. */
export function fieldsOf<Given extends object>(given: Given, subject: string): Given {
  if (types.isMap(given) || tagOf(given) === "Headers")
    return Object.fromEntries(given as Map<string, unknown>) as Given;
  if (tagOf(given) !== "Object" && tagOf(given) !== "Module" && given !== process.env) {
    throw new SetupError(`${subject} must be an object of keys and values, not ${described(given)}.`);
  }
  const fields: Fields = {};
  for (const key in given) define(fields, key, given[key]);
  for (let holder = Object.getPrototypeOf(given); !isRoot(holder); holder = Object.getPrototypeOf(holder)) {
    for (const [key, { get }] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
      if (get) define(fields, key, (given as Fields)[key]);
    }
  }
  return fields as Given;
}

/**
 * The options as plain data, at any depth. The keys in `kept` stay on this side, and are left as they are.
 * `subject` names what takes the options.
 */
export function checked<Given extends object>(given: Given, subject: string, kept: readonly string[] = []): Given {
  // Null and false are how a program says that it has no options.
  if (!given) return {} as Given;
  if (kept.includes("signal") && tagOf(given) !== "Object" && "signal" in Object(given)) {
    // Such as an `AbortController` or a `Request`, which is passed on for the sake of its signal.
    return { signal: (given as Fields).signal } as Given;
  }
  const fields = fieldsOf(given, `${subject}: the options`) as Fields;
  // A class may give these as methods. Its other methods are its own affair.
  for (const key of [...kept, ...GUARDS]) if (key in given) fields[key] = (given as Fields)[key];
  for (const [key, value] of Object.entries(fields)) {
    if (!kept.includes(key)) fields[key] = asData(value, subject, [key]);
  }
  if (kept.includes("signal")) checkSignal(fields.signal, subject);
  return fields as Given;
}

export function checkFunctions(optional: Fields): void {
  for (const [key, value] of Object.entries(optional)) if (value !== undefined) checkFunction(key, value);
}

export function checkFunction(key: string, value: unknown): void {
  if (typeof value !== "function") throw new SetupError(`\`${key}\` must be a function, not ${described(value)}.`);
  if (types.isGeneratorFunction(value)) {
    throw new SetupError(`\`${key}\` is a generator, so calling it would run none of its code.`);
  }
}

/** What a program may hope to set for one call, where it would have no effect. */
const NOT_FOR_ONE_CALL = /^(timeout|callTimeout|userId|readOnly|onEvent|hooks|ask|principal|permission)$|approv/i;

/**
 * The signal in a call's options, which take nothing else. A framework's own object, such as an MCP handler's
 * `extra`, may be passed on for the sake of its signal, so its other keys are no error.
 */
export function signalIn(options: { signal?: AbortSignal | undefined }): AbortSignal | undefined {
  const hasSignal = typeof options === "object" && "signal" in options;
  const fields = (hasSignal ? options : fieldsOf(options, "call: the options")) as Fields;
  for (const key in fields) {
    const isRefused = key !== "signal" && (!hasSignal || NOT_FOR_ONE_CALL.test(key));
    if (isRefused && fields[key] !== undefined) throw new SetupError(`call has no option \`${key}\`.`);
  }
  checkSignal(fields.signal, "call");
  return (fields.signal as AbortSignal | undefined) || undefined;
}

/** For an argument after the last that a method takes. An index, as `forEach` passes one, is no option. */
export function refuseFurther(extra: unknown, advice: string): void {
  if (typeof extra === "object" && Object.keys(extra ?? {}).length > 0) throw new SetupError(advice);
}

function checkSignal(signal: unknown, subject: string): void {
  if (!signal || typeof (signal as AbortSignal).addEventListener === "function") return;
  throw new SetupError(`${subject}: \`signal\` must be an AbortSignal, not ${described(signal)}.`);
}

function asData(value: unknown, subject: string, path: string[]): unknown {
  const refusal = (problem: string) => new SetupError(`${subject}: \`${path.slice(0, 8).join(".")}\` ${problem}.`);
  if (value === undefined || value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (typeof value !== "object") throw refusal(`cannot be ${described(value)}`);
  if (path.length > MAX_DEPTH) throw refusal("is nested too deep, or contains itself");
  const { toJSON } = value as Fields;
  if (typeof toJSON === "function" && value !== process.env) {
    // An invalid date gives null, which would mean the default.
    return asData(toJSON.call(value) ?? Number.NaN, subject, [...path, "toJSON()"]);
  }
  if (Array.isArray(value) || types.isSet(value)) {
    return Array.from(value, (item, index) => asData(item, subject, [...path, String(index)]));
  }
  const isMapping = types.isMap(value) || tagOf(value) === "Headers" || value === process.env;
  if (!isMapping && tagOf(value) !== "Object") throw refusal(`cannot be ${described(value)}`);
  const entries = Object.entries(fieldsOf(value, subject));
  if (entries.length === 0 && !isMapping && !isRoot(Object.getPrototypeOf(value))) {
    throw refusal(`is ${described(value)} that shows no fields`);
  }
  return Object.fromEntries(entries.map(([key, item]) => [key, asData(item, subject, [...path, key])]));
}

/** By assignment, the key `__proto__` would change the object's prototype. */
function define(fields: Fields, key: string, value: unknown): void {
  Object.defineProperty(fields, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Whether it is `Object.prototype` or nothing. Under a test runner, there may be more than one such prototype. */
export function isRoot(prototype: object | null): boolean {
  return prototype === null || (Object.getPrototypeOf(prototype) === null && Object.hasOwn(prototype, "isPrototypeOf"));
}

export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** It never quotes the value, which may be a secret. */
export function described(value: unknown): string {
  if (value === null || value === undefined || (typeof value === "number" && !Number.isFinite(value)))
    return `${value}`;
  if (types.isPromise(value)) return "a promise that was not awaited";
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" ? `an instance of ${value.constructor?.name ?? tagOf(value)}` : `a ${typeof value}`;
}
