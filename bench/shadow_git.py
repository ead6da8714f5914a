"""The usual way to track and undo what an agent does: a git repository of its own, outside the tree."""

import os
import shutil
import subprocess
from pathlib import Path


class ShadowGit:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root.with_suffix(".git")
        self.variables = os.environ | {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(root)}

    def shell(self, script: str) -> str:
        return subprocess.check_output(["sh", "-c", script], cwd=self.root, env=self.variables, text=True)

    def start_again(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.shell("git init --quiet")

    def snapshot(self) -> str:
        """Saves the tree, and returns the name of its state."""
        return self.shell("git add -A && git write-tree").strip()
