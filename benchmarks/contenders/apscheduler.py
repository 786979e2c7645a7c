"""APScheduler 3 with its SQLAlchemy store.

Settings: WAL, and no misfire limit, without which it drops whatever it starts more than a second late. Its pool keeps
the default 10 threads, since the one thread that commits each job's removal sets the pace.
"""

import pickle
import signal
import sys
from datetime import UTC, datetime

from apscheduler.job import Job
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.date import DateTrigger
from sqlalchemy import func, select

from benchmarks.calls import record
from benchmarks.contenders.peer import serve_until_ended, url_of

DEFAULTS = {"misfire_grace_time": None, "coalesce": True, "max_instances": 1}


def _started(store, *, paused):
    jobs = SQLAlchemyJobStore(url_of(store))
    scheduler = BackgroundScheduler(jobstores={"default": jobs}, job_defaults=DEFAULTS, timezone=UTC)
    scheduler.start(paused=paused)
    return scheduler, jobs


class Client:
    def __init__(self, store):
        self._scheduler, self._store = _started(store, paused=True)

    def add(self, number, due):
        when = None if due is None else datetime.fromtimestamp(due, UTC)
        self._scheduler.add_job(record, "date", run_date=when, args=[number], id=str(number))

    def add_many(self, jobs):
        """It has no such call. This writes the rows that `add` would, only to set a benchmark up sooner."""
        with self._store.engine.begin() as connection:
            connection.execute(self._store.jobs_t.insert(), [self._row(*job) for job in jobs])

    def count(self):
        with self._store.engine.connect() as connection:
            return connection.scalar(select(func.count()).select_from(self._store.jobs_t))

    def _row(self, number, due):
        when = datetime.fromtimestamp(due, UTC)
        call = {"func": record, "args": [number], "kwargs": {}, "executor": "default"}
        job = Job(self._scheduler, str(number), trigger=DateTrigger(when, UTC), next_run_time=when, **call, **DEFAULTS)
        state = pickle.dumps(job.__getstate__(), self._store.pickle_protocol)
        return {"id": job.id, "next_run_time": when.timestamp(), "job_state": state}


if __name__ == "__main__":
    scheduler, _ = _started(sys.argv[1], paused=False)
    # It does not look for other processes' jobs, so the harness tells it, except where that is what is measured.
    signal.signal(signal.SIGUSR1, lambda *_: scheduler.wakeup())
    serve_until_ended()
