// The methods of `BoundToolkit` that give its tools to agent frameworks.

import type { KitHandle } from "../handle.js";
import { type CallOptions, refuseExtraOptions } from "../options.js";
import type { Outcome } from "../outcome.js";
import { type AiSdkTool, toAiSdk } from "./ai-sdk.js";

interface Kit {
  kitHandle: KitHandle;
  call(tool: string, input: object, options: CallOptions): Promise<Outcome>;
}

export class AdapterMethods {
  /** Gives the tools that can be called now, to pass as `tools` to the Vercel AI SDK. */
  toAiSdk(): Record<string, AiSdkTool> {
    // biome-ignore lint/complexity/noArguments: the extra argument must not show in the signature
    refuseExtraOptions(arguments[0], "toAiSdk takes no options. Give them to the kit, or to `bind`.");
    const kit = this as unknown as Kit;
    return toAiSdk(kit.kitHandle, (tool, input, options) => kit.call(tool, input, options));
  }
}
