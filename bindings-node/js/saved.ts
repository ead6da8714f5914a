// Saves a kit to the store, and makes it again from there.

import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { HOW_TO_UNBUNDLE } from "./bundled.js";
import { printable, SetupError } from "./errors.js";
import type { KitHandle } from "./handle.js";
import { INSTALLED_FOLDER } from "./installed.js";
import { camelKeys } from "./json.js";
import { close, perform, performForValue } from "./operations.js";
import { plainOptions } from "./options.js";
import { allModulesOnStack } from "./origin.js";
import { ToolError, valueOrThrow } from "./outcome.js";
import { loadPlugin, type PluginHost } from "./plugins.js";
import { absolute, mainScript } from "./project.js";
import { checkReference, findReference, followReference } from "./references.js";
import { addTool } from "./register.js";
import { currentScope } from "./scope.js";
import { createKit, type ToolkitOptions } from "./setup.js";
import type { Manifest, Spec } from "./wire.js";

export interface SaveOptions {
  /** Further files that export the kit's tools. A relative path starts at the working directory. */
  modules?: (string | URL)[];
}

/** Which kit to load, and options that replace its saved settings. */
export interface LoadOptions extends ToolkitOptions {
  /** The kit's name, or a whole reference, such as `demo/math-tools:1`. */
  name?: string;
}

const LANGUAGE = "node";

/** @internal */
export async function save(kit: KitHandle, options: SaveOptions): Promise<string> {
  const { modules = [], ...others } = plainOptions(options, "save");
  const savingModules = allModulesOnStack();
  const script = mainScript();
  if (script) savingModules.push(pathToFileURL(script).href);
  if (Object.keys(others).length > 0 || !Array.isArray(modules)) {
    throw new SetupError("save takes only { modules: [file, ...] }. `namespace` and `version` are options of the kit.");
  }
  const extraModules = modules.map(moduleUrl);
  const tools: [string, object][] = [];
  const notFound: string[] = [];
  for (const [name, tool] of kit.tools) {
    const code = tool.code ?? (await findReference(name, tool, savingModules, extraModules));
    if (code) tools.push([name, { signature: signature(tool.spec), code }]);
    else notFound.push(`\`${name}\``);
  }
  if (notFound.length > 0) {
    throw new ToolError(
      `${notFound.join(", ")} cannot be saved, because Node keeps only references to modules' exports, and never ` +
        "runs the saving script again. Export each tool, with its schemas, from a module that does not import that " +
        'script. If one does already, name it: save({ modules: ["tools.js"] }). Nothing was saved.',
      { code: "unsupported" },
    );
  }
  const launcher = [process.execPath, commandFile()];
  return performForValue(kit, { op: "save", language: LANGUAGE, launcher, tools: Object.fromEntries(tools) });
}

/** Gives the package's command, through which a program in another language runs the saved tools. */
function commandFile(): string {
  const file = INSTALLED_FOLDER && join(INSTALLED_FOLDER, "cli.js");
  if (file && existsSync(file)) return file;
  throw new SetupError(`saving a kit needs toolhaft's command, which was not deployed. ${HOW_TO_UNBUNDLE}`);
}

function moduleUrl(module: string | URL): string {
  try {
    return pathToFileURL(realpathSync(absolute(module))).href;
  } catch (cause) {
    throw new SetupError(`cannot look for tools in ${module}: ${printable(cause)}`, { cause });
  }
}

/** Writes a tool's arguments for people to read, such as `add({ a: number, b?: number })`. */
function signature({ name, input_schema: schema }: Spec): string {
  const required = [schema?.required].flat();
  const fields = Object.entries(schema?.properties ?? {}).map(([field, { type = "unknown" }]) => {
    return `${field}${required.includes(field) ? "" : "?"}: ${[type].flat().join(" | ")}`;
  });
  return `${name}(${fields.length > 0 ? `{ ${fields.join(", ")} }` : ""})`;
}

/** @internal Reads a saved kit from the store, and runs none of its code. */
export async function readManifest({ name, namespace, version, store, config }: LoadOptions): Promise<Manifest> {
  if (typeof name !== "string") throw new SetupError('load needs a kit\'s name: Toolkit.load("demo/math-tools:1").');
  const settings = plainOptions({ store, config, roots: [], toolsets: [], mcpServers: {} }, "settings");
  const reader = createKit(undefined, settings);
  const reading = perform(reader, { op: "kit", kit: { name, namespace, version } });
  return valueOrThrow(await reading.finally(() => close(reader)));
}

/** @internal Loads a saved kit. `create` makes the public kit, which the saved kit's plugins have to be given. */
export function load<Kit extends PluginHost>(
  options: LoadOptions,
  create: (options: ToolkitOptions) => Kit,
): Promise<Kit> {
  // This runs outside any call, since the kit, and a child that runs its tools, outlive a tool that loads them.
  return currentScope.run(undefined, async () => {
    const manifest = await readManifest(options);
    const { name, namespace, version, ...others } = options;
    const saved = Object.entries(camelKeys(manifest.settings)).filter(([, value]) => value !== null);
    // Null must not undo a saved rule, since it is what a caller passes on when it has no choice of its own.
    const overrides = Object.entries(camelKeys(others)).filter(([, value]) => value !== undefined && value !== null);
    const kit = create(Object.fromEntries([...saved, ...overrides]));
    try {
      if (manifest.language === LANGUAGE) await restoreTools(kit, manifest);
      else await performForValue(kit.kitHandle, { op: "adopt_kit" });
      return kit;
    } catch (error) {
      await close(kit.kitHandle);
      throw error;
    }
  });
}

async function restoreTools(host: PluginHost, { reference, tools }: Manifest): Promise<void> {
  const kit = host.kitHandle;
  const subject = ({ name }: Spec) => `the tool \`${name}\` of ${reference}`;
  for (const { spec, code } of tools) checkReference(code, subject(spec));
  const expected = new Set([...kit.tools.keys(), ...tools.map(({ spec }) => spec.name)]);
  const plugins = new Set<string>();
  for (const { spec, code } of tools) {
    try {
      if (code.export) {
        const schemas = { inputSchema: spec.input_schema, outputSchema: spec.output_schema ?? undefined };
        addTool(kit, await followReference(code, spec.name, schemas), spec.name, { spec, code });
      } else if (!plugins.has(code.module)) {
        plugins.add(code.module);
        await loadPlugin(host, code.module);
      }
    } catch (cause) {
      throw new ToolError(`${subject(spec)} cannot be loaded: ${printable(cause)}`, { cause });
    }
  }
  const extra = [...kit.tools.keys()].find((name) => !expected.has(name));
  if (extra) {
    throw new ToolError(`a plugin of ${reference} now adds \`${extra}\`, which was not saved. Save a new version.`, {
      code: "conflict",
    });
  }
  await performForValue(kit, { op: "verify_kit", kit: { name: reference } });
}
