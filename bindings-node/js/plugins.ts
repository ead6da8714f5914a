// Finds the installed packages that provide tools, and loads them.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { PluginError, printable, SetupError } from "./errors.js";
import type { KitHandle } from "./handle.js";
import { INSTALLED_FOLDER } from "./installed.js";
import { byName, importExports } from "./loading.js";
import { packageFolders, programFolder } from "./project.js";
import { referenceTo } from "./references.js";
import { type AnyTool, isTool, type Tools } from "./tool.js";

/** A plugin's function must be given the public `Toolkit`. This is all that loading the plugin needs to know of it. */
export interface PluginHost {
  readonly kitHandle: KitHandle;
  register(tools: AnyTool | Tools): unknown;
}

/** Loads each installed plugin that is not yet in `loaded`, adds it there, and gives the names of those plugins. */
export async function loadPlugins(host: PluginHost, from: string | undefined, loaded: Set<string>): Promise<string[]> {
  const names = [];
  for (const { name, folder, entry } of installedPlugins(from)) {
    if (loaded.has(name)) continue;
    try {
      if (typeof entry !== "string") throw new Error("`toolhaft.tools` in its package.json must be a module's path.");
      const file = createRequire(join(folder, "package.json")).resolve(join(folder, entry));
      await loadPlugin(host, file);
    } catch (error) {
      throw new PluginError(name, printable(error), { cause: error });
    }
    loaded.add(name);
    names.push(name);
  }
  return names;
}

export async function loadPlugin(host: PluginHost, file: string): Promise<void> {
  const { tools } = host.kitHandle;
  const code = referenceTo(file);
  const exports = await importExports(file, ["register", "tools"]);
  const earlierNames = new Set(tools.keys());
  await applyPlugin(host, exports);
  // A plugin may make its tools only when it is given a kit, so they are saved as a reference to the whole plugin.
  for (const [name, tool] of tools) {
    if (!earlierNames.has(name)) tool.code = code;
  }
}

async function applyPlugin(host: PluginHost, exports: unknown[]): Promise<unknown> {
  for (const exported of exports) {
    if (isTool(exported)) return host.register(exported);
    if (typeof exported === "function") return await exported(host);
    if (Object.values(exported ?? {}).some(isTool)) return host.register(exported as Tools);
  }
  throw new Error("its module must export, as its default, a function that takes the kit, or tools.");
}

function installedPlugins(from: string | undefined): { name: string; folder: string; entry: unknown }[] {
  const folderByName = new Map<string, string>();
  for (const modules of foldersToSearch(from)) {
    for (const name of packageNames(modules)) {
      if (!folderByName.has(name)) folderByName.set(name, join(modules, name));
    }
  }
  const packages = [...folderByName].map(([name, folder]) => ({ name, folder, entry: pluginEntry(name, folder) }));
  return packages.filter(({ entry }) => entry !== undefined).sort(byName);
}

/** The search stops where Toolhaft is installed. A `node_modules` further up, such as in /tmp, may be anyone's. */
function foldersToSearch(from: string | undefined): string[] {
  if (from !== undefined && !existsSync(from)) throw new SetupError(`cannot look for plugins: there is no ${from}.`);
  const folders = packageFolders(from ?? programFolder());
  const holdsToolhaft = (folder: string) => existsSync(join(folder, "toolhaft"));
  const last = folders.findIndex(holdsToolhaft);
  if (last >= 0) return folders.slice(0, last + 1);
  if (from !== undefined) return folders.slice(0, 1);
  // The main script must belong to a launcher, such as a process manager, so look beside this package instead.
  return packageFolders(INSTALLED_FOLDER ?? __dirname)
    .filter(holdsToolhaft)
    .slice(0, 1);
}

/** Lists the packages in a `node_modules`, including scoped ones and without hidden ones. */
function packageNames(modules: string): string[] {
  const inScope = (scope: string) => readdirSync(join(modules, scope)).map((name) => `${scope}/${name}`);
  return readdirSync(modules)
    .flatMap((name) => (name.startsWith("@") ? inScope(name) : name))
    .filter((name) => !/(^|\/)\./.test(name));
}

/** Gives `toolhaft.tools` from a package's manifest, or nothing if the package is not a plugin. */
function pluginEntry(name: string, folder: string): unknown {
  const file = join(folder, "package.json");
  if (!existsSync(file)) return undefined;
  try {
    const text = readFileSync(file, "utf8");
    // Most packages are not plugins. Their manifests are not parsed, so that a broken one does not stop the loading.
    if (!/"toolhaft(\.tools)?"/.test(text)) return undefined;
    const manifest = JSON.parse(text.trimStart());
    return manifest.toolhaft?.tools ?? manifest["toolhaft.tools"];
  } catch (error) {
    throw new PluginError(name, `its package.json cannot be read: ${printable(error)}`, { cause: error });
  }
}
