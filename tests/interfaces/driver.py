"""A kit behind the Python package. See support/interfaces.py."""

import json
import sys
import threading

from toolhaft import ToolError, Toolkit

settings, mode, tools = sys.argv[1:]
kit = Toolkit(**json.loads(settings))
printing = threading.Lock()

if tools == "tools":
    # Importing this takes a quarter of the start-up time, and most tests do not need it.
    import asyncio

    @kit.tool
    def add(left: int, right: int) -> int:
        """Add two integers."""
        return left + right

    @kit.tool
    def refuse():
        raise ToolError("there is no such order.", "not_found")

    @kit.tool(timeout=0.1)
    async def linger():
        await asyncio.sleep(2)

    @kit.tool
    def peek():
        return kit.call("read", {"path": ".env"}).error.code


def answer(number, operation):
    if operation["op"] == "call":
        outcome = kit.call(operation["tool"], operation["arguments"]).to_dict()
    else:
        outcome = {"value": kit.definitions()}
    with printing:
        print(number, json.dumps(outcome), flush=True)


with kit:
    if mode == "serve":
        kit.serve()
    for line in sys.stdin:
        number, operation = line.split(" ", 1)
        threading.Thread(target=answer, args=(number, json.loads(operation)), daemon=True).start()
