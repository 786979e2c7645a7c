"""Reads a file that a user has named, or standard input for a dash."""

import sys
from contextlib import nullcontext
from pathlib import Path

from wakeful.errors import InvalidInput

STANDARD_INPUT = "-"
LARGEST = 256 * 1024 * 1024


def refuse_if_too_large(name: object, size: int) -> None:
    if size > LARGEST:
        raise InvalidInput(f"{name} is over the limit of 256 MiB: split it, and give one part at a time")


def read_document(path: str | Path) -> str:
    piped = path == STANDARD_INPUT
    name = "standard input" if piped else path
    if piped and sys.stdin is None:
        raise InvalidInput("standard input is closed: give a file")
    try:
        refuse_if_too_large(name, 0 if piped else Path(path).stat().st_size)
        with nullcontext(sys.stdin.buffer) if piped else Path(path).open("rb") as stream:
            data = stream.read(LARGEST + 1)
        refuse_if_too_large(name, len(data))
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{name} is not text in UTF-8: save it again with that encoding") from None
    except OSError as error:
        raise InvalidInput(f"{name} cannot be read: {error.strerror}. Check its path and permissions.") from None
