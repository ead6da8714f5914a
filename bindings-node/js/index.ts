/** The tool layer of an LLM agent: a registry, permissions, a shell executor and file tools. */

// This comes first, to explain a bundle in which the next `require` would fail.
import "./bundled.js";

export type { Approval } from "./approvals.js";
export type { BoundToolkit, ResumeOptions, RunningJob } from "./bound-toolkit.js";
export type { CheckedCalls } from "./calls.js";
export type { Block, Content } from "./content.js";
export { context, type SandboxResult, type ToolContext } from "./context.js";
export { PluginError, SetupError } from "./errors.js";
export type { AdapterOptions } from "./frameworks/options.js";
export type { ApprovalRequest, AuditRecord, Decision, Hooks, Locations, ToolCall } from "./handlers.js";
export type { FileChange } from "./history.js";
export { type LogRecord, onLog } from "./logs.js";
export type { CallOptions } from "./options.js";
export type { ErrorCode, JobEndedEvent, Outcome, Pending, ToolDefinition, ToolEvent } from "./outcome.js";
export { ToolError } from "./outcome.js";
export type { LoadOptions, SaveOptions } from "./saved.js";
export type { HttpRequest, ServeOptions, Server } from "./serving.js";
export type { McpServer, MountOptions, Settings } from "./settings.js";
export type { BindOptions, ToolkitOptions } from "./setup.js";
export { type Task, task } from "./task.js";
export type { TaskHandle, TaskRecord, TaskStatus, WorkOptions } from "./tasks.js";
export { createToolContext, type ToolContextOptions } from "./testing.js";
export { type Tool, type Tools, tool } from "./tool.js";
export { Toolkit } from "./toolkit.js";
export type { AnyDefinition, Format, Turn } from "./turns.js";
