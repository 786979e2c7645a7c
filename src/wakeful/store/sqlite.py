"""Everything that is particular to SQLite."""

import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, QueuePool, StaticPool, Table, create_engine, event
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError, IntegrityError

from wakeful.errors import StoreError
from wakeful.store.database import OnChange
from wakeful.store.prepared import Cursor
from wakeful.store.schema import FORMATS
from wakeful.store.topics import Topic
from wakeful.system.paths import drafted

BUSY_SECONDS = 10.0
POLL_SECONDS = 0.08
# About half of what fills the log to where the next commit would stop to empty it, and so make a run late.
ROWS_TO_A_CHECKPOINT = 100
# A store up to this size is checked for damage whenever it is opened, which takes a few milliseconds.
CHECKED_ON_OPEN = 4 * 1024 * 1024

_BACKUP = ".format-{}.backup"
_DAMAGED = "is damaged or is not a wakeful store ({}). It was left as it is: restore a backup, or use another path."
_LOCKED = "is locked by another process ({}). Try again, or end the process that holds it."
_FAULTS = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_FULL: "is full ({}). Free some disk space.",
    sqlite3.SQLITE_IOERR: "cannot be read or written ({}). Check its disk, which may be full.",
    sqlite3.SQLITE_READONLY: "is read-only ({}). Make it and its folder writable.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened ({}). Check that it is a file, and its permissions and its folder's.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_ERROR: _DAMAGED,
}


