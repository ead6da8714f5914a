"""Keeps a kit's functions as source text and import references, and makes them again.

`collecting` walks from each tool to what it uses, `definitions` and `values` write each of those as one of the
`parts`, and `restoring` runs the parts. The core stores them with the tools' definitions, and never reads them.
"""

from .loading import add_saved_tools
from .saving import LANGUAGE, save_request

__all__ = ["LANGUAGE", "add_saved_tools", "save_request"]
