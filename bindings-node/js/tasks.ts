// The tasks in the store.

import { type Identified, idOf } from "./approvals.js";
import type { BoundToolkit, CallOptions } from "./calling.js";
import type { Caller } from "./drive.js";
import { camelKeys } from "./json.js";
import { checked } from "./options.js";
import { type Outcome, readOutcome, valueFrom } from "./outcome.js";

export type TaskStatus = "queued" | "running" | "succeeded" | "failed" | "cancelled";

export interface DeferOptions {
  /** Deferring again with this key, as the same caller, gives the same task. */
  idempotencyKey?: string;
}

export interface ResultOptions extends CallOptions {
  /** In seconds. The task goes on when it passes. */
  timeout?: number;
}

export interface WorkOptions extends CallOptions {
  /** How many tasks run at once. 8 by default. */
  concurrency?: number;
  /** Resolve once none of the kit's tasks is queued or running. */
  untilIdle?: boolean;
}

/** A task as it was when the store was read. Times are in seconds since 1970. */
export interface TaskRecord {
  id: string;
  /** `namespace/name`. */
  kit: string;
  name: string;
  /** Null in a list. */
  arguments: Record<string, unknown> | null;
  userId: string | null;
  sessionId: string | null;
  status: TaskStatus;
  /** How often it has been started. */
  attempts: number;
  progress: { progress: number; total: number | null; message: string | null } | null;
  /** Before its end, that of the latest failed attempt. Null in a list. */
  outcome: Outcome | null;
  createdAt: number;
  finishedAt: number | null;
}

/** A task that has been deferred. Its JSON form is its `id`. */
export class TaskHandle<Value = unknown> {
  readonly #tasks: Tasks;

  /** @internal */
  constructor(
    tasks: Tasks,
    readonly id: string,
  ) {
    this.#tasks = tasks;
  }

  /** Waits for its value, or throws `ToolError`. A durable tool stops here instead, until it is resumed. */
  result(options?: ResultOptions): Promise<Value> {
    return this.#tasks.result(this.id, options);
  }

  async status(): Promise<TaskStatus> {
    return (await this.#tasks.get(this.id)).status;
  }

  cancel(): Promise<TaskRecord> {
    return this.#tasks.cancel(this.id);
  }
}

/** A kit sees every caller's tasks, and a bound view only its caller's. */
export class Tasks {
  readonly #kit: BoundToolkit;

  /** @internal */
  constructor(kit: BoundToolkit) {
    this.#kit = kit;
  }

  /** The newest first, and 100 by default. */
  async list(options: { status?: TaskStatus; limit?: number } = {}): Promise<TaskRecord[]> {
    if (typeof options !== "object") throw new TypeError("list takes an object: list({ status, limit })");
    return valueFrom<object[]>(await this.#kit.perform({ ...checked(options, "list"), op: "tasks" })).map(readRecord);
  }

  async get(id: Identified): Promise<TaskRecord> {
    return readRecord(valueFrom(await this.#kit.perform({ op: "task", id: idOf(id) })));
  }

  /** One that has ended stays as it is. */
  async cancel(id: Identified): Promise<TaskRecord> {
    return readRecord(valueFrom(await this.#kit.perform({ op: "cancel_task", id: idOf(id) })));
  }

  /** The handle that `defer` gave, to wait for the result in another process. */
  async handle<Value = unknown>(id: Identified): Promise<TaskHandle<Value>> {
    return new TaskHandle(this, (await this.get(id)).id);
  }

  /** @internal */
  async result<Value>(id: string, given: ResultOptions = {}): Promise<Value> {
    if (typeof given !== "object") throw new TypeError("result takes an object: result({ timeout })");
    const { signal, ...options } = checked(given, "result", ["signal"]);
    return valueFrom(await this.#kit.perform({ ...options, op: "task_result", id }, signal));
  }
}

function readRecord(form: object): TaskRecord {
  type Stored = TaskRecord & { caller: Caller; retries: number; backoff: number };
  const { caller, retries: _, backoff: __, outcome, ...same } = camelKeys<Stored>(form);
  const [userId, sessionId] = [caller.user_id ?? null, caller.session_id ?? null];
  return { ...same, userId, sessionId, outcome: outcome && readOutcome(outcome) };
}
