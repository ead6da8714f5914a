// Finds the running program's main script, its folder and its packages.

import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** Gives the absolute path for a path or a `file:` URL. */
export function absolute(location: string | { href: string }): string {
  const text = typeof location === "string" ? location : location.href;
  return text.startsWith("file:") ? fileURLToPath(text) : resolve(text);
}

/** The launched app is noted on `globalThis`, since it may import another copy of this package than the launcher's. */
const LAUNCHED: unique symbol = Symbol.for("toolhaft.app");
const globals = globalThis as { [LAUNCHED]?: { folder: string; isLoading: boolean } };

/** Gives the app that the launcher's `--app` or `--kit` names, if the program was started that way. */
export function launchedApp(): (typeof globals)[typeof LAUNCHED] {
  return globals[LAUNCHED];
}

/** Notes that the launched app is in `folder`, and runs `load`. */
export async function launch<Result>(folder: string, load: () => Promise<Result>): Promise<Result> {
  const app = { folder, isLoading: true };
  globals[LAUNCHED] = app;
  try {
    return await load();
  } finally {
    app.isLoading = false;
  }
}

export function mainScript(): string | undefined {
  const script = require.main?.filename ?? process.argv[1];
  if (script === undefined || !isAbsolute(script)) return undefined;
  return existsSync(script) ? realpathSync(script) : script;
}

/** The working directory counts only if there is no script, since an agent may work in a stranger's repository. */
export function programFolder(): string {
  const script = mainScript();
  return launchedApp()?.folder ?? (script ? dirname(script) : process.cwd());
}

/** Gives every `node_modules` at or above `folder`, nearest first. */
export function packageFolders(folder: string): string[] {
  const own = join(folder, "node_modules");
  const parent = dirname(folder);
  const above = parent === folder ? [] : packageFolders(parent);
  return existsSync(own) ? [own, ...above] : above;
}

/** Gives the file that `specifier` names, among the program's packages or else among those beside this code. */
export function resolvePackage(specifier: string): string | undefined {
  for (const folder of [programFolder(), __dirname]) {
    try {
      return createRequire(join(folder, "index.js")).resolve(specifier);
    } catch {
      // The next folder may have it.
    }
  }
  return undefined;
}

/** Loads a package that the program may have, and that Toolhaft does not depend on. */
export function optionalPackage<Exports>(name: string): Exports | undefined {
  const file = resolvePackage(name);
  return file === undefined ? undefined : createRequire(file)(file);
}
