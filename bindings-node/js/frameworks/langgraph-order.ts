// Reads from a LangGraph run where a tool's call stands in the model's reply, and keeps it in that place.
//
// Middleware may delay a call or answer it itself, so the order in which calls arrive says nothing.

import { setImmediate, setTimeout } from "node:timers/promises";
import { currentScope } from "../scope.js";
import type { Foreign } from "../turns.js";

/** @internal The parts of LangChain's `ToolRuntime` that are used. Outside a graph, most are missing. */
export interface Runtime {
  toolCall?: { id?: string; name: string };
  state?: Message[] | { messages?: Message[] };
  signal?: AbortSignal;
  interrupt?: (value: unknown) => unknown;
  configurable?: {
    thread_id?: string;
    /** Names the task, which is one run of one node. It stays the same when the task is resumed. */
    checkpoint_ns?: string;
    checkpoint_map?: Record<string, string>;
    /** One object for all the tasks of a step, which is new when the graph resumes. */
    __pregel_abort_signals?: object;
    __pregel_scratchpad?: { nullResume?: unknown; currentTaskInput?: Runtime["state"] };
    __pregel_checkpointer?: { getTuple(config: object): Promise<{ pendingWrites?: unknown[][] } | undefined> };
  };
}

interface Message {
  type: string;
  tool_calls?: { id?: string; name: string }[];
  tool_call_id?: string;
  response_metadata?: Record<string, Foreign>;
}

/** An earlier call that has not started after this long loses its place. */
const START_MILLISECONDS = 2000;

/** Something that happens once. */
class Signal {
  isSet = false;
  #resolve = () => {};
  readonly reached = new Promise<void>((resolve) => {
    this.#resolve = resolve;
  });

  set(): void {
    this.isSet = true;
    this.#resolve();
  }
}

/** One call's place in its reply, and what the later calls wait for. */
class Slot {
  readonly startDeadline = performance.now() + START_MILLISECONDS;
  readonly started = new Signal();
  /** It is past asking for approval. LangGraph matches answers to interrupts by their order, so these never overlap. */
  readonly decided = new Signal();
  readonly ended = new Signal();
  /** The interrupt that it threw, and the task that it ran in. */
  interruption: { error: object; task: string | undefined } | undefined;

  constructor(
    readonly id: string | undefined,
    readonly mayOverlap: boolean,
  ) {}
}

/** The slots of each step. Outside a graph, the reply stands for its step. */
const slotsByStep = new WeakMap<object, Map<string, Slot>>();

/** @internal Where a call stands in its reply. */
export class Position {
  /** The provider's word for why the reply ended. */
  finishReason: unknown;
  isLastCall = true;
  /** Whether another call could interrupt the node, which then makes this call again. */
  mayRepeat = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly slot: Slot,
    private readonly earlier: Slot[],
  ) {}

  markDecided(): void {
    this.slot.decided.set();
  }

  /** Does `work` in its turn. If an earlier call is interrupted, it is left until the graph resumes. */
  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    const { slot } = this;
    const task = this.runtime.configurable?.checkpoint_ns;
    slot.started.set();
    try {
      await this.#waitForEarlier();
      const interruption = this.earlier.find((other) => other.interruption)?.interruption;
      // A node reports the first exception of its calls. The graph reports one for each task, so another's is empty.
      if (interruption && interruption.task === task) throw interruption.error;
      if (interruption) throw Object.create(interruption.error, { interrupts: { value: [] } });
      return await work();
    } catch (error) {
      if (Array.isArray(Object(error).interrupts)) slot.interruption = { error: error as object, task };
      throw error;
    } finally {
      slot.decided.set();
      slot.ended.set();
    }
  }

  async #waitForEarlier(): Promise<void> {
    const absent = () => this.earlier.filter((other) => !other.started.isSet);
    if (absent().length > 0) await setImmediate();
    if (absent().length > 0) {
      const answered = await answeredBeforeResume(this.runtime);
      await waitForStart(absent().filter((other) => !answered.has(other.id)));
    }
    for (const other of this.earlier.filter(({ started }) => started.isSet)) {
      await (other.mayOverlap && this.slot.mayOverlap ? other.decided : other.ended).reached;
    }
  }
}

