"""Runs a link command of zig's, and then links again with similar functions side by side.

    link_sorted.py COMMAND...

Deflate finds repeats only within 32 KB, so that order makes a wheel 5% smaller. The linker can do it, but `zig cc`
refuses to pass the options on. So its own command for the linker is taken from its verbose output.
"""

import os
import subprocess
import sys

# The last two merge equal functions and the equal ends of strings, which saves another 0.5%.
OPTIONS = ["--bp-compression-sort=both", "--icf=all", "-O2"]


def main() -> int:
    first = subprocess.run(sys.argv[1:], env=os.environ | {"ZIG_VERBOSE_LINK": "1"}, stderr=subprocess.PIPE, text=True)
    links = [line for line in first.stderr.splitlines() if line.startswith("ld.lld ") and "toolhaft_python" in line]
    if first.returncode != 0 or len(links) != 1:
        print(first.stderr, "zig did not link the module, or did not show how.", file=sys.stderr)
        return 1
    return subprocess.run([sys.executable, "-m", "ziglang", *links[0].split(), *OPTIONS]).returncode


if __name__ == "__main__":
    sys.exit(main())
