// The types of a kit's settings, and their conversion for the core.

import type { Settings } from "./generated/settings.js";
import { snakeKeys } from "./json.js";

export type { Settings };

type ServerSettings = NonNullable<Settings["mcpServers"]>[string];

/** How to reach an MCP server: a `command` with `args`, `env` and `cwd`, or a `url` with `headers`. */
export interface McpServer
  extends Pick<ServerSettings, "app" | "language" | "envFile" | "allowlist" | "denylist" | "optional"> {
  /** A program, or a program and its first arguments. */
  command?: string | string[];
  args?: string[];
  env?: Record<string, string | undefined>;
  cwd?: string;
  url?: string | URL;
  headers?: Record<string, string>;
  type?: "stdio" | "http" | "streamable-http" | "local" | "streamable_http" | "streamableHttp";
  /** In seconds, for connecting and for each call. */
  timeout?: number;
}

export type AppOptions = Omit<McpServer, "app" | "url" | "headers" | "type">;

export interface MountOptions {
  /** Goes before each tool's name, as it is. */
  prefix?: string;
  /** What a caller with a principal must hold, besides any permission that the tool names. */
  permission?: string;
}

/** Gives the settings with the core's keys. The core checks every key, so one that is unknown here is still refused. */
export function coreSettings(settings: Settings): Record<string, unknown> {
  const { limits, sandbox, sandboxes, httpTokens, tasks } = settings;
  return {
    ...snakeKeys(settings),
    limits: coreTable(limits),
    sandbox: coreTable(sandbox),
    sandboxes: coreTables(sandboxes),
    ...(httpTokens && { http_tokens: coreTables(httpTokens) }),
    tasks: isTable(tasks) ? { ...tasks, temporal: coreTable(tasks.temporal) } : tasks,
  };
}

/** Converts the keys of each table that has a name. The names are the user's, and stay. */
function coreTables(named: unknown): unknown {
  return isTable(named)
    ? Object.fromEntries(Object.entries(named).map(([name, keys]) => [name, coreTable(keys)]))
    : named;
}

/** Converts a table's keys. Any other value stays as it is, for the core to refuse. */
function coreTable(value: unknown): unknown {
  return isTable(value) ? snakeKeys(value) : value;
}

function isTable(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
