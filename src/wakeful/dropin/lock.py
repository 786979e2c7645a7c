import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from wakeful.dropin.folder import exclusively, replace_file
from wakeful.system.machine import birth_of
from wakeful.system.paths import expanded

CLAUDE_CODES_LOCK = "scheduled_tasks.lock"


class CronLock:
    """A pid file that says which process fires a folder's durable tasks."""

    def __init__(self, path: str | os.PathLike[str] = ".claude/cron.lock") -> None:
        self._given = path
        self._taken = False

    def acquire(self) -> bool:
        """Never waits for the holder. The holder may ask again, and loses the lock if Claude Code has come since."""
        if _claude_code_is_there(self._path.with_name(CLAUDE_CODES_LOCK)):
            self.release()
        elif (owner := self._live_owner()) is None:
            with exclusively(self._path.parent):
                self._taken = self._live_owner() is None
                if self._taken:
                    replace_file(self._birth_file, f"{os.getpid()} {birth_of(os.getpid())}".encode())
                    replace_file(self._path, str(os.getpid()).encode())
        elif owner != os.getpid():
            self._taken = False
        return self._taken

    def release(self) -> None:
        """Does nothing unless this object holds it."""
        taken, self._taken = self._taken, False
        if taken and self._live_owner() == os.getpid():
            with exclusively(self._path.parent):
                self._path.unlink(missing_ok=True)
                self._birth_file.unlink(missing_ok=True)

    @cached_property
    def _path(self) -> Path:
        return expanded(self._given).absolute()

    @property
    def _birth_file(self) -> Path:
        """Tells the owner from a later process with its pid. Other loops expect nothing but a pid in the lock."""
        return self._path.with_name(self._path.name + ".owner")

    def _live_owner(self) -> int | None:
        try:
            pid = int(self._path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        birth = _birth(pid)
        with suppress(FileNotFoundError, ValueError):
            noted_pid, noted_birth = self._birth_file.read_text().split()
            if int(noted_pid) == pid and noted_birth != birth:
                return None
        return pid if birth else None


def _claude_code_is_there(path: Path) -> bool:
    try:
        lock = json.loads(path.read_bytes())
        birth, start = _birth(int(lock["pid"])), str(lock.get("procStart"))
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return False
    # On Linux its procStart is the tick at which it began. Elsewhere it is a date, and the pid must do.
    return birth is not None and (not start.isdigit() or birth.endswith("+" + start))


def _birth(pid: int) -> str | None:
    return birth_of(pid) if 0 < pid < 2**31 else None
