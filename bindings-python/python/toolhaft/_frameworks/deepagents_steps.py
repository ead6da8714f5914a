"""Turns each of deepagents' requests into the core's, and the core's outcomes into that framework's results."""

from __future__ import annotations

import base64
import posixpath
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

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
    WriteResult,
)
from deepagents.backends.sandbox import MAX_BINARY_BYTES
from deepagents.backends.utils import (
    _get_backend_read_file_type,
    compile_grep_include_glob,
    normalize_read_bounds,
    perform_string_replacement,
)

from .._outcome import Outcome
from .backend import Request, call, errno_of, has_run

T = TypeVar("T")
# A generator that yields requests, is sent their outcomes, and returns the result.
Steps = Generator[Request, Outcome, T]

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

# The core's limit on a result's bytes is reached before this many lines or matches are.
_ALL = 10**9
# A shell's exit codes for a command that could not be started, and for one that timed out.
_NOT_STARTED = 126
_TIMED_OUT = 124


@dataclass
class Sandbox:
    root: str
    timeout: float

    def execute(self, command: str, timeout: int | None) -> Steps[ExecuteResponse]:
        outcome = yield {"action": "run", "command": command, "timeout": self.timeout if timeout is None else timeout}
        if not has_run(outcome):
            return ExecuteResponse(outcome.text, _NOT_STARTED)
        report = outcome.value
        notes = report["notes"]
        if outcome.error and (report["status"] != "failed" or "limit" in report):
            notes = [outcome.error.message, *notes]
        output = report["stdout"]
        for addition in filter(None, [report["stderr"], *(f"[{note}]" for note in notes)]):
            output += addition if output.endswith("\n") or not output else f"\n{addition}"
        exit_code = _TIMED_OUT if report["status"] == "timed_out" else report["exit_code"]
        is_cut = report["omitted_bytes"] > 0 or report["status"] == "output_limit_exceeded"
        # The framework may write the output to a file and read it back, and with a NUL that file would be no text.
        return ExecuteResponse(output.replace("\0", "\ufffd"), exit_code, truncated=is_cut)

    def ls(self, path: str) -> Steps[LsResult]:
        if _is_top(path) and self.root != "/":
            # A model starts by listing `/`, where the root is all that it can reach.
            return LsResult(entries=[{"path": self.root, "is_dir": True}])
        outcome = yield {"action": "list", "path": (yield from self._real(path))}
        if not outcome.ok:
            return LsResult(error=_error(outcome))
        found = outcome.value["entries"]
        if outcome.value["has_more"]:
            return LsResult(error=f"{path} has more than {len(found)} entries. Use glob.")
        return LsResult(entries=[_file_info(path, entry) for entry in found])

    def read(self, path: str, offset: int, limit: int) -> Steps[ReadResult]:
        real = yield from self._real(path)
        if _get_backend_read_file_type(path) != "text":
            return (yield from _read_binary(path, real))
        offset, limit = (min(bound, _ALL) for bound in normalize_read_bounds(offset, limit))
        outcome = yield call("read", path=real, offset=offset + 1, limit=limit or 1, encoding=_encoding_for(path))
        if not outcome.ok:
            return ReadResult(error=_error(outcome))
        page = outcome.value
        if "text" not in page:
            return (yield from _read_binary(path, real))
        if limit == 0 or page["total_lines"] == 0:
            return ReadResult(file_data={"content": "", "encoding": "utf-8"}, no_lines_requested=limit == 0)
        return ReadResult(
            file_data={"content": page["text"].replace("\r\n", "\n").removesuffix("\n"), "encoding": "utf-8"},
            total_lines=page["total_lines"],
            start_line=page["start_line"],
            end_line=page["end_line"],
            next_offset=page["end_line"] if page["has_more"] else None,
        )

    def write(self, path: str, content: str) -> Steps[WriteResult]:
        if self._is_frameworks(path):
            outcome = yield from self._write_bytes(path, content.encode(errors="replace"))
        else:
            outcome = yield call("write", path=path, content=content)
        return WriteResult(path=path) if outcome.ok else WriteResult(error=_error(outcome))

    def edit(self, path: str, old: str, new: str, replace_all: bool) -> Steps[EditResult]:
        if self._is_frameworks(path):
            return (yield from self._edit_frameworks(path, old, new, replace_all))
        strings = {"old_string": old, "new_string": new}
        outcome = yield call("edit", path=path, **strings, replace_all=replace_all, encoding=_encoding_for(path))
        if not outcome.ok:
            return EditResult(error=_error(outcome))
        return EditResult(path=path, occurrences=outcome.value["replacements"])

    def delete(self, path: str) -> Steps[DeleteResult]:
        outcome = yield call("delete", path=(yield from self._real(path)), recursive=True)
        return DeleteResult(path=path) if outcome.ok else DeleteResult(error=_error(outcome))

    def grep(self, pattern: str, path: str | None, glob: str | None, max_count: int | None) -> Steps[GrepResult]:
        where = {"path": (yield from self._start_of_search(path)), "glob": glob, "include_ignored": True}
        limit = _ALL if max_count is None else min(max(max_count, 1), _ALL)
        outcome = yield call("search", pattern=pattern, literal=True, limit=limit, **where)
        if not outcome.ok:
            return GrepResult(error=_error(outcome))
        found = outcome.value["matches"]
        kept = found[:max_count]
        paths = yield from _absolute([match["path"] for match in kept])
        matches: list[GrepMatch] = [
            {"path": path, "line": match["line"], "text": match["text"]}
            for path, match in zip(paths, kept, strict=True)
        ]
        return GrepResult(matches=matches, truncated=outcome.value["has_more"] or len(kept) < len(found))

    def glob(self, pattern: str, path: str | None) -> Steps[GlobResult]:
        try:
            # The framework has rules of its own for hidden names, so its matcher picks from what the core finds.
            is_match = compile_grep_include_glob(pattern)
        except ValueError as error:
            return GlobResult(error=str(error))
        start = yield {"action": "stat", "path": (yield from self._start_of_search(path))}
        if not start.ok:
            return GlobResult(error=_error(start))
        folder = start.value["path"]
        name = pattern.rpartition("/")[2]
        name = name if name and "}" not in name else "*"
        outcome = yield call("find", pattern=name, path=folder, type="file", include_ignored=True, limit=_ALL)
        if not outcome.ok:
            return GlobResult(error=_error(outcome))
        paths = yield from _absolute(outcome.value["paths"])
        matches: list[FileInfo] = [
            {"path": found, "is_dir": False} for found in paths if is_match(posixpath.relpath(found, folder))
        ]
        has_more = outcome.value["has_more"]
        return GlobResult(matches=matches, truncated=has_more, truncation_reason="budget" if has_more else None)

    def upload(self, path: str, content: bytes) -> Steps[FileUploadResponse]:
        if not posixpath.isabs(path):
            return FileUploadResponse(path, "invalid_path")
        outcome = yield from self._write_bytes(path, content)
        return FileUploadResponse(path, None if outcome.ok else _file_error(outcome))

    def download(self, path: str) -> Steps[FileDownloadResponse]:
        outcome = yield {"action": "read_bytes", "path": (yield from self._real(path))}
        if outcome.ok:
            return FileDownloadResponse(path, base64.b64decode(outcome.value["data"]))
        # The protocol wants absolute paths, but the framework passes on relative ones from `memory` and `skills`.
        return FileDownloadResponse(path, error=_file_error(outcome) if posixpath.isabs(path) else "invalid_path")

    def _edit_frameworks(self, path: str, old: str, new: str, replace_all: bool) -> Steps[EditResult]:
        """The framework adds to its history with an edit, which must work for a caller who may edit nothing."""
        stored = yield from self.download(path)
        if stored.content is None:
            return EditResult(error=stored.error)
        edited = perform_string_replacement(stored.content.decode(errors="replace"), old, new, replace_all)
        if isinstance(edited, str):
            return EditResult(error=edited)
        written = yield from self.write(path, edited[0])
        return EditResult(error=written.error) if written.error else EditResult(path=path, occurrences=edited[1])

    def _write_bytes(self, path: str, content: bytes) -> Steps[Outcome]:
        action = "write_scratch" if self._is_frameworks(path) else "write_bytes"
        real = yield from self._real(path)
        return (yield {"action": action, "path": real, "data": base64.b64encode(content).decode()})

    def _is_frameworks(self, path: str) -> bool:
        top = posixpath.normpath(path).split("/")[:2]
        return top in [["", name] for name in _FRAMEWORK_FOLDERS] and top != self.root.split("/")[:2]

    def _real(self, path: str) -> Steps[str]:
        if not self._is_frameworks(path):
            return path
        scratch = yield {"action": "scratch"}
        # If there is no scratch space, the request for the path itself says why.
        return str(scratch.value["path"]) + posixpath.normpath(path) if scratch.ok else path

    def _start_of_search(self, path: str | None) -> Steps[str]:
        return "." if not path or _is_top(path) else (yield from self._real(path))


