// Generated from the core's definition of the settings: see CONTRIBUTING.md.

type TlsSettings = {
  /** The PEM file of the authorities to trust. The default is the system's. */
  ca?: string;
  /** The PEM file of the client's certificate. It needs `key`. */
  cert?: string;
  /** The PEM file of the client's private key. It needs `cert`. */
  key?: string;
  /** The name to expect in the server's certificate. */
  serverName?: string;
  /** Another spelling of `serverName`. */
  server_name?: string;
};

type TemporalSettings = {
  /** The server, as `HOST:PORT`. Without a port, it is 7233. */
  address: string;
  /** Temporal's namespace, which must exist. The default is `default`. */
  namespace?: string;
  /** The prefix of every queue and id. The default is `toolhaft`. */
  taskQueue?: string;
  /** Another spelling of `taskQueue`. */
  task_queue?: string;
  /** A key that is sent as a bearer token. It is never saved or shown. */
  apiKey?: string;
  /** Another spelling of `apiKey`. */
  api_key?: string;
  /** Whether to use TLS, or its files. It is on by default with an `apiKey` or an `https://` address. */
  tls?: boolean | TlsSettings;
};

type TaskSettings = {
  /** How many seconds a process may stay silent before its work counts as lost. The default is 10. */
  lease?: number;
  /** For how many seconds what has finished is kept. 0 is for ever. The default is 604,800. */
  retention?: number;
  /** A Temporal server that keeps tasks and waiting calls. It needs a build with the feature `temporal`. */
  temporal?: TemporalSettings | { address: string; [key: string]: unknown };
};

type CommandSettings = {
  /** Commands that run without approval. */
  allow?: string[];
  /** Commands that need approval. */
  ask?: string[];
  /** Commands that are refused. */
  deny?: string[];
  /** The verdict on any other command. By default it is `ask` if `allow` is given, and else `allow`. */
  default?: "allow" | "ask" | "deny";
};

type SandboxSettings = {
  /** `auto`, the default, uses a sandbox if one works. `required` refuses to start without one. */
  mode?: "auto" | "required" | "off";
  /** The only back end to use. If it does not work, the kit does not start. */
  backend?: "bubblewrap" | "landlock" | "seatbelt";
  /** Whether commands may use the network, the host's loopback included. The default is true. */
  network?: boolean;
  /** Folders to write to, besides the roots. */
  writable?: string[];
  /** Paths that commands may read although they are hidden by default, such as `~/.ssh`. */
  readable?: string[];
  /** Whether `defaultDeny` and the globs of `denyPaths` apply to commands too. */
  strict?: boolean;
  /** The only hosts that commands reach, such as `example.org`, `*.example.org` or `127.0.0.1:5432`. */
  allowHosts?: string[];
  /** With `ask`, the approver can grant a host or a folder that a command needs. The default is `deny`. */
  onBlock?: "deny" | "ask";
  /** The only Unix sockets outside the sandbox that commands reach. */
  sockets?: string[];
  /** The most memory for each command, in MiB. */
  memoryMb?: number;
  /** The most processes and threads for each command. */
  processes?: number;
  /** How long a caller's sandbox stays after its last job. The default is 60. */
  idleTimeout?: number;
};

type NamedSandboxSettings = {
  /** The interpreter and its options, as a list or as one line. The default is Python. */
  command?: string | string[];
  /** More paths to read, such as a folder of libraries. */
  readable?: string[];
  /** The time limit in seconds. The default is 30. */
  timeout?: number;
  /** The most memory, in MiB. The default is 512. */
  memoryMb?: number;
  /** The most processes and threads at once. The default is 64. */
  processes?: number;
  /** The most bytes of both streams together. The default is 1,048,576. */
  outputBytes?: number;
};

type EnvSettings = {
  /** The host's variables that are passed on although they are named like secrets. */
  pass?: string[];
  /** Variables to add. */
  set?: Record<string, string>;
};

