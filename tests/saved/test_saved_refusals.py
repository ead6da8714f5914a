"""What cannot be kept is refused by name, and never reaches the store."""

import sys

import pytest
from saved_scripts import ADD, REFERENCE, script
from support.programs import run
from toolhaft import ToolError, Toolkit

HIDDEN = "plum-orchard-4471"
USE = "\n@kit.tool\ndef probe(): return str(held)\n"
REFUSED = {
    "globals": ("RATE = 2\ndef held(): return '{RATE}'.format(**globals())" + USE, "calls `globals()`"),
    "subclasses": ("class Animal: pass\ndef held(): return Animal.__subclasses__()" + USE, "`__subclasses__()`"),
    "dispatch": (
        "import functools\n@functools.singledispatch\ndef held(_): pass\n@held.register\ndef _(_: int): pass" + USE,
        "`held`, which dispatches",
    ),
    "lock": ("import threading\nheld = threading.Lock()" + USE, "`held`, which is a live object"),
    "own_object": ("class Pool: pass\nheld = Pool()" + USE, "`held`, which is a live object (Pool)"),
    "in_a_helper": (
        "import sqlite3\ndb = {'main': sqlite3.connect(':memory:')}\ndef held(): return db" + USE,
        "`held`, which uses `db`, which is a live object (sqlite3.Connection)",
    ),
    "closure": (
        "def make(file):\n    def probe(): return file.read()\n    return probe\nkit.tool(make(open(__file__)))",
        "`file`, which is a live object",
    ),
    "attribute": (
        "import threading\nclass Shop:\n    def probe(self): pass\n"
        "shop = Shop()\nshop.lock = threading.Lock()\nkit.tool(shop.probe)",
        "`lock`, which is a live object",
    ),
    "cycle": ("held = []\nheld.append(held)" + USE, "`held`, which holds itself"),
    "undefined": (USE, "`held`, which is not defined"),
    "too_large": ("held = 'x' * 5_000_000" + USE, "`held`, which takes the kit's data past 4 MiB"),
    "late_import": ("@kit.tool\ndef probe():\n    import beside\n", "imports `beside`"),
    "exec": ("exec('def probe(): pass')\nkit.tool(probe)", "has no source text"),
    "edited": (
        "held = 1" + USE + "text = open(__file__).read()\nopen(__file__, 'w').write(text.replace('str(', 'int('))",
        "has changed in its file",
    ),
    "environment": ("import os\nheld = os.environ['FRUIT']" + USE, "`held`, which came from the environment"),
    "derived": (
        "from os import getenv\ndef read(): return getenv('FRUIT')\nraw = read()\nheld = {}\nheld['a'] = raw[::-1]"
        + USE,
        "`held`, which came from the environment",
    ),
    "environment_beside": ("from beside import held" + USE, "came from the environment"),
    "environment_in_a_closure": (
        "import os\ndef make(held):\n    def probe(): return held\n    return probe\n"
        "kit.tool(make(os.getenv('FRUIT')))",
        "`held`, which is the value of the environment variable FRUIT",
    ),
    "environment_as_a_default": (
        "import os\n@kit.tool\ndef probe(held: str = os.environ['FRUIT']): pass",
        "`held`, which came from the environment",
    ),
    "environment_in_a_schema": (
        "import dataclasses, os\n@dataclasses.dataclass\nclass Login:\n    word: str = os.environ['SHOP_KEY']\n"
        "@kit.tool\ndef probe(login: Login): pass",
        "holds the value of the environment variable SHOP_KEY",
    ),
    "secret_name": (f"API_KEY = {HIDDEN!r}\ndef held(): return API_KEY" + USE, "`API_KEY`, which looks like a secret"),
    "secret_key": (f"held = {{'password': {HIDDEN!r}}}" + USE, "`held`, which looks like a secret"),
    "secret_text": (f"def held(): return 'postgres://app:{HIDDEN}@db/shop'" + USE, "looks like a key or a password"),
    "resource": (
        f"held = [{HIDDEN!r}]\nkit = Toolkit('shop', resources={{'rows': held}})" + USE,
        "`held`, which is one of the kit's `resources`",
    ),
    "mounted": ("kit.mount(Toolkit('inner', {'probe': lambda: 1}))", "belongs to a mounted server or kit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_tool_and_the_variable(saver, case):
    body, reason = REFUSED[case]
    files = {"beside.py": "import os\nheld = os.environ['FRUIT'].upper()\n"}
    said = saver.attempt(body, files, env={"SHOP_KEY" if "SHOP_KEY" in body else "FRUIT": HIDDEN})
    assert said.startswith("unsupported: ")
    assert "`probe`" in said
    assert reason in said
    assert HIDDEN not in said
    assert not saver.stored_bytes()


def test_piped_code_is_refused_since_it_cannot_be_read_again(saver):
    assert "`add` has no source text" in run(sys.executable, "-", input=script(ADD)).stdout


def test_a_fastmcp_servers_tool_is_refused(saver):
    from fastmcp import FastMCP

    server = FastMCP("inner")
    server.tool(lambda: 1, name="one")
    with Toolkit.from_fastmcp(server) as kit, pytest.raises(ToolError, match="`one` belongs to a mounted server"):
        kit.save()


def test_secrets_and_resources_are_given_again_at_load(saver, monkeypatch):
    body = f"""
        import os
        kit = Toolkit("math-tools", namespace="demo", resources={{"db": {HIDDEN!r}}}, http_token={HIDDEN!r},
                      credentials=lambda ctx, name: {HIDDEN!r}, env={{"set": {{"A": {HIDDEN!r}}}}})
        UNUSED_KEY = os.environ["FRUIT"]
        @kit.tool
        async def probe(ctx): return [ctx.resource("db"), len(await ctx.credentials.resolve("pay")), os.getenv("FRUIT")]
    """
    saver.save(body, env={"FRUIT": HIDDEN})
    assert b"probe" in saver.stored_bytes()
    assert HIDDEN.encode() not in saver.stored_bytes()
    monkeypatch.setenv("FRUIT", "pear")
    with Toolkit.load(REFERENCE, resources={"db": "rows"}, credentials=lambda *_: "another-one") as kit:
        assert kit.run("probe") == ["rows", 11, "pear"]
