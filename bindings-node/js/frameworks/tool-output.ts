// A tool's output as the AI SDK and Mastra keep it: one form for the application, and one for the model.

import type { KitHandle } from "../handle.js";
import { type Outcome, ToolError } from "../outcome.js";
import { type Media, textAndMedia } from "./results.js";

/** Version 6 of the AI SDK shows the model an error's message, and version 7 its string. Here the two are the same. */
class ShownError extends ToolError {
  override toString(): string {
    return this.message;
  }
}

/**
 * Gives the tool's value if the model reads just that, and otherwise the whole outcome. These frameworks know only
 * results and errors, so a pending call throws too.
 */
export function toOutput(outcome: Outcome): unknown {
  if (!outcome.ok) {
    const error = new ShownError(outcome.text, outcome.error ?? { code: "pending" });
    error.outcome = outcome;
    throw error;
  }
  const { text, value, content } = outcome;
  if (content || looksLikeOutcome(value)) return { ...outcome };
  const valueAsText = typeof value === "string" ? value : JSON.stringify(value);
  return text === valueAsText ? value : { ...outcome };
}

/** This is also called on outputs that an application has stored, so it cannot rely on having seen the call. */
export function toModelOutput(kit: KitHandle, output: unknown, toPart = toVersion6Part): object {
  if (!looksLikeOutcome(output)) return { type: typeof output === "string" ? "text" : "json", value: output };
  const [text, media] = textAndMedia(kit, output, { audio: true });
  if (media.length === 0) return { type: "text", value: text };
  const parts = media.map(toPart);
  return { type: "content", value: text ? [{ type: "text", text }, ...parts] : parts };
}

function looksLikeOutcome(output: unknown): output is Outcome {
  const fields = output as Partial<Outcome> | null | undefined;
  return fields?.status === "ok" && typeof fields.text === "string" && "value" in fields;
}

function toVersion6Part({ isImage, data, mimeType }: Media): object {
  return { type: isImage ? "image-data" : "file-data", data, mediaType: mimeType };
}

export function toVersion7Part({ data, mimeType }: Media): object {
  return { type: "file", data: { type: "data", data }, mediaType: mimeType };
}
