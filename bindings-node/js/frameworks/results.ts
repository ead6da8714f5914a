// Converts an outcome to what a framework hands to its model.

import type { Content } from "../content.js";
import type { KitHandle } from "../handle.js";
import { type Outcome, ToolError } from "../outcome.js";
import { performSync } from "../scope.js";

export interface Media {
  isImage: boolean;
  mimeType: string;
  /** The bytes, in base64. */
  data: string;
  /** What to call a file, since OpenAI takes none without a name. */
  filename: string;
}

/** The text includes resources that are text, and says which blocks were left out. */
export function textAndMedia(kit: KitHandle, outcome: Outcome, { audio }: { audio: boolean }): [string, Media[]] {
  const { text, content, pending } = outcome;
  // The text is all that some frameworks keep, and the host needs the id to resume the call.
  if (pending && !text.includes(pending.id)) return [`${text} (${pending.id})`, []];
  if (!content) return [text, []];
  const shown = performSync<{ text: string; content: Content[] }>(kit, { op: "present", text, content, audio }, null);
  return [shown.text, shown.content.map(toMedia)];
}

function toMedia(block: Content): Media {
  const mimeType = block.mime_type ?? "";
  const isResource = block.type === "resource";
  const data = isResource ? (block.blob ?? "") : block.data;
  const name = isResource ? block.uri.split("/").at(-1) : undefined;
  return { isImage: mimeType.startsWith("image/"), mimeType, data, filename: name || "document.pdf" };
}

/** What a host's function threw, even if that happened in a nested call. */
export function rootCause(outcome: Outcome): unknown {
  const cause = outcome.error?.cause;
  return cause instanceof ToolError && cause.outcome ? rootCause(cause.outcome) : cause;
}
