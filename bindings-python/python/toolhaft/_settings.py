"""The types of a kit's settings. They are generated from the core's definition: see CONTRIBUTING.md."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

# A path is taken wherever a string is.
Text = str | PathLike[str]


class ValueOfAKnownKey:
    """No value has this type. mypy names it for a table with a misspelt key or a wrong value, so it says why."""


# A `dict[str, Any]` fits this although it fits no TypedDict. A dict that is written out does not, and so is checked.
AnyDict = Mapping[str, ValueOfAKnownKey]


class TlsSettings(TypedDict, total=False):
    ca: Text | None
    """The PEM file of the authorities to trust. The default is the system's."""
    cert: Text | None
    """The PEM file of the client's certificate. It needs `key`."""
    key: Text | None
    """The PEM file of the client's private key. It needs `cert`."""
    server_name: Text | None
    """The name to expect in the server's certificate."""
    serverName: Text | None
    """Another spelling of `server_name`."""


class RequiredTemporalSettings(TypedDict, total=True):
    address: Text
    """The server, as `HOST:PORT`. Without a port, it is 7233."""


class TemporalSettings(RequiredTemporalSettings, total=False):
    namespace: str | None
    """Temporal's namespace, which must exist. The default is `default`."""
    task_queue: Text | None
    """The prefix of every queue and id. The default is `toolhaft`."""
    api_key: Text | None
    """A key that is sent as a bearer token. It is never saved or shown."""
    tls: bool | TlsSettings | AnyDict | None
    """Whether to use TLS, or its files. It is on by default with an `api_key` or an `https://` address."""
    taskQueue: Text | None
    """Another spelling of `task_queue`."""
    apiKey: Text | None
    """Another spelling of `api_key`."""


class TaskSettings(TypedDict, total=False):
    lease: float | None
    """How many seconds a process may stay silent before its work counts as lost. The default is 10."""
    retention: float | None
    """For how many seconds what has finished is kept. 0 is for ever. The default is 604,800."""
    temporal: TemporalSettings | AnyDict | None
    """A Temporal server that keeps tasks and waiting calls. It needs a build with the feature `temporal`."""


class CommandSettings(TypedDict, total=False):
    allow: Iterable[Text] | None
    """Commands that run without approval."""
    ask: Iterable[Text] | None
    """Commands that need approval."""
    deny: Iterable[Text] | None
    """Commands that are refused."""
    default: Literal["allow", "ask", "deny"] | str | None
    """The verdict on any other command. By default it is `ask` if `allow` is given, and else `allow`."""


class SandboxSettings(TypedDict, total=False):
    mode: Literal["auto", "required", "off"] | str | None
    """`auto`, the default, uses a sandbox if one works. `required` refuses to start without one."""
    backend: Literal["bubblewrap", "landlock", "seatbelt"] | str | None
    """The only back end to use. If it does not work, the kit does not start."""
    network: bool | None
    """Whether commands may use the network, the host's loopback included. The default is true."""
    writable: Iterable[Text] | None
    """Folders to write to, besides the roots."""
    readable: Iterable[Text] | None
    """Paths that commands may read although they are hidden by default, such as `~/.ssh`."""
    strict: bool | None
    """Whether `default_deny` and the globs of `deny_paths` apply to commands too."""
    allow_hosts: Iterable[Text] | None
    """The only hosts that commands reach, such as `example.org`, `*.example.org` or `127.0.0.1:5432`."""
    on_block: Literal["deny", "ask"] | str | None
    """With `ask`, the approver can grant a host or a folder that a command needs. The default is `deny`."""
    sockets: Iterable[Text] | None
    """The only Unix sockets outside the sandbox that commands reach."""
    memory_mb: int | None
    """The most memory for each command, in MiB."""
    processes: int | None
    """The most processes and threads for each command."""
    idle_timeout: float | None
    """How long a caller's sandbox stays after its last job. The default is 60."""


