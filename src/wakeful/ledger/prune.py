"""Prune: forgets old history. The counters that rules read are on the job, so it changes no decision."""

from collections import Counter
from collections.abc import Collection
from datetime import timedelta

from wakeful.ledger.batches import BATCH
from wakeful.model.settings import HistorySettings
from wakeful.store import Transaction

BOOKS_KEPT = timedelta(days=400)


def prunable(tx: Transaction, limits: HistorySettings) -> list[int]:
    """Up to a batch of runs that are too old, or too far down their job's history."""
    found = tx.runs.ended_before(tx.now - limits.keep_for, BATCH)
    for job_id in tx.runs.jobs_with_more_than(limits.keep_runs) if len(found) < BATCH else ():
        if len(found) < BATCH:
            found += tx.runs.beyond_newest(job_id, limits.keep_runs, BATCH - len(found))
    return found


def prune(tx: Transaction, seqs: Collection[int], limits: HistorySettings) -> int:
    """Gives the number of runs, jobs and sessions that went."""
    # Two pruners would only wait for each other's rows.
    tx.take("prune")
    runs = _delete_runs(tx, seqs) if seqs else 0
    if job_ids := tx.jobs.delete_forgotten(tx.now - limits.keep_for, BATCH):
        tx.deliveries.forget_jobs(job_ids)
    tx.books.forget(tx.now - max(BOOKS_KEPT, limits.keep_for), tx.now)
    return runs + len(job_ids) + tx.sessions.delete_forgotten(tx.now - limits.keep_for, BATCH)


def _delete_runs(tx: Transaction, seqs: Collection[int]) -> int:
    deleted = tx.runs.delete_ended(seqs)
    run_ids = [run_id for run_id, _, _ in deleted]
    tx.logs.delete(run_ids)
    tx.deliveries.forget_runs(run_ids)
    occurrences: Counter[str] = Counter()
    for _, job_id, count in deleted:
        occurrences[job_id] += count
    records = tx.jobs.lock(occurrences).values()
    for record in records:
        record.pruned += occurrences[record.id]
    tx.jobs.save_progress(records)
    return len(run_ids)
