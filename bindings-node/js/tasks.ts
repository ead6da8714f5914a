// The tasks in the store.

import { type Identified, idOf } from "./approvals.js";
import type { KitHandle } from "./handle.js";
import { camelKeys } from "./json.js";
import { performForValue } from "./operations.js";
import { type CallOptions, plainOptions } from "./options.js";
import { type Outcome, readOutcome } from "./outcome.js";
import type { Caller } from "./wire.js";

export type TaskStatus = "queued" | "running" | "succeeded" | "failed" | "cancelled";

export interface DeferOptions {
  /** Deferring again with this key, as the same caller, gives the same task. */
  idempotencyKey?: string;
}

export interface ResultOptions extends CallOptions {
  /** How many seconds to wait. The task itself goes on after that. */
  timeout?: number;
}

export interface WorkOptions extends CallOptions {
  /** How many tasks run at once. The default is 8. */
  concurrency?: number;
  /** Whether to stop once none of the kit's tasks is queued or running. */
  untilIdle?: boolean;
}

/** A task as it was when the store was read. Times are in seconds since 1970. */
export interface TaskRecord {
  id: string;
  /** The kit, as `namespace/name`. */
  kit: string;
  name: string;
  /** `list` leaves this null. */
  arguments: Record<string, unknown> | null;
  userId: string | null;
  sessionId: string | null;
  status: TaskStatus;
  /** How often it has been started. */
  attempts: number;
  progress: { progress: number; total: number | null; message: string | null } | null;
  /** The task's outcome, or before its end that of the latest failed attempt. `list` leaves this null. */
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

  /** Waits for the task's value, or throws `ToolError`. A durable tool stops here instead, until it is resumed. */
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

/** The stored tasks. A kit sees every caller's tasks, and a bound view only its caller's. */
export class Tasks {
  readonly #kit: KitHandle;

  /** @internal */
  constructor(kit: KitHandle) {
    this.#kit = kit;
  }

  /** Lists tasks, the newest first. The default limit is 100. */
  async list(options: { status?: TaskStatus; limit?: number } = {}): Promise<TaskRecord[]> {
    if (typeof options !== "object") throw new TypeError("list takes an object: list({ status, limit })");
    const records = await performForValue<object[]>(this.#kit, { ...plainOptions(options, "list"), op: "tasks" });
    return records.map(readRecord);
  }

  async get(id: Identified): Promise<TaskRecord> {
    return readRecord(await performForValue(this.#kit, { op: "task", id: idOf(id) }));
  }

  /** Cancels a task. A task that has ended stays as it is. */
  async cancel(id: Identified): Promise<TaskRecord> {
    return readRecord(await performForValue(this.#kit, { op: "cancel_task", id: idOf(id) }));
  }

  /** Gives the handle that `defer` gave, so that another process can wait for the result. */
  async handle<Value = unknown>(id: Identified): Promise<TaskHandle<Value>> {
    return new TaskHandle(this, (await this.get(id)).id);
  }

  /** @internal */
  async result<Value>(id: string, given: ResultOptions = {}): Promise<Value> {
    if (typeof given !== "object") throw new TypeError("result takes an object: result({ timeout })");
    const { signal, ...options } = plainOptions(given, "result", ["signal"]);
    return performForValue(this.#kit, { ...options, op: "task_result", id }, signal);
  }
}

function readRecord(form: object): TaskRecord {
  type Stored = TaskRecord & { caller: Caller; retries: number; backoff: number };
  const { caller, retries: _, backoff: __, outcome, ...others } = camelKeys<Stored>(form);
  return {
    ...others,
    userId: caller.user_id ?? null,
    sessionId: caller.session_id ?? null,
    outcome: outcome && readOutcome(outcome),
  };
}