class NamedSandboxSettings(TypedDict, total=False):
    command: Text | Iterable[Text] | None
    """The interpreter and its options, as a list or as one line. The default is Python."""
    readable: Iterable[Text] | None
    """More paths to read, such as a folder of libraries."""
    timeout: float | None
    """The time limit in seconds. The default is 30."""
    memory_mb: int | None
    """The most memory, in MiB. The default is 512."""
    processes: int | None
    """The most processes and threads at once. The default is 64."""
    output_bytes: int | None
    """The most bytes of both streams together. The default is 1,048,576."""


_EnvSettings = TypedDict("_EnvSettings", {"pass": "Iterable[Text] | None"}, total=False)


class EnvSettings(_EnvSettings, total=False):
    set: Mapping[str, Text | None] | None
    """Variables to add."""


class LimitSettings(TypedDict, total=False):
    output_bytes: int | None
    """The most bytes of an outcome's text, and of the text in a built-in tool's value. The default is 30,000."""
    background_after: float | None
    """The seconds before a command goes to the background. The default is 30."""
    call_timeout: float | None
    """The seconds for a hook, and for a tool with no timeout of its own. Commands have `kill_after` instead. The
    default is 600."""
    command_seconds: float | None
    """How many seconds a job may have a process, whatever its call says. The default is 0."""
    approval_timeout: float | None
    """The seconds to wait for an approver, and the life of a stored approval. The default is 900."""
    file_bytes: int | None
    """The largest file that is changed or tracked. Reading and searching have no such limit. The default is
    134,217,728."""
    undo_bytes: int | None
    """The most bytes of each kind of undo data, for one first root. The default is 1,073,741,824."""
    log_bytes: int | None
    """The most bytes of a job's log. The default is 33,554,432."""
    http_body_bytes: int | None
    """The largest request to the HTTP server. The default is 33,554,432."""
    http_calls: int | None
    """The most calls in flight at once, over all of an HTTP server's clients. The default is 512."""
    http_calls_per_caller: int | None
    """The most calls in flight for one `user_id`. The default is 64 with `http_tokens`, and otherwise no limit."""
    http_sessions: int | None
    """The most MCP sessions on an HTTP server. The one that has been idle longest makes room for a new one. The default
    is 4,096."""
    http_sessions_per_caller: int | None
    """The most MCP sessions for one `user_id`. The default is 128 with `http_tokens`, and otherwise no limit."""
    drain_timeout: float | None
    """The seconds that an HTTP server's running calls get to finish, once it has been told to end. The default is
    25."""


class TokenSettings(TypedDict, total=False):
    token: Text | None
    """The token, or `${NAME}` for a variable that holds it."""
    sha256: Text | None
    """The token's SHA-256 in hexadecimal, in place of `token`. The settings then hold no secret."""
    user_id: Text | None
    """Whose token it is. The default is the entry's name."""
    principal: Iterable[Text] | None
    """The permissions that the caller holds. Without this, it may use every tool."""
    roots: Iterable[Text] | None
    """The folders within the kit's roots that the caller keeps to."""
    read_only: bool | None
    """Lets the caller change nothing."""


_ServerSettings = TypedDict("_ServerSettings", {"$comment": "Any", "//": "Any"}, total=False)


