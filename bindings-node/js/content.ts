// Pictures, sound and resources in a tool's result.

/** Bytes, or their base64. */
type Bytes = Uint8Array | string;

/** A part of an outcome that is not text. `data` and `blob` are in base64. */
export type Content =
  | { type: "image" | "audio"; data: string; mime_type: string }
  | { type: "resource"; uri: string; mime_type?: string; text?: string; blob?: string };

/** A picture, a sound or a resource that a tool returns, either alone or in a list that also holds text. */
export type Block =
  | { type: "image" | "audio"; data: Bytes; mimeType: string }
  | ({ type: "resource"; uri: string; mimeType?: string } & ({ text: string } | { blob: Bytes }))
  | Content;

/** @internal A result that holds blocks, as the core takes it. */
export class Output {
  constructor(
    readonly value: unknown,
    readonly content: object[],
  ) {}
}

type Fields = Record<string, unknown>;

/** The key of a block's media type, as we, MCP and the AI SDK spell it. */
const MIME_TYPE_KEYS = ["mime_type", "mimeType", "mediaType"];

/** @internal Splits a result that holds blocks into an `Output`. Any other result is given back as it is. */
export function splitContent(result: unknown): unknown {
  if (typeof result !== "object" || result === null) return result;
  const parts = Array.isArray(result) ? result : [result];
  if (!parts.some(blockFields)) return result;
  const content: object[] = [];
  const others: unknown[] = [];
  for (const part of parts) {
    const fields = blockFields(part);
    if (fields) content.push(toContent(fields));
    else if (part?.type === "text" && hasOnly(part, ["text"])) others.push(part.text);
    else others.push(part);
  }
  if (others.length <= 1) return new Output(others[0] ?? null, content);
  const isAllText = others.every((part) => typeof part === "string");
  return new Output(isAllText ? others.join("\n") : others, content);
}

/** Gives the fields of a block. An object with any further key is the tool's own data, and gives nothing. */
function blockFields(value: unknown): Fields | undefined {
  const fields = value as Fields | null | undefined;
  if (fields?.type === "image" || fields?.type === "audio") {
    const hasMimeType = MIME_TYPE_KEYS.some((key) => key in fields);
    const isBlock = isBinary(fields.data) || (hasMimeType && "data" in fields);
    return isBlock && hasOnly(fields, ["data", ...MIME_TYPE_KEYS]) ? fields : undefined;
  }
  if (fields?.type !== "resource") return undefined;
  // MCP nests a resource's fields.
  const flat: Fields = hasOnly(fields, ["resource"]) ? { ...(fields.resource as object), type: "resource" } : fields;
  const isBlock = "uri" in flat && ("text" in flat || "blob" in flat);
  return isBlock && hasOnly(flat, ["uri", "text", "blob", ...MIME_TYPE_KEYS]) ? flat : undefined;
}

/** Whether the object has no key but `type` and these. */
function hasOnly(fields: object, keys: string[]): boolean {
  return Object.keys(fields).every((key) => key === "type" || keys.includes(key));
}

function isBinary(data: unknown): data is ArrayBufferView | ArrayBuffer {
  return ArrayBuffer.isView(data) || data instanceof ArrayBuffer;
}

function toContent({ mimeType, mediaType, data, blob, ...others }: Fields): object {
  return { ...others, mime_type: others.mime_type ?? mimeType ?? mediaType, data: base64(data), blob: base64(blob) };
}

function base64(data: unknown): unknown {
  if (!isBinary(data)) return data;
  const bytes = ArrayBuffer.isView(data)
    ? Buffer.from(data.buffer, data.byteOffset, data.byteLength)
    : Buffer.from(data);
  return bytes.toString("base64");
}
