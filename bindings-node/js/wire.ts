// The JSON that crosses between this package and the core, with its keys as the core spells them.

import type { JsonSchema } from "./infer.js";
import type { ToolDefinition, ToolEvent } from "./outcome.js";

export interface Caller {
  user_id?: string | undefined;
  session_id?: string | undefined;
  principal?: string[] | undefined;
  roots?: string[] | undefined;
  read_only?: boolean | undefined;
}

/** The options that every operation takes. */
export interface OperationOptions {
  /** The id of the question whose function starts the operation. */
  parent: number | undefined;
  events: boolean;
  /** Each caller narrows the one before it. */
  callers: Caller[];
}

type Invocation = { tool: string; arguments: Record<string, unknown> };

/**
 * A request that needs an answer. `kit` is set if it is for another kit than the one that was called. `direct` is
 * false for a plan's steps and for an MCP client's calls. `span` is the `span_id` of the call's span, and `trace` has
 * the W3C headers of that span, or of one in another process.
 */
export type Question = {
  id: number;
  call_id: string;
  caller?: Caller | undefined;
  kit?: number;
  direct: boolean;
  span?: number;
  trace?: { traceparent: string; tracestate?: string };
} & (
  | ({ op: "invoke" } & Invocation)
  | ({ op: "needs_approval" } & Invocation)
  | ({
      op: "approve";
      approval_id: string;
      message: string;
      diff: string | null;
      expires_in: number | null;
    } & Invocation)
  | { op: "credential"; name: string }
  | { op: "locations" }
  | { op: "caller"; headers: Record<string, string | undefined> }
  | ({ op: "hook"; stage: "before" | "around" | "after"; index: number; outcome?: object } & Invocation)
  | { op: "audit"; record: object }
  | { op: "start_span"; span_id: number; name: string; attributes: object }
  | { op: "end_span"; span_id: number; attributes: object; message: string | null }
);

/** `done` holds the outcome. If it has `more`, a background job or a server sends further requests, up to `end`. */
export type FinalRequest = { op: "done"; outcome: object; more?: "events" | "requests" } | { op: "end" };

export type Request = Question | FinalRequest | { op: "cancel"; id: number } | { op: ToolEvent["type"] };

/** A direct call that has passed the checks before its function. */
export type AdmittedCall = [id: number, callId: string, input: Record<string, unknown>, caller: Caller | null];

/** The fields of a tool's spec that this package reads. */
export interface Spec {
  name: string;
  durable?: boolean;
  input_schema?: JsonSchema;
  output_schema?: JsonSchema | null;
}

/** A tool under a name and a schema that every provider takes. */
export interface Offer extends ToolDefinition {
  /** The kit's name for the tool. */
  tool: string;
  /** The real name of each field that is offered under an alias. */
  fields: Record<string, string>;
  /** This is set for OpenAI's own `shell` and `apply_patch`. */
  native?: boolean;
}

/** The stored request for approval of a framework's call. Only the fields that the adapters read are here. */
export interface ProposedCall {
  id: string;
  message: string;
  diff: string | null;
  /** The message and the diff as one text. */
  description: string;
  /** Whether the request was made just now, so that nobody can have seen it. */
  is_new: boolean;
}

/** The answer of the person whom a framework has asked. */
export type FrameworkDecision =
  { decision: "allow"; arguments?: unknown } | { decision: "deny"; reason?: string | undefined };

/** Where a saved tool's code is. */
export interface CodeReference {
  module: string;
  /** The SHA-256 of the module's file. */
  hash: string;
  /** The keys that lead from the module to the tool, its function, or a kit that holds it. A plugin has none. */
  export?: string[];
}

/** A saved kit, as the store holds it. */
export interface Manifest {
  reference: string;
  language: string;
  settings: { store: string };
  tools: { spec: Spec; code: CodeReference }[];
}