/** @internal Finds the call in the graph's state. `tools` says of each of the kit's tools whether it is read-only. */
export function positionOf(runtime: Runtime, mayOverlap: boolean, tools: Map<string, boolean>): Position {
  const { toolCall, configurable } = runtime;
  // LangGraph's older `ToolNode` gives a tool no `state`, and neither does a host's own node.
  const state = runtime.state ?? configurable?.__pregel_scratchpad?.currentTaskInput;
  const messages = (Array.isArray(state) ? state : state?.messages) ?? [];
  const replyIndex = messages.findLastIndex((message) => message.type === "ai");
  const reply = messages[replyIndex];
  const calls = reply?.tool_calls ?? [];
  const own = calls.findIndex((call) => call.id !== undefined && call.id === toolCall?.id);
  if (!reply || own < 0) return new Position(runtime, new Slot(toolCall?.id, mayOverlap), []);

  const step = configurable?.__pregel_abort_signals ?? reply;
  const slots = slotsByStep.get(step) ?? new Map<string, Slot>();
  slotsByStep.set(step, slots);
  // The running tool is part of the key, since a node that runs inside a tool must not wait for that tool.
  const parent = currentScope.getStore()?.request?.question.id;
  const slotFor = (number: number, isReadOnly: boolean) => {
    const key = `${parent} ${number} ${calls[number]?.id}`;
    let slot = slots.get(key);
    // If this call's own slot has been used, the framework is trying the call again.
    if (!slot || (number === own && slot.started.isSet)) slot = new Slot(calls[number]?.id, isReadOnly);
    slots.set(key, slot);
    return slot;
  };

  const answered = new Set(messages.slice(replyIndex).map((message) => message.tool_call_id));
  const earlier: Slot[] = [];
  for (const [number, { id, name }] of calls.slice(0, own).entries()) {
    if (tools.has(name) && !answered.has(id)) earlier.push(slotFor(number, tools.get(name) === true));
  }
  const position = new Position(runtime, slotFor(own, mayOverlap), earlier);
  position.finishReason = finishReasonOf(reply.response_metadata ?? {});
  position.isLastCall = own === calls.length - 1;
  position.mayRepeat = calls.length > 1 && Boolean(configurable?.checkpoint_ns && configurable.__pregel_checkpointer);
  return position;
}

async function waitForStart(slots: Slot[]): Promise<void> {
  const timer = new AbortController();
  const timeLeft = Math.max(0, ...slots.map((slot) => slot.startDeadline - performance.now()));
  const timeout = setTimeout(timeLeft, undefined, { signal: timer.signal });
  await Promise.race([Promise.all(slots.map((slot) => slot.started.reached)), timeout]);
  timer.abort();
}

/** The ids of calls whose tasks ended before the graph paused. Their answers are saved, but not in its state yet. */
async function answeredBeforeResume({ configurable = {} }: Runtime): Promise<Set<unknown>> {
  const { thread_id, checkpoint_ns = "", checkpoint_map, __pregel_checkpointer: checkpointer } = configurable;
  const graph = checkpoint_ns.split("|").slice(0, -1).join("|");
  const step = { thread_id, checkpoint_ns: graph, checkpoint_id: checkpoint_map?.[graph] };
  const saved = await checkpointer?.getTuple({ configurable: step });
  const values = (saved?.pendingWrites ?? []).flatMap(([_task, _channel, value]) => value);
  return new Set(values.map((value) => Object(value).tool_call_id));
}

function finishReasonOf(metadata: Record<string, Foreign>): unknown {
  for (const key of ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"]) {
    if (metadata[key]) return metadata[key];
  }
  // The rest is for OpenAI's Responses. Another integration may mean anything by `status`.
  if (metadata.incomplete_details?.reason) return metadata.incomplete_details.reason;
  return ["incomplete", "failed", "cancelled"].includes(metadata.status) ? metadata.status : undefined;
}
