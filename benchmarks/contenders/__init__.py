"""Each contender's module has a `Client` that adds one-off calls of `record`. A peer's, when run, is its engine.

A due time is in seconds since 1970, or None for now.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    name: str
    package: str
    # Where it keeps jobs, and the columns that no two of them share.
    table: str
    unique: tuple[str, ...]


WAKEFUL = Contender("wakeful", "wakeful", "jobs", ("id", "name"))
APSCHEDULER = Contender("APScheduler", "apscheduler", "apscheduler_jobs", ("id",))
DBOS = Contender("DBOS", "dbos", "workflow_status", ("workflow_uuid",))
