// Turns what a host's function returned or threw into the JSON answer that the core takes.

import { Output, splitContent } from "./content.js";
import { classNameOf, printable } from "./errors.js";
import { stringify } from "./json.js";
import { native } from "./native.js";
import { isOutcome, ToolError, valueOrThrow } from "./outcome.js";

/** The answer for a tool's result. A tool that returns a nested call's failure has failed too. */
export function toolAnswer(result: unknown): string {
  if (!isOutcome(result) || result.ok) return valueAnswer(splitContent(result));
  if (result.error) return stringify({ failed_outcome: result });
  // The nested call is pending, so this throws.
  return valueOrThrow(result);
}

/** The answer for any function's result. Throws `ToolError` if the result has no JSON form. */
export function valueAnswer(value: unknown): string {
  try {
    if (value instanceof Output) return stringify({ output: { value: value.value ?? null, content: value.content } });
    return `{"value":${stringify(value)}}`;
  } catch (error) {
    const message = native.unusableResult(`${printable(error)}.`);
    throw new ToolError(message, { code: "invalid_output", cause: error });
  }
}

export function errorAnswer(error: unknown): string {
  const message = printable(error);
  if (!(error instanceof ToolError)) return JSON.stringify({ exception: { name: classNameOf(error), message } });
  const hasUsableCode = typeof error.code === "string" || typeof error.code === "number";
  return JSON.stringify({ error: { code: hasUsableCode ? printable(error.code) : "failed", message } });
}

/** Gives the function that a request names, or fails the request if the host has none. */
export function required<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new ToolError("the host has no function for this.", { code: "unsupported" });
  return value;
}
