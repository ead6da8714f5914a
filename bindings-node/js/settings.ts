// The types of a kit's settings, and their conversion for the core.

import type { Settings } from "./generated/settings.js";
import { snakeKeys } from "./json.js";

export type { Settings };

type ServerSettings = NonNullable<Settings["mcpServers"]>[string];

/** How to reach an MCP server: a `command` with `args`, `env` and `cwd`, or a `url` with `headers`. */
export interface McpServer extends Omit<ServerSettings, keyof MountOptions | "disabled"> {}

export interface MountOptions extends Pick<ServerSettings, "prefix" | "permission"> {}

/** Gives the settings with the core's keys. The core checks every key, so one that is unknown here is still refused. */
export function coreSettings(settings: Settings): Record<string, unknown> {
  const { limits, sandbox, sandboxes, tasks } = settings;
  const named = isTable(sandboxes) && Object.entries(sandboxes).map(([name, keys]) => [name, coreTable(keys)]);
  return {
    ...snakeKeys(settings),
    limits: coreTable(limits),
    sandbox: coreTable(sandbox),
    sandboxes: named ? Object.fromEntries(named) : sandboxes,
    tasks: isTable(tasks) ? { ...tasks, temporal: coreTable(tasks.temporal) } : tasks,
  };
}

/** Converts a table's keys. Any other value stays as it is, for the core to refuse. */
function coreTable(value: unknown): unknown {
  return isTable(value) ? snakeKeys(value) : value;
}

function isTable(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
