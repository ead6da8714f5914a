"""The `toolhaft` command."""

import contextlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator

from . import Toolkit, _native
from ._drive import Driver

_MISUSED = 2
_LAUNCHER = [sys.executable, "-m", "toolhaft"]


def main() -> int:
    # Python's own handler would wait for the native code to return, and a server never does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = sys.argv[1:]
    if (wanted := _native.prepare(arguments)) is None:
        return _native.main(_LAUNCHER, arguments)
    return _run_loaded(*wanted, arguments)


def _run_loaded(flag: str, name: str, arguments: list[str]) -> int:
    from ._app import launcher_here, load, load_saved

    # A saved kit needs nothing of this folder.
    launcher = launcher_here() if flag == "app" else _LAUNCHER
    # The core writes to descriptor 1 itself, so all that Python prints is the app's. The arguments are not.
    sys.stdout, sys.argv = sys.stderr, sys.argv[:1]
    try:
        with _away_from_the_client():
            kit, spelling = load(name) if flag == "app" else load_saved(name)
    except _native.SetupError as error:
        os.dup2(2, 1)
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        return _refuse(f"`--{flag} {name}`: {error}")
    if not logging.getLogger().handlers:
        # Nobody else could see a tool's traceback.
        logging.getLogger("toolhaft").addHandler(logging.StreamHandler())
    if "worker" in arguments:
        _close_on_signal(kit)
    with kit:
        outcome = Driver(kit._native.command_line(spelling, launcher, arguments), kit).shared().finish()
        # For what the app writes as it ends.
        os.dup2(2, 1)
    return int(outcome.value)


def _close_on_signal(kit: Toolkit) -> None:
    """Closing hands a worker's tasks back. A second signal ends it at once."""

    def close(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        kit._native.start({"op": "close"}).poll()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, close)


@contextlib.contextmanager
def _away_from_the_client() -> Iterator[None]:
    """By descriptor, which also covers extensions and child processes."""
    kept = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        yield
    finally:
        if sys.__stdout__:
            sys.__stdout__.flush()
        for number, copy in enumerate(kept):
            os.dup2(copy, number)
            os.close(copy)


def _refuse(problem: str) -> int:
    print(f"toolhaft: {problem}", file=sys.stderr)
    return _MISUSED


if __name__ == "__main__":
    sys.exit(main())
