// The entry point for `import`. It re-exports the CommonJS build, so that `instanceof` works across both systems.
export type * from "./index.js";
export { context, createToolContext, onLog, PluginError, SetupError, ToolError, Toolkit, task, tool } from "./index.js";
