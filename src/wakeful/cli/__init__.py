"""The command line: each command parses, calls the scheduler, and prints."""

# Importing a module of commands registers them, and this is their order in the help.
from wakeful.cli import defining, jobs, runs, deliveries, sessions, mcp, spending, moving  # noqa: F401, I001
from wakeful.cli import serving, service, health, stores  # noqa: F401
from wakeful.cli.app import main

__all__ = ["main"]