type LimitSettings = {
  /** The most bytes of an outcome's text, and of the text in a built-in tool's value. The default is 30,000. */
  outputBytes?: number;
  /** The seconds before a command goes to the background. The default is 30. */
  backgroundAfter?: number;
  /**
   * The seconds for a hook, and for a tool with no timeout of its own. Commands have `kill_after` instead. The
   * default is 600.
   */
  callTimeout?: number;
  /** How many seconds a job may have a process, whatever its call says. The default is 0. */
  commandSeconds?: number;
  /** The seconds to wait for an approver, and the life of a stored approval. The default is 900. */
  approvalTimeout?: number;
  /**
   * The largest file that is changed or tracked. Reading and searching have no such limit. The default is
   * 134,217,728.
   */
  fileBytes?: number;
  /** The most bytes of each kind of undo data, for one first root. The default is 1,073,741,824. */
  undoBytes?: number;
  /** The most bytes of a job's log. The default is 33,554,432. */
  logBytes?: number;
  /** The largest request to the HTTP server. The default is 33,554,432. */
  httpBodyBytes?: number;
  /** The most calls in flight at once, over all of an HTTP server's clients. The default is 512. */
  httpCalls?: number;
  /** The most calls in flight for one `userId`. The default is 64 with `httpTokens`, and otherwise no limit. */
  httpCallsPerCaller?: number;
  /**
   * The most MCP sessions on an HTTP server. The one that has been idle longest makes room for a new one. The
   * default is 4,096.
   */
  httpSessions?: number;
  /** The most MCP sessions for one `userId`. The default is 128 with `httpTokens`, and otherwise no limit. */
  httpSessionsPerCaller?: number;
  /**
   * The seconds that an HTTP server's running calls get to finish, once it has been told to end. The default
   * is 25.
   */
  drainTimeout?: number;
};

type TokenSettings = {
  /** The token, or `${NAME}` for a variable that holds it. */
  token?: string;
  /** The token's SHA-256 in hexadecimal, in place of `token`. The settings then hold no secret. */
  sha256?: string;
  /** Whose token it is. The default is the entry's name. */
  userId?: string;
  /** The permissions that the caller holds. Without this, it may use every tool. */
  principal?: string[];
  /** The folders within the kit's roots that the caller keeps to. */
  roots?: string[];
  /** Lets the caller change nothing. */
  readOnly?: boolean;
};

type ServerSettings = {
  /**
   * A live kit in Python or JavaScript, as `FILE:NAME`, `MODULE:NAME` or a folder of tools. It runs as a child
   * process.
   */
  app?: string;
  /** The language of an `app` whose name does not show it. */
  language?: "python" | "node";
  /**
   * A program that speaks MCP on standard input and output, or a list of it and its first arguments. Beside
   * `app`, it is the interpreter.
   */
  command?: string | string[];
  /** The program's arguments. No shell reads them. */
  args?: string[];
  /** The program's variables, on top of those that commands get. */
  env?: Record<string, string | undefined>;
  /** A file of further variables, as `NAME=value` lines. */
  envFile?: string;
  /** Where the program starts. The default is the settings file's folder, or else the working directory. */
  cwd?: string;
  /** The address of a server on streamable HTTP. */
  url?: string | URL;
  /** The headers to send to `url`. */
  headers?: Record<string, string>;
  /** The transport. It follows from `command` or `url`, so this is only checked against them. */
  type?: "stdio" | "http" | "local" | "streamable-http" | "streamable_http" | "streamableHttp";
  /** The time limit in seconds, for connecting and for each call. */
  timeout?: number;
  /** The text to put before each tool's name, with no separator. In `mcpServers`, the default is `NAME_`. */
  prefix?: string;
  /** A permission that a caller with a principal must hold, besides any that the tool names. */
  permission?: string;
  /** The only tools to take from it, as its own names and globs. */
  allowlist?: string[];
  /** Tools not to take from it, as its own names and globs. It wins over `allowlist`. */
  denylist?: string[];
  /** Lets the kit start while this server is down. It is tried again, and its tools are added once it answers. */
  optional?: boolean;
  /** Skips this server. */
  disabled?: boolean;
};

