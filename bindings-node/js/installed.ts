// Finds this package's own files, which a bundle has left behind in node_modules.

import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { HOW_TO_UNBUNDLE, IS_BUNDLED } from "./bundled.js";
import { resolvePackage } from "./project.js";

/** A bundler copies this in, so it describes the running code even when another version is installed. */
export const MANIFEST: { version: string; optionalDependencies?: object } = require("../package.json");

/** The folder that holds the package's modules. A bundle that was deployed without the package has none. */
export const INSTALLED_FOLDER = IS_BUNDLED ? findInstalledFolder() : __dirname;

/** Node's own `require`, starting from the package. A bundler replaces the usual one, which then loads no file. */
export const requireFromPackage = createRequire(join(INSTALLED_FOLDER ?? __dirname, "index.js"));

function findInstalledFolder(): string | undefined {
  const manifest = resolvePackage("toolhaft/package.json");
  if (!manifest) return undefined;
  const { version } = createRequire(manifest)(manifest);
  if (version !== MANIFEST.version) {
    throw new Error(`the bundle holds toolhaft ${MANIFEST.version}, but ${version} is installed. ${HOW_TO_UNBUNDLE}`);
  }
  return join(dirname(manifest), "dist");
}

/** Imports a file of the program's, which is known only when the program runs. */
export async function importFile(url: string): Promise<Record<string, unknown>> {
  // Without this comment, webpack and Turbopack would look for the file in the bundle.
  const exports = await import(/* webpackIgnore: true */ url);
  warnOfSecondCopy();
  return exports;
}

let hasWarned = false;

/** A file outside the bundle imports the installed package, which shares no classes and no context with this copy. */
function warnOfSecondCopy(): void {
  if (hasWarned || !IS_BUNDLED || !INSTALLED_FOLDER) return;
  if (!(join(INSTALLED_FOLDER, "index.js") in requireFromPackage.cache)) return;
  hasWarned = true;
  process.emitWarning(
    "toolhaft is bundled, and a file outside the bundle has loaded a second copy, whose `ToolError` and `context` " +
      `do not work with this one. ${HOW_TO_UNBUNDLE}`,
  );
}
