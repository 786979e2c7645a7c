"""wakeful, with its default settings. Its engine is `wakeful serve`, which also logs each event to a file."""

from datetime import UTC, datetime

from benchmarks.calls import record
from wakeful import At, Call, Job, Scheduler


def _job(number, due):
    when = "now" if due is None else datetime.fromtimestamp(due, UTC)
    return Job(f"job{number}", At(when), Call(record, args=[number]))


class Client:
    def __init__(self, store):
        self._scheduler = Scheduler(store)

    def add(self, number, due):
        self._scheduler.add(_job(number, due))

    def add_many(self, jobs):
        self._scheduler.add_many(_job(*job) for job in jobs)

    def count(self):
        return sum(self._scheduler.status().jobs.values())
