"""An app with `add`, for a host to mount."""

from toolhaft import Toolkit

kit = Toolkit("bench")


@kit.tool
def add(left: int, right: int) -> int:
    """Add two integers."""
    return left + right