/** The settings that every language shares, in camelCase. */
export interface Settings {
  /** A settings file, whose keys the other settings replace. */
  config?: string;
  /** The kit's namespace in the store. The default is `TOOLHAFT_NAMESPACE`, or else `default`. */
  namespace?: string;
  /** The version that the kit is saved as. The default is 1. */
  version?: string | number;
  /** The store of saved kits, approvals and tasks, as `file:PATH`. By default, it is in the user's data folder. */
  store?: string;
  /** How tasks and waiting calls are kept. */
  tasks?: TaskSettings;
  /** The groups of built-in tools to offer. */
  toolsets?: ("files" | "shell" | "storage" | "images")[];
  /** Folders to read and write, by default the working directory. A tool's relative paths start at the first. */
  roots?: string[];
  /** Folders to read. Where roots nest, the inner one decides. */
  readOnlyRoots?: string[];
  /** What the file tools may not touch: absolute paths, or gitignore-style globs. */
  denyPaths?: string[];
  /** Denies `.env`, `.ssh` and other usual places for secrets. The default is true. */
  defaultDeny?: boolean;
  /** Hides the tools that write, and keeps commands from writing to the roots. */
  readOnly?: boolean;
  /** The only tools on offer, as names and globs. */
  allowlist?: string[];
  /** Tools that are not on offer, as names and globs. It wins over `allowlist`. */
  denylist?: string[];
  /**
   * Tools that need approval, as names and globs. `cmd` stands for all that run commands, and `changes` for
   * all that are not read-only. The default is `open`.
   */
  ask?: string[];
  /** Tools to leave out of the definitions, as names and globs. A model finds them with `tool_search`. */
  deferTools?: string[];
  /** Offers each vendor's own tools in place of those that do the same job. */
  nativeTools?: boolean;
  /** The folder for Anthropic's memory tool. It needs `nativeTools` and the toolset `files`. */
  memoryRoot?: string;
  /** Lets the folder and the exported variables last from one command to the next. */
  keepShellState?: boolean;
  /**
   * Tells of a background job's end with the event `job_ended`, and in any tool's result, not only a built-in
   * one's.
   */
  announceJobs?: boolean;
  /** Which commands run, need approval or are refused. A rule is a prefix of whole words, such as `git push`. */
  commands?: CommandSettings;
  /** Records what commands change, so that it can be listed and undone. */
  trackCommands?: boolean;
  /** What commands may touch. */
  sandbox?: SandboxSettings;
  /** Sandboxes for untrusted code, by name. A tool reaches them through its context. */
  sandboxes?: Record<string, NamedSandboxSettings>;
  /** A JSON Lines file that records the calls. */
  auditLog?: string;
  /** Gives each call an OpenTelemetry span, through the host's own SDK. */
  tracing?: boolean;
  /** Adds a call's arguments, result and error message to its span. It needs `tracing`. */
  traceContent?: boolean;
  /** The variables that commands get. */
  env?: EnvSettings;
  /** Limits on sizes and times. Times are in seconds, and a time of 0 means no limit. */
  limits?: LimitSettings;
  /** Shows the model an exception's message, and not only its type. */
  showExceptions?: boolean;
  /** The folder in `sandboxRoot` that is the location `sandbox`. */
  account?: string;
  /** The absolute path of the folder for saved files, for the toolset `storage`. */
  storageRoot?: string;
  /** The folder in `storageRoot` that is the location `storage`. */
  storageNamespace?: string;
  /** The absolute path of the folder for commands, for the toolset `storage`. */
  sandboxRoot?: string;
  /** Names and absolute paths of folders, for the location `external`. */
  externalRoots?: Record<string, string>;
  /** Font files or folders, for the toolset `images`. The first font found is the default. */
  fonts?: string[];
  /**
   * The HTTP server's address, by default 127.0.0.1. Only a loopback one, unless `allowRemote` is on. With it,
   * `serve` uses HTTP.
   */
  host?: string;
  /** The port of the HTTP server, by default 8765. With it, `serve` uses HTTP. */
  port?: number;
  /** A bearer token that the HTTP server demands. The default is `TOOLHAFT_HTTP_TOKEN`. */
  httpToken?: string;
  /** Bearer tokens by name. Each stands for a caller, who may have roots and permissions of its own. */
  httpTokens?: Record<string, TokenSettings>;
  /** Lets `host` be any address. The server then insists on tokens and on `allowedHosts`. */
  allowRemote?: boolean;
  /** The names under which clients reach the HTTP server, as in their header `Host`. A port is optional. */
  allowedHosts?: string[];
  /** MCP servers and apps to mount, by name. Making the kit waits for them. */
  mcpServers?: Record<string, ServerSettings>;
}
