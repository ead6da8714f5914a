"""Images, audio and resources as a tool's result."""

from __future__ import annotations

import binascii
import os
import re
from typing import Any, ClassVar

from ._values import base64


class Block:
    """A part of a result that is not text or JSON."""

    def to_dict(self) -> dict[str, Any]:
        """The form that it has in an outcome's `content`."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self.to_dict() == other.to_dict()


class _Media(Block):
    _kind: ClassVar[str]
    _signatures: ClassVar[dict[str, bytes]]
    """For each MIME subtype, the pattern that its data starts with."""

    def __init__(
        self,
        data: bytes | bytearray | memoryview | str | os.PathLike[str] | None = None,
        mime_type: str | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        format: str | None = None,
    ) -> None:
        """`data` is bytes, base64 text or a `Path`. The type is detected unless `mime_type` or `format` is given."""
        if (data is None) == (path is None):
            raise ValueError(f"an {self._kind} takes either `data` or `path`.")
        if data is None or isinstance(data, os.PathLike):
            path = data or path or ""
            with open(path, "rb") as file:
                data = file.read()
        self.data = self._decoded(data) if isinstance(data, str) else bytes(memoryview(data))
        subtype = (mime_type or format or self._detect_subtype(path)).lower()
        subtype = {"jpg": "jpeg", "mp3": "mpeg", "svg": "svg+xml"}.get(subtype, subtype)
        self.mime_type = subtype if "/" in subtype else f"{self._kind}/{subtype}"

    def to_dict(self) -> dict[str, Any]:
        return {"type": self._kind, "data": base64(self.data), "mime_type": self.mime_type}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.mime_type}, {len(self.data)} bytes>"

    def _decoded(self, text: str) -> bytes:
        from base64 import b64decode

        try:
            return b64decode("".join(text.split()), validate=True)
        except (binascii.Error, ValueError):
            raise ValueError(f"an {self._kind}'s `data` is text, but not base64. For a file, pass `path=`.") from None

    def _detect_subtype(self, path: str | os.PathLike[str] | None) -> str:
        for subtype, signature in self._signatures.items():
            if re.match(signature, self.data, re.DOTALL):
                return subtype
        import mimetypes

        if guess := mimetypes.guess_type(path or "")[0]:
            return guess
        raise ValueError(f"this {self._kind}'s format is not known from its content. Pass `mime_type=`.")


class Image(_Media):
    """A picture for the model to see. Return it alone, or in a list with text."""

    _kind = "image"
    _signatures: ClassVar = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}


class Audio(_Media):
    """A sound for the model to hear. Return it alone, or in a list with text."""

    _kind = "audio"
    _signatures: ClassVar = {
        "wav": rb"RIFF....WAVE",
        "mpeg": rb"ID3|\xff[\xf2\xf3\xfa\xfb]",
        "ogg": rb"OggS",
        "flac": rb"fLaC",
    }


class MCPResourceDocument(Block):
    """A document with an address, and either `text` or the bytes `blob`."""

    def __init__(
        self, uri: str, mime_type: str | None = None, text: str | None = None, blob: bytes | None = None
    ) -> None:
        if (text is None) == (blob is None):
            raise ValueError("a resource takes either `text` or `blob`.")
        self.uri = str(uri)
        self.mime_type = mime_type
        self.text = text
        self.blob = blob

    def to_dict(self) -> dict[str, Any]:
        blob = base64(self.blob) if isinstance(self.blob, bytes | bytearray) else self.blob
        form = {"type": "resource", "uri": self.uri, "mime_type": self.mime_type, "text": self.text, "blob": blob}
        return {key: value for key, value in form.items() if value is not None}

    def to_json_string(self) -> str:
        """The resource's contents as MCP writes them."""
        import json

        fields = self.to_dict()
        del fields["type"]
        contents = {"mimeType" if key == "mime_type" else key: value for key, value in fields.items()}
        return json.dumps(contents, ensure_ascii=False)

    def __repr__(self) -> str:
        return f"<MCPResourceDocument {self.uri}>"
