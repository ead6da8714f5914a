// A kit as an MCP server.

/// <reference lib="esnext.disposable" preserve="true" />

import type { BindOptions, BoundToolkit, CallOptions } from "./calling.js";
import { current } from "./context.js";
import { shareEnvironment } from "./environment.js";
import { snakeKeys } from "./json.js";
import { checked, checkFunctions } from "./options.js";
import { SetupError, valueFrom } from "./outcome.js";
import { launchedApp, mainScript } from "./project.js";
import type { Eventually } from "./trust.js";

/** Where a kit is served. What is left out comes from the settings. */
export interface Endpoint {
  /** By default `stdio`, unless there is a `host` or a `port`. */
  transport?: "stdio" | "http" | "streamable-http";
  /** A loopback address. */
  host?: string;
  /** 0 picks a free one. */
  port?: number;
}

export interface HttpRequest {
  /** By their names in lower case. */
  headers: Record<string, string | undefined>;
}

export type Identity = Pick<BindOptions, "userId" | "sessionId" | "principal">;

export interface ServeOptions extends Endpoint, CallOptions {
  /** With false, `serve` gives a `Server` as soon as it listens. Only for HTTP. */
  wait?: boolean;
  /** Says who sent an HTTP request. Giving nothing, or throwing, refuses it. */
  caller?: (request: HttpRequest) => Eventually<Identity | null | undefined | false>;
}

/** A running HTTP server. It keeps Node alive until it, or its kit, is closed. */
export interface Server extends AsyncDisposable {
  /** Such as `http://127.0.0.1:8765/mcp`. */
  readonly url: string;
  readonly port: number;
  /** Cancels its calls, and resolves once its port is free. */
  close(): Promise<void>;
}

export interface McpJsonOptions extends Endpoint {
  /** By default `http`, unless there is a `command`. */
  transport?: Endpoint["transport"];
  /** The words that serve the kit on stdio. By default, Node and the main script. */
  command?: string[];
}

/** What to paste into an MCP client's settings. */
interface McpJson {
  mcpServers: Record<
    string,
    { command: string; args: string[] } | { type: "http"; url: string; headers?: Record<string, string> }
  >;
}

/** @internal */
export async function serve(kit: BoundToolkit, given: ServeOptions): Promise<Server | undefined> {
  if (typeof given !== "object") throw new TypeError('serve takes an object: serve({ transport: "http" })');
  const { signal, caller, ...options } = checked(given, "serve", ["signal", "caller"]);
  checkFunctions({ caller });
  if (options.wait !== false && launchedApp()?.isLoading) {
    throw new SetupError("an app must not call `serve` as it loads, since the command line does the serving.");
  }
  const restore = isOnStdio(kit, options) ? printToStderr() : undefined;
  try {
    shareEnvironment();
    const identify = caller && (async (request: HttpRequest) => asCaller(await caller(request)));
    const driver = kit.driver({ ...options, op: "serve", identify: !!caller }, { identify, isReporting: true });
    const started = valueFrom<{ url: string } | null>(await driver.finish(signal));
    return started ? await running(kit, started.url, signal, () => driver.release()) : undefined;
  } finally {
    restore?.();
  }
}

/** @internal */
export function toMcpJson(kit: BoundToolkit, options: McpJsonOptions): McpJson {
  shareEnvironment();
  // Under `--app`, the main script is the launcher, which would not serve this kit.
  const script = launchedApp() ? undefined : mainScript();
  return kit.now({ ...options, op: "mcp_json", command: options.command ?? (script && [process.execPath, script]) });
}

/** The settings have a say too, so the core is asked how a client would reach the kit. */
function isOnStdio(kit: BoundToolkit, { transport, host, port }: Endpoint): boolean {
  const { mcpServers } = toMcpJson(kit, { transport, host, port, command: [process.execPath] });
  return Object.values(mcpServers).some((entry) => "command" in entry);
}

/** Node may hold a descriptor of its own for stdout, which the core cannot redirect. */
function printToStderr(): () => void {
  const { write } = process.stdout;
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return () => {
    process.stdout.write = write;
  };
}

/** A caller with no fields may do everything, so neither an empty list nor a class's getters may come out as one. */
function asCaller(given: Identity | null | undefined | false): object | null {
  if (!given) return null;
  if (typeof given !== "object" || Symbol.iterator in given)
    throw new TypeError("`caller` must give an object or null");
  return snakeKeys(
    checked({ userId: given.userId, sessionId: given.sessionId, principal: given.principal, ...given }, "`caller`"),
  );
}

async function running(
  kit: BoundToolkit,
  url: string,
  signal: AbortSignal | undefined,
  release: () => void,
): Promise<Server> {
  let closing: Promise<void> | undefined;
  const close = () => {
    signal?.removeEventListener("abort", close);
    // Only once, since a later server may have the same URL.
    closing ??= current.run(undefined, () => kit.perform({ op: "stop", url })).then(release);
    return closing;
  };
  signal?.addEventListener("abort", close);
  if (signal?.aborted) await close();
  return { url, port: Number(new URL(url).port || 80), close, [Symbol.asyncDispose]: close };
}
