// Adds the host's tools and tasks to a kit.

import { SetupError, withSetupErrors } from "./errors.js";
import type { KitHandle, RegisteredTool } from "./handle.js";
import { stringify } from "./json.js";
import { fieldsOf } from "./options.js";
import { runningModules } from "./origin.js";
import { prepare } from "./prepare.js";
import { linkTask } from "./task.js";
import { isTool, type Tool } from "./tool.js";

/** Adds one tool, a list or a set of tools, or an object whose keys name its tools. */
export function addTools(kit: KitHandle, tools: unknown): void {
  if (Array.isArray(tools) || tools instanceof Set) {
    for (const tool of tools) addTool(kit, tool);
  } else if (isToolTable(tools)) {
    for (const [name, tool] of Object.entries(fieldsOf(tools, "`tools`"))) addTool(kit, tool, name);
  } else {
    addTool(kit, tools);
  }
}

/** An object with `execute` is one tool. So is an object with a `name`, unless that is a tool called "name". */
function isToolTable(value: unknown): value is object {
  if (typeof value !== "object" || value === null || "execute" in value) return false;
  return !("name" in value) || isTool(value.name);
}

/**
 * Adds a tool under the name `key`, or else under its own. `known` is what a folder or a saved kit knows of it.
 * A saved spec replaces all of the tool's own spec but its schemas.
 */
export function addTool(kit: KitHandle, given: unknown, key?: string, known: Partial<RegisteredTool> = {}): void {
  const isClass = typeof given === "function" && isTool(given);
  const definition = (isClass ? new (given as new () => unknown)() : given) as Tool<unknown> | null;
  if (typeof definition !== "object" || definition === null) {
    const where = key ? `\`${key}\`: ` : "";
    const advice = typeof definition === "string" ? " Built-in tools are chosen with the option `toolsets`." : "";
    throw new SetupError(`${where}a tool is an object with \`inputSchema\` and \`execute\`.${advice}`);
  }
  const name = key ?? definition.name;
  if (typeof name !== "string") throw new SetupError("a tool needs a `name`, which is a string.");
  const { spec: own, run } = withSetupErrors(() => prepare(name, definition));
  const spec = { ...(known.spec ?? own), input_schema: own.input_schema, output_schema: own.output_schema };
  withSetupErrors(() => kit.native.register(stringify(spec)));
  kit.tools.set(name, { definition, run, given: given as object, addedBy: runningModules(), ...known, spec });
  linkTask(definition, kit);
}
