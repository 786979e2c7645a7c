import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection

from wakeful.errors import InvalidInput, StoreError
from wakeful.store.books import Books
from wakeful.store.cooldowns import Cooldown, Cooldowns
from wakeful.store.deliveries import Deliveries
from wakeful.store.generations import Generations
from wakeful.store.jobs import Jobs
from wakeful.store.logs import Logs
from wakeful.store.runs import Runs
from wakeful.store.schema import make_current
from wakeful.store.sessions import Sessions
from wakeful.store.sqlite import SQLite
from wakeful.store.topics import Topic
from wakeful.system.clock import Clock

Listener = Callable[[Collection[Topic]], None]


class Transaction:
    def __init__(self, connection: Connection, clock: Clock) -> None:
        # Read once the lock is held, so that time spent waiting for it is not taken for the present.
        self.now = clock.now()
        self.changed: set[Topic] = set()
        self.jobs = Jobs(connection, self.changed)
        self.runs = Runs(connection, self.changed)
        self.deliveries = Deliveries(connection, self.changed)
        self.sessions = Sessions(connection, self.changed)
        self.books = Books(connection, self.changed)
        self.logs = Logs(connection, self.changed)
        self.generations = Generations(connection, self.changed)
        self.cooldowns = Cooldowns(connection, self.changed)


class Store:
    """Any thread may use it. Whatever is wrong with the database is raised as `StoreError`."""

    def __init__(self, location: str | os.PathLike[str], clock: Clock) -> None:
        self.clock = clock
        self._database = SQLite(_path(os.fspath(location)))
        self.location = self._database.location
        self._listeners: list[Listener] = []
        try:
            make_current(self._database)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._database.transaction(write=False) as connection:
            yield Transaction(connection, self.clock)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """On disk by the time the block ends."""
        with self._database.transaction(write=True) as connection:
            transaction = Transaction(connection, self.clock)
            yield transaction
        if transaction.changed:
            for listener in list(self._listeners):
                listener(transaction.changed)

    @contextmanager
    def watching(self, listener: Listener) -> Iterator[None]:
        """Tells `listener`, on any thread, what has changed. Another process may have changed anything."""
        self._listeners.append(listener)
        try:
            with self._database.watching(lambda: listener(list(Topic))):
                yield
        finally:
            self._listeners.remove(listener)

    @property
    def files(self) -> list[Path]:
        return [Path(self.location + suffix) for suffix in ("", "-wal", "-shm")]

    def is_own_file(self, path: Path) -> bool:
        return path.resolve() in self.files

    def lock_file(self, name: str) -> str | None:
        """A place for one, beside the store."""
        return None if self.location == ":memory:" else f"{self.location}-engine-{name}"

    def check(self) -> None:
        """Reads all of the store in search of damage."""
        self._database.check()

    def try_writing(self) -> None:
        """Commits a change that leaves nothing behind. An empty transaction would succeed on a full disk."""
        with self.write() as transaction:
            transaction.cooldowns.begin(Cooldown("", "", transaction.now))
            transaction.cooldowns.end("")

    def backup(self, target: Path, *, replace: bool) -> None:
        if target.is_dir():
            raise InvalidInput(f"{target} is a folder: give the name of the file to write")
        if self.is_own_file(target):
            raise InvalidInput(f"{target} is the store itself: give another file")
        if target.exists() and not replace:
            raise InvalidInput(f"{target} exists: give another file, or --replace to overwrite it")
        if Path(f"{target}-wal").exists():
            raise InvalidInput(f"{target} is a store that is in use, or was not closed: give another file")
        try:
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wakeful-backup-") as folder:
                draft = Path(folder).absolute() / "draft"
                draft.touch(mode=0o600)
                self._database.copy_to(draft)
                with closing(Store(draft, self.clock)) as copy, copy.write() as transaction:
                    transaction.generations.disown()
                draft.replace(target)
        except OSError as error:
            raise StoreError(f"{target} cannot be written: {error.strerror}. Give another file.") from error

    def close(self) -> None:
        self._database.close()


def _path(location: str) -> Path | None:
    scheme, is_url, rest = location.partition("://")
    if is_url:
        if scheme != "sqlite":
            raise InvalidInput(f"this version has no {scheme[:40]}:// store: give the path of a SQLite file")
        location = rest.removeprefix("/")
    if not location.strip() or "\0" in location:
        raise InvalidInput("the store has no path: give a file's name, or :memory:")
    return None if location == ":memory:" else Path(location).expanduser().resolve()
