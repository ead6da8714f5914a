// The native module, which src/lib.rs defines and describes. Everything crosses as JSON text.

import { isMainThread } from "node:worker_threads";
import { loadAddon } from "./addon.js";

export interface NativeKit {
  id(): number;
  isTracing(): boolean;
  mount(other: NativeKit, options: string): void;
  commandLine(app: string, launcher: string[], args: string[]): NativeCall;
  register(spec: string): void;
  addHandler(kind: string): number;
  call(tool: string, input: string, problem: string | undefined, options: string | undefined): NativeCall;
  begin(tool: string, input: string, options: string | undefined): string | null;
  finish(id: number, answer: string): string | null;
  handOver(id: number): NativeCall;
  start(operation: string): NativeCall;
}

export interface NativeCall {
  poll(): string | null;
  notify(wakeup: NativeWakeup, token: number): void;
  answer(id: number, answer: string): void;
  cancel(): void;
  free(): void;
}

export interface NativeWakeup {
  path(): string | null;
  descriptor(): number;
  take(): number[];
}

interface Native {
  Kit: new (settings: string) => NativeKit;
  Wakeup: new () => NativeWakeup;
  Logs: new (level: string) => { watch(): NativeCall; take(): string; stop(): void };
  StdoutRedirect: new () => { restore(): void };
  MAX_EVENT_BYTES: number;
  stopChanges(): void;
  unusableResult(problem: string): string;
  missingResource(name: string): string;
  setEnvironment(variables: [string, string][]): boolean;
  prepare(args: string[]): ["app" | "kit", string] | null;
  main(launcher: string[], args: string[]): number;
}

export const native: Native = loadAddon() as Native;

// Elsewhere the core does this in an exit handler of its own. On Windows that would run after its threads were killed.
if (process.platform === "win32" && isMainThread) process.on("exit", () => native.stopChanges());
