"""Moves what has been added to a released declaration onto a line of its own, so that a snapshot only ever grows.

List here only what leaves every earlier use valid: an optional parameter or key, a type parameter with a default, or
one more choice in an input.
"""

import re

# For each snapshot: a pattern for the start of a line, and what has been added to that line.
ADDITIONS = {
    "cli": {
        "--sandbox-backend ": [", seatbelt"],
        "toolhaft completions ": [" [OPTIONS]"],
    },
    "operations": {r"stop\(": ["drain, "]},
    "settings": {"sandbox.backend:": [" | seatbelt"]},
    "python": {
        r"def __init__\(id: str, kit: str, tool:": [", tool_call_id: str | None = None"],
        r"def __init__\(decision:": [", by: str | None = None"],
        r"def __init__\(type:": [" | Any", ", status: str | None = None, exit_code: int | None = None"],
        r"type: Literal\['progress'": [" | Any"],
        r"def bind\(": [", roots: Iterable[str | os.PathLike[str]] | None = None, read_only: bool = False"],
        r"def to_(langchain|openai_agents|pydantic_ai)\(": [
            "*, approvals: bool = False, caller: CallerFunction | None = None"
        ],
        "approval: bool": [" | Callable[[dict[str, Any]], bool | str | Awaitable[bool | str]]"],
        r"output_schema: .*UnionType": [" | type | UnionType"],
    },
    "node": {
        "exports:": [", ./settings.schema.json"],
        "values:": [", onLog"],
        "class BoundToolkit": ["<Sets extends Toolset[] = Toolset[], Own = Tools>"],
        "class Toolkit": ["<const Sets extends Toolset[] = Toolset[], const Own extends Tools = Tools>", "<Sets, Own>"],
        r"bind\(\{": ["<Sets, Own>"],
        r"constructor\(.*ToolkitOptions<Sets, Own>": ["<Sets, Own>"],
        "interface ToolkitOptions": ["<Sets extends Toolset[] = Toolset[], Own extends Tools = Tools>"],
        "toAiSdk": ["<Context = Foreign>", "options?: AdapterOptions<Context>", "<Context>"],
        "interface AiSdkTool": ["<Context = Foreign>"],
        "interface McpServer": [
            ' extends Pick<ServerSettings, "app" | "language" | "envFile" | "allowlist" | "denylist" | "optional">'
        ],
        r'type\?: "stdio"': [' | "local" | "streamable_http" | "streamableHttp"'],
        "interface Tool<": [", _Call = unknown", "<Input>"],
        "interface Traits": ["<Given, Name = string>"],
        "interface Declared": [", Name = string", '<InputOf<In, Input, "input">, Name>'],
        "(function )?tool<": [", Name extends string = string", ", CallOf<Input, In, Out, Name>", ", Name"],
        r"approval\?: boolean": [" | ApprovalRule<Given>"],
        "type Identity": [' | "roots" | "readOnly"'],
        r"tasks\?:": ["TemporalSettings | "],
        r"sandbox\?: \{": [
            ' | "seatbelt"',
            'allowHosts?: string[]; onBlock?: "deny" | "ask"; sockets?: string[]; ',
            "memoryMb?: number; processes?: number; idleTimeout?: number; ",
        ],
        r"limits\?:": [
            "commandSeconds?: number; ",
            "httpCallsPerCaller?: number; httpSessions?: number; httpSessionsPerCaller?: number; ",
            "drainTimeout?: number; ",
        ],
    },
}


def with_additions_apart(snapshot, lines):
    """The lines, each followed by one that starts with `+` for each of its additions."""
    return [one for line in lines for one in split(line, ADDITIONS.get(snapshot, {}))]


def split(line, additions):
    indent, added = re.match(" *", line)[0], []
    for start, parts in additions.items():
        for part in parts if re.match(start, line.lstrip()) else ():
            assert part in line, f"`{part}` is no longer in `{line}`"
            line = line.replace(part, "", 1)
            added.append(f"{indent}    + {part.strip(' ,;')}")
    return [line, *added]
