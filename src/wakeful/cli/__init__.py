"""The command line: each command parses, calls the scheduler, and prints."""

import gc

__all__ = ["main"]

# What is imported stays for good, so looking for garbage in it would only slow each command's start and end.
gc.disable()
try:
    # Importing a module of commands registers them, and this is their order in the help.
    from wakeful.cli import defining, jobs, runs, deliveries, sessions, mcp, spending, moving  # noqa: F401, I001
    from wakeful.cli import serving, service, health, stores  # noqa: F401
    from wakeful.cli.app import main
finally:
    gc.freeze()
    # A batch is many objects that are no garbage yet.
    gc.set_threshold(20_000)
    gc.enable()