class ServerSettings(_ServerSettings, total=False):
    app: Text | None
    """A live kit in Python or JavaScript, as `FILE:NAME`, `MODULE:NAME` or a folder of tools. It runs as a child
    process."""
    language: Literal["python", "node"] | str | None
    """The language of an `app` whose name does not show it."""
    command: Text | Iterable[Text | float | bool] | None
    """A program that speaks MCP on standard input and output, or a list of it and its first arguments. Beside `app`, it
    is the interpreter."""
    args: Iterable[Text | float | bool] | None
    """The program's arguments. No shell reads them."""
    env: Mapping[str, Text | float | bool | None] | None
    """The program's variables, on top of those that commands get."""
    envFile: Text | None
    """A file of further variables, as `NAME=value` lines."""
    cwd: Text | None
    """Where the program starts. The default is the settings file's folder, or else the working directory."""
    url: Text | None
    """The address of a server on streamable HTTP."""
    headers: Mapping[str, Text | float | bool | None] | None
    """The headers to send to `url`."""
    type: Literal["stdio", "http", "local", "streamable-http", "streamable_http", "streamableHttp"] | str | None
    """The transport. It follows from `command` or `url`, so this is only checked against them."""
    timeout: float | None
    """The time limit in seconds, for connecting and for each call."""
    prefix: Text | None
    """The text to put before each tool's name, with no separator. In `mcp_servers`, the default is `NAME_`."""
    permission: Text | None
    """A permission that a caller with a principal must hold, besides any that the tool names."""
    allowlist: Iterable[Text] | None
    """The only tools to take from it, as its own names and globs."""
    denylist: Iterable[Text] | None
    """Tools not to take from it, as its own names and globs. It wins over `allowlist`."""
    optional: bool | None
    """Lets the kit start while this server is down. It is tried again, and its tools are added once it answers."""
    disabled: bool | None
    """Skips this server."""
    transport: Literal["stdio", "http", "local", "streamable-http", "streamable_http", "streamableHttp"] | str | None
    """Another spelling of `type`."""
    httpUrl: Text | None
    """Another spelling of `url`."""
    serverUrl: Text | None
    """Another spelling of `url`."""
    transportType: (
        Literal["stdio", "http", "local", "streamable-http", "streamable_http", "streamableHttp"] | str | None
    )
    """Another spelling of `type`."""
    enabled: bool | None
    """A key of other MCP clients."""
    sandboxEnabled: Any
    """A key of other MCP clients."""
    _comment: Any
    """A key of other MCP clients."""
    alwaysAllow: Any
    """A key of other MCP clients."""
    alwaysLoad: Any
    """A key of other MCP clients."""
    auth: Any
    """A key of other MCP clients."""
    autoApprove: Any
    """A key of other MCP clients."""
    autoStart: Any
    """A key of other MCP clients."""
    comment: Any
    """A key of other MCP clients."""
    description: Any
    """A key of other MCP clients."""
    dev: Any
    """A key of other MCP clients."""
    displayName: Any
    """A key of other MCP clients."""
    gallery: Any
    """A key of other MCP clients."""
    icon: Any
    """A key of other MCP clients."""
    id: Any
    """A key of other MCP clients."""
    metadata: Any
    """A key of other MCP clients."""
    name: Any
    """A key of other MCP clients."""
    note: Any
    """A key of other MCP clients."""
    notes: Any
    """A key of other MCP clients."""
    oauth: Any
    """A key of other MCP clients."""
    source: Any
    """A key of other MCP clients."""
    title: Any
    """A key of other MCP clients."""
    trust: Any
    """A key of other MCP clients."""
    version: Any
    """A key of other MCP clients."""
    watchPaths: Any
    """A key of other MCP clients."""
    blockedTools: Any
    """A key of other MCP clients."""
    disabledTools: Any
    """A key of other MCP clients."""
    disabled_tools: Any
    """A key of other MCP clients."""
    disallowedTools: Any
    """A key of other MCP clients."""
    excludeTools: Any
    """A key of other MCP clients."""
    allowedTools: Any
    """A key of other MCP clients."""
    enabledTools: Any
    """A key of other MCP clients."""
    enabled_tools: Any
    """A key of other MCP clients."""
    includeTools: Any
    """A key of other MCP clients."""
    tools: Any
    """A key of other MCP clients."""


