// Converts values to the JSON that the core reads, and keys between camelCase and the core's snake_case.

import { Stream } from "node:stream";
import { SetupError } from "./errors.js";

/** Works like `JSON.stringify`, but converts or refuses what that would silently turn into null or `{}`. */
export function stringify(value: unknown): string {
  const text = JSON.stringify(value) ?? "null";
  // A second pass with a replacer is slow, so it is made only if the text shows one of the marks that a loss leaves.
  const mayHideLoss = text.includes("null") || text.includes("{}") || text.includes('{"0":');
  if (!mayHideLoss) return text;
  return JSON.stringify(value, losslessReplacer) ?? "null";
}

function losslessReplacer(key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError("JSON has no NaN or infinity");
  if (typeof value === "function" && key === "") throw new TypeError("a function has no JSON form: call it");
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Promise) throw new TypeError("a promise has no JSON form: await it");
  if (value instanceof Error || value instanceof RegExp) {
    throw new TypeError(`${value.constructor.name} has no JSON form`);
  }
  const tag = Object.prototype.toString.call(value);
  if (tag.endsWith("Generator]")) throw new TypeError("a generator has no JSON form");
  const isStream = value instanceof Stream || (Symbol.asyncIterator in value && Object.keys(value).length === 0);
  if (isStream || /(Iterator|Stream|Response|WeakMap|WeakSet)]$/.test(tag)) {
    throw new TypeError("an iterator, a stream or a weak collection has no JSON form: read it first");
  }
  if (value instanceof ArrayBuffer || value instanceof Blob) {
    throw new TypeError("bytes have no JSON form: put a Uint8Array in an image, audio or resource block");
  }
  // A typed array, such as an embedding, would otherwise become an object with a key for each index.
  if (ArrayBuffer.isView(value) && "length" in value) return Array.from(value as Float64Array);
  if (value instanceof Map || tag === "[object Headers]") return Object.fromEntries(value as Map<string, unknown>);
  return value instanceof Set ? [...value] : value;
}

/** Finds an escaped surrogate in JSON text. `JSON.stringify` escapes a surrogate only if it is alone. */
const LONE_SURROGATE = /(?<!\\)(?:\\\\)*\\ud[89a-f]/;

/** Stringifies a model's message, in such a way that a lone surrogate fails only the call whose arguments hold it. */
export function stringifyMessage(message: object): string {
  const text = stringify(message);
  if (!text.includes("\\ud") || !LONE_SURROGATE.test(text)) return text;
  return JSON.stringify(JSON.parse(text), (key, value) => {
    if (["arguments", "input", "args"].includes(key)) {
      // The core takes any call's arguments as JSON text, and refuses this text when it comes to that call.
      const json = JSON.stringify(value);
      if (LONE_SURROGATE.test(json)) return json;
    }
    // Anywhere else, a round trip through UTF-8 replaces the surrogate.
    return typeof value === "string" ? Buffer.from(value).toString() : value;
  });
}

/** Converts an object's own keys to snake_case. Deeper keys stay as they are, since they may be the user's data. */
export function snakeKeys(fields: object): Record<string, unknown> {
  const result = new Map<string, unknown>();
  for (const [key, value] of Object.entries(fields)) {
    const name = key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    if (value === undefined) continue;
    if (result.has(name)) throw new SetupError(`\`${name}\` is given twice, in two spellings.`);
    result.set(name, value);
  }
  return Object.fromEntries(result);
}

export function camelKeys<Fields = Record<string, unknown>>(fields: object): Fields {
  const inCamelCase = (key: string) => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [inCamelCase(key), value])) as Fields;
}
