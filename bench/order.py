"""Writes core/startup.ld, from the functions that the native server runs until it has answered its first calls.

It needs valgrind, and Rust's default linker, lld. See "The native server's memory" in docs/performance.md.
"""

import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from places import REPOSITORY
from stdio import connect

HEADING = "/* Written by bench/order.py. A name that no longer matches does no harm. */\n"
# In a link map: the crate that an input section comes from, and the function in it.
SECTION = re.compile(r"/lib(\w+)-[0-9a-f]+\.rlib\(.*\):\(\.text\.(unlikely\.)?(_ZN\S+)\)$", re.MULTILINE)


def link(folder: Path) -> str:
    """Links the binary with its symbols, and returns the map."""
    build = ["cargo", "rustc", "--locked", "--profile=dist", "-p", "toolhaft", "--bin", "toolhaft"]
    subprocess.run([*build, "--", "-Cstrip=none", f"-Clink-arg=-Wl,-Map={folder}/map"], cwd=REPOSITORY, check=True)
    return (folder / "map").read_text()


def functions_run(folder: Path) -> set[str]:
    (folder / "note").write_text("hello\n")
    tracer = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    tracer += [f"--log-file={folder}/log", f"--callgrind-out-file={folder}/trace"]
    with connect([*tracer, REPOSITORY / "target/dist/toolhaft", "serve", folder]) as client:
        client.greet()
        client.pipeline(lambda _: ("read", {"path": "note"}, bool), 10)
        client.input.close()
        client.process.wait()
    return set(re.findall(r"^fn=([^'\n]+)", (folder / "trace").read_text(), re.MULTILINE))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sections, run = SECTION.findall(link(Path(folder))), functions_run(Path(folder))
    patterns = defaultdict(set)
    for crate, unlikely, name in sections:
        if name in run:
            # The hash differs from build to build, so every instance of a generic function comes along.
            patterns[crate].add(f".text.{unlikely}" + re.sub(r"17h[0-9a-f]{16}E.*", "17h*", name))
    crates = ["\n".join([f"*{crate}-*(", *sorted(names), ")\n"]) for crate, names in sorted(patterns.items())]
    script = f"{HEADING}SECTIONS {{ .text.startup : {{\n{''.join(crates)}}} }} INSERT BEFORE .text;\n"
    (REPOSITORY / "core/startup.ld").write_text(script)


if __name__ == "__main__":
    main()