class Settings(TypedDict, total=False):
    """The settings that every language shares, as keywords of `Toolkit`. None stands for the default."""

    config: Text | None
    """A settings file, whose keys the other settings replace."""
    namespace: str | None
    """The kit's namespace in the store. The default is `TOOLHAFT_NAMESPACE`, or else `default`."""
    version: str | int | None
    """The version that the kit is saved as. The default is 1."""
    store: Text | None
    """The store of saved kits, approvals and tasks, as `file:PATH`. By default, it is in the user's data folder."""
    tasks: TaskSettings | AnyDict | None
    """How tasks and waiting calls are kept."""
    toolsets: Iterable[Literal["files", "shell", "storage", "images"] | str] | None
    """The groups of built-in tools to offer."""
    roots: Iterable[Text] | None
    """Folders to read and write, by default the working directory. A tool's relative paths start at the first."""
    read_only_roots: Iterable[Text] | None
    """Folders to read. Where roots nest, the inner one decides."""
    deny_paths: Iterable[Text] | None
    """What the file tools may not touch: absolute paths, or gitignore-style globs."""
    default_deny: bool | None
    """Denies `.env`, `.ssh` and other usual places for secrets. The default is true."""
    read_only: bool | None
    """Hides the tools that write, and keeps commands from writing to the roots."""
    allowlist: Iterable[Text] | None
    """The only tools on offer, as names and globs."""
    denylist: Iterable[Text] | None
    """Tools that are not on offer, as names and globs. It wins over `allowlist`."""
    ask: Iterable[Text] | None
    """Tools that need approval, as names and globs. `cmd` stands for all that run commands, and `changes` for all that
    are not read-only. The default is `open`."""
    defer_tools: Iterable[Text] | None
    """Tools to leave out of the definitions, as names and globs. A model finds them with `tool_search`."""
    native_tools: bool | None
    """Offers each vendor's own tools in place of those that do the same job."""
    memory_root: Text | None
    """The folder for Anthropic's memory tool. It needs `native_tools` and the toolset `files`."""
    keep_shell_state: bool | None
    """Lets the folder and the exported variables last from one command to the next."""
    announce_jobs: bool | None
    """Tells of a background job's end with the event `job_ended`, and in any tool's result, not only a built-in
    one's."""
    commands: CommandSettings | AnyDict | None
    """Which commands run, need approval or are refused. A rule is a prefix of whole words, such as `git push`."""
    track_commands: bool | None
    """Records what commands change, so that it can be listed and undone."""
    sandbox: SandboxSettings | AnyDict | None
    """What commands may touch."""
    sandboxes: Mapping[str, NamedSandboxSettings | AnyDict | None] | None
    """Sandboxes for untrusted code, by name. A tool reaches them through its context."""
    audit_log: Text | None
    """A JSON Lines file that records the calls."""
    tracing: bool | None
    """Gives each call an OpenTelemetry span, through the host's own SDK."""
    trace_content: bool | None
    """Adds a call's arguments, result and error message to its span. It needs `tracing`."""
    env: EnvSettings | AnyDict | None
    """The variables that commands get."""
    limits: LimitSettings | AnyDict | None
    """Limits on sizes and times. Times are in seconds, and a time of 0 means no limit."""
    show_exceptions: bool | None
    """Shows the model an exception's message, and not only its type."""
    account: Text | None
    """The folder in `sandbox_root` that is the location `sandbox`."""
    storage_root: Text | None
    """The absolute path of the folder for saved files, for the toolset `storage`."""
    storage_namespace: Text | None
    """The folder in `storage_root` that is the location `storage`."""
    sandbox_root: Text | None
    """The absolute path of the folder for commands, for the toolset `storage`."""
    external_roots: Mapping[str, Text | None] | None
    """Names and absolute paths of folders, for the location `external`."""
    fonts: Iterable[Text] | None
    """Font files or folders, for the toolset `images`. The first font found is the default."""
    host: Text | None
    """The HTTP server's address, by default 127.0.0.1. Only a loopback one, unless `allow_remote` is on. With it,
    `serve` uses HTTP."""
    port: int | Text | None
    """The port of the HTTP server, by default 8765. With it, `serve` uses HTTP."""
    http_token: Text | None
    """A bearer token that the HTTP server demands. The default is `TOOLHAFT_HTTP_TOKEN`."""
    http_tokens: Mapping[str, TokenSettings | AnyDict | None] | None
    """Bearer tokens by name. Each stands for a caller, who may have roots and permissions of its own."""
    allow_remote: bool | None
    """Lets `host` be any address. The server then insists on tokens and on `allowed_hosts`."""
    allowed_hosts: Iterable[Text] | None
    """The names under which clients reach the HTTP server, as in their header `Host`. A port is optional."""
    mcp_servers: Mapping[str, ServerSettings | AnyDict | None] | None
    """MCP servers and apps to mount, by name. Making the kit waits for them."""
    mcpServers: Mapping[str, ServerSettings | AnyDict | None] | None
    """Another spelling of `mcp_servers`."""


