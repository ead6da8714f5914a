// Serves a kit's tools over MCP.

/// <reference lib="esnext.disposable" preserve="true" />

import { shareEnvironment } from "./environment.js";
import { SetupError } from "./errors.js";
import type { KitHandle } from "./handle.js";
import type { Eventually } from "./handlers.js";
import { snakeKeys } from "./json.js";
import { perform, start } from "./operations.js";
import { type CallOptions, checkFunctions, plainOptions } from "./options.js";
import { valueOrThrow } from "./outcome.js";
import { launchedApp, mainScript } from "./project.js";
import { currentScope, performSync } from "./scope.js";
import type { BindOptions } from "./setup.js";

/** Where a kit is served. What is left out comes from the settings. */
export interface Endpoint {
  /** The default is `stdio`, unless there is a `host` or a `port`. */
  transport?: "stdio" | "http" | "streamable-http";
  /** A loopback address, unless the kit has `allowRemote`. */
  host?: string;
  /** Port 0 picks a free port. */
  port?: number;
}

export interface HttpRequest {
  /** The headers, with their names in lower case. */
  headers: Record<string, string | undefined>;
}

export type Identity = Pick<BindOptions, "userId" | "sessionId" | "principal" | "roots" | "readOnly">;

export interface ServeOptions extends Endpoint, CallOptions {
  /** With false, `serve` gives a `Server` as soon as it listens. That works only for HTTP. */
  wait?: boolean;
  /** Says who sent an HTTP request. Returning nothing, or throwing, refuses it. */
  caller?: (request: HttpRequest) => Eventually<Identity | null | undefined | false>;
}

/** A running HTTP server. It keeps Node alive until it, or its kit, is closed. */
export interface Server extends AsyncDisposable {
  /** The server's address, such as `http://127.0.0.1:8765/mcp`. */
  readonly url: string;
  readonly port: number;
  /** Cancels its calls, and resolves once its port is free. */
  close(): Promise<void>;
  /** Like `close`, but first refuses new calls, and gives the running ones `limits.drainTimeout` to finish. */
  drain(): Promise<void>;
}

export interface McpJsonOptions extends Endpoint {
  /** The default is `http`, unless there is a `command`. */
  transport?: Endpoint["transport"];
  /** The command that serves the kit on stdio. The default is Node and the main script. */
  command?: string[];
}

/** @internal */
export async function serve(kit: KitHandle, given: ServeOptions): Promise<Server | undefined> {
  if (typeof given !== "object") throw new TypeError('serve takes an object: serve({ transport: "http" })');
  const { signal, caller, ...options } = plainOptions(given, "serve", ["signal", "caller"]);
  checkFunctions({ caller });
  if (options.wait !== false && launchedApp()?.isLoading) {
    throw new SetupError("an app must not call `serve` as it loads, since the command line does the serving.");
  }
  const restoreStdout = isOnStdio(kit, options) ? printToStderr() : undefined;
  try {
    shareEnvironment();
    const identify = caller && (async (request: HttpRequest) => asCaller(await caller(request)));
    const driver = start(
      kit,
      { ...options, op: "serve", identify: !!caller },
      { identify, reportsErrors: true, isShared: true },
    );
    const listening = valueOrThrow<{ url: string } | null>(await driver.finish(signal));
    if (!listening) return undefined;
    return await runningServer(kit, listening.url, signal, () => driver.unref());
  } finally {
    restoreStdout?.();
  }
}

/** @internal */
export function toMcpJson(kit: KitHandle, given: McpJsonOptions): string {
  const options = plainOptions(given, "toMcpJson");
  const transport = options.transport ?? (options.command ? "stdio" : "http");
  // Under `--app`, the main script is the launcher, which would not serve this kit.
  const script = launchedApp() ? undefined : mainScript();
  const command = options.command ?? (script ? [process.execPath, script] : undefined);
  return JSON.stringify(clientSettings(kit, { ...options, transport, command }), null, 2);
}

function clientSettings(kit: KitHandle, options: McpJsonOptions): { mcpServers: Record<string, object> } {
  shareEnvironment();
  return performSync(kit, { ...options, op: "mcp_json" });
}

/** The kit's settings also choose the transport, so this asks the core how a client would reach the kit. */
function isOnStdio(kit: KitHandle, { transport, host, port }: Endpoint): boolean {
  const { mcpServers } = clientSettings(kit, { transport, host, port, command: [process.execPath] });
  return Object.values(mcpServers).some((entry) => "command" in entry);
}

/**
 * Sends `process.stdout` to stderr, and gives a function that undoes that. The core redirects descriptor 1, but Node
 * may hold a descriptor of its own for stdout.
 */
function printToStderr(): () => void {
  const { write } = process.stdout;
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return () => {
    process.stdout.write = write;
  };
}

/** A caller with no fields may do everything, so neither an empty list nor an instance with getters may become one. */
function asCaller(identity: Identity | null | undefined | false): object | null {
  if (!identity) return null;
  if (typeof identity !== "object" || Symbol.iterator in identity) {
    throw new TypeError("`caller` must give an object or null");
  }
  const { userId, sessionId, principal, roots, readOnly } = identity;
  return snakeKeys(plainOptions({ userId, sessionId, principal, roots, readOnly, ...identity }, "`caller`"));
}

async function runningServer(
  kit: KitHandle,
  url: string,
  signal: AbortSignal | undefined,
  onClosed: () => void,
): Promise<Server> {
  let hasStopped = false;
  const stop = async (drain: boolean) => {
    // A later server may have the same URL.
    if (hasStopped) return;
    await currentScope.run(undefined, () => perform(kit, { op: "stop", url, drain }));
    hasStopped = true;
    signal?.removeEventListener("abort", close);
    onClosed();
  };
  const close = () => stop(false);
  signal?.addEventListener("abort", close);
  if (signal?.aborted) await close();
  return { url, port: Number(new URL(url).port || 80), close, drain: () => stop(true), [Symbol.asyncDispose]: close };
}
