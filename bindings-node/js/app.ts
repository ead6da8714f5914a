// Finds the kit that the launcher's `--app` or `--kit` names.

import { execFileSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { printable, SetupError } from "./errors.js";
import { absolute, launch } from "./project.js";
import { readManifest } from "./saved.js";
import { COMMAND_LINE, Toolkit } from "./toolkit.js";

type Exports = Record<string, unknown>;

const EXTENSIONS = ["", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];

/** An app's kit, with a value for the flag that finds it again from any working directory. */
interface App {
  kit: Toolkit;
  reference: string;
}

/** Loads the kit, and gives a function that runs a command on it, in whichever copy of this package made the kit. */
export async function loadApp(
  flag: "app" | "kit",
  value: string,
): Promise<(launcher: string[], args: string[]) => Promise<number>> {
  const { kit, reference } = flag === "kit" ? { kit: await fromStore(value), reference: value } : await findApp(value);
  return (launcher, args) => kit[COMMAND_LINE](reference, launcher, args);
}

/** `value` is a folder, a file or a package. The last two may be followed by `:NAME`, which picks an export. */
async function findApp(value: string): Promise<App> {
  const app = value.replace(/^~(?=\/)/, homedir);
  const exists = existsSync(app);
  if (exists && statSync(app).isDirectory()) {
    const folder = resolve(app);
    return { kit: await fromFolder(folder), reference: folder };
  }
  // A file that exists may have a colon in its name.
  const match = exists ? null : app.match(/^(.+):([^:/]+)$/);
  const file = locate(match?.[1] ?? app);
  const name = match?.[2];
  const kit = await launch(dirname(file), () => fromFile(file, name));
  return { kit, reference: name ? `${file}:${name}` : file };
}

/**
 * Gives the `Toolkit` from the copy of this package that the tools in `folder` import. A kit from another copy would
 * not recognise their `ToolError`, and their `context` would not see its calls.
 */
function toolkitFor(folder: string): typeof Toolkit {
  const copy = resolveFrom("toolhaft", folder);
  const theirs: typeof Toolkit = copy ? require(copy).Toolkit : Toolkit;
  if (isKit(theirs?.prototype)) return theirs;
  throw new SetupError(`the tools import a Toolhaft that lacks \`--app\`. Update ${copy}.`);
}

async function fromStore(name: string): Promise<Toolkit> {
  const { tools, settings } = await readManifest({ name });
  const folder = dirname(tools[0]?.code.module ?? __filename);
  return launch(folder, () => toolkitFor(folder).load(name, { store: settings.store }));
}

async function fromFolder(folder: string): Promise<Toolkit> {
  const kit = new (toolkitFor(folder))();
  const names = await launch(folder, () => kit.loadDirectory(folder));
  if (names.length > 0) return kit;
  throw new SetupError(`${folder} holds no tool. Give each a file: lookup_order.js exports \`lookupOrder\`.`);
}

function locate(target: string): string {
  const files = EXTENSIONS.map((extension) => absolute(target + extension));
  const file = files.find((path) => existsSync(path) && statSync(path).isFile()) ?? resolveFrom(target, process.cwd());
  if (file) return file;
  throw new SetupError(
    `there is no file, folder or package \`${target}\` in ${process.cwd()}. Give FILE:NAME, MODULE:NAME or a folder.`,
  );
}

/** Gives the file that a module in `folder` would get for `specifier`. */
function resolveFrom(specifier: string, folder: string): string | undefined {
  try {
    return createRequire(join(folder, "index.js")).resolve(specifier);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_PACKAGE_PATH_NOT_EXPORTED") return undefined;
  }
  // The package may be for `import` only, and Node resolves that from another folder only in a process of its own.
  const program = "try { process.stdout.write(import.meta.resolve(process.argv[1])) } catch {}";
  const args = ["--input-type=module", "--eval", program, "--", specifier];
  const url = execFileSync(process.execPath, args, { cwd: folder, encoding: "utf8" });
  return url ? absolute(url) : undefined;
}

async function fromFile(file: string, name: string | undefined): Promise<Toolkit> {
  const outer: Exports = await import(pathToFileURL(file).href).catch((cause) => {
    const fix = cause?.code === "ERR_UNKNOWN_FILE_EXTENSION" ? "Compile it, or use a Node that runs it" : "Fix that";
    throw new SetupError(`${file} failed to load: ${printable(cause)}\n${fix}, and try again.`, { cause });
  });
  // A CommonJS module's exports are inside its `default`.
  const inner = outer.default as Exports | undefined;
  const isCommonJs = typeof inner === "object" && !isKit(inner) && !(inner instanceof Promise);
  const chosen = chooseExport(file, isCommonJs ? { ...outer, default: undefined, ...inner } : outer, name);
  const subject = `${name ? `\`${name}\`` : "the default export"} of ${file}`;
  let kit: Toolkit;
  try {
    kit = await (typeof chosen === "function" ? chosen() : chosen);
  } catch (cause) {
    throw new SetupError(`${subject} failed: ${printable(cause)}\nIt is called with no arguments.`, { cause });
  }
  if (isKit(kit)) return kit;
  throw new SetupError(`${subject} is not a Toolkit. Export a kit, or a function that returns one.`);
}

function chooseExport(file: string, exports: Exports, name: string | undefined): unknown {
  const named = Object.keys(exports).filter((key) => exports[key] !== undefined && key !== "module.exports");
  const kits = named.filter((key) => isKit(exports[key]));
  const listed = (kits.length > 0 ? kits : named).join(", ") || "nothing";
  if (name !== undefined) {
    if (named.includes(name)) return exports[name];
    throw new SetupError(`${file} has no export \`${name}\`. It exports: ${listed}.`);
  }
  if (named.includes("default")) return exports.default;
  const distinct = new Set(kits.map((key) => exports[key]));
  if (distinct.size === 1) return [...distinct][0];
  const count = distinct.size > 1 ? "several kits" : "no kit";
  throw new SetupError(`${file} exports ${count}, and has no default. Give FILE:NAME. It exports: ${listed}.`);
}

/** Whether this is a kit, from any copy of this package. */
function isKit(value: unknown): boolean {
  return typeof (value as Partial<Toolkit> | null | undefined)?.[COMMAND_LINE] === "function";
}
