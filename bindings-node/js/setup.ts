// Makes handles from a host's options: one for a new kit, and one for each caller that is bound to it.

import { ToolContext } from "./context.js";
import { shareEnvironment } from "./environment.js";
import { SetupError, withSetupErrors } from "./errors.js";
import { type Attachments, attach, type KitHandle } from "./handle.js";
import { type Approver, type AuditRecord, type Hooks, type Locator, runHandler } from "./handlers.js";
import { snakeKeys, stringify } from "./json.js";
import { native } from "./native.js";
import { checkFunction, checkFunctions, describe, fieldsOf, plainOptions, tagOf } from "./options.js";
import type { Listener } from "./outcome.js";
import { performSync } from "./scope.js";
import { coreSettings, type Settings } from "./settings.js";
import type { Toolset } from "./signatures.js";
import type { Tools } from "./tool.js";
import { loadApi } from "./tracing.js";
import type { Caller } from "./wire.js";

/** Gives the caller's secret of this name, or nothing. */
export type Resolver = (context: ToolContext, name: string) => unknown;

/** The live objects that a kit, and each of its callers, can provide to its calls. */
export interface Belongings {
  /** Objects for tools to use, such as a database pool. */
  resources?: Record<string, unknown>;
  credentials?: Resolver;
  /** Receives progress, a command's output as it comes, and the paths of changed files. */
  onEvent?: Listener;
}

export interface ToolkitOptions<Sets extends Toolset[] = Toolset[], Own extends Tools = Tools>
  extends Settings,
    Belongings {
  /** The groups of built-in tools to offer. Calls to them are typed if the list is written out. */
  toolsets?: Sets;
  tools?: Own;
  /** With `defer`, each request waits in the store, and its call is `pending`. */
  approver?: Approver | "defer";
  hooks?: Hooks;
  /** Chooses each caller's folders for the toolset `storage`. */
  locations?: Locator;
  /** Gets each call's audit record, and is awaited before the call ends. */
  onAudit?: (record: AuditRecord) => unknown;
}

export interface BindOptions extends Belongings {
  userId?: string;
  sessionId?: string;
  /** The permissions that the caller holds. */
  principal?: string[];
  /** Folders within the present roots, to which the caller's file tools and commands keep. */
  roots?: string[];
  readOnly?: boolean;
}

/** @internal The options of a kit that hold functions or live objects, and so never reach the core. */
export const LIVE_OPTIONS = [
  "tools",
  "onEvent",
  "resources",
  "credentials",
  "approver",
  "locations",
  "hooks",
  "onAudit",
];

/** @internal Makes a kit that has none of the host's tools yet. `options` must have been through `plainOptions`. */
export function createKit(name: unknown, options: Omit<ToolkitOptions, "tools">): KitHandle {
  const { onEvent, resources, credentials, approver: approverOption, locations, hooks, onAudit, ...settings } = options;
  const approver = approverOption === "defer" ? undefined : approverOption;
  if (typeof approver === "string") throw new SetupError('`approver` must be a function, or "defer".');
  checkFunctions({ approver, locations, onAudit });
  const { before, around, after } = readHooks(hooks);
  const own = readAttachments({ resources, credentials, onEvent });

  shareEnvironment();
  const nativeKit = withSetupErrors(() => {
    const json = stringify({
      ...plainOptions({ name }, "settings"),
      ...coreSettings(settings),
      approver: approver ? undefined : approverOption,
      locations: locations && true,
    });
    return new native.Kit(json);
  });
  for (const _ of before) nativeKit.addHandler("before");
  for (const _ of around) nativeKit.addHandler("around");
  for (const _ of after) nativeKit.addHandler("after");
  if (approver) nativeKit.addHandler("approver");
  if (locations) nativeKit.addHandler("locations");
  if (onAudit) nativeKit.addHandler("audit");
  // Every kit takes spans, since one that it mounts may have `tracing`.
  nativeKit.addHandler("tracer");
  if (nativeKit.isTracing()) loadApi();

  const handlers = { approver, before, around, after, locator: locations, onAudit };
  return {
    native: nativeKit,
    id: nativeKit.id(),
    tools: new Map(),
    mounted: [],
    runHandler: (request) => runHandler(handlers, request),
    callers: [],
    listeners: onEvent ? [onEvent] : [],
    resources: own.resources,
    credentials: own.credentials,
    attachments: [],
    outer: undefined,
  };
}

/** @internal Gives a handle on `kit` for one caller. */
export function bindCaller(kit: KitHandle, options: BindOptions): KitHandle {
  const plain = plainOptions(options, "bind", ["resources", "credentials", "onEvent"]);
  const { resources, credentials, onEvent, ...caller } = plain;
  // A program may pass null or false to say that it has no such function.
  const belongings = { resources, credentials: credentials || undefined, onEvent: onEvent || undefined };
  const attached = attach(kit, readAttachments(belongings));
  // The core checks that the new caller only narrows the earlier ones, and merges them into one.
  const unmerged = { ...attached, callers: [...kit.callers, snakeKeys(caller)] };
  const merged = withSetupErrors(() => performSync<Caller>(unmerged, { op: "caller" }, null));
  return { ...attached, callers: [merged] };
}

function readAttachments({ resources, credentials, onEvent }: Belongings): Attachments {
  checkFunctions({ credentials, onEvent });
  // An instance's getters are not read, since one may open a connection, or throw until there is one.
  const isObject = !resources || tagOf(resources) === "Object";
  return {
    resources: isObject ? { ...resources } : fieldsOf(resources, "`resources`"),
    credentials: credentials && ((request, name) => credentials(new ToolContext(request), name)),
    onEvent,
  };
}

function readHooks(hooks: Hooks | undefined): Required<Hooks> {
  const { before, around, after, ...others } = plainOptions(hooks ?? {}, "`hooks`", ["before", "around", "after"]);
  const [unknown] = Object.keys(others);
  if (unknown) throw new SetupError(`\`hooks\` takes \`before\`, \`around\` and \`after\`, not \`${unknown}\`.`);
  return {
    before: readFunctions("hooks.before", before),
    around: readFunctions("hooks.around", around),
    after: readFunctions("hooks.after", after),
  };
}

function readFunctions<Hook>(key: string, listed: Iterable<Hook> = []): Hook[] {
  if (!(Symbol.iterator in Object(listed))) {
    throw new SetupError(`\`${key}\` must be a list of functions, not ${describe(listed)}.`);
  }
  const functions = [...listed];
  for (const hook of functions) checkFunction(key, hook);
  return functions;
}
