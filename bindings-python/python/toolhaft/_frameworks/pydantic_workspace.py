"""A kit as the back end of pydantic-ai's workspace."""

from __future__ import annotations

import base64
import errno
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceError,
    WorkspaceOutputLimitError,
    WorkspaceReadOnlyError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from .backend import Backend, Request, call, errno_of, has_run

if TYPE_CHECKING:
    from .._outcome import Outcome


class KitWorkspace(Backend):
    """The environment is the caller's first root, and `ref` names it by its path."""

    _root: str | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return None if self._root is None else WorkspaceRef(provider="toolhaft", id=self._root)

    async def working_dir(self) -> str:
        outcome = await self._asend({"action": "root"})
        if outcome.error:
            raise WorkspaceUnavailableError(outcome.error.message)
        self._root = str(outcome.value["path"])
        return self._root

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=".", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a command is a string with `shell=True`, and a sequence of arguments without it")
        validate_timeout(timeout)
        request = {"command": command if shell else list(command), "cwd": cwd, "env": dict(env or {})}
        outcome = await self._asend({"action": "run", **request, "timeout": timeout})
        # A command does not notice that its folder has been removed, but the framework must be told.
        await self.working_dir()
        if outcome.error and outcome.error.code == "invalid_arguments":
            raise ValueError(outcome.error.message)
        if not has_run(outcome):
            raise _exception(outcome, cwd)
        report = outcome.value
        streams = {"stdout": report["stdout"], "stderr": report["stderr"]}
        if report["status"] == "timed_out":
            raise WorkspaceTimeoutError(_message(outcome), **streams)
        if report["omitted_bytes"] or report["status"] == "output_limit_exceeded":
            limit = sum(len(stream.encode()) for stream in streams.values())
            raise WorkspaceOutputLimitError(f"the command printed more than {limit} bytes", limit=limit, **streams)
        if "limit" in report or report["exit_code"] is None:
            raise WorkspaceError(_message(outcome))
        return CommandResult(exit_code=report["exit_code"], **streams)

    async def read_bytes(self, path: str) -> bytes:
        read = await self._value({"action": "read_bytes", "path": path}, path)
        return base64.b64decode(read["data"])

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._value({"action": "write_bytes", "path": path, "data": base64.b64encode(data).decode()}, path)

    async def stat(self, path: str) -> FileEntry:
        found = await self._value({"action": "stat", "path": path}, path)
        if found["type"] is None:
            await self.working_dir()
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
        return _entry(path, found)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except PermissionError:
            # What the rules hide may well be there.
            raise
        except OSError:
            return False
        return True

    async def realpath(self, path: str) -> str:
        # The kit may not look above its root. But that is a real path, and so is each folder on the way to it.
        if PurePosixPath(await self.working_dir()).is_relative_to(path):
            return posixpath.normpath(path)
        found = await self._value({"action": "stat", "path": path}, path)
        return str(found["path"])

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        listing = await self._value({"action": "list", "path": path}, path)
        if listing["has_more"]:
            raise OSError(errno.EFBIG, "The folder has too many entries to list", path)
        return [_entry(posixpath.join(path, posixpath.basename(found["path"])), found) for found in listing["entries"]]

    async def make_dir(self, path: str) -> None:
        await self._value(call("mkdir", path=path), path)

    async def remove(self, path: str) -> None:
        if PurePosixPath(await self.working_dir()).is_relative_to(path):
            raise ValueError("cannot remove the workspace's root, or a folder that holds it")
        await self._value(call("delete", path=path, recursive=True), path)

    async def move(self, src: str, dst: str) -> None:
        await self._value(call("move", source=src, destination=dst, overwrite=True), src)

    async def copy(self, src: str, dst: str) -> None:
        if PurePosixPath(await self.realpath(posixpath.dirname(dst))).is_relative_to(await self.realpath(src)):
            raise ValueError(f"cannot copy {src!r} into itself")
        await self._value({"action": "copy", "source": src, "destination": dst}, dst)

    async def _value(self, request: Request, path: str) -> Any:
        outcome = await self._asend(request)
        if not outcome.ok or self._root is None:
            # If the root itself is gone, that is the error to raise.
            await self.working_dir()
        if not outcome.ok:
            raise _exception(outcome, path)
        return outcome.value


def _entry(path: str, found: Mapping[str, Any]) -> FileEntry:
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=found["type"] == "dir", size=found["size"])


def _message(outcome: Outcome) -> str:
    return outcome.error.message if outcome.error else outcome.text


def _exception(failure: Outcome, path: str) -> Exception:
    name = errno_of(failure)
    if name == "EROFS":
        return WorkspaceReadOnlyError(_message(failure))
    if name is None and failure.error and failure.error.code in ("denied", "unknown_tool"):
        name = "EACCES"
    # `OSError` becomes the subclass that goes with the number, such as `FileNotFoundError`.
    return OSError(getattr(errno, name or "EINVAL"), _message(failure), path)
