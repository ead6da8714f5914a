// A saved tool's code is a reference to a module's export. This finds the reference for a tool, and follows it again.

import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { printable } from "./errors.js";
import type { KitHandle, RegisteredTool } from "./handle.js";
import type { StandardSchema } from "./infer.js";
import { importFile } from "./installed.js";
import { definingModules, originOf } from "./origin.js";
import { ToolError } from "./outcome.js";
import { waitAtMost } from "./promises.js";
import { isTool, type Tool } from "./tool.js";
import type { CodeReference } from "./wire.js";

/** How deep exports are searched. It is enough for a list of tools in a CommonJS module's exports, inside `default`. */
const MAX_DEPTH = 3;

/** Importing a module that has already run takes no time, but one that is itself waiting for the save never ends. */
const IMPORT_TIMEOUT_MS = 10_000;

export function referenceTo(module: string): CodeReference {
  return { module, hash: createHash("sha256").update(readFileSync(module)).digest("hex") };
}

/**
 * Finds an export that gives the tool back. `savingModules` are those that are saving the kit, which loading must not
 * run again. `extraModules` are those that the host says to look in.
 */
export async function findReference(
  name: string,
  tool: RegisteredTool,
  savingModules: string[],
  extraModules: string[],
): Promise<CodeReference | undefined> {
  const definition = tool.definition as Tool;
  const anyIsSaving = (modules: string[]) => modules.some((url) => savingModules.includes(url));
  // What the saving script made, or put into a module's kit, would not be there after a mere import.
  const givesTool = (value: unknown) => {
    const inKit = toolInKit(value, name);
    if (inKit) return inKit.given === tool.given && !anyIsSaving(inKit.addedBy);
    const isSame = value === tool.given || isSameCode(value, definition);
    return isSame && !anyIsSaving(originOf(value as object));
  };
  const search = async (modules: string[]) => {
    for (const url of new Set(modules)) {
      const file = fileURLToPath(url);
      if (savingModules.includes(url) || !existsSync(file) || anyIsSaving(relativeImportsOf(url))) continue;
      const importing = importFile(url).catch(() => undefined);
      const keys = findKeys(await waitAtMost(IMPORT_TIMEOUT_MS, importing), givesTool);
      if (keys) return { ...referenceTo(file), export: keys };
    }
    return undefined;
  };
  const whereDeclared = await search(originOf(tool.given));
  if (whereDeclared) return whereDeclared;
  return search([...(await definingModules(definition.execute)), ...tool.addedBy, ...extraModules]);
}

/** Whether `value` runs as `tool` does. Their other options may differ, since those are saved in the spec. */
function isSameCode(value: unknown, tool: Tool): boolean {
  if (!isPlain(tool)) return false;
  const keys = ["execute", "inputSchema", "outputSchema", "inputJsonSchema", "outputJsonSchema"] as const;
  if (isPlain(value)) return keys.every((key) => value[key] === tool[key]);
  // A bare function is not enough beside a Standard Schema, whose JSON Schema lacks its refinements and transforms.
  const isStandard = (schema: unknown) => !!(schema as StandardSchema | undefined)?.["~standard"];
  return value === tool.execute && !isStandard(tool.inputSchema) && !isStandard(tool.outputSchema);
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** Gives the tool of this name if `value` is a kit, which may be from another copy of this package. */
function toolInKit(value: unknown, name: string): RegisteredTool | undefined {
  return (value as { kitHandle?: KitHandle } | null | undefined)?.kitHandle?.tools?.get?.(name);
}

/** Gives the URLs that a module's relative imports may lead to, judging by its text. */
function relativeImportsOf(url: string): string[] {
  const found = readFileSync(fileURLToPath(url), "utf8").matchAll(/\b(?:from|import|require\()\s*["'](\.[^"']+)/g);
  return [...found].flatMap(([, path]) => ["", ".js"].map((ending) => new URL(`${path}${ending}`, url).href));
}

/** Gives the shortest list of keys that leads from `exports` to a value that matches. */
function findKeys(exports: unknown, matches: (value: unknown) => boolean): string[] | undefined {
  let level = [{ keys: [] as string[], value: exports }];
  for (let depth = 0; depth < MAX_DEPTH; depth++) {
    level = level.flatMap(({ keys, value }) =>
      childrenOf(value).map(([key, child]) => ({ keys: [...keys, key], value: child })),
    );
    const found = level.find(({ value }) => matches(value));
    if (found) return found.keys;
  }
  return undefined;
}

/** Gives the objects and functions in a plain object or a list. */
function childrenOf(parent: unknown): [string, unknown][] {
  if (!isPlain(parent) && !Array.isArray(parent)) return [];
  // Only newer versions of Node give a CommonJS module the export `module.exports`, so a reference must not use it.
  return Object.entries(parent).filter(([key, child]) => key !== "module.exports" && Object(child) === child);
}

/** Throws unless the file is as it was saved. It runs none of the file. */
export function checkReference({ module, hash }: CodeReference, subject: string): void {
  const fix = "Restore that file, or save a new version of the kit.";
  if (!existsSync(module)) {
    throw new ToolError(`${subject} is in ${module}, which is gone. ${fix}`, { code: "not_found" });
  }
  if (referenceTo(module).hash !== hash) {
    throw new ToolError(`${subject} is in ${module}, which has changed: it no longer matches its hash. ${fix}`, {
      code: "conflict",
    });
  }
}

/** Imports the tool that a reference names. An export that is only a function gets the saved `schemas`. */
export async function followReference(code: CodeReference, name: string, schemas: Partial<Tool>): Promise<object> {
  let value: unknown = await importFile(pathToFileURL(code.module).href).catch((cause) => {
    throw new Error(`${code.module} failed to load: ${printable(cause)}`, { cause });
  });
  for (const key of code.export ?? []) value = (value as Record<string, unknown> | undefined)?.[key];
  if (isTool(value)) return value;
  if (typeof value === "function") return { ...schemas, execute: value };
  const inKit = toolInKit(value, name);
  if (inKit) return inKit.definition;
  throw new Error(`importing ${code.module} does not give it as \`${code.export?.join(".")}\`.`);
}
