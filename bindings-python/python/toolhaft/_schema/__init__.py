"""Derives a function's schemas from its hints and its docstring, and converts its values from and to JSON.

Hints that JSON holds as they are need no pydantic, which is slow to import. Only `rich` imports it.
"""

from .hints import remember_local_names
from .signature import Signature

__all__ = ["Signature", "remember_local_names"]
