"""An app for the tests. shop_tools.mjs has the same tools. APP_SETTINGS holds its settings, as JSON."""

import asyncio
import json
import os
import sys
from pathlib import Path

from toolhaft import Image, ToolContext, ToolError, Toolkit

kit = Toolkit("shop", **json.loads(os.environ.get("APP_SETTINGS", "{}")))


@kit.tool(read_only=True)
def echo(value: object = None) -> object:
    print("printed by a tool")
    return value


@kit.tool(permission="shop.read", read_only=True)
def whoami(context: ToolContext) -> dict:
    ids = {"user": context.user_id, "session": context.session_id}
    return {**ids, "writes": context.enable_write, "pid": os.getpid(), "key": os.environ.get("SHOP_API_KEY")}


@kit.tool(approval="Pay {cents} cents?")
def pay(cents: int) -> int:
    return cents


@kit.tool(timeout=1)
async def ship(context: ToolContext) -> str:
    await context.request_human_approval("Ship it?")
    return "shipped"


@kit.tool
def count(context: ToolContext) -> None:
    for step in 2, 1:
        context.progress(step, total=2, message=f"step {step}")


@kit.tool
async def wait() -> None:
    Path("started").touch()
    try:
        await asyncio.sleep(120)
    except asyncio.CancelledError:
        Path("cancelled").touch()
        raise


@kit.tool
def picture():
    return Image(b"\x89PNG\r\n\x1a\n", "image/png")


@kit.tool
def fail(code: str = "") -> None:
    raise ToolError("out of stock.", code) if code else ValueError("a bug")


@kit.tool
def crash() -> None:
    print("the last words", file=sys.stderr, flush=True)
    os._exit(7)


@kit.tool
def grow() -> None:
    kit.register(echo, name="grown")
