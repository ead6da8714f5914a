// The types of a kit's settings, and their conversion for the core.

import { snakeKeys } from "./json.js";

/** The settings that every language shares, in camelCase. Times are in seconds. */
export interface Settings {
  /** A settings file. The other options replace its keys. */
  config?: string;
  /** The store of saved kits, approvals and tasks, as `file:PATH`. By default, it is in the user's data folder. */
  store?: string;
  /** The kit's namespace in the store. The default is `TOOLHAFT_NAMESPACE`, or else `default`. */
  namespace?: string;
  /** The version under which `save` stores the kit. The default is 1. */
  version?: string | number;
  tasks?: { lease?: number; retention?: number; temporal?: { address: string; [key: string]: unknown } };
  toolsets?: ("files" | "shell" | "storage" | "images")[];
  roots?: string[];
  readOnlyRoots?: string[];
  denyPaths?: string[];
  defaultDeny?: boolean;
  readOnly?: boolean;
  /** Like `denylist`, `ask` and `deferTools`, it takes names and globs. */
  allowlist?: string[];
  denylist?: string[];
  ask?: string[];
  /** The tools to leave out of the definitions, which a model then finds with `tool_search`. */
  deferTools?: string[];
  /** Offers each vendor's own tools in place of those that do the same job. */
  nativeTools?: boolean;
  /** The folder for Anthropic's memory tool. */
  memoryRoot?: string;
  /** Lets the folder and the exported variables last from one command to the next. */
  keepShellState?: boolean;
  commands?: { allow?: string[]; ask?: string[]; deny?: string[]; default?: "allow" | "ask" | "deny" };
  /** Records what commands change, so that it can be listed and undone. */
  trackCommands?: boolean;
  sandbox?: {
    mode?: "auto" | "required" | "off";
    backend?: "bubblewrap" | "landlock" | "seatbelt";
    network?: boolean;
    writable?: string[];
    readable?: string[];
    strict?: boolean;
    /** The only hosts that commands reach, such as `example.org`, `*.example.org` or `127.0.0.1:5432`. */
    allowHosts?: string[];
    onBlock?: "deny" | "ask";
    /** The only Unix sockets outside the sandbox that commands reach. */
    sockets?: string[];
    memoryMb?: number;
    processes?: number;
    idleSeconds?: number;
  };
  sandboxes?: Record<
    string,
    {
      command?: string | string[];
      readable?: string[];
      timeout?: number;
      memoryMb?: number;
      processes?: number;
      outputBytes?: number;
    }
  >;
  auditLog?: string;
  env?: { pass?: string[]; set?: Record<string, string> };
  limits?: {
    outputBytes?: number;
    backgroundAfter?: number;
    callTimeout?: number;
    commandSeconds?: number;
    approvalTimeout?: number;
    fileBytes?: number;
    undoBytes?: number;
    logBytes?: number;
    httpBodyBytes?: number;
    httpCalls?: number;
  };
  showExceptions?: boolean;
  /** Servers to mount. The constructor waits for them. A tool's name starts with its server's, or with `prefix`. */
  mcpServers?: Record<string, McpServer & MountOptions & { disabled?: boolean }>;
  /** A bearer token that the HTTP server demands. */
  httpToken?: string;
  /** With either of `host` and `port`, `serve` uses HTTP by default. */
  host?: string;
  port?: number;
  account?: string;
  storageRoot?: string;
  storageNamespace?: string;
  sandboxRoot?: string;
  externalRoots?: Record<string, string>;
  fonts?: string[];
}

/** How to reach an MCP server: a `command` with `args`, `env` and `cwd`, or a `url` with `headers`. */
export interface McpServer {
  /** A program, or a program and its first arguments. */
  command?: string | string[];
  args?: string[];
  env?: Record<string, string | undefined>;
  /** A file of further variables. */
  envFile?: string;
  cwd?: string;
  url?: string | URL;
  headers?: Record<string, string>;
  type?: "stdio" | "http" | "streamable-http";
  /** The time limit in seconds, for connecting and for each call. */
  timeout?: number;
}

export interface MountOptions {
  /** The text to put before each tool's name. No separator is added. */
  prefix?: string;
  /** A permission that a caller with a principal must hold, besides any that the tool names. */
  permission?: string;
}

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
