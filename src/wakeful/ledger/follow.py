"""Waits on the store for runs to get somewhere, whichever process carries them out."""

import threading
from collections.abc import Iterator

from wakeful.ledger.lookup import RunKey, find_run
from wakeful.model.run import OPEN, LedgerRun, LogEntry
from wakeful.store import Store, Transaction

LOOK_BACK = 50


def _at_each_change(store: Store) -> Iterator[None]:
    changed = threading.Event()
    with store.watching(lambda _: changed.set()):
        while True:
            changed.clear()
            yield
            changed.wait()


def ended(store: Store, run: RunKey) -> LedgerRun:
    for _ in _at_each_change(store):
        with store.read() as tx:
            found = find_run(tx, run)
        if found.status not in OPEN:
            break
    return found


def log_entries(store: Store, run: RunKey, *, follow: bool) -> Iterator[LogEntry]:
    seen = 0
    for _ in _at_each_change(store):
        with store.read() as tx:
            found = find_run(tx, run)
            entries = tx.logs.read(found.id, seen)
        yield from entries
        seen = entries[-1].number if entries else seen
        if not follow or found.status not in OPEN:
            return


def endings(store: Store, job_id: str) -> Iterator[LedgerRun]:
    """Each of a job's runs as it ends, until the job has nothing more to do."""
    told: set[str] = set()
    for _ in _at_each_change(store):
        with store.read() as tx:
            runs, busy = tx.runs.newest(job_id, LOOK_BACK), _is_busy(tx, job_id)
        over = [run for run in reversed(runs) if run.status not in OPEN]
        yield from (run for run in over if run.id not in told)
        told = {run.id for run in over}
        if not busy:
            return


def _is_busy(tx: Transaction, job_id: str) -> bool:
    waiting_to_be_resumed = any(job.enabled or job.reason == "user" for job in tx.jobs.find(job_id, removed=False))
    return waiting_to_be_resumed or bool(tx.runs.open_of([job_id]))
