"""Starts processes on the kit of shop_app.py, and ends those that a test leaves."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from support.builds import LAUNCHERS
from support.programs import run

LEASE = 2


class App:
    def __init__(self, settings, folder):
        self.folder, self.started = folder, []
        shutil.copy(Path(__file__).with_name("shop_app.py"), folder / "app.py")
        self.settings = settings | {"approver": "defer"}
        self.set_lease(LEASE)

    def set_lease(self, seconds):
        merged = self.settings | {"tasks": self.settings["tasks"] | {"lease": seconds}}
        (self.folder / "settings.json").write_text(json.dumps(merged))

    def start(self, *command):
        self.started.append(
            subprocess.Popen(command, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        return self.started[-1]

    def python(self, code):
        return self.start(sys.executable, "-u", "-c", f"import json, sys; from app import *\n{code}")

    def worker(self, *flags):
        return self.start(LAUNCHERS["wheel"], "worker", "--app", "app:kit", *flags)

    def command(self, *words, code=0):
        return run(LAUNCHERS["wheel"], *words, "--config", "settings.json", cwd=self.folder, code=code).stdout

    def effects(self):
        file = self.folder / "effects"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            with process:
                process.kill()


def printed(process):
    return json.loads(process.stdout.readline())