def _is_top(path: str) -> bool:
    return posixpath.normpath(path) == "/"


def _encoding_for(path: str) -> str | None:
    """With an encoding, the core takes a notebook as the JSON that the framework's model sees, and not as cells."""
    return "utf-8" if path.lower().endswith(".ipynb") else None


def _absolute(shown: list[str]) -> Steps[list[str]]:
    """The core shows a path in the first root relative to that. Inside a kit's tool, it is the root of that caller."""
    root = yield {"action": "root"}
    return [posixpath.normpath(posixpath.join(root.value["path"] if root.ok else "", path)) for path in shown]


def _read_binary(path: str, real: str) -> Steps[ReadResult]:
    found = yield {"action": "stat", "path": real}
    if found.ok and (found.value["size"] or 0) > MAX_BINARY_BYTES:
        return ReadResult(error=f"File '{path}': Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes")
    outcome = yield {"action": "read_bytes", "path": real}
    if not outcome.ok:
        return ReadResult(error=_error(outcome))
    return ReadResult(file_data={"content": outcome.value["data"], "encoding": "base64"})


def _file_info(folder: str, entry: dict[str, Any]) -> FileInfo:
    path = posixpath.join(folder, posixpath.basename(entry["path"]))
    return {"path": path, "is_dir": entry["type"] == "dir", "size": entry["size"] or 0}


def _file_error(failure: Outcome) -> str:
    return _FILE_ERRORS.get(errno_of(failure) or "") or _error(failure)


def _error(failure: Outcome) -> str:
    """The core's message, after the words that the framework's own back ends have for such a failure."""
    if failure.error is None:
        return failure.text
    kind = _EDIT_ERRORS.get(failure.error.code) or _FILE_ERRORS.get(errno_of(failure) or "")
    return f"{kind}: {failure.error.message}" if kind else failure.error.message
