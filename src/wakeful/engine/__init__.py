"""The engine: one small service for each duty, and the one loop that runs them."""

from wakeful.engine.engine import Engine

__all__ = ["Engine"]
