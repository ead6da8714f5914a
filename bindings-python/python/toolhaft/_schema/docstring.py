"""Takes the parameters out of a Google, NumPy or Sphinx docstring.

The parser libraries drop the sections that they do not know, and a model should still read a `Warning:`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_PARAMETERS = (
    *("args", "arguments", "parameters", "params", "keyword args", "keyword arguments", "other parameters"),
    *("param", "parameter", "arg", "argument", "key", "keyword"),
)
_RETURNS = ("return", "returns")
_NOT_FOR_MODELS = ("raise", "raises", "type", "rtype")
_TITLES = (*_PARAMETERS, *_RETURNS, *_NOT_FOR_MODELS)

# Patterns stay as text, so that a docstring with no sections compiles none.
_SPHINX = r"(?s):(\w+)(?:[^:\n]*\s\\?\**(\w+))?\s*:(?!`)(.*)"
_GOOGLE = r"(?s)(?:[-*] )?([\w*`, ]+?)\s*(?:\(.*?\))?\s*:(.*)"
_NUMPY = r"(?s)([\w*`, ]+?) *(?::[^\n]*)?(?:\n(.*))?"


class Docstring:
    def __init__(self, text: str) -> None:
        self.parameters: dict[str, str] = {}
        self.returns = ""
        self._kept: list[tuple[list[str], bool]] = []
        """Each part's lines, and whether it is about the result."""
        for title, body, lines, entry in _sections(text.splitlines()):
            if title in _PARAMETERS and self._read_parameters(body, entry):
                continue
            if title in _RETURNS:
                self.returns = _joined("\n".join(_without_type(body) if entry == _NUMPY else body))
            if title not in _NOT_FOR_MODELS:
                self._kept.append((lines, title in _RETURNS))

    def description(self, with_returns: bool) -> str:
        kept = (lines for lines, is_returns in self._kept if with_returns or not is_returns)
        return "\n".join(line for lines in kept for line in lines).strip()

    def _read_parameters(self, body: list[str], pattern: str) -> bool:
        """Reads a section of parameters. Returns False if some of it is prose, which then stays in the description."""
        matches = [re.fullmatch(pattern, entry) for entry in _entries(body)]
        for match in filter(None, matches):
            for name in match[1].split(","):
                self.parameters[name.strip(" *`")] = _joined(match[2] or "")
        return all(matches)


def _sections(lines: list[str]) -> Iterator[tuple[str, list[str], list[str], str]]:
    """Each section's title, body, lines and entry pattern. Any other line is a part with no title."""
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        end = index + 1
        title, body, entry = "", [], _GOOGLE
        if _is_underlined(lines, index) and line.lower() in _TITLES:
            end = next((after for after in range(index + 2, len(lines)) if _is_underlined(lines, after)), len(lines))
            title, body, entry = line.lower(), lines[index + 2 : end], _NUMPY
        elif line.endswith(":") and line[:-1].lower() in _TITLES:
            end = _end_of_block(lines, index)
            # On a docstring's first line, a title has lost its indentation against its body.
            if index == 0 and not any(map(str.strip, lines[1:end])):
                end = next((after for after, other in enumerate(lines) if not other.strip()), len(lines))
            body = lines[index + 1 : end]
            title = line[:-1].lower() if any(map(str.strip, body)) else ""
        elif line.startswith(":"):
            end = _end_of_block(lines, index)
            field = re.fullmatch(_SPHINX, "\n".join([line, *lines[index + 1 : end]]))
            if field and field[1] in _TITLES:
                title, text = field[1], _joined(field[3])
                body = [f"{field[2]}: {text}" if field[2] else text]
        yield title, body, lines[index:end], entry
        index = end


def _is_underlined(lines: list[str], index: int) -> bool:
    below = lines[index + 1].strip() if index + 1 < len(lines) else ""
    return bool(lines[index].strip()) and len(below) >= 3 and not below.strip("-")


def _end_of_block(lines: list[str], index: int) -> int:
    """The index of the first later line that is not indented more than this one."""
    later = (after for after in range(index + 1, len(lines)) if lines[after].strip())
    return next((after for after in later if _indent(lines[after]) <= _indent(lines[index])), len(lines))


def _entries(body: list[str]) -> Iterator[str]:
    """Splits a section into its entries, each with the indented lines that follow it."""
    body = [line for line in body if line.strip()]
    index = 0
    while index < len(body):
        end = _end_of_block(body, index)
        yield "\n".join(body[index:end]).strip()
        index = end


def _without_type(body: list[str]) -> list[str]:
    return [entry.partition("\n")[2] or entry for entry in _entries(body)]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _joined(text: str) -> str:
    return " ".join(text.split())
