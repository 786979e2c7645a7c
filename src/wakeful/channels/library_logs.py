"""Keeps what libraries log about our sends, URLs and all, out of the log. Their other users are not affected."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LOGGERS = ("apprise", "httpx2", "httpcore2.http11", "urllib3.connection", "urllib3.connectionpool")

_warnings: ContextVar[list[str] | None] = ContextVar("library_warnings", default=None)


@contextmanager
def withheld_logs() -> Iterator[list[str]]:
    """Gives the warnings withheld in this thread or task, which may hold secrets."""
    for name in LOGGERS:
        logging.getLogger(name).addFilter(_passes)
    warnings: list[str] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def _passes(record: logging.LogRecord) -> bool:
    warnings = _warnings.get()
    if warnings is not None and record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return warnings is None