class SQLite:
    has_one_writer = True

    def __init__(self, path: Path | None) -> None:
        """With no path, the store is in memory."""
        # For RETURNING.
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}, but a store needs 3.35 or later: "
                "use a Python that has it, such as one from `uv python install`"
            )
        self.location = str(path or ":memory:")
        suffixes = ("", "-wal", "-shm", *map(_BACKUP.format, FORMATS))
        self.files = [Path(f"{path}{suffix}") for suffix in suffixes if path]
        self._path, self._gone = path, False
        # Threads take turns here, since SQLite's own way of waiting for a lock is to sleep and try again.
        self._turn = threading.Lock()
        if path:
            self._create_for_owner_only(path)
        # One connection does all the writing. So its cache stays warm, and it can tell others' commits from its own.
        self._engine = self._pool(cache_kib=4096, pool_size=1)
        # Each commit empties a reader's cache, so a large one would only take memory.
        self._readers = self._pool(cache_kib=512, pool_use_lifo=True) if path else self._engine

    def _pool(self, *, cache_kib: int, **options: Any) -> Engine:
        make = partial(
            create_engine, URL.create("sqlite"), creator=lambda: self._connect(cache_kib), hide_parameters=True
        )
        if not self._path:
            return make(poolclass=StaticPool)
        engine = make(poolclass=QueuePool, max_overflow=-1, **options)
        event.listen(engine, "handle_error", _start_afresh)
        return engine

    @contextmanager
    def transaction(self, *, write: bool, changed: Collection[Topic] = ()) -> Iterator[Connection]:
        engine = self._engine if write else self._readers
        with self._faults(), self._my_turn(write=write), engine.connect() as connection, connection.begin():
            # A reader that turns writer can fail at once, so a writer takes the lock before it reads.
            with Cursor(connection, begin := "BEGIN IMMEDIATE" if write else "BEGIN") as cursor:
                cursor.execute(begin)
            yield connection

    def migrating(self) -> AbstractContextManager[Connection]:
        return self.transaction(write=True)

    def keep_a_copy(self, revision: str) -> None:
        if self._path:
            try:
                with drafted(target := Path(f"{self._path}{_BACKUP.format(revision)}")) as draft:
                    self.copy_to(draft)
            except (OSError, StoreError) as error:
                raise StoreError(
                    f"the store {self.location} needs an upgrade, but its backup {target} cannot be written ({error}). "
                    "It was left as it is: make room for a copy beside it."
                ) from error

    def take(self, connection: Connection, name: str) -> None:
        pass

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def write_rows(
        self,
        connection: Connection,
        table: str,
        columns: Sequence[str],
        rows: Sequence[Sequence[Any]],
        *,
        key: str | None,
    ) -> None:
        names = [f'"{name}"' for name in columns]
        if key:
            sql = f"UPDATE {table} SET {' = ?, '.join(names[:-1])} = ? WHERE {key} = ?"
        else:
            sql = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        with Cursor(connection, sql) as cursor:
            cursor.executemany(sql, rows)

    def lock_file(self, name: str) -> str | None:
        return f"{self._path}-engine-{name}" if self._path else None

    def adopt(self) -> None:
        give_up = time.monotonic() + BUSY_SECONDS
        with self._faults(), self._engine.connect() as connection:
            # This statement does not wait for a lock as others do.
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                    return
                except DBAPIError as error:
                    if _code(error.orig) != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                        raise
                    time.sleep(0.01)

    def check(self, *, only_if_quick: bool = False) -> None:
        if only_if_quick and (not self._path or self._path.stat().st_size > CHECKED_ON_OPEN):
            return
        with self.transaction(write=False) as connection:
            verdict = str(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar())
        if verdict != "ok":
            raise StoreError(f"the store {self.location} {_DAMAGED.format(verdict.splitlines()[-1])}")

    @contextmanager
    def watching(self, on_change: OnChange) -> Iterator[None]:
        if not self._path:
            yield
            return
        done = threading.Event()
        thread = threading.Thread(target=self._poll, args=(on_change, done), name="wakeful-watch", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()

    def copy_to(self, path: Path) -> None:
        """A consistent copy into an empty file, which holds up no writer."""
        with self._faults(), self._my_turn(write=False), self._readers.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        self._gone = not self._path
        self._engine.dispose()
        self._readers.dispose()

    def _poll(self, on_change: OnChange, done: threading.Event) -> None:
        seen, checkpointed = None, 0
        while not done.wait(POLL_SECONDS):
            # The engine's own queries report a store that is out of order.
            with suppress(sqlite3.Error, DBAPIError):
                with self._turn, closing(self._engine.raw_connection()) as held:
                    writer: Any = held.driver_connection
                    version, rows = (writer, writer.execute("PRAGMA data_version").fetchone()), writer.total_changes
                if version != seen:
                    seen = version
                    on_change(list(Topic))
                if abs(rows - checkpointed) >= ROWS_TO_A_CHECKPOINT:
                    checkpointed = rows
                    with self._readers.connect() as connection:
                        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def _connect(self, cache_kib: int) -> sqlite3.Connection:
        if self._gone:
            raise StoreError("the store was in memory, and has been closed: make a new scheduler")
        # With mode=rw, a store that was deleted meanwhile is an error and not a new, empty file.
        address = f"{self._path.as_uri()}?mode=rw" if self._path else ":memory:"
        connection = sqlite3.connect(
            address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.text_factory = methodcaller("decode", "utf-8", "replace")
            connection.execute("PRAGMA synchronous=FULL")
            # On macOS a plain fsync leaves the data in the drive's cache.
            connection.execute("PRAGMA fullfsync=ON")
            connection.execute(f"PRAGMA cache_size=-{cache_kib}")
            connection.execute("PRAGMA journal_size_limit=16777216")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _create_for_owner_only(self, path: Path) -> None:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            path.stat()
        except OSError as error:
            raise StoreError(f"the store {path} cannot be made: {error.strerror}. Use another path.") from error

    @contextmanager
    def _my_turn(self, *, write: bool) -> Iterator[None]:
        # Readers of a file need no turn. A store in memory has one connection for all.
        if self._path and not write:
            yield
            return
        if not self._turn.acquire(timeout=BUSY_SECONDS):
            raise StoreError(f"the store {self.location} {_LOCKED.format('database is locked')}")
        try:
            yield
        finally:
            self._turn.release()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise  # The store is in order. It is the row that is not.
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            fault = _FAULTS.get(_code(cause), "refused a statement ({}).")
            raise StoreError(f"the store {self.location} {fault.format(cause)}") from error


def _start_afresh(failure: ExceptionContext) -> None:
    """Has the pool open new connections, since one that found the file read-only stays so after it is mended."""
    failure.is_disconnect = isinstance(failure.original_exception, sqlite3.OperationalError)


def _code(error: BaseException | None) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
