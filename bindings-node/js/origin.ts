// Finds the modules that a tool's code may have come from. They are only candidates: saving checks their exports.

import { isAbsolute } from "node:path";
import { pathToFileURL } from "node:url";
import { IS_BUNDLED } from "./bundled.js";

/** In a bundle, the files in this folder are the program's. */
const isOwnFile = (file: string) => !IS_BUNDLED && file.startsWith(`${__dirname}/`);

const origins = new WeakMap<object, string[]>();

/** Remembers which modules are making a definition, unless that is known already. */
export function recordOrigin(definition: object): void {
  // A JavaScript host may pass anything, and the kit refuses it later with a better message.
  const isObject = Object(definition) === definition;
  if (isObject && !origins.has(definition)) origins.set(definition, runningModules());
}

/** Gives the URLs of the modules that made a definition, innermost first. */
export function originOf(definition: object): string[] {
  return origins.get(definition) ?? [];
}

/** Gives the modules on the stack up to Node's loader, since an importer has no part in what a module defines. */
export function runningModules(): string[] {
  const files = stackFiles(16);
  const loader = files.findIndex((file) => file.startsWith("node:internal/modules/"));
  return moduleUrls(loader < 0 ? files : files.slice(0, loader));
}

/** Gives every module on the stack, including those that await the running code. */
export function allModulesOnStack(): string[] {
  return moduleUrls(stackFiles(Number.POSITIVE_INFINITY));
}

function stackFiles(depth: number): string[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    // `Reflect.set` does not throw where `Error` is frozen.
    Reflect.set(Error, "prepareStackTrace", (_: Error, sites: NodeJS.CallSite[]) => sites);
    Reflect.set(Error, "stackTraceLimit", depth);
    const sites: unknown = new Error().stack;
    return Array.isArray(sites) ? sites.map((site: NodeJS.CallSite) => site.getFileName() ?? "") : [];
  } finally {
    Reflect.set(Error, "prepareStackTrace", prepareStackTrace);
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
  }
}

/** Gives the distinct `file:` URLs of these files, without this package's own. */
function moduleUrls(files: string[]): string[] {
  const others = [...new Set(files)].filter((file) => !isOwnFile(file));
  return others
    .map((file) => (isAbsolute(file) ? pathToFileURL(file).href : file))
    .filter((url) => url.startsWith("file:"));
}

/**
 * Gives the module whose source holds a function, in a list that is empty if the runtime cannot say. Only V8's
 * inspector knows, and a runtime may lack it. This use of the inspector opens no port.
 */
export async function definingModules(code: object): Promise<string[]> {
  const key = "toolhaft.inspected";
  const scripts = new Map<string, string>();
  let scriptId = "";
  try {
    const session = new (await import("node:inspector")).Session();
    session.connect();
    try {
      Reflect.set(globalThis, Symbol.for(key), code);
      // A session on this thread answers before `post` returns.
      session.on("Debugger.scriptParsed", ({ params }) => scripts.set(params.scriptId, params.url));
      session.post("Debugger.enable");
      session.post("Runtime.evaluate", { expression: `globalThis[Symbol.for("${key}")]` }, (_, evaluated) => {
        session.post("Runtime.getProperties", { objectId: evaluated?.result.objectId ?? "" }, (_, found) => {
          const location = found?.internalProperties?.find(({ name }) => name === "[[FunctionLocation]]");
          scriptId = location?.value?.value?.scriptId;
        });
      });
    } finally {
      Reflect.deleteProperty(globalThis, Symbol.for(key));
      session.disconnect();
    }
  } catch {
    return [];
  }
  return moduleUrls([scripts.get(scriptId) ?? ""]);
}
