// Saving a kit to the store, and making it again from there.

import { realpathSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { current } from "./context.js";
import { printable } from "./drive.js";
import type { JsonSchema } from "./infer.js";
import { camelKeys } from "./json.js";
import { loadPlugin } from "./loading.js";
import { checked } from "./options.js";
import { waitingModules } from "./origin.js";
import { SetupError, ToolError, valueFrom } from "./outcome.js";
import { absolute, mainScript } from "./project.js";
import { type Code, checkCode, findCode, followCode } from "./references.js";
import { Toolkit, type ToolkitOptions } from "./toolkit.js";

export interface SaveOptions {
  /** Further files that export the kit's tools. A relative path starts at the working directory. */
  modules?: (string | URL)[];
}

/** Which kit to load, and options that replace its saved settings. */
export interface LoadOptions extends ToolkitOptions {
  /** It may be a whole reference, such as `demo/math-tools:1`. */
  name?: string;
}

/** @internal */
export interface Spec {
  name: string;
  durable?: boolean;
  input_schema?: JsonSchema;
  output_schema?: JsonSchema | null;
}

/** @internal */
export interface Manifest {
  reference: string;
  language: string;
  settings: { store: string };
  tools: { spec: Spec; code: Code }[];
}

const LANGUAGE = "node";

/** @internal */
export async function save(kit: Toolkit, options: SaveOptions): Promise<string> {
  const { modules = [], ...others } = checked(options, "save");
  const savers = [...waitingModules(), ...[mainScript() ?? []].flat().map((script) => pathToFileURL(script).href)];
  if (Object.keys(others).length > 0 || !Array.isArray(modules)) {
    throw new SetupError("save takes only { modules: [file, ...] }. `namespace` and `version` are options of the kit.");
  }
  const named = modules.map(moduleUrl);
  const tools: [string, object][] = [];
  const lost: string[] = [];
  for (const [name, entry] of kit.functions.tools) {
    const code = entry.code ?? (await findCode(name, entry, savers, named));
    if (code) tools.push([name, { signature: signature(entry.spec), code }]);
    else lost.push(`\`${name}\``);
  }
  if (lost.length > 0) {
    throw new ToolError(
      `${lost.join(", ")} cannot be saved, because Node keeps only references to modules' exports, and never runs the ` +
        "saving script again. Export each tool, with its schemas, from a module that does not import that script. " +
        'If one does already, name it: save({ modules: ["tools.js"] }). Nothing was saved.',
      { code: "unsupported" },
    );
  }
  const launcher = [process.execPath, join(__dirname, "cli.js")];
  return valueFrom(await kit.perform({ op: "save", language: LANGUAGE, launcher, tools: Object.fromEntries(tools) }));
}

function moduleUrl(module: string | URL): string {
  try {
    return pathToFileURL(realpathSync(absolute(module))).href;
  } catch (cause) {
    throw new SetupError(`cannot look for tools in ${module}: ${printable(cause)}`, { cause });
  }
}

function signature({ name, input_schema: schema }: Spec): string {
  const required = [schema?.required].flat();
  const fields = Object.entries(schema?.properties ?? {}).map(([field, { type = "unknown" }]) => {
    return `${field}${required.includes(field) ? "" : "?"}: ${[type].flat().join(" | ")}`;
  });
  return `${name}(${fields.length > 0 ? `{ ${fields.join(", ")} }` : ""})`;
}

/** @internal What the store holds. It runs none of it. */
export async function readManifest({ name, namespace, version, store, config }: LoadOptions): Promise<Manifest> {
  if (typeof name !== "string") throw new SetupError('load needs a kit\'s name: Toolkit.load("demo/math-tools:1").');
  const reader = new Toolkit({ store, config, roots: [], toolsets: [], mcpServers: {} });
  const reading = reader.perform({ op: "kit", kit: { name, namespace, version } });
  return valueFrom(await reading.finally(() => reader.close()));
}

/** @internal */
export function load(options: LoadOptions): Promise<Toolkit> {
  // Outside any call: the kit, and a child that runs its tools, last longer than a tool that loads them.
  return current.run(undefined, async () => {
    const saved = await readManifest(options);
    const { name, namespace, version, ...others } = options;
    // Null must not undo a saved rule, since it is what a caller passes on when it has no choice of its own.
    const given = Object.entries(camelKeys(others)).filter(([, value]) => value !== undefined && value !== null);
    const kept = Object.entries(camelKeys(saved.settings)).filter(([, value]) => value !== null);
    const kit = new Toolkit(undefined, [], Object.fromEntries([...kept, ...given]));
    try {
      if (saved.language === LANGUAGE) await restore(kit, saved);
      else valueFrom(await kit.perform({ op: "adopt_kit" }));
      return kit;
    } catch (error) {
      await kit.close();
      throw error;
    }
  });
}

async function restore(kit: Toolkit, { reference, tools }: Manifest): Promise<void> {
  const subject = ({ name }: Spec) => `the tool \`${name}\` of ${reference}`;
  for (const { spec, code } of tools) checkCode(code, subject(spec));
  const expected = new Set([...kit.functions.tools.keys(), ...tools.map(({ spec }) => spec.name)]);
  const plugins = new Set<string>();
  for (const { spec, code } of tools) {
    try {
      if (code.export) {
        const schemas = { inputSchema: spec.input_schema, outputSchema: spec.output_schema ?? undefined };
        kit.add(await followCode(code, spec.name, schemas), spec.name, { spec, code });
      } else if (!plugins.has(code.module)) {
        plugins.add(code.module);
        await loadPlugin(kit, code.module);
      }
    } catch (cause) {
      throw new ToolError(`${subject(spec)} cannot be loaded: ${printable(cause)}`, { cause });
    }
  }
  const extra = [...kit.functions.tools.keys()].find((name) => !expected.has(name));
  if (extra) {
    throw new ToolError(`a plugin of ${reference} now adds \`${extra}\`, which was not saved. Save a new version.`, {
      code: "conflict",
    });
  }
  valueFrom(await kit.perform({ op: "verify_kit", kit: { name: reference } }));
}
