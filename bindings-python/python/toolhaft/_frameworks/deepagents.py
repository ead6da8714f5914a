"""A kit as a sandbox back end of deepagents.

Each method has a blocking and an async form, and both carry out the same steps. The async forms that the protocol
provides would wait on a thread, where cancelling the task ends no call and an async approver is on the wrong loop.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)

from .._outcome import value_of
from .backend import Backend
from .deepagents_steps import Sandbox, Steps

if TYPE_CHECKING:
    from .._handle import PublicKit

T = TypeVar("T")


class KitSandbox(Backend, SandboxBackendProtocol):
    """Paths are real ones, the same for the file methods and for commands."""

    def __init__(self, kit: PublicKit, timeout: float) -> None:
        super().__init__(kit)
        self._steps = Sandbox(value_of(self._send({"action": "root"}))["path"], timeout)

    @property
    def id(self) -> str:
        return f"toolhaft:{self._steps.root}"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._take(self._steps.execute(command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._atake(self._steps.execute(command, timeout))

    def ls(self, path: str) -> LsResult:
        return self._take(self._steps.ls(path))

    async def als(self, path: str) -> LsResult:
        return await self._atake(self._steps.ls(path))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return self._take(self._steps.read(file_path, offset, limit))

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return await self._atake(self._steps.read(file_path, offset, limit))

    def write(self, file_path: str, content: str) -> WriteResult:
        return self._take(self._steps.write(file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._atake(self._steps.write(file_path, content))

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return self._take(self._steps.edit(file_path, old_string, new_string, replace_all))

    async def aedit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return await self._atake(self._steps.edit(file_path, old_string, new_string, replace_all))

    def delete(self, file_path: str) -> DeleteResult:
        return self._take(self._steps.delete(file_path))

    async def adelete(self, file_path: str) -> DeleteResult:
        return await self._atake(self._steps.delete(file_path))

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        return self._take(self._steps.grep(pattern, path, glob, max_count))

    async def agrep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        return await self._atake(self._steps.grep(pattern, path, glob, max_count))

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        return self._take(self._steps.glob(pattern, path))

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await self._atake(self._steps.glob(pattern, path))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._take(self._steps.upload(path, content)) for path, content in files]

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [await self._atake(self._steps.upload(path, content)) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._take(self._steps.download(path)) for path in paths]

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [await self._atake(self._steps.download(path)) for path in paths]

    def _take(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                request = steps.send(self._send(request))
        except StopIteration as end:
            result: T = end.value
            return result

    async def _atake(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                request = steps.send(await self._asend(request))
        except StopIteration as end:
            result: T = end.value
            return result
