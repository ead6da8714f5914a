// Loads tools from a folder of modules.

import { readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { printable, SetupError } from "./errors.js";
import type { KitHandle } from "./handle.js";
import { importFile } from "./installed.js";
import { addTool } from "./register.js";
import { type AnyTool, isTool, type Tool } from "./tool.js";

type Exports = Record<string, unknown>;

interface ToolModule {
  file: string;
  name: string;
  tool: Tool<unknown>;
  /** The export, which is either the tool or its class. */
  exported: AnyTool;
}

const MODULE_EXTENSION = /\.[cm]?[jt]s$/;
const NOT_A_TOOL = /^[_.]|\.(d|test|spec)\.\w+$/;

/** Adds the folder's tools, and gives their names. It imports every file first, so that a broken one adds no tool. */
export async function loadDirectory(kit: KitHandle, folder: string): Promise<string[]> {
  const modules: ToolModule[] = [];
  let currentPath = folder;
  try {
    for (const entry of readdirSync(folder, { withFileTypes: true }).sort(byName)) {
      if (entry.isDirectory() || !MODULE_EXTENSION.test(entry.name) || NOT_A_TOOL.test(entry.name)) continue;
      currentPath = join(folder, entry.name);
      modules.push(await importTool(currentPath, entry.name.replace(MODULE_EXTENSION, "")));
    }
    for (const { file, name, tool, exported } of modules) {
      currentPath = file;
      addTool(kit, tool, name, { given: exported, addedBy: [pathToFileURL(realpathSync(file)).href] });
    }
  } catch (error) {
    throw new SetupError(`cannot load ${currentPath}: ${printable(error)}`, { cause: error });
  }
  return modules.map(({ name }) => name);
}

async function importTool(file: string, stem: string): Promise<ToolModule> {
  const camelCase = stem.replace(/[_-](.)/g, (_, letter: string) => letter.toUpperCase());
  const candidates = await importExports(file, [stem, camelCase]);
  const exported = candidates.find(isTool);
  if (!exported) throw new Error(`it must export a tool, as \`${camelCase}\` or as its default.`);
  const tool = typeof exported === "function" ? new exported() : exported;
  return { file, name: tool.name ?? stem, tool, exported };
}

/** Gives a module's exports of these names, and then its default. A CommonJS module's exports are inside `default`. */
export async function importExports(file: string, names: string[]): Promise<unknown[]> {
  const outer = await importFile(pathToFileURL(file).href);
  const inner = outer.default as Exports | undefined;
  return [...names.flatMap((name) => [outer[name], inner?.[name]]), inner?.default, inner];
}

/** Compares names by code unit, so that the order does not depend on the locale. */
export function byName(left: { name: string }, right: { name: string }): number {
  return left.name < right.name ? -1 : 1;
}
