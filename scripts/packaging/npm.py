"""The npm packages: one with the JavaScript, and one with the native module for each platform.

npm installs only the optional dependency whose `os`, `cpu` and `libc` fit, so no install script is needed.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import notices
from project import DOCUMENTS, PACKAGES, REPOSITORY, VERSION, run
from targets import TARGETS, Target

SOURCE = REPOSITORY / "bindings-node"
MANIFEST: dict[str, Any] = json.loads((SOURCE / "package.json").read_text())


def pack_main(folder: Path) -> None:
    if not (SOURCE / "node_modules/.bin/tsc").exists():
        run("npm", "ci", "--ignore-scripts", "--silent", folder=SOURCE)
    run(SOURCE / "node_modules/.bin/tsc", "--outDir", folder / "dist", folder=SOURCE)
    manifest = {key: value for key, value in MANIFEST.items() if key not in ("scripts", "devDependencies")}
    manifest["optionalDependencies"] = {target.npm_package: VERSION for target in TARGETS.values()}
    shutil.copy(SOURCE / "settings.schema.json", folder)
    _pack(folder, manifest)


def pack_platform(target: Target, built: Path, folder: Path) -> None:
    shutil.copy(built / target.shared_library("toolhaft_node"), folder / "toolhaft.node")
    notices.write(target, folder)
    manifest = {key: MANIFEST[key] for key in ("version", "license", "engines")} | {
        "name": target.npm_package,
        "description": f"The native module of the package toolhaft, for {target.triple}.",
        "main": "toolhaft.node",
        "os": [target.os],
        "cpu": [target.cpu],
    }
    _pack(folder, manifest | ({"libc": [target.libc]} if target.libc else {}))


def _pack(folder: Path, manifest: dict[str, Any]) -> None:
    (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    for name in DOCUMENTS:
        shutil.copy(REPOSITORY / name, folder)
    run("npm", "pack", "--silent", "--pack-destination", PACKAGES, folder=folder)