# A keyword's name is checked, and its type is only a hint. A table in a variable with no annotation fits no
# TypedDict, and a value from a dict of mixed values is an `object`, but both work.
class SavedAsKeys(TypedDict, total=False):
    namespace: str | object | None
    """The kit's namespace in the store. The default is `TOOLHAFT_NAMESPACE`, or else `default`."""
    version: str | int | object | None
    """The version that the kit is saved as. The default is 1."""


class EnvKey(TypedDict, total=False):
    env: EnvSettings | AnyDict | object | None
    """The variables that commands get."""


class CommonKeys(TypedDict, total=False):
    config: Text | object | None
    """A settings file, whose keys the other settings replace."""
    store: Text | object | None
    """The store of saved kits, approvals and tasks, as `file:PATH`. By default, it is in the user's data folder."""
    tasks: TaskSettings | AnyDict | object | None
    """How tasks and waiting calls are kept."""
    toolsets: Iterable[Literal["files", "shell", "storage", "images"] | str] | object | None
    """The groups of built-in tools to offer."""
    roots: Iterable[Text] | object | None
    """Folders to read and write, by default the working directory. A tool's relative paths start at the first."""
    read_only_roots: Iterable[Text] | object | None
    """Folders to read. Where roots nest, the inner one decides."""
    deny_paths: Iterable[Text] | object | None
    """What the file tools may not touch: absolute paths, or gitignore-style globs."""
    default_deny: bool | object | None
    """Denies `.env`, `.ssh` and other usual places for secrets. The default is true."""
    read_only: bool | object | None
    """Hides the tools that write, and keeps commands from writing to the roots."""
    allowlist: Iterable[Text] | object | None
    """The only tools on offer, as names and globs."""
    denylist: Iterable[Text] | object | None
    """Tools that are not on offer, as names and globs. It wins over `allowlist`."""
    ask: Iterable[Text] | object | None
    """Tools that need approval, as names and globs. `cmd` stands for all that run commands, and `changes` for all that
    are not read-only. The default is `open`."""
    defer_tools: Iterable[Text] | object | None
    """Tools to leave out of the definitions, as names and globs. A model finds them with `tool_search`."""
    native_tools: bool | object | None
    """Offers each vendor's own tools in place of those that do the same job."""
    memory_root: Text | object | None
    """The folder for Anthropic's memory tool. It needs `native_tools` and the toolset `files`."""
    keep_shell_state: bool | object | None
    """Lets the folder and the exported variables last from one command to the next."""
    announce_jobs: bool | object | None
    """Tells of a background job's end with the event `job_ended`, and in any tool's result, not only a built-in
    one's."""
    commands: CommandSettings | AnyDict | object | None
    """Which commands run, need approval or are refused. A rule is a prefix of whole words, such as `git push`."""
    track_commands: bool | object | None
    """Records what commands change, so that it can be listed and undone."""
    sandbox: SandboxSettings | AnyDict | object | None
    """What commands may touch."""
    sandboxes: Mapping[str, NamedSandboxSettings | AnyDict | None] | object | None
    """Sandboxes for untrusted code, by name. A tool reaches them through its context."""
    audit_log: Text | object | None
    """A JSON Lines file that records the calls."""
    tracing: bool | object | None
    """Gives each call an OpenTelemetry span, through the host's own SDK."""
    trace_content: bool | object | None
    """Adds a call's arguments, result and error message to its span. It needs `tracing`."""
    limits: LimitSettings | AnyDict | object | None
    """Limits on sizes and times. Times are in seconds, and a time of 0 means no limit."""
    show_exceptions: bool | object | None
    """Shows the model an exception's message, and not only its type."""
    account: Text | object | None
    """The folder in `sandbox_root` that is the location `sandbox`."""
    storage_root: Text | object | None
    """The absolute path of the folder for saved files, for the toolset `storage`."""
    storage_namespace: Text | object | None
    """The folder in `storage_root` that is the location `storage`."""
    sandbox_root: Text | object | None
    """The absolute path of the folder for commands, for the toolset `storage`."""
    external_roots: Mapping[str, Text | None] | object | None
    """Names and absolute paths of folders, for the location `external`."""
    fonts: Iterable[Text] | object | None
    """Font files or folders, for the toolset `images`. The first font found is the default."""
    host: Text | object | None
    """The HTTP server's address, by default 127.0.0.1. Only a loopback one, unless `allow_remote` is on. With it,
    `serve` uses HTTP."""
    port: int | Text | object | None
    """The port of the HTTP server, by default 8765. With it, `serve` uses HTTP."""
    http_token: Text | object | None
    """A bearer token that the HTTP server demands. The default is `TOOLHAFT_HTTP_TOKEN`."""
    http_tokens: Mapping[str, TokenSettings | AnyDict | None] | object | None
    """Bearer tokens by name. Each stands for a caller, who may have roots and permissions of its own."""
    allow_remote: bool | object | None
    """Lets `host` be any address. The server then insists on tokens and on `allowed_hosts`."""
    allowed_hosts: Iterable[Text] | object | None
    """The names under which clients reach the HTTP server, as in their header `Host`. A port is optional."""
    mcp_servers: Mapping[str, ServerSettings | AnyDict | None] | object | None
    """MCP servers and apps to mount, by name. Making the kit waits for them."""
    mcpServers: Mapping[str, ServerSettings | AnyDict | None] | object | None
    """Another spelling of `mcp_servers`."""


