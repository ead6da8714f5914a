"""What Toolhaft's tools cost in a model's context."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from paths import TOKENIZER, tokenizer
from table import Row, judged
from toolhaft import Toolkit

ENCODING = "o200k_base"


def tokens(value: object) -> int:
    count = f"require('gpt-tokenizer/encoding/{ENCODING}').encode(fs.readFileSync(0, 'utf8')).length"
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return int(subprocess.check_output(["node", "--print", count], input=text.encode(), cwd=tokenizer()))


def tool_list(name: str, toolsets: list[str], root: Path, target: int | None = None, goal: int | None = None) -> Row:
    with Toolkit(toolsets=toolsets, roots=[root]) as kit:
        tools = kit.definitions("openai")
    work = f"{name}: {len(tools)} tools in OpenAI's format, by `{ENCODING}` of {TOKENIZER.replace('@', ' ')}"
    count = tokens(tools)
    return judged(Row(work, f"{count:,} tokens"), lambda bound: count <= bound, "≤ {:,}", target, goal)


def rows(root: Path) -> Iterator[Row]:
    yield tool_list("The default tool list", ["files"], root)
    yield tool_list("With `shell` too", ["files", "shell"], root, target=2829, goal=2000)
