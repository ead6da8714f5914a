"""The programs' paths. One that scripts/build does not provide is put in target/bench when it is first needed."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAMS = REPOSITORY / "bench/programs"
DIST = REPOSITORY / "target/packages"
NATIVE = DIST / "toolhaft"
PROFILE = os.environ.get("PROFILE", "dist")
RUST_BUILD = REPOSITORY / "target" / PROFILE.replace("dev", "debug")
INSTALLED = REPOSITORY / "target/bench"
RIPGREP = "15.1.0"
TOKENIZER = "gpt-tokenizer@4.0.0"
BFCL = "2026.3.23"


def ripgrep() -> Path:
    prefix = INSTALLED / f"ripgrep-{RIPGREP}"
    if not (prefix / "bin/rg").exists():
        if shutil.which("micromamba"):
            install = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", f"ripgrep={RIPGREP}"]
            subprocess.run([*install, "--prefix", prefix], check=True)
        else:
            subprocess.run(["cargo", "install", "--locked", f"ripgrep@{RIPGREP}", "--root", prefix], check=True)
    return prefix / "bin/rg"


def tokenizer() -> Path:
    """Returns a folder from which Node can require the tokenizer."""
    prefix = INSTALLED / TOKENIZER
    if not (prefix / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", prefix, TOKENIZER], check=True)
    return prefix


def bfcl_data() -> Path:
    """Returns the data folder of the Berkeley Function Calling Leaderboard. None of its package's code is run."""
    prefix = INSTALLED / f"bfcl-eval-{BFCL}"
    if not (prefix / "bfcl_eval/data").exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*install, "--target", prefix, f"bfcl-eval=={BFCL}"], check=True)
    return prefix / "bfcl_eval/data"


def c_program(name: str) -> Path:
    """Compiles one of bench/programs against the shared library."""
    INSTALLED.mkdir(parents=True, exist_ok=True)
    program = INSTALLED / Path(name).stem
    flags = ["-O2", "-Wall", "-Wextra", f"-I{REPOSITORY / 'include'}", f"-L{DIST}", f"-Wl,-rpath,{DIST}"]
    subprocess.run(["cc", *flags, PROGRAMS / name, "-ltoolhaft", "-o", program], check=True)
    return program


def python_package(name: str) -> str:
    """Returns the package's name and installed version."""
    return f"{name} {metadata.version(name)}"


def node_package(name: str) -> str:
    """Returns the package's name, without the scope, and installed version."""
    manifest = json.loads((REPOSITORY / "node_modules" / name / "package.json").read_text())
    return f"{name.rpartition('/')[2]} {manifest['version']}"
