"""A kit as a sandbox back end of deepagents."""

from __future__ import annotations

import base64
import posixpath
from typing import TYPE_CHECKING, Any

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)
from deepagents.backends.sandbox import MAX_BINARY_BYTES
from deepagents.backends.utils import _get_backend_read_file_type, compile_grep_include_glob, normalize_read_bounds

from .backend import Backend, errno_of, has_run

if TYPE_CHECKING:
    from .._drive import Driver
    from .._handle import PublicKit
    from .._outcome import Outcome

# The framework keeps its own files at these paths, whatever the back end. They go to the caller's scratch space.
_FRAMEWORK_FOLDERS = ("large_tool_results", "conversation_history", "blobs")

# The framework's names for what can go wrong with a file.
_FILE_ERRORS = {
    "ENOENT": "file_not_found",
    "ENOTDIR": "invalid_path",
    "EISDIR": "is_directory",
    "EACCES": "permission_denied",
    "EROFS": "permission_denied",
}
_EDIT_ERRORS = {"no_match": "String not found", "ambiguous": "Multiple matches"}

# The core's limit on a result's bytes is reached before this many matches are.
_ALL = 10**9
# A shell's exit codes for a command that could not be started, and for one that timed out.
_NOT_STARTED = 126
_TIMED_OUT = 124


