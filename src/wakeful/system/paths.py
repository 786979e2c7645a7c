import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. That of a user who is unknown stays as it is, as in a shell."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for such a user)
