"""Converts an outcome to the text and media that a framework hands to its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._handle import Handle
from .._outcome import Outcome


@dataclass(slots=True)
class Media:
    kind: str
    """`image`, `audio` or `file`."""
    mime_type: str
    base64: str
    name: str
    """What to call a file, since OpenAI takes none without a name."""


def text_and_media(handle: Handle, outcome: Outcome, *, audio: bool = True) -> tuple[str, list[Media]]:
    """The text includes resources that are text, and says which blocks were left out."""
    if outcome.pending and outcome.pending.id not in outcome.text:
        # The text is all that some frameworks keep, and the host needs the id to resume the call.
        return f"{outcome.text} ({outcome.pending.id})", []
    if not outcome.content:
        return outcome.text, []
    shown = handle.query("present", text=outcome.text, content=outcome.content, audio=audio)
    return shown["text"], [_media(block) for block in shown["content"]]


def _media(block: dict[str, Any]) -> Media:
    kind = block["mime_type"].partition("/")[0]
    if kind not in ("image", "audio"):
        kind = "file"
    name = block.get("uri", "").rpartition("/")[2] or "document.pdf"
    data = block.get("data") or block.get("blob", "")
    return Media(kind, block["mime_type"], data, name)
