"""A coding agent for the current folder. It asks before each change and each command, and shows output as it comes.
It ends with a list of its changes. `toolhaft changes --diff` shows them, and `toolhaft call undo` takes one back.

Run: pip install anthropic, then
     ANTHROPIC_API_KEY=... python examples/coding_agent.py "Fix the failing test"
ANTHROPIC_MODEL picks another model, and ANTHROPIC_BASE_URL another server.
"""

import os
import sys
from typing import Any

from anthropic import Anthropic, APIError
from toolhaft import ApprovalRequest, Decision, Event, Toolkit

MODEL = os.environ.get("ANTHROPIC_MODEL", "claude-sonnet-5-6")
SYSTEM = "You are a coding agent in the user's project. Read before you edit, test your change, and be brief."
ASK = ["write", "edit", "patch", "mkdir", "move", "delete", "undo", "cmd", "open"]
MAX_TURNS = 50


def show(text: str, end: str = "\n") -> None:
    """Control characters are spelt out, so that a model cannot redraw what the user is about to approve."""
    print("".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text), end=end, flush=True)


def approve(request: ApprovalRequest) -> Decision:
    show(f"\n{request.diff or ''}{request.message}")
    try:
        answer = input("[y]es, [a]lways, [n]o, or what to do instead: ").strip()
    except EOFError:
        answer = ""
    if answer.lower() in ("y", "yes"):
        return Decision("allow")
    if answer.lower() in ("a", "always"):
        return Decision("allow", remember="session")
    return Decision("deny", reason=None if answer.lower() in ("", "n", "no") else answer)


def watch(event: Event) -> None:
    if event.type == "output":
        show(event.text, end="")


def main(task: str) -> None:
    client = Anthropic()
    messages: list[Any] = [{"role": "user", "content": task}]
    kit = Toolkit(
        toolsets=["files", "shell"], roots=["."], track_commands=True, ask=ASK, approver=approve, on_event=watch
    )
    with kit:
        mark = kit.checkpoint()
        tools: list[Any] = kit.definitions("anthropic")
        for _ in range(MAX_TURNS):
            reply = client.messages.create(model=MODEL, max_tokens=16000, system=SYSTEM, tools=tools, messages=messages)
            for block in reply.content:
                if block.type == "text":
                    show(block.text)
                elif block.type == "tool_use":
                    show(f"> {block.name} {block.input.get('path', '')}")
            if reply.stop_reason == "end_turn":
                for change in kit.changes(since=mark):
                    show(f"{change['action']} {change['path']}")
                return
            if reply.stop_reason != "tool_use":
                # A call that was cut off must not run.
                sys.exit(f"The model stopped early: {reply.stop_reason}.")
            turn = kit.handle(reply)
            messages += [{"role": "assistant", "content": reply.content}, *turn.messages]
            for outcome in turn.outcomes:
                if not outcome.ok:
                    show(outcome.text.partition("\n")[0])
    sys.exit(f"Stopped after {MAX_TURNS} turns.")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not os.environ.get("ANTHROPIC_API_KEY"):
        sys.exit(__doc__)
    try:
        main(" ".join(sys.argv[1:]))
    except APIError as error:
        sys.exit(f"The provider failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
