"""Converts other libraries' pictures, sounds and files to blocks.

Otherwise they would become JSON, and the model would read their base64 as text. They are recognised by their classes'
names, so that none of those libraries is imported.
"""

from __future__ import annotations

import functools
import io
from collections.abc import Callable
from typing import Any

from ._blocks import Audio, Block, Image, MCPResourceDocument

Convert = Callable[[Any], object]

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def _block(data: bytes | str, mime_type: str) -> Block:
    if mime_type.startswith("image/"):
        return Image(data, mime_type)
    if mime_type.startswith("audio/"):
        return Audio(data, mime_type)
    return MCPResourceDocument("attachment:file", mime_type, blob=data)  # type: ignore[arg-type]


def _from_data_url(url: str | None) -> Block | None:
    """Returns None for any other URL or a file's id, which is short and can stay JSON."""
    header, separator, data = (url or "").partition(";base64,")
    if not separator or not header.startswith("data:"):
        return None
    return _block(data, header.removeprefix("data:"))


def _from_mcp(content: Any) -> Block:
    fields = content.model_dump(by_alias=True)
    return _block(fields["data"], fields["mimeType"])


def _from_pillow(picture: Any) -> Block:
    file = io.BytesIO()
    if picture.mode not in _PNG_MODES:
        picture = picture.convert("RGBA")
    picture.save(file, "PNG")
    return Image(file.getvalue(), "image/png")


def _from_tool_return(result: Any) -> object:
    """The parts of pydantic-ai's `ToolReturn`, or None if none of them is a block."""
    parts: list[object] = []
    for given in result.return_value, result.content:
        parts += given if isinstance(given, list | tuple) else [given]
    parts = [_as_block(part) for part in parts if part is not None]
    return parts if any(isinstance(part, Block) for part in parts) else None


# Each converter is listed under its package and the name of its class.
_CONVERTERS: dict[tuple[str, str], Convert] = {
    ("PIL", "Image"): _from_pillow,
    ("agents", "ToolOutputFileContent"): lambda file: _from_data_url(file.file_data),
    ("agents", "ToolOutputImage"): lambda image: _from_data_url(image.image_url),
    ("fastmcp", "Audio"): lambda audio: _from_mcp(audio.to_audio_content()),
    ("fastmcp", "Image"): lambda image: _from_mcp(image.to_image_content()),
    ("mcp", "Audio"): lambda audio: _from_mcp(audio.to_audio_content()),
    ("mcp", "AudioContent"): _from_mcp,
    ("mcp", "Image"): lambda image: _from_mcp(image.to_image_content()),
    ("mcp", "ImageContent"): _from_mcp,
    ("pydantic_ai", "BinaryContent"): lambda content: _block(content.data, content.media_type),
    ("pydantic_ai", "ToolReturn"): _from_tool_return,
}


@functools.lru_cache(maxsize=256)
def converter_for(kind: type) -> Convert | None:
    for base in kind.__mro__:
        # The MCP SDK keeps its types in the package `mcp_types`.
        package = str(base.__module__).partition(".")[0].removesuffix("_types")
        if convert := _CONVERTERS.get((package, base.__name__)):
            return convert
    return None


def _as_block(value: object) -> object:
    """Converts another library's block, and returns any other value as it is."""
    kind: type = type(value)
    convert = converter_for(kind)
    converted = convert(value) if convert else None
    return converted or value


def convert_foreign_blocks(result: object) -> object:
    """Converts the blocks in a tool's result, where one may stand alone or in a list."""
    if not isinstance(result, list | tuple):
        return _as_block(result)
    kinds: set[type] = set(map(type, result))
    return [_as_block(item) for item in result] if any(map(converter_for, kinds)) else result
