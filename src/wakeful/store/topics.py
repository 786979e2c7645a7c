from enum import Enum, auto

from sqlalchemy import Connection


class Topic(Enum):
    """A kind of change that some service should wake for."""

    SCHEDULES = auto()
    # A run was queued, or one ended that others may have been waiting for.
    RUNS = auto()
    STOPS = auto()
    GENERATIONS = auto()
    DELIVERIES = auto()


class Queries:
    """The queries on one table, within one transaction."""

    def __init__(self, connection: Connection, changed: set[Topic]) -> None:
        self._execute = connection.execute
        self._changed = changed