class ServerKeywords(TypedDict, total=False):
    language: Literal["python", "node"] | str | object | None
    """The language of an `app` whose name does not show it."""
    command: Text | Iterable[Text | float | bool] | object | None
    """A program that speaks MCP on standard input and output, or a list of it and its first arguments. Beside `app`, it
    is the interpreter."""
    args: Iterable[Text | float | bool] | object | None
    """The program's arguments. No shell reads them."""
    env: Mapping[str, Text | float | bool | None] | object | None
    """The program's variables, on top of those that commands get."""
    cwd: Text | object | None
    """Where the program starts. The default is the settings file's folder, or else the working directory."""
    url: Text | object | None
    """The address of a server on streamable HTTP."""
    headers: Mapping[str, Text | float | bool | None] | object | None
    """The headers to send to `url`."""
    timeout: float | object | None
    """The time limit in seconds, for connecting and for each call."""
    prefix: Text | object | None
    """The text to put before each tool's name, with no separator. In `mcp_servers`, the default is `NAME_`."""
    permission: Text | object | None
    """A permission that a caller with a principal must hold, besides any that the tool names."""
    optional: bool | object | None
    """Lets the kit start while this server is down. It is tried again, and its tools are added once it answers."""
    transport: (
        Literal["stdio", "http", "local", "streamable-http", "streamable_http", "streamableHttp"] | str | object | None
    )
    """Another spelling of `type`."""
