"""A made-up project for the file tools to work on: a git repository with sources, and some files that it ignores."""

import os
import random
import subprocess
from pathlib import Path

# One source file in this many defines the function `rare_needle_7`, and has `needle` in its name.
RARE = 2500
IGNORED = "target/\nnode_modules/\n__pycache__/\n*.log\n*.py[cod]\n*.swp\n.DS_Store\n/dist\n/coverage\n"


def source_line(number: int) -> str:
    return f"    let value_{number} = compute(input, {number % 97}); // step {number}\n"


def make_project(root: Path, files: int) -> list[str]:
    """Writes that many source files, 25 to a folder and of 0.5 to 8 KB. Returns their paths."""
    rng = random.Random(0)
    lines = [source_line(number) for number in range(5000)]
    paths = []
    for number in range(files):
        is_rare = number % RARE == 7
        path = f"src/{number // 1000}/{number // 25}/{'needle' if is_rare else 'module'}_{number}.rs"
        body = "".join(rng.choices(lines, k=rng.randint(10, 150)))
        ending = "fn rare_needle_7() {}\n" if is_rare else ""
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"fn function_{number}() {{\n{body}}}\n{ending}")
        paths.append(path)
    (root / ".gitignore").write_text(IGNORED)
    (root / "target").mkdir()
    (root / "target/needle_0.rs").write_text("fn rare_needle_7() {}\n")
    subprocess.run("git init --quiet && git add -A", shell=True, cwd=root, check=True)
    os.sync()
    return paths
