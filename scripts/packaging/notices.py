"""The licences of the crates that are linked in. Most of them ask that their text go with every copy of a binary."""

import json
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from project import output_of
from targets import Target

NAME = "LICENSE-THIRD-PARTY"
LICENCE_FILE_PREFIXES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def write(target: Target, folder: Path) -> Path:
    """Lists the crates, and then gives each distinct text once, under the names of the crates that have it."""
    lines = ["Toolhaft's binaries contain these crates:", ""]
    crates_by_text = defaultdict(list)
    for crate in _linked_crates(target):
        title = f"{crate['name']} {crate['version']}"
        lines.append(f"{title}, under {crate['license']}: {crate['repository'] or 'on crates.io'}")
        for file in sorted(Path(crate["manifest_path"]).parent.iterdir()):
            if file.is_file() and file.name.upper().startswith(LICENCE_FILE_PREFIXES):
                crates_by_text[file.read_text("utf-8", "replace").strip()].append(title)
    for text, titles in crates_by_text.items():
        lines += ["", "=" * 80, ", ".join(titles), "", text]
    (folder / NAME).write_text("\n".join(lines) + "\n", "utf-8")
    return folder / NAME


@cache
def _linked_crates(target: Target) -> list[dict[str, Any]]:
    # `cargo metadata` knows where a crate is, but only `cargo tree` leaves out those that no feature in use needs.
    shipped = ["--workspace", "--exclude", "toolhaft-bench", "--edges", "normal,no-proc-macro"]
    tree = output_of("cargo", "tree", "--locked", *shipped, "--target", target.triple, "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = output_of("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target.triple)
    crates = json.loads(metadata)["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]