class KitSandbox(Backend, SandboxBackendProtocol):
    """Paths are real ones, the same for the file methods and for commands."""

    def __init__(self, kit: PublicKit, timeout: float) -> None:
        super().__init__(kit)
        self._timeout = timeout
        self._root: str = self._start("root").value()["path"]

    @property
    def id(self) -> str:
        return f"toolhaft:{self._root}"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _response(self._start_command(command, timeout).finish())

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # The inherited method waits on a thread, where cancelling the task would not end the command.
        return _response(await self._start_command(command, timeout).afinish())

    def ls(self, path: str) -> LsResult:
        outcome = self._start("list", path=self._real(path)).finish()
        if not outcome.ok:
            return LsResult(error=_error(outcome))
        entries: list[FileInfo] = [
            {
                "path": posixpath.join(path, posixpath.basename(entry["path"])),
                "is_dir": entry["type"] == "dir",
                "size": entry["size"] or 0,
            }
            for entry in outcome.value["entries"]
        ]
        if outcome.value["has_more"]:
            return LsResult(error=f"{path} has more than {len(entries)} entries. Use glob.")
        return LsResult(entries=entries)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        if _get_backend_read_file_type(file_path) != "text":
            return self._read_binary(file_path)
        offset, limit = normalize_read_bounds(offset, limit)
        outcome = self._start_call("read", path=self._real(file_path), offset=offset + 1, limit=limit or 1).finish()
        if not outcome.ok:
            return ReadResult(error=_error(outcome))
        page = outcome.value
        if "text" not in page:
            return self._read_binary(file_path)
        if limit == 0 or page["total_lines"] == 0:
            return ReadResult(file_data={"content": "", "encoding": "utf-8"}, no_lines_requested=limit == 0)
        return ReadResult(
            file_data={"content": page["text"].replace("\r\n", "\n").removesuffix("\n"), "encoding": "utf-8"},
            total_lines=page["total_lines"],
            start_line=page["start_line"],
            end_line=page["end_line"],
            next_offset=page["end_line"] if page["has_more"] else None,
        )

    def write(self, file_path: str, content: str) -> WriteResult:
        outcome = self._start_call("write", path=self._real(file_path), content=content).finish()
        return WriteResult(path=file_path) if outcome.ok else WriteResult(error=_error(outcome))

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        strings = {"old_string": old_string, "new_string": new_string}
        outcome = self._start_call("edit", path=self._real(file_path), **strings, replace_all=replace_all).finish()
        if not outcome.ok:
            return EditResult(error=_error(outcome))
        return EditResult(path=file_path, occurrences=outcome.value["replacements"])

    def delete(self, file_path: str) -> DeleteResult:
        outcome = self._start_call("delete", path=self._real(file_path), recursive=True).finish()
        return DeleteResult(path=file_path) if outcome.ok else DeleteResult(error=_error(outcome))

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        where = {"path": self._real(path or self._root), "glob": glob, "include_ignored": True}
        limit = _ALL if max_count is None else max(max_count, 1)
        outcome = self._start_call("search", pattern=pattern, literal=True, limit=limit, **where).finish()
        if not outcome.ok:
            return GrepResult(error=_error(outcome))
        found = outcome.value["matches"]
        matches: list[GrepMatch] = [
            {"path": self._absolute(match["path"]), "line": match["line"], "text": match["text"]}
            for match in found[:max_count]
        ]
        return GrepResult(matches=matches, truncated=outcome.value["has_more"] or len(matches) < len(found))

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        try:
            # The framework has rules of its own for hidden names, so its matcher picks from what the core finds.
            is_match = compile_grep_include_glob(pattern)
        except ValueError as error:
            return GlobResult(error=str(error))
        start = self._start("stat", path=self._real(path or self._root)).finish()
        if not start.ok:
            return GlobResult(error=_error(start))
        name = pattern.rpartition("/")[2]
        name = name if name and "}" not in name else "*"
        where = {"path": start.value["path"], "type": "file", "include_ignored": True}
        outcome = self._start_call("find", pattern=name, limit=_ALL, **where).finish()
        if not outcome.ok:
            return GlobResult(error=_error(outcome))
        paths = map(self._absolute, outcome.value["paths"])
        matches: list[FileInfo] = [
            {"path": found, "is_dir": False} for found in paths if is_match(posixpath.relpath(found, where["path"]))
        ]
        has_more = outcome.value["has_more"]
        return GlobResult(matches=matches, truncated=has_more, truncation_reason="budget" if has_more else None)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not posixpath.isabs(path):
            return FileUploadResponse(path, "invalid_path")
        outcome = self._start("write_bytes", path=self._real(path), data=base64.b64encode(content).decode()).finish()
        return FileUploadResponse(path, None if outcome.ok else _file_error(outcome))

    def _download(self, path: str) -> FileDownloadResponse:
        if not posixpath.isabs(path):
            return FileDownloadResponse(path, error="invalid_path")
        outcome = self._start("read_bytes", path=self._real(path)).finish()
        if not outcome.ok:
            return FileDownloadResponse(path, error=_file_error(outcome))
        return FileDownloadResponse(path, base64.b64decode(outcome.value["data"]))

    def _read_binary(self, path: str) -> ReadResult:
        found = self._start("stat", path=self._real(path)).finish()
        if found.ok and (found.value["size"] or 0) > MAX_BINARY_BYTES:
            problem = f"Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
            return ReadResult(error=f"File '{path}': {problem}")
        outcome = self._start("read_bytes", path=self._real(path)).finish()
        if not outcome.ok:
            return ReadResult(error=_error(outcome))
        return ReadResult(file_data={"content": outcome.value["data"], "encoding": "base64"})

    def _start_command(self, command: str, timeout: int | None) -> Driver:
        return self._start("run", command=command, timeout=self._timeout if timeout is None else timeout)

    def _real(self, path: str) -> str:
        parts = posixpath.normpath(path).split("/")
        is_frameworks = len(parts) > 1 and parts[0] == "" and parts[1] in _FRAMEWORK_FOLDERS
        if not is_frameworks or self._root.split("/")[1] == parts[1]:
            return path
        return posixpath.join(self._start("scratch").value()["path"], *parts[1:])

    def _absolute(self, shown: str) -> str:
        """The core shows a path in the first root relative to that."""
        return posixpath.normpath(posixpath.join(self._root, shown))


def _response(outcome: Outcome) -> ExecuteResponse:
    if not has_run(outcome):
        return ExecuteResponse(outcome.text, _NOT_STARTED)
    report: dict[str, Any] = outcome.value
    notes = report["notes"]
    if outcome.error and (report["status"] != "failed" or "limit" in report):
        notes = [outcome.error.message, *notes]
    output = report["stdout"]
    for addition in (report["stderr"], *(f"[{note}]" for note in notes)):
        output += addition if output.endswith("\n") or not (output and addition) else f"\n{addition}"
    exit_code = _TIMED_OUT if report["status"] == "timed_out" else report["exit_code"]
    return ExecuteResponse(output, exit_code, truncated=report["omitted_bytes"] > 0)


def _file_error(failure: Outcome) -> str:
    return _FILE_ERRORS.get(errno_of(failure) or "") or _error(failure)


def _error(failure: Outcome) -> str:
    """The core's message, after the words that the framework's own back ends have for such a failure."""
    if failure.error is None:
        return failure.text
    kind = _EDIT_ERRORS.get(failure.error.code) or _FILE_ERRORS.get(errno_of(failure) or "")
    return f"{kind}: {failure.error.message}" if kind else failure.error.message
