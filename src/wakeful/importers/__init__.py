"""Reads other schedulers' jobs. What is named here is for the importers that outside packages add."""

from wakeful.importers.found import Chat, Found
from wakeful.importers.source import Source

__all__ = ["Chat", "Found", "Source"]
