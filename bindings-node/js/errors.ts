// Errors in setting up a kit, and the text of whatever a function throws.

/** Thrown when settings or a tool's definition are refused. */
export class SetupError extends Error {
  override name = "SetupError";
}

/** Thrown when a plugin cannot be loaded. `cause` is what the plugin threw. */
export class PluginError extends SetupError {
  override name = "PluginError";

  constructor(
    /** The package's name. */
    readonly plugin: string,
    problem: string,
    options?: { cause?: unknown },
  ) {
    super(`the plugin \`${plugin}\` failed: ${problem}`, options);
  }
}

/** Runs set-up code, which fails only because of what the host gave, and throws its errors as `SetupError`. */
export function withSetupErrors<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw new SetupError(error instanceof Error ? error.message : String(error));
  }
}

/** Gives the message of a thrown value as well-formed text. It never throws. */
export function printable(error: unknown): string {
  try {
    // A round trip through UTF-8 replaces lone surrogates.
    return Buffer.from(String(error instanceof Error ? error.message : error)).toString();
  } catch {
    return "(its message cannot be shown)";
  }
}

export function classNameOf(error: unknown): string {
  return error instanceof Error ? error.constructor.name : "an exception";
}

/** Gives the lines of a stack trace that name a function call, without the message above them. */
export function stackFrames(stack: string | undefined): string[] {
  return stack?.match(/^ +at .*/gm) ?? [];
}
