"""The stored form of Python code: statements that each make one name in one module, in an order that can run."""

from __future__ import annotations

import builtins
import contextlib
import itertools
import keyword
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

FORMAT = 1
RUNTIME = "__saved__"
"""The name under which stored code finds its `restoring.Runtime`."""


class Unsavable(Exception):
    """Something cannot be saved. The problem is worded to follow "which", as in "which is a socket"."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.trail: list[str] = []
        """The names that lead from the tool to the problem."""


@contextlib.contextmanager
def through(name: str) -> Iterator[None]:
    """Adds the name to the trail of an `Unsavable` that is raised inside."""
    try:
        yield
    except Unsavable as error:
        error.trail.insert(0, name)
        raise


@dataclass(eq=False)
class Module:
    """A running module, and the parts that have been taken from it."""

    label: str
    names: dict[str, Any]
    """The globals of the running module."""
    parts: dict[str, Part] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Each value's first name is noted. IPython's `_` and `_3` do not count, as they hold whatever a cell showed.
        named = [(id(value), name) for name, value in list(self.names.items()) if name.strip("_0123456789")]
        self.name_of = dict(reversed(named))

    def add(self, key: str) -> Part:
        self.parts[key] = Part(self, key)
        return self.parts[key]

    def add_unnamed(self, hint: str) -> Part:
        """Adds a part, under an unused key, for a value that no variable of the module holds."""
        hint = hint if hint.isidentifier() and not keyword.iskeyword(hint) else "value"
        keys = itertools.chain([hint], (f"{hint}_{number}" for number in itertools.count(2)))
        taken = self.parts, self.names, vars(builtins)
        return self.add(next(key for key in keys if not any(key in names for names in taken)))


@dataclass(eq=False)
class Part:
    """The text that makes one variable, `key`, in one module."""

    module: Module
    key: str
    text: str = ""
    defines: str | None = None
    """The name that the text's `def` or `class` has, where that is not `key`."""
    closure: dict[str, str] = field(default_factory=dict)
    """The key of each variable that belonged to a function around the text."""
    needs: list[Part] = field(default_factory=list)
    """What must exist before the text runs."""
    uses: list[Part] = field(default_factory=list)
    """What must exist before its functions are called."""
    pins: dict[str, str] = field(default_factory=dict)
    """The hash of each installed module that must not change."""


def reachable(starts: Iterable[Part], with_uses: bool = True) -> dict[Part, None]:
    """The parts and all that they depend on, as an ordered set."""
    found: dict[Part, None] = {}
    waiting = list(starts)
    while waiting:
        part = waiting.pop()
        if part in found:
            continue
        found[part] = None
        waiting += part.needs
        if with_uses:
            waiting += part.uses
    return found


def in_order(entries: Iterable[Part]) -> dict[Part, int]:
    """Numbers the parts so that each comes after those that it needs.

    What it only uses comes before it too where that is possible, since a class body or a decorator may call it.
    """
    order: dict[Part, int] = {}
    begun: set[Part] = set()

    def place(part: Part) -> None:
        if part in order:
            return
        begun.add(part)
        for other in part.needs + part.uses:
            if other not in order and begun.isdisjoint(reachable([other], with_uses=False)):
                place(other)
        begun.remove(part)
        order[part] = len(order)

    entries = list(entries)
    for part in [*entries, *reachable(entries)]:
        place(part)
    return order


def stored_form(entry: Part, order: dict[Part, int]) -> dict[str, Any]:
    """The stored code of one tool. Tools share a part, and so its state, by its number."""
    parts = sorted(reachable([entry]), key=order.__getitem__)
    lines: list[str] = []
    index = []
    for part in parts:
        own = part.text.split("\n")
        if lines and (len(own) > 1 or lines[-1][:1].isspace()):
            lines.append("")
        row = {
            "number": order[part],
            "module": part.module.label,
            "key": part.key,
            "line": len(lines),
            "lines": len(own),
        }
        if part.defines:
            row["defines"] = part.defines
        if part.closure:
            row["closure"] = part.closure
        index.append(row)
        lines += own
    pins = {name: digest for part in parts for name, digest in part.pins.items()}
    return {"format": FORMAT, "source": "\n".join(lines), "parts": index, "entry": order[entry], "pins": pins}
