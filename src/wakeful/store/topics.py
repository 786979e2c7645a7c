from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Executable

from wakeful.errors import StoreError
from wakeful.store.prepared import Prepared

if TYPE_CHECKING:
    from wakeful.store.database import Database


class Topic(Enum):
    """A kind of change that some service should wake for."""

    SCHEDULES = auto()
    # A run was queued, or one ended that others may have been waiting for.
    RUNS = auto()
    STOPS = auto()
    GENERATIONS = auto()
    DELIVERIES = auto()
    # A run has started or got further, which matters only to those who watch it.
    PROGRESS = auto()


class Collision(StoreError):
    """Two transactions waited for each other, and this one was undone. It can be tried again at once."""


class Queries:
    """The queries on one table, within one transaction."""

    def __init__(self, connection: Connection, changed: set[Topic], database: "Database") -> None:
        self._connection, self._execute = connection, connection.execute
        self._changed, self._database = changed, database

    def _rows(self, query: Prepared | Executable, **parameters: Any) -> Sequence[Sequence[Any]]:
        if isinstance(query, Prepared):
            return query.rows(self._connection, **parameters)
        return self._execute(query, parameters).all()
