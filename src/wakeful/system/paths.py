import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. That of a user who is unknown stays as it is, as in a shell."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for such a user)


@contextmanager
def drafted(target: Path) -> Iterator[Path]:
    """An empty file that only its owner can read. It takes the target's place, on disk, if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wakeful-draft-") as folder:
        draft = Path(folder).absolute() / "draft"
        draft.touch(mode=0o600)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)
